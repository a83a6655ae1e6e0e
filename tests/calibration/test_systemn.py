import dataclasses

import hist
import numpy as np
import pytest
from iminuit import Minuit, cost

from flavtag import FlavtagError
from flavtag.calibration import HeavyEfficiencies, fit_templates, systemn
from flavtag.calibration.toys import MASS_EDGES, SystemNToy

TOY = SystemNToy(template_jets=3000)
SHAPES = TOY.shapes()


def exact_inputs(toy=TOY):
    counts = toy.expected().sum(axis=0)
    heavy = dataclasses.replace(toy, efficiency_error=0.0).draw()[2]
    return counts, HeavyEfficiencies(heavy.b, heavy.c), fit_templates(counts.sum(1)[:, 1:], SHAPES)


def test_counts_with_no_noise_give_the_truth():
    counts, heavy, composition = exact_inputs()
    true_yields = TOY.expected()[..., 1:].sum(axis=(2, 3)).T
    assert np.all(abs(composition.yields - true_yields) < 0.01 * composition.errors)
    result = systemn(counts, heavy, composition)
    assert np.all(abs(result.eff_light - TOY.eff_light) < 0.01 * result.eff_light_error)


def test_one_sample_is_enough():
    counts, heavy, _ = exact_inputs()
    result = systemn(counts[:1], heavy, fit_templates(counts[0].sum(0)[1:], SHAPES))
    assert result.eff_light == pytest.approx(TOY.eff_light, rel=1e-3)
    assert result.ndf == 0


def test_systemn_refuses_to_fit_without_its_own_composition():
    counts, heavy, composition = exact_inputs()
    with pytest.raises(FlavtagError, match="needs the composition"):
        systemn(counts, heavy)
    with pytest.raises(FlavtagError, match="not fitted to the mass bins"):
        systemn(2 * counts, heavy, composition)


@pytest.mark.parametrize("which", [0, 1], ids=["template fit", "SystemN"])
def test_minuit_finds_the_same_minimum_with_a_true_gradient(which):
    result = TOY.fit(3)[which]
    minuit = result.minuit
    at = np.array(minuit.values) + 0.3 * np.array(minuit.errors)
    steps = 1e-4 * np.diag(minuit.errors)
    numerical = [(minuit.fcn(at + s) - minuit.fcn(at - s)) / (2 * s.sum()) for s in steps]
    assert minuit.grad(at) == pytest.approx(numerical, rel=1e-3, abs=1e-5)
    minuit.values = at
    assert minuit.migrad().fval == pytest.approx(result.deviance, abs=2e-3)


def test_the_template_fit_agrees_with_that_of_iminuit():
    counts, templates, _ = TOY.draw(5)
    data = counts.values.sum(axis=(0, 1))[1:]
    ours = fit_templates(data, templates.values)
    theirs = Minuit(cost.Template(data, MASS_EDGES, templates.values, method="da"), *ours.yields)
    assert np.all(abs(np.array(theirs.migrad().values) - ours.yields) < 0.1 * ours.errors)
    assert np.all(ours.errors > fit_templates(data, SHAPES).errors)


def test_histograms_give_the_same_fit_as_arrays():
    def histogram(values):
        return hist.Hist(hist.axis.Variable(MASS_EDGES), data=values)

    data, templates = np.array([500, 300, 200]) @ SHAPES, 800 * SHAPES
    fit = fit_templates(histogram(data), [*map(histogram, templates)])
    assert fit.covariance == pytest.approx(fit_templates(data, templates).covariance)


@pytest.mark.parametrize(
    ("data", "templates", "cause"),
    [
        (np.zeros(10), SHAPES, "no jets"),
        (np.arange(10) - 1, SHAPES, "negative"),
        (np.ones(10), SHAPES * [[1], [0], [1]], "c template is empty"),
        (100 * SHAPES[0], SHAPES[[0, 0, 2]], "too much alike"),
        (np.full(10, 50), np.eye(3, 10), "all templates are empty"),
    ],
)
def test_a_mass_fit_that_fails_says_why(data, templates, cause):
    fit = fit_templates(data, templates)
    assert not fit.valid
    assert cause in repr(fit)
    assert cause in fit._repr_html_()


def test_a_poor_fit_says_so():
    assert "a poor fit" in repr(fit_templates(np.full(10, 500), SHAPES))
    assert "a poor fit" not in repr(TOY.fit()[0])


def test_a_failed_mass_fit_fails_systemn():
    counts, heavy, _ = exact_inputs()
    result = systemn(counts, heavy, fit_templates(counts.sum(1)[:, 1:], SHAPES[[0, 0, 2]]))
    assert "mass fit failed" in result.problems[0]
    assert np.isnan(result.eff_light).all()


def test_weighted_histograms_keep_their_variances_in_a_list_or_a_tuple():
    def weighted(values):
        view = np.stack([values, 4 * values], axis=-1)
        return hist.Hist(hist.axis.Variable(MASS_EDGES), storage=hist.storage.Weight(), data=view)

    data, templates = np.array([[500, 300, 200], [100, 200, 300]]) @ SHAPES, 800 * SHAPES
    fit = fit_templates([*map(weighted, data)], tuple(map(weighted, templates)))
    assert fit.errors == pytest.approx(2 * fit_templates(data, templates).errors, rel=1e-3)
    with pytest.raises(FlavtagError, match="the same bins"):
        fit_templates(data, [*templates[:2], templates[2, 1:]])
