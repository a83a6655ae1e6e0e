import awkward as ak
import numpy as np
import pytest
from helpers import DATA, PARAMETERS, flat, full_matrix, make_events, make_track, reference
from iminuit import Minuit
from scipy.optimize import minimize_scalar

import flavtag
from flavtag import VertexStatus
from flavtag.vertexing import fit_vertex


def decay(rng, point, n_tracks):
    axis = np.array(point) / np.linalg.norm(point)
    momenta = rng.uniform(1, 6, (n_tracks, 1)) * axis + rng.normal(0, 0.5, (n_tracks, 3))
    return [make_track(point, p, rng.choice([-1, 1]), rng) for p in momenta]


def position(vertices):
    return np.stack([np.asarray(vertices[axis]) for axis in "xyz"], axis=-1)


@pytest.mark.parametrize("n_tracks", [2, 3, 8])
def test_pulls_have_unit_width(n_tracks):
    rng = np.random.default_rng(n_tracks)
    points = rng.normal(0, 1, (3000, 3)) * (3, 3, 1) + (0.1, 0, 0)
    fitted = fit_vertex(make_events([decay(rng, p, n_tracks) for p in points]).tracks)
    assert ak.mean(fitted.status == VertexStatus.OK) > 0.998
    pulls = (position(fitted) - points) / np.sqrt(fitted.cov.to_numpy()[:, [0, 2, 5]])
    low, high = np.percentile(pulls, [15.87, 84.13], axis=0)
    assert (high - low) / 2 == pytest.approx(1, abs=0.05)
    assert ak.mean(fitted.probability) == pytest.approx(0.5, abs=0.02)
    assert flat(ak.sum(fitted.track_chi2, axis=1)) == pytest.approx(flat(fitted.chi2), abs=0.02)


def chi2_by_search(track, point):
    """The paper's way: the least Mahalanobis distance to a point of the helix."""
    parameters, cov = np.array([track[name] for name in PARAMETERS]), full_matrix(track["cov"])

    def on_helix(p, arc):
        d0, phi, omega, z0, dip = p
        x = -d0 * np.sin(phi) + (np.sin(phi) - np.sin(phi - omega * arc)) / omega
        y = d0 * np.cos(phi) - (np.cos(phi) - np.cos(phi - omega * arc)) / omega
        return np.array([x, y, z0 + arc * dip])

    def chi2(arc):
        steps = np.diag(np.sqrt(np.diag(cov)))
        jacobian = np.array(
            [
                (on_helix(parameters + s, arc) - on_helix(parameters - s, arc)) / (2 * s.sum())
                for s in steps
            ]
        ).T
        offset = point - on_helix(parameters, arc)
        return offset @ np.linalg.solve(jacobian @ cov @ jacobian.T, offset)

    guess = point[0] * np.cos(parameters[1]) + point[1] * np.sin(parameters[1])
    return minimize_scalar(chi2, bracket=(guess - 0.01, guess + 0.01), tol=1e-10).fun


@pytest.mark.parametrize("n_tracks", [2, 4])
def test_the_minimum_is_minuits(n_tracks):
    tracks = decay(np.random.default_rng(5), (2.0, -1.5, 1.0), n_tracks)
    ours = fit_vertex(make_events([tracks]).tracks[0])
    minuit = Minuit(lambda p: sum(chi2_by_search(t, p) for t in tracks), (2.0, -1.5, 1.0))
    minuit.errors, minuit.tol = 0.01, 1e-3
    minuit.migrad().hesse()
    assert minuit.valid
    errors = np.sqrt(np.diag(full_matrix(ours.cov.to_numpy())))
    assert (position(ours) - minuit.values) / errors == pytest.approx(0, abs=0.02)
    assert ours.chi2 == pytest.approx(minuit.fval, abs=0.01)
    assert errors == pytest.approx(np.array(minuit.errors), rel=0.03)


def test_a_point_constraint_combines_like_a_measurement():
    tracks = make_events([decay(np.random.default_rng(1), (0.02, 0.01, 0.03), 6)]).tracks
    free, widths = fit_vertex(tracks)[0], np.array([0.01, 0.02, 0.03])
    held = fit_vertex(tracks, flavtag.BeamSpot(*widths, z=0.05))[0]
    weight, prior = np.linalg.inv(full_matrix(free.cov.to_numpy())), np.diag(widths**-2)
    expected = np.linalg.solve(weight + prior, weight @ position(free) + prior @ (0, 0, 0.05))
    assert position(held) == pytest.approx(expected, abs=2e-4)
    assert held.ndf == free.ndf + 3
    again = fit_vertex(tracks, fit_vertex(tracks))[0]
    assert again.cov.tolist() == pytest.approx((free.cov / 2).tolist(), rel=0.01)


def test_failures_have_a_status_and_no_nan():
    track = make_track((1, 0, 0), (2, 1, 0))
    parallel = track | {"z0": track["z0"] + 1e-9}
    tracks = make_events([[], [track], [track, parallel], [track, track | {"d0": np.nan}]]).tracks
    with pytest.warns(flavtag.errors.DataQualityWarning, match="1 BAD_TRACKS"):
        fitted = fit_vertex(tracks)
    few = VertexStatus.TOO_FEW_TRACKS
    assert fitted.status.tolist() == [few, few, VertexStatus.SINGULAR, few]
    assert np.isfinite(flat(fitted[["x", "y", "z", "cov", "chi2", "probability"]])).all()


def test_lists_at_any_depth_are_fitted(reco):
    refitted = fit_vertex(flavtag.take(reco.tracks, reco.vertices.tracks))
    assert ak.num(refitted).tolist() == ak.num(reco.vertices).tolist()
    assert np.mean(abs(flat(refitted.chi2 - reco.vertices.chi2)) < 0.01) > 0.99


def test_tracks_straight_from_a_parquet_file_will_do():
    path = DATA / "zbb100_input.parquet"
    raw, complete = (
        fit_vertex(e.tracks[:, :3]) for e in (ak.from_parquet(path), flavtag.read(path))
    )
    assert raw.tolist() == complete.tolist()


def test_stored_lcfiplus_vertices_refit_within_a_micron():
    import uproot

    path = reference("public/edm4hep/output_jettags.root")
    tracks = flavtag.read(path).tracks[0]
    with uproot.open(path) as file:
        tree = file["events"]
        members = tree["_BuildUpVertices_particles.index"].array()[0]
        names = ("particles_begin", "particles_end", "position.x", "position.y", "position.z")
        stored = list(
            zip(*(tree[f"BuildUpVertices.{name}"].array()[0] for name in names), strict=True)
        )
    misses = [
        np.linalg.norm(position(fit_vertex(tracks[np.isin(tracks.particle, members[a:b])])) - point)
        for a, b, *point in stored
        if b - a == 3
    ]
    assert len(misses) == 2
    assert max(misses) < 1e-3
