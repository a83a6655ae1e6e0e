import numpy as np
import pytest
from matplotlib import pyplot
from scipy.stats import norm

import flavtag
from flavtag.plot import plot_roc, plot_rocs, roc_figure
from flavtag.tagging import roc
from flavtag.tagging.evaluation import evaluate_scores


def gaussian_tagger(shift, size=4000):
    flavors = np.repeat([5, 4, 0], size)
    noise = np.random.default_rng(1).normal(size=3 * size)
    return evaluate_scores({"b": noise + shift * (flavors == 5)}, flavors)


def test_the_figure_shows_the_curves(tagged):
    curves = flavtag.evaluate(tagged).rocs()
    left, right = roc_figure(curves).axes
    assert [line.get_label() for line in right.lines] == ["b jets", "light jets"]
    assert left.get_xlabel() == "b-jet efficiency"
    efficiency, mistag = left.lines[0].get_data()
    curve = curves["b", "c"]
    expected = curve.mistag[np.searchsorted(curve.efficiency, efficiency)]
    assert np.nan_to_num(mistag).tolist() == expected.tolist()
    assert not pyplot.get_fignums()


def test_published_points_go_in_their_panel(tagged):
    left, right = roc_figure(flavtag.evaluate(tagged), {("c", "b"): {0.5: 0.08}}).axes
    assert (len(left.lines), right.lines[1].get_xydata().tolist()) == (2, [[0.5, 0.08]])


def test_a_curve_draws_on_given_axes_with_the_callers_style():
    _, ax = pyplot.subplots()
    ax.set_xlabel("mine")
    line, _ = plot_roc(gaussian_tagger(2).roc(), ax, color="red", label="x")
    assert (line.axes, line.get_color(), ax.get_xlabel()) == (ax, "red", "mine")


def test_a_long_curve_is_thinned_but_keeps_its_rare_steps():
    rng = np.random.default_rng(0)
    line, _ = plot_roc(roc(rng.normal(2, 1, 200_000), rng.normal(0, 1, 200_000)))
    assert len(line.get_xdata()) < 1000
    assert {1, 2, 3} <= set((np.nan_to_num(line.get_ydata()) * 200_000).round())


@pytest.mark.parametrize("rejection", [False, True])
def test_where_nothing_passes_only_the_bound_shows(rejection):
    line, band = plot_roc(roc(np.arange(50) + 1.0, np.zeros(99)), rejection=rejection)
    assert np.isnan(line.get_ydata()).all()
    bound, (low, high) = 100 if rejection else 0.01, line.axes.get_ylim()
    assert np.isclose(band.get_paths()[0].vertices[:, 1], bound).any()
    assert low <= bound <= high < 1e4


@pytest.mark.parametrize("rejection", [False, True])
def test_the_ratio_is_to_the_first_tagger_at_the_same_efficiency(rejection):
    taggers = {"good": gaussian_tagger(2.0), "poor $x^$": gaussian_tagger(1.0)}
    drawn = plot_rocs(taggers, rejection=rejection)
    assert [ax.get_ylabel() for ax in drawn.ratio_axes] == ["Ratio, c", "Ratio, light"]
    assert drawn.ratio_axes[-1].get_xlabel() == "b-jet efficiency"
    expected = norm.cdf(norm.ppf(0.8) - 1) / norm.cdf(norm.ppf(0.8) - 2)
    shown = np.interp(0.8, *drawn.ratios["poor $x^$", "light"].line.get_data())
    assert shown == pytest.approx(1 / expected if rejection else expected, rel=0.1)


def test_a_yes_or_no_tagger_is_drawn_as_the_points_that_it_can_reach():
    smooth = gaussian_tagger(2.0)
    taggers = {"smooth": smooth, "binary": smooth.with_scores(b=smooth.scores["b"] > 1)}
    drawn = plot_rocs(taggers, backgrounds="light")
    for artists in (drawn.curves, drawn.ratios):
        line = artists["binary", "light"].line
        assert (line.get_marker(), len(line.get_xdata())) == ("o", 2)
    assert line.get_ydata()[0] == pytest.approx(1, abs=0.01)


def test_missing_curves_are_named():
    with pytest.raises(flavtag.FlavtagError, match="mine has no curve for c against"):
        plot_rocs({"mine": gaussian_tagger(1)}, signal="c")
    with pytest.raises(flavtag.FlavtagError, match="give an Evaluation"):
        plot_rocs({"mine": gaussian_tagger(1).roc()})
    with pytest.raises(flavtag.FlavtagError, match="no curve"):
        roc_figure({})
