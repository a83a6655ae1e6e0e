"""Colours, labels and axes that all of flavtag's figures share.

The style is set on each axes, so matplotlib's global settings stay as the user left them.
"""

import io
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from flavtag.errors import FlavtagError

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLORS = {"b": "#D55E00", "c": "#009E73", "light": "#0072B2"}
LABELS = {"b": "b jets", "c": "c jets", "light": "light jets"}
# For tracks and vertices by what made them. Heavy flavour keeps the colour of its jets.
ORIGIN_COLORS = {
    "primary": "#777777",
    "bottom": COLORS["b"],
    "charm": COLORS["c"],
    "other": "#CC79A7",
    "fake": "#777777",
}
# For series that are not flavours, such as taggers, so none of them is a flavour's colour.
SERIES_COLORS = ("#000000", "#E69F00", "#56B4E9", "#CC79A7", "#882255", "#777777", "#332288")
LINE_STYLES = ("-", "--", ":", "-.", (0, (6, 1.5, 1, 1.5, 1, 1.5)), (0, (8, 2)))
MARKERS = ("o", "s", "^", "D", "v", "P")
BAND_ALPHA = 0.2

_PANEL_WIDTH, _PANEL_HEIGHT, _RATIO_HEIGHT = 4.8, 3.8, 0.3  # inches, inches, share of a panel
_LABEL_SIZE = 12
_LEGEND_CHARACTERS, _HANDLE_CHARACTERS = 53, 7  # across a panel; beside each label
_WIDE_RATIO = 12.0  # ratios that span more than this factor get a log axis


class Picture(Figure):
    """A figure that pyplot does not keep, and that a notebook shows as a cell's result."""

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format="png")
        return stream.getvalue()


def literal(text: object) -> str:
    """A user's text as a label that shows as typed: no formula, and not hidden from legends."""
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def capitalized(label: str) -> str:
    """With a capital first letter, unless that is a quark's name, as in "b jets"."""
    return label if re.match(r"[bc]\b", label) else label[:1].upper() + label[1:]


def apply_style(ax: Axes) -> Axes:
    """Ticks inside on all four sides, as in mplhep's ROOT style, and larger labels."""
    ax.minorticks_on()
    ax.tick_params(which="both", direction="in", top=True, right=True, labelsize=_LABEL_SIZE - 1.5)
    ax.tick_params(which="major", length=6, pad=5)
    ax.tick_params(which="minor", length=3)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_fontsize(_LABEL_SIZE)
    return ax


def panels(
    n: int = 1, columns: int = 3, *, n_ratios: int = 0, figure: Figure | None = None
) -> tuple[Figure, list[Axes]]:
    """`n` styled axes in rows of `columns`, tall enough for `n_ratios` ratio panels under each.

    They go on a new pyplot figure, unless you give an empty one such as `Picture()`.
    """
    if n < 1 or columns < 1:
        raise FlavtagError(f"a figure needs at least 1 panel and 1 column, not {n} and {columns}")
    if figure is None:
        import matplotlib.pyplot

        figure = matplotlib.pyplot.figure()
    columns = min(n, columns)
    rows = math.ceil(n / columns)
    height = _PANEL_HEIGHT * (1 + _RATIO_HEIGHT * n_ratios)
    figure.set_size_inches(_PANEL_WIDTH * columns + 0.6 * (n == 1), height * rows)
    figure.set_layout_engine("constrained")
    grid = figure.add_gridspec(rows, columns)
    return figure, [apply_style(figure.add_subplot(grid[k])) for k in range(n)]


def styled_axes(ax: Axes | None = None) -> Axes:
    """The axes as they are, or styled ones on a new pyplot figure."""
    return panels()[1][0] if ax is None else ax


def ratio_axes(ax: Axes | None = None, n_ratios: int = 1) -> tuple[Axes, list[Axes]]:
    """The main axes, and ratio panels that take the bottom of their room and share their x axis.

    Put the x label on the last panel. With no ratios this is `styled_axes`.
    """
    ax = panels(n_ratios=n_ratios)[1][0] if ax is None else ax
    if not n_ratios:
        return ax, []
    heights, place = [1.0, *[_RATIO_HEIGHT] * n_ratios], ax.get_subplotspec()
    if place is None:  # axes that were put at a position, not in a grid
        x, y, width, height = ax.get_position().bounds
        step = height * _RATIO_HEIGHT / sum(heights)
        ax.set_position((x, y + n_ratios * step, width, height - n_ratios * step))
        boxes = [(x, y + k * step, width, 0.9 * step) for k in reversed(range(n_ratios))]
        ratios = [ax.figure.add_axes(box, sharex=ax) for box in boxes]
    else:
        grid = place.subgridspec(1 + n_ratios, 1, height_ratios=heights, hspace=0.03)
        ax.set_subplotspec(grid[0])
        ratios = [ax.figure.add_subplot(grid[k + 1], sharex=ax) for k in range(n_ratios)]
    for panel in ratios:
        apply_style(panel).yaxis.label.set_fontsize(_LABEL_SIZE - 1.5)
        panel.axhline(1.0, color="0.5", lw=0.8, zorder=0)
    for upper in (ax, *ratios[:-1]):
        upper.tick_params(which="both", labelbottom=False)
    return ax, ratios


def add_legend(ax: Axes, **options: Any) -> Legend:
    """A legend with no frame. The options are those of `Axes.legend`."""
    return ax.legend(**{"frameon": False, "fontsize": 10, "alignment": "left"} | options)


def series_style(name: str, position: int) -> dict[str, Any]:
    """The colour and label of a flavour or an origin, or else those of the next plain series."""
    color = (COLORS | ORIGIN_COLORS).get(name, SERIES_COLORS[position % len(SERIES_COLORS)])
    return {"color": color, "label": LABELS.get(name, literal(name))}


def jet_label(flavor: str, quantity: str) -> str:
    """Such as "b-jet efficiency" or "Light-jet rejection"."""
    return capitalized(f"{literal(flavor)}-jet {quantity}")


def make_headroom(ax: Axes, share: float) -> None:
    """Raise the top of the y axis, so that this share of it is free for a legend."""
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(np.array(ax.get_ylim()))
    top = scale.inverted().transform(np.array([low + (high - low) / (1 - min(share, 0.6))]))
    ax.set_ylim(top=float(top[0]))


def legend_above(ax: Axes, **options: Any) -> Legend | None:
    """A legend at the top, in room that is made for it, so that it hides nothing."""
    labels = ax.get_legend_handles_labels()[1]
    if not labels:
        return None
    fitting = max(1, _LEGEND_CHARACTERS // (max(map(len, labels)) + _HANDLE_CHARACTERS))
    even = math.ceil(len(labels) / math.ceil(len(labels) / fitting))
    options = {"ncols": even, "columnspacing": 1.0} | options
    legend = add_legend(ax, loc="upper right", **options)
    rows = math.ceil(len(labels) / options["ncols"]) + bool(options.get("title"))
    make_headroom(ax, 0.03 + 0.068 * rows)
    return legend


def fit_ratio_limits(ax: Axes, ratios: Iterable[np.ndarray]) -> None:
    """Show 1 and all these values, whatever the error bars do."""
    values = np.concatenate([[0.9, 1.1], *ratios])
    values = values[np.isfinite(values)]
    if values.min() > 0 and values.max() > _WIDE_RATIO * values.min():
        ax.set(yscale="log", ylim=(values.min() / 1.5, values.max() * 1.5))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.tick_params(axis="y", which="minor", labelleft=False)
        return
    margin = 0.15 * np.ptp(values)
    ax.set_ylim(max(values.min() - margin, min(values.min(), 0.0)), values.max() + margin)
    ax.locator_params(axis="y", nbins=4, prune="upper")


def hide_ticks_above(ax: Axes, top: float) -> None:
    """Leave the room that a legend takes unlabelled, where its values would be impossible."""
    if ax.get_yscale() == "linear" and ax.get_ylim()[1] > top:
        ax.yaxis.set_major_formatter(lambda y, _: "" if y > top + 1e-9 else f"{y:g}")
