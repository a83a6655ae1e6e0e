import awkward as ak
import numpy as np
import pytest
from acts_event import count_matches, read_acts_event
from helpers import flat, make_events, make_track, prompt_tracks, reference

import flavtag
from flavtag.vertexing import SvtSettings, find_collisions, find_jet_vertices, find_v0s

BEAM = (0.015, 0.015, 45.0)


def collision(rng, point, n_tracks, pt):
    angles, dips = rng.uniform(0, 2 * np.pi, n_tracks), rng.normal(0, 1, n_tracks)
    return [
        make_track(point, pt * np.array([np.cos(a), np.sin(a), d]), 1, rng)
        for a, d in zip(angles, dips, strict=True)
    ]


@pytest.mark.parametrize("beamspot", [flavtag.BeamSpot(*BEAM, x=0.6, y=-0.4), None])
def test_vertices_a_millimetre_apart_are_all_found_and_the_hard_one_chosen(beamspot):
    rng, heights = np.random.default_rng(0), np.arange(-4.0, 5.0)
    tracks = [
        t
        for z in heights
        for t in collision(rng, (0.6, -0.4, z), *((8, 6.0) if z == 2 else (25, 0.8)))
    ]
    (found,) = find_collisions(make_events([tracks]).tracks, beamspot)
    assert (found.primary.x, found.primary.z) == pytest.approx((0.6, 2.0), abs=0.02)
    assert sorted(found.pileup.z) == pytest.approx(heights[heights != 2], abs=0.02)
    assert found.primary.minimum_bias_probability < ak.min(found.pileup.minimum_bias_probability)
    listed = [*found.primary.tracks, *flat(found.pileup.tracks)]
    assert len(set(listed)) == len(listed) > 0.95 * len(tracks)


def test_the_adaptive_fit_ignores_an_outlier():
    tracks = [make_track((0, 0, 0), (2 * np.cos(a), 2 * np.sin(a), 0.0)) for a in range(6)]
    (found,) = find_collisions(
        make_events([[*tracks, make_track((0, 0, 0.055), (2, 1, 0))]]).tracks, BEAM
    )
    assert sorted(found.primary.tracks) == list(range(6))
    assert abs(found.primary.z) < 0.001  # a plain fit gives 0.008


def test_acts_vertices_are_found():
    events, stored = read_acts_event(reference("public/acts"))
    (found,) = find_collisions(events.tracks, events.beamspot)
    heights = np.array([found.primary.z, *found.pileup.z])
    assert count_matches(heights, stored) >= 21
    assert len(heights) <= 28


def with_primary(tracks):
    events = make_events([tracks + prompt_tracks(12)])
    return events.tracks, find_collisions(events.tracks, BEAM).primary


def pair(point, px, py, pz=0.0):
    return [make_track(point, (px, py, pz), 1), make_track(point, (px, -py, -pz), -1)]


@pytest.mark.parametrize(
    ("tracks", "species"),
    [
        (pair((20, 0, 0), 2.0, 0.2155), [310]),  # 0.5135 GeV
        (pair((20, 0, 0), 2.0, 0.2185), []),  # 0.5185 GeV
        (pair((20, 0.15, 0), 2.0, 0.206), [310]),
        (pair((20, 0.25, 0), 2.0, 0.206), []),  # misses the primary, as from a b decay
        (pair((30, 0, 0), 1.0, 0.0, 0.008), [22]),
        (pair((30, 0, 0), 1.0, 0.0, 0.015), []),  # 30 MeV
        (pair((30, 0, 0), 1.0, 0.03, 0.002), []),  # open in azimuth
    ],
)
def test_d0s_v0_cuts(tracks, species):
    assert find_v0s(*with_primary(tracks)).species.tolist() == [species]


@pytest.mark.parametrize("x", [3.0, -3.0])
def test_svt_signs_a_vertex_by_its_side(x):
    momenta = [(6, 0.7, 0.2), (5, -0.6, 0.5), (0.9, 0.2, -0.4)]
    tracks, primary = with_primary([make_track((x, 0, 0), p) for p in momenta])
    jets = ak.Array([[{"px": 30.0, "py": 0.0, "pz": 0.0, "energy": 30.0, "tracks": [0, 1, 2]}]])
    (vertex,) = find_jet_vertices(tracks, primary, jets)[0, 0]
    assert (vertex.tracks.tolist(), vertex.lxy) == ([0, 1, 2], pytest.approx(x, abs=1e-3))
    assert vertex.lxy_significance / x > 5
    assert find_jet_vertices(tracks, primary, jets, SvtSettings(min_pt=1)).tracks.tolist() == [
        [[[0, 1]]]
    ]
    tight = SvtSettings(min_decay_significance=abs(vertex.lxy_significance) + 1)
    assert find_jet_vertices(tracks, primary, jets, tight).tolist() == [[[]]]
