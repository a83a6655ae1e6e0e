"""Colours, labels and axes that all of flavtag's figures share.

The style is set on each axes, so matplotlib's global settings stay as the user left them.
"""

import io
import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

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


def apply_style(ax: Axes) -> Axes:
    """Ticks inside on all four sides and labels at the axes' ends, as in mplhep's ROOT style."""
    ax.minorticks_on()
    ax.tick_params(which="both", direction="in", top=True, right=True, labelsize=_LABEL_SIZE - 1.5)
    ax.tick_params(which="major", length=6)
    ax.tick_params(which="minor", length=3)
    ax.set_xlabel(ax.get_xlabel(), loc="right", fontsize=_LABEL_SIZE)
    ax.set_ylabel(ax.get_ylabel(), loc="top", fontsize=_LABEL_SIZE)
    return ax


def panels(
    n: int = 1, columns: int = 3, *, n_ratios: int = 0, figure: Figure | None = None
) -> tuple[Figure, list[Axes]]:
    """`n` styled axes in rows of `columns`, tall enough for `n_ratios` ratio panels under each.

    They go on a new pyplot figure, unless you give an empty one such as `Picture()`.
    """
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
        apply_style(panel).set_ylabel("", loc="center", fontsize=_LABEL_SIZE - 1.5)
        panel.axhline(1.0, color="0.5", lw=0.8, zorder=0)
    for upper in (ax, *ratios[:-1]):
        upper.tick_params(which="both", labelbottom=False)
    return ax, ratios


def add_legend(ax: Axes, **options: Any) -> Legend:
    """A legend with no frame. The options are those of `Axes.legend`."""
    return ax.legend(**{"frameon": False, "fontsize": 10, "alignment": "left"} | options)
