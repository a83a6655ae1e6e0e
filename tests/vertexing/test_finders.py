import awkward as ak
import numpy as np
import pytest
from helpers import PAPER_BEAMSPOT, as_sets, flat, make_events, make_track, prompt_tracks

import flavtag
from flavtag import VertexStatus
from flavtag.vertexing import (
    LOOSE_V0,
    PrimarySettings,
    RefinerSettings,
    SecondarySettings,
    find_primary,
    find_secondary,
    fit_vertex,
    identify_v0s,
    refine_vertices,
)

PION, PROTON = 0.13957, 0.93827


def spray(x, *momenta):
    """Tracks from a point on the x axis."""
    return [make_track((x, 0, 0), p, (-1) ** k) for k, p in enumerate(momenta)]


def two_body(x, parent, first, second, boost=8.0):
    """A decay at right angles to the flight, in the parent's frame."""
    energies = np.array([1, -1]) * (first**2 - second**2) / (2 * parent) + parent / 2
    q = np.sqrt(energies[0] ** 2 - first**2)
    return spray(
        x, (boost * energies[0], 0.6 * q, 0.8 * q), (boost * energies[1], -0.6 * q, -0.8 * q)
    )


B_DECAY = spray(2.0, (4, 0.6, 0.2), (5, -0.5, 0.5), (3, 0.1, -0.7))
D_DECAY = spray(4.0, (6, 0.5, -0.4), (4, -0.4, -0.3))


def found(tracks, settings=None):
    events = make_events([tracks])
    primary = find_primary(events.tracks, PAPER_BEAMSPOT)
    return events, find_secondary(events.tracks, primary, settings)


def refined(tracks, settings=None, energy=45.0):
    events, result = found(tracks)
    jet = {"px": energy, "py": 0.0, "pz": 0.0, "energy": energy, "tracks": list(range(len(tracks)))}
    jets = ak.Array([[jet]])
    return refine_vertices(
        events.tracks, result.primary, result.vertices, jets, result.v0s, settings
    )[0, 0]


@pytest.mark.parametrize("beamspot", [PAPER_BEAMSPOT, None])
def test_tear_down_keeps_the_prompt_tracks(beamspot):
    (primary,) = find_primary(make_events([B_DECAY + prompt_tracks()]).tracks, beamspot)
    assert sorted(primary.tracks.tolist()) == list(range(3, 11))
    assert primary.mag < 1e-4


def test_tear_down_drops_what_a_full_fit_at_every_step_would(events):
    tracks = events.tracks[:300]
    tracks = tracks[(abs(tracks.d0) < 10) & (abs(tracks.z0) < 10) & (tracks.n_vertex_hits > 0)]
    kept = ak.local_index(tracks.d0)
    for _ in range(ak.max(ak.num(kept))):
        chi2 = fit_vertex(tracks[kept], PAPER_BEAMSPOT).track_chi2
        kept = kept[(chi2 <= 25) | (chi2 < ak.fill_none(ak.max(chi2, axis=1), 0))]
    primary = find_primary(tracks, PAPER_BEAMSPOT)
    assert ak.sum(ak.num(tracks) - ak.num(kept)) > 1000
    assert primary.tracks.tolist() == [own if len(own) > 1 else [] for own in kept.tolist()]


def test_too_few_tracks_give_the_beam_spot_or_a_failure():
    tracks = make_events([prompt_tracks(1), []]).tracks
    primary = find_primary(tracks, flavtag.BeamSpot(0.1, 0.2, 0.3, z=7.0))
    assert primary.status.tolist() == [VertexStatus.BEAMSPOT] * 2
    assert (primary.z[0], primary.cov[0, 5], len(primary.tracks[0])) == pytest.approx((7, 0.09, 0))
    assert find_primary(tracks).status.tolist() == [VertexStatus.TOO_FEW_TRACKS] * 2


def test_with_no_beam_spot_the_primary_is_seldom_a_b_decay(events):
    def lost(settings):
        primary = find_primary(events.tracks[::3], None, settings)
        return ak.mean((primary - events.true_pv[::3]).mag > 0.2)

    assert lost(PrimarySettings()) < 0.03 < 0.08 < lost(PrimarySettings(select_prompt=False))


def test_build_up_separates_a_cascade():
    _, result = found(B_DECAY + D_DECAY + prompt_tracks())
    assert result.vertices.tracks[0].tolist() == [[1, 0, 2], [3, 4]]
    assert result.vertices.x[0].tolist() == pytest.approx([2.0, 4.0], abs=1e-3)


def test_a_vertex_behind_the_primary_is_no_vertex():
    _, result = found(spray(-2.0, (4, 0.6, 0.2), (5, -0.5, 0.5)) + prompt_tracks())
    assert len(result.vertices[0]) == 0


@pytest.mark.parametrize("recover", [True, False])
def test_a_primary_track_that_fits_a_secondary_better_moves(recover):
    grazing = spray(2.0, (3.0, 0.04, 0.0))
    settings = SecondarySettings(recover_primary_tracks=recover)
    _, result = found(grazing + B_DECAY + prompt_tracks(), settings)
    assert result.primary.recovered[0].tolist() == [0] * recover
    assert (0 in result.vertices.tracks[0, 0]) == recover != (0 in result.primary.tracks[0])


@pytest.mark.parametrize(
    ("tracks", "species", "mass"),
    [
        (two_body(20.0, 0.4976, PION, PION), 310, 0.4976),
        (two_body(30.0, 1.1157, PROTON, PION, boost=14.0), 3122, 1.1157),
        (spray(16.0, (1.5, 0, 0.0005), (1.0, 0, -0.0005)), 22, 0.0),
    ],
)
def test_tight_v0s_are_named_and_kept_out_of_vertices(tracks, species, mass):
    _, result = found(tracks + prompt_tracks())
    assert result.v0s.species.tolist() == [[species]]
    assert result.v0s.p4.mass[0, 0] == pytest.approx(mass, abs=0.003)
    assert len(result.vertices[0]) == 0


def test_a_loose_v0_is_neither_a_tight_one_nor_a_vertex():
    tracks = two_body(20.0, 0.505, PION, PION) + prompt_tracks()
    _, result = found(tracks)
    assert len(result.v0s[0]) == len(result.vertices[0]) == 0
    events, result = found(tracks, SecondarySettings(reject_v0s=False))
    arguments = events.tracks, result.primary, result.vertices
    assert identify_v0s(*arguments).tolist() == [[0]]
    assert identify_v0s(*arguments, LOOSE_V0).tolist() == [[310]]


def test_a_lone_track_on_the_line_of_flight_is_a_pseudo_vertex():
    tracks = B_DECAY + spray(5.0, (4, 0.5, 0.6)) + prompt_tracks()
    vertices = refined(tracks)
    assert vertices.tracks.tolist() == [[1, 0, 2], [3]]
    assert vertices.x[1] == pytest.approx(5.0, abs=1e-3)
    assert len(refined(tracks, RefinerSettings(pseudo_vertices=False))) == 1


def test_three_vertices_are_combined_into_two():
    lone = spray(4.25, (4, 0.2, 0.5))
    assert as_sets(refined(B_DECAY + D_DECAY + lone + prompt_tracks()).tracks.tolist()) == as_sets(
        [[0, 1, 2], [3, 4, 5]]
    )


def test_a_second_vertex_too_far_on_for_the_jet_energy_is_dropped():
    tracks = B_DECAY + D_DECAY + prompt_tracks()
    assert [len(refined(tracks, energy=energy)) for energy in (21.0, 19.0)] == [2, 1]


def test_no_track_is_in_two_vertices(reco):
    shared = [reco.primary.tracks, ak.flatten(reco.v0s.tracks, axis=2)]
    in_jets = ak.flatten(ak.flatten(reco.jets.vertices.tracks, axis=3), axis=2)
    for secondary in (ak.flatten(reco.vertices.tracks, axis=2), in_jets):
        assert set(flat(ak.run_lengths(ak.sort(ak.concatenate([*shared, secondary], axis=1))))) == {
            1
        }
    assert ak.max(ak.num(reco.jets.vertices, axis=2)) == 2
