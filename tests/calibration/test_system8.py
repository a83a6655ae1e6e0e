import hist
import numpy as np
import pytest
from calibration_toys import ALL_POINTS, TIGHT, efficiencies

import flavtag
from flavtag.calibration import CorrelationFactors, system8
from flavtag.calibration.cells import disjoint
from flavtag.calibration.toys import System8Toy
from flavtag.tagging.operating_points import D0_TABLE_2

# Overlapping counts, by tagger, pTrel and away tag, that CMS's solver was run on.
CMS = disjoint(np.array([[[49706, 6355], [26743, 4204]], [[13107, 2585], [8684, 1880]]]))


def true_cells(points):
    """Tags are independent within b, c and light jets, but not within a mix of the last two."""
    independent = dict.fromkeys(("kappa_b", "beta", "kappa_cl", "alpha"), 1.0)
    others = {"eff_ptrel": (0.75, 0.47, 0.33), "eff_away": (0.25, 0.08, 0.02)}
    return System8Toy(jets=1, **efficiencies(points), **independent, **others).expected()


def test_the_numbers_of_cms_solver():
    result = system8(CMS)
    assert result.valid
    assert (result.eff_b, result.eff_cl) == pytest.approx((0.5111550, 0.1099737), abs=1e-6)
    assert result.eff_ptrel == pytest.approx((0.7516344, 0.4053355), abs=1e-6)
    assert result.fraction_b * 49706 == pytest.approx(19045.373, rel=1e-6)
    assert result.eff_b_error == pytest.approx(0.01617, abs=1e-5)


def test_a_histogram_gives_the_same_and_uniform_weights_change_nothing():
    cells = hist.Hist(*(hist.axis.Boolean() for _ in range(3)), storage=hist.storage.Weight())
    cells[...] = np.stack([0.1 * CMS, 0.01 * CMS], axis=-1)
    weighted, plain = system8(cells), system8(CMS)
    assert (weighted.eff_b, weighted.eff_b_error) == pytest.approx((plain.eff_b, plain.eff_b_error))


@pytest.mark.parametrize("points", [[TIGHT], ALL_POINTS])
def test_three_flavours_close_only_with_the_full_factors(points):
    b, cl = (1e5 * cells for cells in true_cells(points))
    truth = np.array([row[1] for row in D0_TABLE_2.values()])[points] / 100
    factors = CorrelationFactors.from_simulation(b, cl)
    assert np.atleast_1d(system8(b + cl, factors).eff_b) == pytest.approx(truth, rel=1e-4)
    eq10 = CorrelationFactors.eq10(
        kappa_cl=factors.values[1, 1:, 1, 0], alpha=factors.values[1, 1:, 0, 1]
    )
    assert np.all(abs(system8(b + cl, eq10).eff_b / truth - 1) > 0.005)


def test_the_covariance_of_the_factors_is_their_spread():
    rng, (b, cl) = np.random.default_rng(0), (1e5 * cells for cells in true_cells([5, TIGHT]))
    toys = [
        CorrelationFactors.from_simulation(rng.poisson(b), rng.poisson(cl)).values.ravel()
        for _ in range(2000)
    ]
    expected = CorrelationFactors.from_simulation(b, cl).covariance
    errors = np.sqrt(np.diag(expected)) + 1e-9
    assert abs((np.cov(np.transpose(toys)) - expected) / np.outer(errors, errors)).max() < 0.1


@pytest.mark.parametrize("points", [[TIGHT], [0, 5, TIGHT]])
def test_minuit_finds_the_same_minimum_with_a_true_gradient(points):
    b, cl = (1e5 * cells for cells in true_cells(points))
    result = system8(
        np.random.default_rng(1).poisson(b + cl), CorrelationFactors.from_simulation(b, cl)
    )
    minuit = result.minuit
    at, steps = (
        np.array(minuit.values) + 0.3 * np.array(minuit.errors),
        1e-4 * np.diag(minuit.errors),
    )
    numerical = [
        (minuit.fcn(at + step) - minuit.fcn(at - step)) / (2 * step.sum()) for step in steps
    ]
    assert minuit.grad(at) == pytest.approx(numerical, rel=1e-3, abs=1e-5)
    minuit.values = at
    assert minuit.migrad().fval == pytest.approx(result.deviance, abs=1e-3)


def test_a_joint_fit_is_monotonic_even_with_few_jets():
    rng, expected = np.random.default_rng(2), 2e3 * sum(true_cells(ALL_POINTS))
    results = [system8(rng.poisson(expected)) for _ in range(50)]
    assert sum(result.valid for result in results) >= 48
    assert all(np.all(np.diff(result.eff_b) <= 1e-12) for result in results if result.valid)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (np.zeros((2, 2, 2)), "no jets"),
        (CMS - 1000, "negative"),
        (CMS[::-1], "positively correlated"),
        (np.full((2, 2, 2), 100), "positively correlated"),
    ],
)
def test_what_cannot_be_solved_says_why(cells, cause):
    result = system8(cells)
    assert not result.valid
    assert np.isnan(result.eff_b)
    assert cause in repr(result)


@pytest.mark.parametrize(("cells", "cause"), [(np.ones(8), "shape"), (CMS * np.nan, "finite")])
def test_what_is_no_table_of_cells_is_refused(cells, cause):
    with pytest.raises(flavtag.FlavtagError, match=cause):
        system8(cells)
