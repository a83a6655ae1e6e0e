"""Efficiencies and mistag rates against a variable, a cut, or each other."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.lines import Line2D

from flavtag.errors import FlavtagError
from flavtag.plot import style
from flavtag.plot.roc_curves import RocArtists, draw_band
from flavtag.tagging.comparison import FractionScan
from flavtag.tagging.evaluation import VARIABLE_LABELS, Evaluation, check_evaluation
from flavtag.tagging.rates import Rates, checked_edges
from flavtag.truth import FLAVORS

_N_CUTS = 400
_NAME_WIDTH = 0.024  # of an operating point's upright name, as a share of the axis


class RateArtists(NamedTuple):
    """One series of points."""

    points: ErrorbarContainer
    limits: ErrorbarContainer  # the bins where only a bound can be shown


class EfficiencyArtists(NamedTuple):
    """What `plot_efficiency` drew."""

    ax: Axes
    ratio_axes: list[Axes]
    series: dict[str, RateArtists]
    ratios: dict[str, RateArtists]


class CutScanArtists(NamedTuple):
    """What `plot_cut_scan` drew."""

    curves: dict[str, RocArtists]  # by flavour
    marks: dict[str, Line2D]  # by operating point


def plot_rates(
    rates: Rates, edges: Any, ax: Axes | None = None, **marker_style: Any
) -> RateArtists:
    """Points with their 68% intervals. Empty bins are left out.

    An infinite rate, or one of 0 on a log axis, is drawn as a triangle at its bound.
    """
    ax, edges = style.styled_axes(ax), _finite(checked_edges(edges))
    if np.shape(rates.rate) != (len(edges) - 1,):
        raise FlavtagError(f"{np.size(rates.rate)} rates do not fit {len(edges)} bin edges")
    low, high = edges[:-1], edges[1:]
    x = np.sqrt(low * high) if ax.get_xscale() == "log" else (low + high) / 2
    widths = np.stack([x - low, high - x])
    above, below = np.isinf(rates.rate), (rates.rate <= 0) & (ax.get_yscale() == "log")
    shown = ~(above | below | np.isnan(rates.rate))
    rate = rates.rate[shown]
    errors = np.stack([rate - rates.low[shown], rates.high[shown] - rate]).clip(min=0.0)
    look: dict[str, Any] = {"marker": "o", "ms": 4.5, "ls": "", "elinewidth": 1.1} | marker_style
    points = ax.errorbar(x[shown], rate, errors, widths[:, shown], **look)
    look |= {"marker": "^" if above.any() else "v", "ms": 7, "mfc": "white", "label": None}
    bounds, bounded = np.where(above, rates.low, rates.high), above | below
    look["color"] = points.lines[0].get_color()
    limits = ax.errorbar(x[bounded], bounds[bounded], None, widths[:, bounded], **look)
    ax.set_xlim(edges[0], edges[-1])
    return RateArtists(points, limits)


def plot_efficiency(
    rates: Mapping[str, Rates],
    edges: Any,
    ax: Axes | None = None,
    *,
    xlabel: str = "",
    ylabel: str | None = None,
    rejection: bool = False,
    log: bool = False,
    ratio: bool = False,
    title: str | None = None,
) -> EfficiencyArtists:
    """Named rates in the same bins, by flavour or by tagger. The ratios are to the first.

    `xlabel` may also be the name of an `Evaluation`'s variable, such as "pt".
    """
    if not rates:
        raise FlavtagError("give at least one named series of rates")
    ax, panels = style.ratio_axes(ax, int(ratio))
    ax.set_yscale("log" if log else "linear")
    drawn, reference, ratios = EfficiencyArtists(ax, panels, {}, {}), next(iter(rates.values())), []
    for k, (name, each) in enumerate(rates.items()):
        look = style.series_style(name, k) | {"marker": style.MARKERS[k % len(style.MARKERS)]}
        drawn.series[name] = plot_rates(each.inverted() if rejection else each, edges, ax, **look)
        if ratio:
            over = each.over(reference).inverted() if rejection else each.over(reference)
            drawn.ratios[name] = plot_rates(over, edges, panels[0], **look)
            ratios.append(over.rate)
    if ratio:
        style.fit_ratio_limits(panels[0], ratios)
        panels[0].set_ylabel("Ratio")
    if not log:
        ax.set_ylim(bottom=0.0)
    ax.set_ylabel(ylabel or ("Rejection" if rejection else "Efficiency"))
    [ax, *panels][-1].set_xlabel(VARIABLE_LABELS.get(xlabel, xlabel))
    ax.grid(alpha=0.3)
    style.legend_above(ax, title=title and style.literal(title))
    if not rejection:
        style.hide_ticks_above(ax, 1.0)
    return drawn


def plot_cut_scan(
    evaluation: Evaluation,
    ax: Axes | None = None,
    *,
    signal: str = "b",
    flavors: str | Sequence[str] = tuple(FLAVORS),
    operating_points: Mapping[str, float] | None = None,
    log: bool = False,
) -> CutScanArtists:
    """The share of each flavour that passes against the cut, as in Figure 4 of the D0 paper.

    Lines mark the `operating_points`, by default the tagger's. Where they crowd, some go unnamed.
    """
    check_evaluation(evaluation)
    ax, scores = style.styled_axes(ax), evaluation.column(f"prob_{signal}")
    finite = scores[np.isfinite(scores)]
    is_probability = ((finite >= 0) & (finite <= 1)).all()
    low, high = (0.0, 1.0) if is_probability else (finite.min(), finite.max())
    cuts = np.linspace(low, high if high > low else low + abs(low), _N_CUTS)
    curves = {
        name: draw_band(
            ax, cuts, evaluation.passing(cuts, name, signal), lw=2, **style.series_style(name, 0)
        )
        for name in ([flavors] if isinstance(flavors, str) else flavors)
        if evaluation.of_flavor(name).any()
    }
    if operating_points is None:
        operating_points = evaluation.operating_points if signal == "b" else {}
    marks = {n: ax.axvline(c, color="0.6", lw=0.7, zorder=0) for n, c in operating_points.items()}
    if marks:
        _name_points(ax, operating_points, _NAME_WIDTH * np.ptp(cuts))
    ax.set(xlim=cuts[[0, -1]], ylabel="Share of jets that pass", yscale="log" if log else "linear")
    ax.set_xlabel(f"Cut on the {signal} {'probability' if is_probability else 'score'}")
    ax.set_ylim(None if log else 0.0, 1.5 if log else 1.03)
    if curves:
        place = "lower left" if log else "center"
        style.add_legend(ax, loc=place, frameon=True, edgecolor="none", framealpha=0.9)
    return CutScanArtists(curves, marks)


def _name_points(ax: Axes, cuts: Mapping[str, float], room: float) -> None:
    named: dict[float, str] = {}
    for name, cut in cuts.items():
        if all(abs(cut - other) >= room for other in named):
            named[cut] = style.literal(name)
    top = ax.secondary_xaxis("top")
    top.set_xticks(list(named), named.values(), rotation=90, fontsize=7.5)
    top.tick_params(length=0)


def plot_fraction_scan(scan: FractionScan, ax: Axes | None = None, **line_style: Any) -> Line2D:
    """One background's rejection against the other's, with the fraction at some points.

    Where none of a background passes, an open triangle marks the lower bound of its rejection.
    """
    ax = style.styled_axes(ax)
    (heavy, across), (_, up) = ((name, each.inverted()) for name, each in scan.mistags.items())
    x, y = (np.where(np.isinf(each.rate), each.low, each.rate) for each in (across, up))
    is_measured = np.isfinite(across.rate) & np.isfinite(up.rate)
    look: dict[str, Any] = {"color": style.SERIES_COLORS[0], "marker": "o", "ms": 3.5} | line_style
    (line,) = ax.plot(x[is_measured], y[is_measured], **look)
    for marker, bounded in ((">", np.isinf(across.rate)), ("^", np.isinf(up.rate))):
        ax.plot(x[bounded], y[bounded], marker, ms=7, color=line.get_color(), mfc="white")
    shown = np.flatnonzero(np.isfinite(x + y))
    named = shown[[0, len(shown) // 2, -1]] if len(shown) else shown
    # Points within a few percent of each other, as bounds often are, share a label.
    groups: list[list[int]] = []
    for k in np.unique(named):
        if groups and np.allclose((x[k], y[k]), (x[groups[-1][0]], y[groups[-1][0]]), rtol=0.03):
            groups[-1].append(k)
        else:
            groups.append([k])
    for group in groups:
        text = "f = " + ", ".join(f"{scan.fractions[k]:g}" for k in group)
        point = x[group[0]], y[group[0]]
        ax.annotate(text, point, (5, 5), textcoords="offset points", color=line.get_color())
    if not is_measured.all():
        ax.update_datalim([(0.0, 0.0)])  # or a jet more or less would fill the axis
    ax.margins(0.28, 0.12)
    ax.set(xlabel=style.jet_label(heavy, "rejection"), ylabel=style.jet_label("light", "rejection"))
    ax.set(xlim=(max(ax.get_xlim()[0], 0.0), None), ylim=(max(ax.get_ylim()[0], 0.0), None))
    ax.set_title(f"At {100 * scan.efficiency:g}% {scan.signal}-jet efficiency", loc="left", size=11)
    ax.grid(alpha=0.3)
    return line


def _finite(edges: np.ndarray) -> np.ndarray:
    """An open bin is drawn as wide as its neighbour."""
    inner = edges[np.isfinite(edges)] if np.isfinite(edges).any() else np.zeros(1)
    widths = np.diff(inner) if len(inner) > 1 else np.ones(1)
    return np.nan_to_num(edges, neginf=inner[0] - widths[0], posinf=inner[-1] + widths[-1])
