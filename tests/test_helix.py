import numpy as np
import pytest
from helpers import LOWER, PARAMETERS, full_matrix, helix_through, track_covariance
from scipy import stats

from flavtag import helix
from flavtag._maths import chi2_probability
from flavtag.records import flat
from flavtag.records.reference import move_to_origin
from flavtag.records.tracks import track_rows
from flavtag.vertexing.fitter import linearise

STEPS = np.array([1e-4, 1e-6, 1e-8, 1e-4, 1e-6])
# Stiff and curling tracks of both charges, which take the series and the arctangent.
CASES = [
    ((1.0, 0.5, -0.3), (20.0, 9.0, 4.0), 1),
    ((-3.0, 2.0, 5.0), (-1.0, 0.9, 2.0), -1),
    ((40.0, -70.0, 20.0), (0.15, -0.1, 0.05), 1),
    ((-90.0, -20.0, -60.0), (-0.2, 0.05, -0.3), -1),
]


def columns(parameters):
    fields = {name: np.array([value]) for name, value in zip(PARAMETERS, parameters, strict=True)}
    return fields | {"cov": track_covariance()[LOWER][np.newaxis]}


def row(parameters):
    return track_rows(flat.Columns(flat.records(columns(parameters)), "tracks")).view(np.recarray)[
        0
    ]


def derivatives(function, at, steps):
    shifts = np.diag(steps)
    return np.array([(function(at + s) - function(at - s)) / (2 * s.sum()) for s in shifts]).T


def distances(parameters, point):
    return np.array(helix.approach(row(parameters), tuple(point))[:2])


@pytest.mark.parametrize(("point", "momentum", "charge"), CASES)
def test_a_track_passes_through_its_origin(point, momentum, charge):
    track = row(helix_through(point, np.array(momentum), charge))
    near = helix.approach(track, point)
    assert near[:2] == pytest.approx((0, 0), abs=1e-9)
    assert helix.point_at(track, near.arc)[0] == pytest.approx(point, abs=1e-9)
    assert (near.cos, near.sin) == pytest.approx(np.array(momentum[:2]) / np.hypot(*momentum[:2]))


@pytest.mark.parametrize(("point", "momentum", "charge"), CASES)
def test_jacobians_match_numerical_ones(point, momentum, charge):
    parameters = helix_through(point, np.array(momentum), charge)
    point = np.add(point, (0.03, -0.02, 0.04))
    r = helix.residual(row(parameters), tuple(point))
    by_point = derivatives(lambda p: distances(parameters, p), point, np.full(3, 1e-4))
    assert np.array([r.gradient_across, r.gradient_z]) == pytest.approx(by_point, abs=1e-7)
    by_track = derivatives(lambda p: distances(p, point), parameters, STEPS)
    expected = by_track @ track_covariance() @ by_track.T
    assert (r.var_across, r.cov, r.var_z) == pytest.approx(expected[np.tril_indices(2)], rel=1e-5)


@pytest.mark.parametrize(("point", "momentum", "charge"), CASES)
def test_the_fit_gradient_includes_the_change_of_the_errors(point, momentum, charge):
    track = row(helix_through(point, np.array(momentum), charge))
    point = np.add(point, (0.03, -0.02, 0.04))
    numerical = derivatives(lambda p: helix.track_chi2(track, tuple(p)), point, np.full(3, 1e-5))
    term = linearise(track, tuple(point))
    assert term.chi2 == pytest.approx(helix.track_chi2(track, tuple(point)))
    assert 2 * np.array(term.gradient) == pytest.approx(numerical, abs=1e-4 * abs(numerical).max())


@pytest.mark.parametrize(("point", "momentum", "charge"), CASES)
def test_moving_the_reference_point(point, momentum, charge):
    def moved(parameters):
        return move_to_origin(columns(parameters), np.array([point]))

    def helix_of(parameters):
        return np.array([moved(parameters)[name][0] for name in PARAMETERS])

    local = helix_through(point, np.array(momentum), charge, reference_point=point)
    assert helix_of(local) == pytest.approx(helix_through(point, np.array(momentum), charge))
    jacobian = derivatives(helix_of, local, STEPS)
    expected = jacobian @ track_covariance() @ jacobian.T
    assert full_matrix(moved(local)["cov"][0]) == pytest.approx(expected, rel=1e-4, abs=0)


@pytest.mark.parametrize("ndf", [1, 2, 3, 10, 41, 2000])
def test_chi2_probability_matches_scipy(ndf):
    for probability in (0.9, 0.5, 1e-3):
        chi2 = stats.chi2.isf(probability, ndf)
        assert chi2_probability(chi2, ndf) == pytest.approx(
            probability, rel=1e-3 if ndf > 999 else 1e-9
        )
