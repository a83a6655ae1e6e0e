"""Histograms: scores and inputs by flavour, and data against simulation."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch
from matplotlib.ticker import MaxNLocator, NullLocator

from flavtag.errors import FlavtagError
from flavtag.plot import style
from flavtag.tagging.histograms import Counts, data_ratio, split_hist

if TYPE_CHECKING:
    from hist import Hist

_ERROR_BAND: dict[str, Any] = {"fill": True, "fc": "none", "ec": "0.3", "hatch": "////", "lw": 0}


class HistArtists(NamedTuple):
    """One category of a histogram."""

    steps: StepPatch
    band: StepPatch  # one standard error either way


class DataArtists(NamedTuple):
    """What `plot_data_mc` drew."""

    ax: Axes
    ratio_ax: Axes
    data: ErrorbarContainer
    simulation: dict[str, StepPatch]
    band: StepPatch
    ratio: ErrorbarContainer
    ratio_band: StepPatch


def plot_by_flavor(
    histogram: "Hist[Any]",
    ax: Axes | None = None,
    *,
    normalize: bool = True,
    log: bool = False,
    entries: str = "jets",
    title: str | None = None,
) -> dict[str, HistArtists]:
    """Overlay a histogram's categories with their errors. Empty ones are left out.

    The legend says how much of each is NaN or out of range, and `normalize` counts that too.
    """
    ax, (axis, parts), drawn = style.styled_axes(ax), split_hist(histogram), {}
    for k, (name, counts) in enumerate(parts.items()):
        total = counts.values.sum() + counts.hidden
        if not total > 0:
            continue
        look = style.series_style(name, k)
        if abs(counts.hidden) > 1e-9 * total:
            look["label"] += f" ({100 * counts.hidden / total:.2g}% not shown)"
        scale = 1 / total if normalize else 1.0
        values, errors = scale * counts.values, scale * np.sqrt(counts.variances)
        dashes = (
            "-"
            if name in style.COLORS | style.ORIGIN_COLORS
            else style.LINE_STYLES[k % len(style.LINE_STYLES)]
        )
        line = {"linestyle": dashes, "linewidth": 1.6}
        (steps,) = _histplot([values], axis.edges, ax, histtype="step", **look, **line)
        shade = {"fill": True, "color": look["color"], "alpha": style.BAND_ALPHA, "lw": 0}
        drawn[name] = HistArtists(steps, _band(ax, values, errors, axis.edges, shade))
    heights = [patch.get_data()[0] for each in drawn.values() for patch in each]
    label_axes(ax, axis, f"share of {entries}" if normalize else entries, heights, log)
    style.legend_above(ax, title=title and style.literal(title))
    return drawn


def flavor_figure(
    histograms: Mapping[str, "Hist[Any]"] | Iterable["Hist[Any]"], columns: int = 3, **options: Any
) -> Figure:
    """A panel for each histogram. The options are those of `plot_by_flavor`."""
    each = list(histograms.values() if isinstance(histograms, Mapping) else histograms)
    if not each:
        raise FlavtagError("give at least one histogram")
    figure, axes = style.panels(len(each), columns, figure=style.Picture())
    for histogram, ax in zip(each, axes, strict=True):
        plot_by_flavor(histogram, ax, **options)
    return figure


def plot_stack(
    histogram: "Hist[Any]", ax: Axes | None = None, *, log: bool = False, entries: str = "jets"
) -> dict[str, StepPatch]:
    """Stack a histogram's categories, the first at the bottom."""
    ax, (axis, parts) = style.styled_axes(ax), split_hist(histogram)
    drawn = draw_stack(ax, axis, parts)
    label_axes(ax, axis, entries, stacked_heights(parts), log)
    style.legend_above(ax)
    return drawn


def plot_data_mc(
    data: "Hist[Any]",
    simulation: "Hist[Any]",
    ax: Axes | None = None,
    *,
    normalize: bool = True,
    log: bool = False,
    entries: str = "jets",
    data_label: str = "Data",
) -> DataArtists:
    """Data over the stacked categories of a simulation, with their ratio underneath.

    `normalize` scales the simulation to the data. Hatching is the simulation's statistical error.
    """
    compared = data_ratio(data, simulation, normalize)
    (ax, (panel,)), (axis, parts) = style.ratio_axes(ax), split_hist(simulation)
    parts = {name: counts.scaled(compared.scale) for name, counts in parts.items()}
    parts = {name or "Simulation": counts for name, counts in parts.items()}
    seen, expected = Counts.sum_of(split_hist(data)[1]), Counts.sum_of(parts)
    stack = draw_stack(ax, axis, parts)
    errors = np.sqrt(expected.variances)
    band = _band(ax, expected.values, errors, axis.edges, _ERROR_BAND | {"label": "Stat. error"})
    dots: dict[str, Any] = {"fmt": "o", "ms": 3.5, "color": "black", "elinewidth": 1.0}
    filled, label = np.where(seen.variances > 0, 1.0, np.nan), style.literal(data_label)
    points = ax.errorbar(
        axis.centers, filled * seen.values, np.sqrt(seen.variances), label=label, **dots
    )
    label_axes(ax, axis, entries, [*stacked_heights(parts), seen.values], log)
    style.legend_above(ax, ncols=3)

    ones = np.ones(len(axis))
    ratio_band = _band(panel, ones, compared.simulation_error, axis.edges, _ERROR_BAND)
    ratio = panel.errorbar(axis.centers, compared.ratio, compared.error, **dots)
    style.fit_ratio_limits(panel, [compared.ratio])
    panel.set(xlabel=ax.get_xlabel(), ylabel="Data / sim.")
    ax.set_xlabel("")
    return DataArtists(ax, panel, points, stack, band, ratio, ratio_band)


def draw_stack(
    ax: Axes, axis: Any, parts: Mapping[str, Counts], colors: Mapping[str, str] | None = None
) -> dict[str, StepPatch]:
    names = [name for name, each in parts.items() if each.values.any() or each.variances.any()]
    if not names:
        return {}
    looks = [style.series_style(name, k + 1) for k, name in enumerate(names)]
    options = {key: [look[key] for look in looks] for key in ("color", "label")}
    options["color"] = list(map((colors or {}).get, names, options["color"], strict=True))
    heights = [parts[name].values for name in names]
    drawn = _histplot(heights, axis.edges, ax, histtype="fill", stack=True, alpha=0.85, **options)
    return dict(zip(reversed(names), drawn, strict=True))  # mplhep draws the top one first


def stacked_heights(parts: Mapping[str, Counts]) -> list[np.ndarray]:
    """The total, and some way below it, so that a log axis shows the layers."""
    return [Counts.sum_of(parts).values * share for share in (1.0, 0.3)] if parts else []


def label_axes(ax: Axes, axis: Any, counted: str, heights: list[np.ndarray], log: bool) -> None:
    """Name both axes, with the bins' width and unit, and fit the y range to the heights."""
    # A label was written for matplotlib. A name, which hist falls back to, was not.
    label = style.literal(axis.label) if axis.label == getattr(axis, "name", None) else axis.label
    unit, widths = re.search(r"\[([^]]+)\]\s*$", label), np.diff(axis.edges)
    per = "bin"
    if np.allclose(widths, widths[0], atol=0) and (unit or widths[0] != 1):
        per = f"{float(f'{widths[0]:.2g}'):g} {unit[1] if unit else ''}".strip()
    ax.set(xlabel=label, ylabel=f"{style.capitalized(counted)} / {per}", xlim=axis.edges[[0, -1]])
    if (widths == 1).all() and (axis.centers % 1 == 0).all():  # a count
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.xaxis.set_minor_locator(NullLocator())
    values = np.concatenate([[], *heights])
    positive = values[values > 0] if (values > 0).any() else np.ones(1)
    if log:
        ax.set(ylim=(0.4 * positive.min(), 1.3 * positive.max()), yscale="log")
    else:
        ax.set_ylim(1.05 * values.min(initial=0.0), 1.05 * positive.max())


def _histplot(heights: list[np.ndarray], edges: Any, ax: Axes, **options: Any) -> list[StepPatch]:
    import mplhep

    drawn = mplhep.histplot(heights, np.array(edges), ax=ax, yerr=None, flow="none", **options)
    return [each.stairs for each in drawn]


def _band(
    ax: Axes, values: np.ndarray, errors: np.ndarray, edges: Any, look: dict[str, Any]
) -> StepPatch:
    errors = np.nan_to_num(errors)
    return ax.stairs(values + errors, edges, baseline=values - errors, **look)
