"""Vertex masses, V0 peaks, residuals and pulls, and where the tracks end up."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import StepPatch
from matplotlib.text import Text

from flavtag.errors import FlavtagError
from flavtag.plot import style
from flavtag.plot.distributions import (
    HistArtists,
    draw_stack,
    label_axes,
    plot_by_flavor,
    plot_stack,
    stacked_heights,
)
from flavtag.tagging.histograms import split_hist
from flavtag.tagging.vertex_matching import VertexMatches
from flavtag.tagging.vertex_quality import Residuals, V0Peak

if TYPE_CHECKING:
    from hist import Hist

_V0_COLORS = {
    "true decays": style.ORIGIN_COLORS["other"],
    "other pairs": style.ORIGIN_COLORS["fake"],
}


class V0Artists(NamedTuple):
    """What `plot_v0_mass` drew."""

    stack: dict[str, StepPatch]
    windows: dict[str, LineCollection]


class PullArtists(NamedTuple):
    """What `plot_pulls` drew."""

    pulls: dict[str, HistArtists]  # by "x", "y" and "z"
    gaussian: Line2D


class ConfusionArtists(NamedTuple):
    """What `plot_confusion` drew."""

    image: AxesImage
    texts: list[Text]


def plot_vertex_mass(
    matches: VertexMatches, ax: Axes | None = None, *, bins: Any = None, log: bool = False
) -> dict[str, StepPatch]:
    """The found vertices' mass, stacked by what they truly are."""
    edges = np.linspace(0.0, 6.0, 31) if bins is None else bins
    return plot_stack(matches.mass_hist(edges), ax, log=log, entries="vertices")


def plot_v0_mass(peak: V0Peak, ax: Axes | None = None) -> V0Artists:
    """A V0's mass peak, with lines at the edges of each window."""
    ax, (axis, parts) = style.styled_axes(ax), split_hist(peak.hist)
    parts = dict(reversed(parts.items()))  # the background goes underneath
    stack = draw_stack(ax, axis, parts, _V0_COLORS)
    label_axes(ax, axis, "Pairs", stacked_heights(parts), False)
    windows = {
        name: ax.vlines(
            window,
            *ax.get_ylim(),
            color="black",
            lw=1.2,
            ls=style.LINE_STYLES[(k + 1) % len(style.LINE_STYLES)],
            label=f"{style.literal(name)} window",
        )
        for k, (name, window) in enumerate(peak.windows.items())
    }
    ax.locator_params(axis="x", nbins=6)
    style.legend_above(ax)
    return V0Artists(stack, windows)


def plot_residuals(
    residuals: Residuals, ax: Axes | None = None, *, bins: Any = None, log: bool = False
) -> dict[str, HistArtists]:
    """Fitted minus true positions in x, y and z. The legend has the resolutions."""
    ax = style.styled_axes(ax)
    drawn = plot_by_flavor(residuals.residual_hist(bins), ax, log=log, entries="vertices")
    _name_widths(ax, drawn, [f"{1e3 * width:.3g} µm" for width in residuals.resolution()])
    return drawn


def plot_pulls(
    residuals: Residuals, ax: Axes | None = None, *, bins: Any = None, log: bool = False
) -> PullArtists:
    """Residuals over their errors, beside a unit Gaussian. The legend has their widths."""
    ax, histogram = style.styled_axes(ax), residuals.pull_hist(bins)
    drawn, axis = plot_by_flavor(histogram, ax, log=log, entries="vertices"), histogram.axes["x"]
    x = np.linspace(axis.edges[0], axis.edges[-1], 300)
    expected = np.interp(x, axis.centers, axis.widths) * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
    (gaussian,) = ax.plot(x, expected, color=style.SERIES_COLORS[3], lw=1.2, label="unit Gaussian")
    _name_widths(ax, drawn, [f"{width:.2f}" for width in residuals.pull_width()])
    return PullArtists(drawn, gaussian)


def plot_confusion(histogram: "Hist[Any]", ax: Axes | None = None) -> ConfusionArtists:
    """A histogram of two categories as a matrix, with each row in percent of its own total."""
    if [type(axis).__name__[-8:] for axis in getattr(histogram, "axes", ())] != ["Category"] * 2:
        raise FlavtagError("give a Hist with two axes of categories, as track_destinations makes")
    ax, counts = style.styled_axes(ax), histogram.values()
    totals = counts.sum(axis=1, keepdims=True)
    shares = 100 * counts / np.where(totals > 0, totals, np.nan)
    image = ax.imshow(shares, cmap="Greys", vmin=0, vmax=115, aspect="auto")
    centred: dict[str, Any] = {"ha": "center", "va": "center", "size": 11}
    texts = [
        ax.text(column, row, f"{share:.1f}%", color="white" if share > 60 else "black", **centred)
        for (row, column), share in np.ndenumerate(shares)
        if not np.isnan(share)
    ]
    for side, axis in zip((ax.yaxis, ax.xaxis), histogram.axes, strict=True):
        side.set_ticks(range(len(axis)), [style.literal(name) for name in axis])
        side.set_label_text(style.literal(axis.label))
    ax.tick_params(which="both", length=0)
    return ConfusionArtists(image, texts)


def _name_widths(ax: Axes, drawn: dict[str, HistArtists], widths: list[str]) -> None:
    for (name, artists), width in zip(drawn.items(), widths, strict=False):
        artists.steps.set_label(f"{name}: {width}")
    ax.locator_params(axis="x", nbins=6)
    if drawn:
        style.add_legend(ax, loc="upper right")
