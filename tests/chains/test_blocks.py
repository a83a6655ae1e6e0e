import awkward as ak
import numpy as np
import pytest
from helpers import TWO_JETS, quietly, with_track_fields

import flavtag
from flavtag.errors import DataQualityWarning, TaggerMismatchWarning
from flavtag.records import blocks
from flavtag.tagging import api


@pytest.fixture
def small_blocks(monkeypatch):
    def shrink(n_tracks):
        monkeypatch.setattr(blocks, "BLOCK_TRACKS", n_tracks)
        monkeypatch.setattr(api, "_BLOCK_JETS", 1)

    return shrink


@pytest.mark.parametrize(
    ("sample", "chain", "tagger"),
    [
        ("events", TWO_JETS, "network"),
        ("events", flavtag.LCFIPlus(y_cut=0.02, remove_isolated=True), "lcfiplus"),
        ("dijets", flavtag.D0(), "network"),
        ("dijets", flavtag.D0(), "mva-bl"),
    ],
)
def test_blocks_change_nothing(request, small_blocks, sample, chain, tagger):
    events = request.getfixturevalue(sample)[np.arange(90)[::-2]]

    def run():
        return quietly(flavtag.tag, quietly(flavtag.reconstruct, events, chain), tagger)

    whole = run()
    small_blocks(int(ak.sum(ak.num(events.tracks))) // 4)
    assert len(blocks.blocks_of(events, 99)) == 4
    in_blocks = run()
    assert (in_blocks.type, in_blocks.attrs) == (whole.type, whole.attrs)
    assert ak.array_equal(in_blocks, whole, equal_nan=True, same_content_types=False)


@pytest.mark.parametrize("counts", [[0, 0, 50, 0, 0], [50, 1, 0], [0, 1, 1, 40, 0, 40, 0], [0, 0]])
def test_blocks_cover_all_events_and_none_lacks_tracks(small_blocks, counts):
    small_blocks(10)
    events = ak.Array({"tracks": ak.unflatten(np.zeros(sum(counts)), counts)})
    found = [ak.num(block.tracks).tolist() for block in blocks.blocks_of(events, 99)]
    assert [n for block in found for n in block] == counts
    assert all(map(any, found)) == any(counts)


def test_all_blocks_share_one_warning(small_blocks, events):
    small_blocks(500)
    first = ak.local_index(events.tracks.d0[:100]) == 0
    spoilt = with_track_fields(events[:100], d0=ak.where(first, np.nan, events.tracks.d0[:100]))
    with pytest.warns(DataQualityWarning, match="of 100 events.* 100 BAD_TRACKS") as caught:
        flavtag.reconstruct(spoilt, TWO_JETS)
    assert len(caught) == 1

    coarse = with_track_fields(events[:100], cov=events.tracks.cov[:100] * 1e4)
    with pytest.warns(TaggerMismatchWarning) as caught:
        flavtag.tag(quietly(flavtag.reconstruct, coarse, TWO_JETS))
    assert [str(warning.message).count("best d0 error") for warning in caught] == [1]
