"""However an array is laid out in memory, every chain and step gives what a packed one does."""

import awkward as ak
import numpy as np
import pytest
from steps import EVERY, assert_equal

pytestmark = [
    pytest.mark.filterwarnings("ignore::flavtag.errors.FlavtagWarning"),
    pytest.mark.parametrize("step", EVERY.values(), ids=EVERY),
]
N = 24


@pytest.fixture(scope="module")
def packed(reco):
    return ak.to_packed(reco[:N])


def virtual(events):
    form, length, buffers = ak.to_buffers(events)
    return ak.from_buffers(form, length, {key: lambda b=b: b for key, b in buffers.items()})


def each_node(change):
    def apply(events):
        return ak.transform(
            lambda layout, continuation, **_: change(continuation()),
            events,
            expect_return_value=True,
        )

    return apply


def optional(layout):
    return ak.contents.IndexedOptionArray(ak.index.Index64(np.arange(layout.length)), layout)


def scattered(layout):
    """Numbers with a stride and read-only, and lists with 32-bit starts and stops."""
    if layout.is_numpy:
        values = np.repeat(layout.data, 2, axis=0)[::2]
        values.flags.writeable = False
        return ak.contents.NumpyArray(values)
    if isinstance(layout, ak.contents.ListOffsetArray):
        offsets = np.asarray(layout.offsets).astype(np.int32)
        return ak.contents.ListArray(
            ak.index.Index32(offsets[:-1]), ak.index.Index32(offsets[1:]), layout.content
        )
    return layout


def widened(layout):
    wider = layout.is_numpy and {"f": np.float64, "i": np.int64}.get(layout.dtype.kind)
    return ak.contents.NumpyArray(layout.data.astype(wider)) if wider else layout


LAYOUTS = {
    "options at every level": each_node(optional),
    "through Arrow": lambda e: ak.from_arrow(ak.to_arrow(e, extensionarray=False)),
    "strided": each_node(scattered),
    "float64 for float32": each_node(widened),
    "virtual": virtual,
    "lists of any length": lambda e: ak.from_regular(e, axis=None),
}
SELECTIONS = {
    "masked": np.arange(N) % 3 != 1,
    "sliced": slice(5, 19),
    "stepped back": slice(None, None, -2),
    "reordered with repeats": np.random.default_rng(0).integers(N, size=N),
}


def test_every_layout_gives_the_same(packed, step):
    assert ak.to_numpy(packed.tracks.d0[0]).dtype == np.float32
    expected = step(packed)
    for name, change in LAYOUTS.items():
        assert_equal(step(change(packed)), expected, name)


def test_every_selection_of_events_gives_the_same(packed, step):
    expected = step(packed)
    for name, selection in SELECTIONS.items():
        assert_equal(step(packed[selection]), expected[selection], name)
    keep = SELECTIONS["masked"]
    assert_equal(step(virtual(packed)[keep]), expected[keep], "virtual and masked")
    assert_equal(step(ak.mask(packed, keep))[keep], expected[keep], "with missing events")


def test_no_events_keep_the_type(packed, step):
    expected = step(packed).type.content
    assert step(packed[:0]).type.content == expected
    assert step(packed[np.zeros(N, bool)]).type.content == expected
