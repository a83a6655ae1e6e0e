"""Mistag rate against efficiency, as in Figure 1 of the LCFIPlus paper."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib.style
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from flavtag.plot.style import COLORS
from flavtag.tagging.roc import Roc

# mplhep's own maths fonts are not on every machine.
_TEXT = {"font.size": 16, "mathtext.fontset": "dejavusans"}
_MAX_POINTS = 500


class RocArtists(NamedTuple):
    """What `plot_roc` drew."""

    line: Line2D
    band: PolyCollection


def plot_roc(curve: Roc, ax: Axes, **style: Any) -> RocArtists:
    """Draw a curve with its 68% band. Where no background passes, only the band shows."""
    shown = np.unique(np.linspace(0, len(curve.cut) - 1, _MAX_POINTS).round().astype(int))
    efficiency, mistag = curve.efficiency[shown], curve.mistag[shown]
    low, high = curve.interval()
    (line,) = ax.plot(efficiency, np.where(mistag > 0, mistag, np.nan), **style)
    band = ax.fill_between(
        efficiency, low[shown], high[shown], color=line.get_color(), alpha=0.2, lw=0
    )
    ax.set(yscale="log", xlim=(0.0, 1.0))
    return RocArtists(line, band)


def roc_figure(curves: Mapping[tuple[str, str], Roc]) -> Figure:
    """One panel for each tagged flavour, from curves by (signal, background)."""
    signals = list(dict.fromkeys(signal for signal, _ in curves))
    floor = min(0.01, *(0.5 / curve.n_background for curve in curves.values()))
    with matplotlib.style.context([mplhep.style.ROOT, _TEXT]):
        figure = Figure(figsize=(6.5 * len(signals), 6.0), layout="constrained")
        for ax, tagged in zip(
            figure.subplots(1, len(signals), squeeze=False)[0], signals, strict=True
        ):
            for (signal, background), curve in curves.items():
                if signal == tagged:
                    plot_roc(curve, ax, color=COLORS[background], label=f"{background} jets", lw=2)
            ax.set(xlabel=f"{tagged}-jet efficiency", ylabel="Mistag rate", ylim=(floor, 1.0))
            ax.grid(alpha=0.4)
            ax.legend(title=f"{tagged} tag", loc="upper left")
    return figure
