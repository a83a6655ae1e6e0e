"""Calibrated rates and scale factors against pT and eta (D0 paper, Figs. 5 to 8 and 12 to 15)."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.container import ErrorbarContainer
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from flavtag.errors import FlavtagError
from flavtag.plot import style
from flavtag.tagging.evaluation import VARIABLE_LABELS

if TYPE_CHECKING:
    from flavtag.calibration import Measurement

_AXIS_LABELS = {"pt": VARIABLE_LABELS["pt"], "eta": VARIABLE_LABELS["abs_eta"]}


class MeasurementArtists(NamedTuple):
    """The bins with their total errors, and the smooth form with its band."""

    points: ErrorbarContainer
    line: Line2D
    band: PolyCollection


class _Cut(NamedTuple):
    """One row or column of bins, and a fine path through them."""

    where: tuple[Any, Any]
    edges: np.ndarray
    means: np.ndarray
    x: np.ndarray
    path: tuple[np.ndarray, np.ndarray]  # pT and |eta|
    name: str


def _cut_through(measurement: "Measurement", against: str, other_bin: int) -> _Cut:
    if against not in _AXIS_LABELS:
        raise FlavtagError(f'against must be "pt" or "eta", not {against!r}')
    bins, is_pt = measurement.bins, against == "pt"
    edges, others = (bins.pt_edges, bins.eta_edges)[:: 1 if is_pt else -1]
    if not 0 <= other_bin < len(others) - 1:
        raise FlavtagError(f"the other variable has bins 0 to {len(others) - 2}, not {other_bin}")
    index = (other_bin, slice(None)) if is_pt else (slice(None), other_bin)
    means, fixed = (bins.pt[index], bins.abseta[index])[:: 1 if is_pt else -1]
    x = np.linspace(edges[0], edges[-1], 200)
    between = np.interp(x, means, fixed)
    variable, unit = (r"|\eta|", "") if is_pt else (r"p_\mathrm{T}", " GeV")
    name = rf"${others[other_bin]:g} < {variable} < {others[other_bin + 1]:g}${unit}"
    return _Cut(index, np.array(edges), means, x, (x, between) if is_pt else (between, x), name)


def _draw(ax: Axes, one: "Measurement", cut: _Cut, k: int, label: str) -> MeasurementArtists:
    color = style.SERIES_COLORS[k % len(style.SERIES_COLORS)]
    widths = [cut.means - cut.edges[:-1], cut.edges[1:] - cut.means]
    look: dict[str, Any] = {
        "fmt": style.MARKERS[k % len(style.MARKERS)],
        "ms": 4,
        "elinewidth": 0.9,
    }
    values, errors = one.values[cut.where][:, 0], one.error[cut.where][:, 0]
    points = ax.errorbar(cut.means, values, errors, widths, color=color, label=label, **look)
    form = half = np.full(len(cut.x), np.nan)
    if not one.is_empty:
        form, half = one.smooth(*cut.path)[:, 0], one.smooth.error(*cut.path)[:, 0]
    (line,) = ax.plot(cut.x, form, color=color, lw=1.2)
    band = ax.fill_between(
        cut.x, form - half, form + half, color=color, alpha=style.BAND_ALPHA, lw=0
    )
    return MeasurementArtists(points, line, band)


def _finish(ax: Axes, cut: _Cut, against: str, ylabel: str, title: str, columns: int) -> None:
    ax.set(xlabel=_AXIS_LABELS[against], ylabel=ylabel)
    if against == "pt" and 0 < 4 * cut.edges[0] < cut.edges[-1]:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.tick_params(axis="x", which="minor", labelbottom=False)
    ax.set_xlim(cut.edges[0], cut.edges[-1])
    style.legend_above(ax, title=title, ncols=columns)


def plot_measurement(
    measurement: "Measurement", point: str, ax: Axes | None = None, *, against: str = "pt"
) -> list[MeasurementArtists]:
    """One label of a measurement, such as a scale factor, with a series for each other bin."""
    ax, one = style.styled_axes(ax), measurement[point]
    cuts = [_cut_through(one, against, k) for k in range(one.values.shape[against == "eta"])]
    drawn = [_draw(ax, one, cut, k, cut.name) for k, cut in enumerate(cuts)]
    if "scale factor" in one.name:
        ax.axhline(1.0, color="0.5", lw=0.8, zorder=0)
    ylabel = style.capitalized(style.literal(one.name))
    title = style.LABELS.get(point, style.literal(point))
    _finish(ax, cuts[0], against, ylabel, title, 1 + (len(cuts) > 3))
    return drawn


def plot_measurements(
    measurements: Mapping[str, "Measurement"],
    point: str,
    ax: Axes | None = None,
    *,
    against: str = "pt",
    other_bin: int = 0,
    ylabel: str = "Rate",
) -> dict[str, MeasurementArtists]:
    """Several named measurements in one bin of the other variable, such as data and simulation."""
    if not measurements:
        raise FlavtagError("there is no measurement to plot")
    ax, drawn = style.styled_axes(ax), {}
    for k, (name, each) in enumerate(measurements.items()):
        cut = _cut_through(each, against, other_bin)
        drawn[name] = _draw(ax, each[point], cut, k, style.literal(name))
    _finish(ax, cut, against, ylabel, f"{style.literal(point)}, {cut.name}", 1 + (len(drawn) > 2))
    return drawn


def plot_uncertainties(
    measurement: "Measurement", point: str, ax: Axes | None = None, *, eta_bin: int = 0
) -> dict[str, Line2D]:
    """The smooth form's relative uncertainty against pT, from each source and in total."""
    ax, one, drawn = style.styled_axes(ax), measurement[point], {}
    cut, smooth = _cut_through(one, "pt", eta_bin), one.smooth
    sources = {"total": smooth.error(*cut.path)} | smooth.errors(*cut.path)
    for k, (source, error) in enumerate(sources.items()):
        look: dict[str, Any] = {
            "color": style.SERIES_COLORS[k % len(style.SERIES_COLORS)],
            "ls": style.LINE_STYLES[k % len(style.LINE_STYLES)],
            "lw": 1.3 if k else 2.2,
        }
        relative = 100 * abs(error / smooth(*cut.path))[:, 0]
        label = style.literal(source.replace("_", " "))
        (drawn[source],) = ax.plot(cut.x, relative, label=label, **look)
    ax.set_ylim(bottom=0)
    ylabel = f"Uncertainty of {style.literal(one.name)} [%]"
    _finish(ax, cut, "pt", ylabel, f"{style.literal(point)}, {cut.name}", 2)
    return drawn
