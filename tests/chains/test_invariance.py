import awkward as ak
import numpy as np
import pytest
from helpers import LOWER, PAPER_BEAMSPOT, as_sets, flat, run_chain, with_track_fields

import flavtag

UNKNOWN = (np.inf,) * 3


def assert_same_physics(a, b):
    assert ak.sort(a.primary.tracks).tolist() == ak.sort(b.primary.tracks).tolist()
    for name in ("vertices", "v0s"):
        assert list(map(as_sets, a[name].tracks.tolist())) == list(
            map(as_sets, b[name].tracks.tolist())
        )
    assert a.jets.vertices.tracks.tolist() == b.jets.vertices.tracks.tolist()
    for name in ("prob_b", "prob_c"):
        assert flat(a.jets[name]) == pytest.approx(flat(b.jets[name]), abs=1e-5)


@pytest.mark.parametrize("widths", [PAPER_BEAMSPOT, UNKNOWN])
@pytest.mark.parametrize("tagger", ["lcfiplus", "network"])
def test_moving_along_z(events, widths, tagger):
    moved = with_track_fields(events, z0=ak.values_astype(events.tracks.z0, float) + 30)
    result = run_chain(moved, tagger=tagger, beamspot=flavtag.BeamSpot(*widths, z=30))
    assert_same_physics(result, run_chain(events, tagger=tagger, beamspot=widths))
    assert np.median(flat(result.primary.z)) == pytest.approx(30, abs=0.02)


@pytest.mark.parametrize("widths", [PAPER_BEAMSPOT, UNKNOWN])
def test_mirroring_in_y(events, widths):
    tracks, signs = events.tracks, np.array([-1, -1, -1, 1, 1])
    cov = ak.to_numpy(ak.flatten(tracks.cov)) * np.outer(signs, signs)[LOWER]
    flipped = {name: -tracks[name] for name in ("d0", "phi", "omega", "charge")}
    mirrored = with_track_fields(events, cov=ak.unflatten(cov, ak.num(tracks)), **flipped)
    mirrored["neutrals", "py"] = -events.neutrals.py
    assert_same_physics(run_chain(mirrored, beamspot=widths), run_chain(events, beamspot=widths))


def test_the_order_of_tracks_does_not_matter(events, tagged):
    result = run_chain(ak.with_field(events, events.tracks[:, ::-1], "tracks"))
    changed = abs(flat(result.jets.prob_b) - flat(tagged.jets.prob_b)) > 1e-5
    assert changed.mean() < 0.002  # fits stop within a tolerance, which can cross a tree's cut


def test_chunks_and_the_order_of_events_do_not_matter(events, tagged):
    order = np.random.default_rng(0).permutation(len(events))[:200]
    for selection in (order, slice(17, 90), flat(ak.num(events.tracks)) > 28):
        assert run_chain(events[selection]).tolist() == tagged[selection].tolist()


def test_no_truth_reaches_the_scores(events, tagged):
    def blind(array):
        return array[[name for name in array.fields if not name.startswith("true_")]]

    data = blind(events)
    data["tracks"], data["neutrals"] = blind(events.tracks), blind(events.neutrals)
    result = run_chain(data)
    assert "true_flavor" not in result.jets.fields
    assert result.jets.prob_b.tolist() == tagged.jets.prob_b.tolist()


def test_tagged_events_can_go_through_again(tagged):
    assert run_chain(tagged[:50]).tolist() == tagged[:50].tolist()
