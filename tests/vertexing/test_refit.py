import awkward as ak
import numpy as np
import pytest
from helpers import (
    PARAMETERS,
    TWO_JETS,
    flat,
    full_matrix,
    helix_through,
    make_events,
    make_track,
    prompt_tracks,
    run_chain,
    track_covariance,
)
from scipy.optimize import least_squares

import flavtag
from flavtag.errors import DataQualityWarning
from flavtag.vertexing import fit_vertex, refit_tracks

POINT = (25.0, 12.0, -8.0)
MOMENTA = np.array([(2.0, 0.4, -0.3), (0.9, 0.8, -0.6), (1.5, 1.1, 0.2)])
CHARGES = (1, -1, 1)


def momenta_of(p4):
    return np.stack([ak.to_numpy(p4[name]) for name in ("px", "py", "pz")], axis=-1)


@pytest.fixture(scope="module")
def decays():
    rng = np.random.default_rng(1)
    tracks = make_events(
        [make_track(POINT, p, q, rng) for p, q in zip(MOMENTA, CHARGES, strict=True)]
        for _ in range(1500)
    ).tracks
    return tracks, refit_tracks(tracks, fit_vertex(tracks))


def test_it_equals_a_full_fit_of_the_vertex_and_all_momenta(decays):
    whiten = np.linalg.inv(np.linalg.cholesky(track_covariance()))
    for tracks, vertex in zip(decays[0][:3], decays[1][:3], strict=True):
        measured = np.stack([ak.to_numpy(tracks[name]) for name in PARAMETERS], axis=1)

        def pulls(values, measured=measured):
            point, *momenta = values.reshape(4, 3)
            helices = [helix_through(point, p, q) for p, q in zip(momenta, CHARGES, strict=True)]
            return ((measured - helices) @ whiten.T).ravel()

        full = least_squares(pulls, np.append(POINT, MOMENTA), jac="3-point", x_scale="jac")
        cov = np.linalg.inv(full.jac.T @ full.jac)
        for k in range(3):
            own = slice(3 * k + 3, 3 * k + 6)
            errors = np.sqrt(np.diag(cov)[own])
            difference = momenta_of(vertex.refit_track_p4)[k] - full.x[own]
            assert abs(difference / errors).max() < 0.01
            found = full_matrix(ak.to_numpy(vertex.refit_track_cov[k]))
            assert abs((found - cov[own, own]) / np.outer(errors, errors)).max() < 0.01


def test_the_momenta_are_the_true_ones_within_their_errors(decays):
    tracks, vertices = decays
    miss = momenta_of(vertices.refit_track_p4) - MOMENTA
    weights = np.linalg.inv(full_matrix(ak.to_numpy(vertices.refit_track_cov)))
    chi2 = np.einsum("nki,nkij,nkj->nk", miss, weights, miss)
    assert chi2.mean(axis=0) == pytest.approx(3, abs=0.2)
    at_perigee = np.stack([ak.to_numpy(getattr(tracks, n)) for n in ("px", "py", "pz")], axis=-1)
    assert np.std(miss) < 0.1 * np.std(at_perigee - MOMENTA)
    assert flat(vertices.refit_track_p4.mass) == pytest.approx(flat(tracks.mass), rel=1e-6)
    total = ak.sum(vertices.refit_track_p4, axis=1)
    assert flat(vertices.refit_p4.mass) == pytest.approx(flat(total.mass))


def test_the_chain_refits_every_vertex_and_changes_nothing_else(events, tagged):
    result = run_chain(events, TWO_JETS.updated({"refit_tracks": True}))
    assert result.jets.prob_b.tolist() == tagged.jets.prob_b.tolist()
    for path in ("primary", "vertices", "v0s", ("jets", "vertices")):
        assert result[path].tolist() == refit_tracks(tagged.tracks, tagged[path]).tolist()
    k_shorts = result.v0s[result.v0s.species == 310]
    assert np.std(flat(k_shorts.refit_p4.mass)) < 0.003
    pseudo = result.jets.vertices[ak.num(result.jets.vertices.tracks, axis=3) == 1]
    assert flat(pseudo.refit_p4.p) == pytest.approx(flat(pseudo.p4.p), rel=1e-6)


def test_a_failed_fit_and_a_bad_track_keep_their_momenta():
    tracks = make_events([prompt_tracks(1), prompt_tracks(3)]).tracks
    vertices = fit_vertex(tracks)
    tracks["cov"] = tracks.cov * ak.Array([[1], [0, 1, 1]])
    with pytest.warns(DataQualityWarning, match="1 BAD_TRACKS"):
        found = refit_tracks(tracks, vertices)
    assert flat(found.refit_track_p4.px[:, 0]) == pytest.approx(flat(tracks.px[:, 0]))
    assert (found.refit_track_cov[:, :, 0] > 0).tolist() == [[False], [False, True, True]]


def test_a_vertexs_charge_is_that_of_its_tracks(reco):
    for vertices in (reco.vertices, reco.jets.vertices, reco.primary):
        summed = ak.sum(flavtag.take(reco.tracks, vertices.tracks).charge, axis=-1)
        assert vertices.charge.tolist() == summed.tolist()
    bare = ak.Array([make_track(POINT, p, q) for p, q in zip(MOMENTA, (-1, -1, 1), strict=True)])
    assert fit_vertex(bare).charge == -1


def test_a_jets_vertex_charge_follows_its_b_hadron(reco):
    hadrons = reco.true_hadrons[abs(reco.true_hadrons.pdg) == 521]
    pairs = ak.cartesian({"jet": reco.jets, "b": ak.with_name(hadrons, "Momentum4D")})
    pairs = pairs[(pairs.jet.deltaangle(pairs.b) < 0.3) & (ak.num(pairs.jet.vertices, axis=2) > 0)]
    agreement = flat(ak.sum(pairs.jet.vertices.charge, axis=2) * np.sign(pairs.b.pdg))
    assert np.sum(agreement > 0) > 5 * np.sum(agreement < 0) > 0
