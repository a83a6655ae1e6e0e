import numpy as np
import pytest

import flavtag
from flavtag.plot import COLORS, plot_cut_scan, plot_efficiency, plot_fraction_scan, plot_rates
from flavtag.tagging.comparison import fraction_scan
from flavtag.tagging.rates import binned_rates

EDGES = [0, 1, 2, 3, np.inf]
# Half pass, none pass, an empty bin, and all pass.
RATES = binned_rates([1, 0, 0, 0, 0, 1], [0.5, 0.5, 1.5, 1.5, 1.5, 70], EDGES)


def points(container):
    return container.lines[0].get_xydata().tolist()


def test_empty_bins_are_left_out_and_an_open_bin_is_drawn():
    assert points(plot_rates(RATES, EDGES).points) == [[0.5, 0.5], [1.5, 0], [3.5, 1]]


@pytest.mark.parametrize(("options", "bound"), [({"log": True}, 0.25), ({"rejection": True}, 4)])
def test_a_bin_with_nothing_passing_shows_its_bound(options, bound):
    drawn = plot_efficiency({"light": RATES}, EDGES, xlabel="pt", **options)
    assert points(drawn.series["light"].limits) == [[1.5, pytest.approx(bound)]]
    assert drawn.series["light"].limits.lines[0].get_color() == COLORS["light"]
    assert drawn.ax.get_xlabel().endswith("[GeV]")


def test_ratios_are_to_the_first():
    everything = binned_rates([1, 1, 1, 1], [0.5, 1.5, 2.5, 3.5], EDGES)
    drawn = plot_efficiency({"a": RATES, "$b": everything}, EDGES, ratio=True)
    assert points(drawn.ratios["$b"].points) == [[0.5, 2], [3.5, 1]]


def test_rates_must_fit_their_edges():
    with pytest.raises(flavtag.FlavtagError, match="4 rates do not fit 3"):
        plot_rates(RATES, [0, 1, 2])


def test_the_cut_scan_counts_passing_jets_and_marks_the_operating_points(d0_tagged):
    evaluation = flavtag.evaluate(d0_tagged)
    drawn = plot_cut_scan(evaluation, flavors=("b", "light"), log=True)
    cut, share = drawn.curves["b"].line.get_xydata()[200]
    is_b = evaluation.flavors == 5
    passes = evaluation.scores["b"][is_b] >= cut
    assert share == pytest.approx(np.average(passes, weights=evaluation.weights[is_b]))
    marks = {name: line.get_xdata()[0] for name, line in drawn.marks.items()}
    assert marks == evaluation.operating_points


def test_the_fraction_scan_trades_one_background_for_the_other(tagged):
    line = plot_fraction_scan(fraction_scan(flavtag.evaluate(tagged), "c", 0.7))
    b, light = line.get_data()
    assert b[-1] > 2 * b[0]
    assert light[0] > 2 * light[-1]
    assert line.axes.get_xlabel() == "b-jet rejection"


def test_a_fraction_scan_in_which_nothing_passes_shows_its_bounds(network_tagged):
    scan = fraction_scan(flavtag.evaluate(network_tagged), efficiency=0.5, fractions=[0.5])
    line, across, up = plot_fraction_scan(scan).axes.lines
    bound = [[1 / rates.high[0] for rates in scan.mistags.values()]]
    assert len(line.get_xydata()) == 0
    assert across.get_xydata().tolist() == up.get_xydata().tolist() == bound


def test_fractions_with_nearly_the_same_rejections_share_a_label(network_tagged):
    line = plot_fraction_scan(fraction_scan(flavtag.evaluate(network_tagged)))
    assert [text.get_text() for text in line.axes.texts] == ["f = 0", "f = 0.5, 1"]


def test_crowded_operating_points_keep_their_lines_but_not_all_their_names(tagged):
    cuts = {"L6": 0.06, "L5": 0.067, "Tight": 0.24}
    drawn = plot_cut_scan(flavtag.evaluate(tagged), flavors="light", operating_points=cuts)
    (top,) = drawn.marks["L5"].axes.child_axes
    assert [label.get_text() for label in top.get_xticklabels()] == ["L6", "Tight"]
