"""Events in flavtag's own layout, whichever kind of file holds them."""

from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from typing import Any

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.io.source import PROBE_EVENTS, Chooser, Source
from flavtag.records import flat
from flavtag.records.events import stored_field

FORMAT_VERSION = 1
MIXED_FIELDS = "the inputs hold different fields, so they cannot share a file: write one for each"


class LayoutSource(Source):
    """Events that are already in flavtag's layout."""

    def __init__(
        self, n_events: int, fields: list[str], attrs: dict[str, Any], overrides: Mapping[str, str]
    ) -> None:
        self.n_events, self._attrs = int(n_events), attrs
        self.collections = Chooser(overrides, ()).chosen
        version = attrs.get("flavtag", {}).get("format_version", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise FlavtagError(f"it has format version {version}: upgrade flavtag to read it")
        self.has_tracks, self.has_jets = "tracks" in fields, {"jets", "primary"} <= set(fields)
        if not self.has_tracks and "stored" not in fields:
            raise FlavtagError("it has no column `tracks`: see docs/formats.md for the layout")
        self.b_field = None
        self.is_complete = "b_field" in fields or not self.has_tracks
        if not self.is_complete:
            self.b_field = stored_field(next(self.chunks(0, self.n_events, PROBE_EVENTS, None)))

    def events_from(self, array: ak.Array, first_entry: int) -> ak.Array:
        events = flat.Columns(array, "events")
        numbers = {} if "event" in events else {"event": first_entry + np.arange(len(events))}
        return flat.wrap(flat.records(numbers | events.fields()), self._attrs)


def versioned(chunks: Iterable[ak.Array]) -> Iterator[ak.Array]:
    """The chunks as they are written: at least one, all of one type, with the versions."""
    first, stamp = (
        None,
        {"format_version": FORMAT_VERSION, "flavtag_version": metadata.version("flavtag")},
    )
    for chunk in chunks:
        stamped = flat.with_fields(chunk, {}, **stamp)
        first = stamped.type.content if first is None else first
        if stamped.type.content != first:
            raise FlavtagError(MIXED_FIELDS)
        yield stamped
    if first is None:
        raise FlavtagError("there is nothing to write: pass at least one array of events")
