import hist
import numpy as np
import pytest
from matplotlib.colors import to_rgba

import flavtag
from flavtag.plot import COLORS, flavor_figure, plot_by_flavor, plot_data_mc, plot_stack
from flavtag.tagging.histograms import flavor_hist, plain_hist
from flavtag.tagging.variables import input_hists

EDGES = [0, 0.5, 1]


def heights(patch):
    return patch.get_data().values.tolist()


def test_shapes_are_weighted_and_nan_is_reported():
    histogram = flavor_hist(
        [0.2, 0.7, np.nan, 0.1], [5, 5, 5, 0], EDGES, [1, 2, 1, 9], label="Mass [GeV]"
    )
    drawn = plot_by_flavor(histogram)
    assert list(drawn) == ["b", "light"]
    steps, band = drawn["b"]
    assert (heights(steps), heights(band)) == ([0.25, 0.5], [0.5, 1.0])
    assert steps.get_label() == "b jets (25% not shown)"
    assert steps.axes.get_ylabel() == "Share of jets / 0.5 GeV"


def test_a_users_own_hist_with_flavour_codes():
    own = hist.Hist.new.Reg(2, 0, 1, name="$x^$").IntCat([0, 5], name="flavour").Double()
    steps = plot_by_flavor(own.fill([0.1, 0.9, 0.9], [0, 5, 5]), normalize=False)["b"].steps
    assert heights(steps) == [0, 2]
    assert steps.get_edgecolor() == pytest.approx(to_rgba(COLORS["b"]))


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("plot", [plot_by_flavor, plot_stack])
def test_an_empty_histogram_draws_empty_axes(plot, log):
    assert plot(flavor_hist([], [], 10), log=log) == {}


def test_an_exact_template_is_stacked_though_it_has_no_error():
    exact = flavor_hist([0.1], [5], EDGES)
    exact.view().variance = 0
    assert heights(plot_stack(exact)["b"]) == [1, 0]


def test_data_lies_over_the_scaled_stack():
    simulation = flavor_hist([0.1] * 6 + [0.9] * 2, [0, 0, 0, 0, 4, 5, 5, 5], [0, 0.5, 1, 2])
    drawn = plot_data_mc(plain_hist([0.1, 0.1, 0.9, 0.9], [0, 0.5, 1, 2]), simulation, log=True)
    assert heights(drawn.simulation["b"]) == [0.5, 1, 0]
    assert heights(drawn.simulation["light"]) == [3, 1, 0]
    assert drawn.simulation["c"].get_facecolor()[:3] == to_rgba(COLORS["c"])[:3]
    ratio = np.asarray(drawn.ratio.lines[0].get_ydata(), float)
    assert ratio == pytest.approx([2 / 3, 2, np.nan], nan_ok=True)
    assert heights(drawn.ratio_band)[1] == pytest.approx(1 + 0.5**0.5)


def test_inputs_of_both_taggers_have_units(tagged, d0_tagged):
    histograms = input_hists(tagged, ["vtxmass", "ntrk"]) | input_hists(d0_tagged, ["svt1.lxy"])
    figure = flavor_figure(histograms, columns=2)
    labels = [ax.get_xlabel() for ax in figure.axes]
    assert labels == ["vtxmass [GeV]", "ntrk", "svt1.lxy [mm]"]
    assert histograms["vtxmass"].sum().value == np.sum(tagged.jets.category > 0)
    with pytest.raises(flavtag.FlavtagError, match="unknown variable 'mass'"):
        input_hists(tagged, ["mass"])
