import xml.etree.ElementTree as ElementTree

import awkward as ak
import pytest


@pytest.fixture
def texts():
    """Reads a widget's picture as XML, and gives every piece of text that it shows."""

    def read(widget):
        assert "nan" not in widget.svg
        found = ElementTree.fromstring(widget.svg).iter("{http://www.w3.org/2000/svg}text")
        return ["".join(element.itertext()) for element in found]

    return read


@pytest.fixture
def without_truth():
    def blind(events):
        events = events[[name for name in events.fields if not name.startswith("true_")]]
        for collection in {"tracks", "jets"} & set(events.fields):
            for name in events[collection].fields:
                if name.startswith("true_"):
                    events = ak.without_field(events, (collection, name))
        return events

    return blind
