"""The numbers behind the figures, and every figure drawn to a PNG."""

import io
from functools import partial

import awkward as ak
import numpy as np
from mock_jets import SETTINGS, mock_jets
from samples import Z, repeated
from sklearn.metrics import roc_curve
from timing import timed_row

import flavtag
from flavtag import plot, tagging
from flavtag.calibration.toys import MASS_EDGES, SystemNToy

_EDGES, _INPUTS = np.linspace(0, 50, 11), ("vtxmass", "trk1d0sig", "jprobr")


def _numbers(tagged):
    judged = flavtag.evaluate(tagged)
    scores, flavors, pt = (
        ak.to_numpy(ak.flatten(column))
        for column in (tagged.jets.prob_b, tagged.jets.true_flavor, tagged.jets.pt)
    )
    is_b, other = flavors == 5, {"jprobr": -tagged.jets.features.jprobr}
    data, simulation = tagging.plain_hist(pt, _EDGES), tagging.flavor_hist(pt, flavors, _EDGES)
    yield (
        "roc",
        lambda: tagging.roc(scores[is_b], scores[~is_b]),
        ("scikit-learn", partial(roc_curve, is_b, scores)),
    )
    for name, job in {
        "evaluate_scores": partial(tagging.evaluate_scores, {"b": scores}, flavors),
        "rate_of": partial(tagging.rate_of, is_b),
        "binned_rates": partial(tagging.binned_rates, is_b, pt, _EDGES),
        "efficiencies_at": partial(tagging.efficiencies_at, judged, other, 0.01),
        "efficiency_table": partial(tagging.efficiency_table, judged, other, 0.01),
        "mistag_comparison": partial(tagging.mistag_comparison, {"a": judged, "b": judged}),
        "fraction_scan": partial(tagging.fraction_scan, judged),
        "plain_hist": partial(tagging.plain_hist, pt),
        "flavor_hist": partial(tagging.flavor_hist, pt, flavors),
        "category_hist": partial(tagging.category_hist, pt, flavors, {"b": 5, "c": 4}),
        "input_hists": partial(tagging.input_hists, tagged, _INPUTS),
        "data_ratio": partial(tagging.data_ratio, data, simulation),
    }.items():
        yield name, job, None


def _on_axes(function, *arguments):
    def draw():
        figure, axes = plot.panels(figure=plot.style.Picture())
        function(*arguments, axes[0])
        return figure

    return function.__name__, draw


def _jet_figures(tagged):
    """Those whose cost grows with the events."""
    judged = flavtag.evaluate(tagged)
    other = judged.with_scores(b=-tagged.jets.features.jprobr)
    yield "roc_figure", partial(plot.roc_figure, judged)
    yield (
        "comparison_figure",
        partial(plot.comparison_figure, {"lcfiplus": judged, "jprobr": other}),
    )
    yield _on_axes(plot.plot_roc, judged.roc())
    yield _on_axes(plot.plot_rocs, {"lcfiplus": judged, "jprobr": other})
    yield _on_axes(plot.plot_cut_scan, judged)
    yield _on_axes(plot.plot_vertex_mass, tagging.match_vertices(tagged))
    residuals = tagging.primary_residuals(tagged)
    yield _on_axes(plot.plot_residuals, residuals)
    yield _on_axes(plot.plot_pulls, residuals)


def _binned_figures(tagged):
    judged = flavtag.evaluate(tagged)
    rates, by_flavor = judged.rates(0.5, "b", "pt", _EDGES), judged.histogram("pt", _EDGES)
    yield "flavor_figure", partial(plot.flavor_figure, tagging.input_hists(tagged, _INPUTS))
    yield _on_axes(plot.plot_rates, rates, _EDGES)
    yield _on_axes(plot.plot_efficiency, {"b": rates}, _EDGES)
    yield _on_axes(plot.plot_fraction_scan, tagging.fraction_scan(judged))
    yield _on_axes(plot.plot_by_flavor, by_flavor)
    yield _on_axes(plot.plot_stack, by_flavor)
    yield _on_axes(plot.plot_data_mc, tagging.plain_hist(judged.pt, _EDGES), by_flavor)
    yield _on_axes(plot.plot_v0_mass, tagging.v0_peak(tagged))
    yield _on_axes(plot.plot_confusion, tagging.track_destinations(tagged))


def _calibration_figures(size):
    tables = (mock_jets(size, is_data) for is_data in (True, False))
    result, toy = flavtag.calibration.calibrate(*tables, SETTINGS), SystemNToy()
    yield _on_axes(plot.plot_measurement, result.rates["b"], "T")
    yield _on_axes(plot.plot_measurements, result.rates, "T")
    yield _on_axes(plot.plot_uncertainties, result.rates["b"], "T")
    yield _on_axes(plot.plot_template_fit, toy.fit()[0], MASS_EDGES)
    yield _on_axes(plot.plot_templates, {"b": toy.draw()[1].at(0)}, MASS_EDGES)
    name, _ = next(plot.calibration_figures(result))
    yield "calibration_figure", partial(plot.calibration_figure, result, name)


def _drawn(figures, sample, size):
    for name, draw in figures:
        yield timed_row(name, sample, size, lambda d=draw: d().savefig(io.BytesIO()), repeats=1)


def measure(plan):
    usual = plan.pick(200, 1000)
    distinct = flavtag.tag(flavtag.reconstruct(Z.events(plan, 4 * usual), Z.chain), "lcfiplus")
    plot.roc_figure(flavtag.evaluate(distinct[:usual])).savefig(io.BytesIO())  # loads the fonts
    # One event has too few flavours to judge a tagger.
    for size in sorted({max(size, usual) for size in plan.sizes}):
        tagged = repeated(distinct, size)
        for name, job, peer in _numbers(tagged):
            yield timed_row(name, Z.name, size, job, peer)
        yield from _drawn(_jet_figures(tagged), Z.name, size)
    yield from _drawn(_binned_figures(distinct[:usual]), Z.name, usual)
    yield from _drawn(_calibration_figures(400_000), "Mock jets", 400_000)
