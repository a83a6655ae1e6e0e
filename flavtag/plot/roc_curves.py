"""Mistag rate or rejection against efficiency, for one tagger or several."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from flavtag.errors import FlavtagError
from flavtag.plot import style
from flavtag.tagging.evaluation import Evaluation, check_evaluation
from flavtag.tagging.rates import Rates
from flavtag.tagging.roc import Roc

type Curves = Mapping[tuple[str, str], Roc]  # by (signal, background)

_MAX_POINTS = 500
_FEW_POINTS = 25  # a score with no more values than this gets markers, as only those can be reached
_MIN_JETS_FOR_SCALE = 10  # a ratio of fewer passing jets does not set the panel's range
_FIRST_EFFICIENCY = {"b": 0.5, "c": 0.2}
_MARKED = {"marker": "o", "ms": 4}
_FAR = 1e30  # stands for infinity, which a band cannot reach


class RocArtists(NamedTuple):
    """One curve."""

    line: Line2D
    band: PolyCollection


class RocComparison(NamedTuple):
    """What `plot_rocs` drew. The curves are by (tagger, background)."""

    ax: Axes
    ratio_axes: list[Axes]
    curves: dict[tuple[str, str], RocArtists]
    ratios: dict[tuple[str, str], RocArtists]


def draw_band(ax: Axes, x: np.ndarray, rates: Rates, **line_style: Any) -> RocArtists:
    """A line with its band. Where the rate is 0 or infinite, only the band shows."""
    shown = np.where((rates.rate > 0) & np.isfinite(rates.rate), rates.rate, np.nan)
    (line,) = ax.plot(x, shown, **line_style)
    limits = ax.dataLim.frozen()
    band = ax.fill_between(
        x,
        rates.low,
        rates.high.clip(max=_FAR),
        color=line.get_color(),
        alpha=style.BAND_ALPHA,
        lw=0,
    )
    if np.isinf(rates.high).any():
        ax.dataLim.y1 = np.fmax.reduce(np.append(2 * rates.low, limits.y1))
    return RocArtists(line, band)


def plot_roc(
    curve: Roc, ax: Axes | None = None, *, rejection: bool = False, **line_style: Any
) -> RocArtists:
    """Draw a curve with its 68% band. Where no background passes, only the band shows."""
    ax = style.styled_axes(ax)
    # Half of the points are spread evenly in efficiency, and half in the log of the mistag rate.
    levels = np.geomspace(0.5 / curve.n_background, 1.0, _MAX_POINTS // 2)
    steps = np.searchsorted(np.maximum.accumulate(curve.mistag), levels)
    even = np.searchsorted(
        np.maximum.accumulate(curve.efficiency), np.linspace(0, 1, _MAX_POINTS // 2)
    )
    shown = np.unique(np.concatenate([even, steps - 1, steps]).clip(0, len(curve.cut) - 1))
    if len(curve.cut) <= _FEW_POINTS:
        shown, line_style = np.arange(len(curve.cut)), _MARKED | line_style
    rates = Rates(*(each[shown] for each in (curve.mistag, *curve.interval())))
    artists = draw_band(
        ax, curve.efficiency[shown], rates.inverted() if rejection else rates, **line_style
    )
    ax.set(yscale="log", xlim=(0.0, 1.0))
    ax.set_xlabel(ax.get_xlabel() or "Efficiency")
    ax.set_ylabel(ax.get_ylabel() or ("Rejection" if rejection else "Mistag rate"))
    return artists


def plot_rocs(
    taggers: Mapping[str, Evaluation | Curves],
    ax: Axes | None = None,
    *,
    signal: str = "b",
    backgrounds: str | Sequence[str] | None = None,
    rejection: bool = False,
    ratio: bool = True,
    min_efficiency: float = 0.0,
) -> RocComparison:
    """Compare named taggers. Each background gets a panel with their ratios to the first tagger.

    A ratio's band is that curve's own, so it overstates the error of taggers on the same jets.
    """
    curves = {
        (name, background): curve
        for name, each in taggers.items()
        for (tagged, background), curve in _curves(each).items()
        if tagged == signal
    }
    wanted = [backgrounds] if isinstance(backgrounds, str) else backgrounds
    wanted = wanted or list(dict.fromkeys(background for _, background in curves))
    if missing := [(n, b) for n in taggers for b in wanted or ["other"] if (n, b) not in curves]:
        raise FlavtagError(
            f"{missing[0][0]} has no curve for {signal} against {missing[0][1]} jets: "
            "it needs that score, and jets of both flavours"
        )
    if not taggers or not 0 <= min_efficiency < 1:
        raise FlavtagError("give at least one tagger, and a min_efficiency from 0 to under 1")
    ax, panels = style.ratio_axes(ax, len(wanted) * (ratio and len(taggers) > 1))
    drawn, first = RocComparison(ax, panels, {}, {}), next(iter(taggers))
    is_single = len(wanted) == 1
    for number, background in enumerate(wanted):
        reference, well_measured = curves[first, background], []
        for k, name in enumerate(taggers):
            key = name, background
            look = _tagger_look(k, None if is_single else style.COLORS.get(background))
            label = style.literal(name if is_single else f"{name}, {background} jets")
            drawn.curves[key] = plot_roc(curves[key], ax, rejection=rejection, label=label, **look)
            if panels:
                grid = np.linspace(min_efficiency, 1.0, _MAX_POINTS // 2)
                if len(curves[key].cut) <= _FEW_POINTS:
                    grid = curves[key].efficiency[curves[key].efficiency >= min_efficiency]
                    look |= _MARKED
                rates = curves[key].ratio_to(reference, grid)
                rates = rates.inverted() if rejection else rates
                drawn.ratios[key] = draw_band(panels[number], grid, rates, **look)
                fewest = np.minimum(_n_passing(curves[key], grid), _n_passing(reference, grid))
                well_measured.append(rates.rate[fewest >= _MIN_JETS_FOR_SCALE])
        if panels:
            style.fit_ratio_limits(panels[number], well_measured)
            panels[number].set_ylabel(
                "Ratio" if is_single else style.literal(f"Ratio, {background}")
            )
    quantity = "rejection" if rejection else "mistag rate"
    ax.set(
        xlabel="",
        ylabel=style.jet_label(wanted[0], quantity) if is_single else quantity.capitalize(),
    )
    [ax, *panels][-1].set_xlabel(style.jet_label(signal, "efficiency"))
    _frame(ax, [curves[key] for key in drawn.curves], min_efficiency, rejection)
    handles = [artists.line for artists in drawn.curves.values()]
    if not is_single and len(taggers) > 1:
        handles = [
            *(Line2D([], [], lw=2, **style.series_style(b, 0)) for b in wanted),
            *(
                Line2D([], [], label=style.literal(name), **_tagger_look(k, "black"))
                for k, name in enumerate(taggers)
            ),
        ]
    # Rejections leave the upper right free for a weak tagger, but the lower left for a strong one.
    style.add_legend(ax, handles=handles, loc="best" if rejection else "upper left")
    return drawn


def roc_figure(
    curves: Evaluation | Curves,
    points: Mapping[tuple[str, str], Mapping[float, float]] | None = None,
    points_label: str = "published",
) -> Figure:
    """One panel for each tagged flavour, from curves by (signal, background).

    `points` are mistag rates to mark, by (signal, background) and then by efficiency.
    """
    curves = _curves(curves)
    if not curves:
        raise FlavtagError("there is no curve to draw: it needs b or c jets, and another flavour")
    signals = list(dict.fromkeys(signal for signal, _ in curves))
    figure, axes = style.panels(len(signals), figure=style.Picture())
    for ax, tagged in zip(axes, signals, strict=True):
        handles = []
        for k, (signal, background) in enumerate(pair for pair in curves if pair[0] == tagged):
            look = style.series_style(background, k)
            handles.append(plot_roc(curves[signal, background], ax, lw=2, **look).line)
            if marks := (points or {}).get((signal, background)):
                ax.plot(list(marks), list(marks.values()), "o", color=look["color"], mec="black")
        if points:
            label = style.literal(points_label)
            handles.append(Line2D([], [], ls="", marker="o", mfc="0.8", mec="black", label=label))
        ax.set_xlabel(style.jet_label(tagged, "efficiency"))
        _frame(ax, list(curves.values()), 0.0, False)
        style.add_legend(
            ax, handles=handles, title=f"{style.literal(tagged)} tag", loc="upper left"
        )
    return figure


def comparison_figure(taggers: Mapping[str, Evaluation | Curves]) -> Figure:
    """`plot_rocs` for the b tag, and for the c tag among the taggers that have one."""
    curves = {name: _curves(each) for name, each in taggers.items()}
    having = {
        signal: {name: own for name, own in curves.items() if any(signal == s for s, _ in own)}
        for signal in ("b", "c")
    }
    if not (having := {signal: own for signal, own in having.items() if own}):
        raise FlavtagError("there is no curve to draw: it needs b or c jets, and another flavour")
    figure, axes = style.panels(len(having), n_ratios=2, figure=style.Picture())
    for ax, (signal, own) in zip(axes, having.items(), strict=True):
        plot_rocs(own, ax, signal=signal, min_efficiency=_FIRST_EFFICIENCY[signal])
    return figure


def _curves(source: Evaluation | Curves) -> Curves:
    if isinstance(source, Mapping):
        return source
    check_evaluation(source)
    return source.rocs()


def _tagger_look(position: int, color: str | None) -> dict[str, Any]:
    return {
        "color": color or style.SERIES_COLORS[position % len(style.SERIES_COLORS)],
        "ls": style.LINE_STYLES[position % len(style.LINE_STYLES)],
        "lw": 1.8,
    }


def _n_passing(curve: Roc, efficiencies: np.ndarray) -> np.ndarray:
    return curve.mistag_at(efficiencies).rate * curve.n_background


def _frame(ax: Axes, curves: list[Roc], min_efficiency: float, rejection: bool) -> None:
    """Reach down to the lowest rate in view, or to half a jet."""
    lowest = (
        max(0.5 / each.n_background, 0.5 * each.mistag[each.index_at(min_efficiency)])
        for each in curves
    )
    floor = min(0.01, *lowest)
    ax.set(xlim=(min_efficiency, 1.0), ylim=(1.0, 1.0 / floor) if rejection else (floor, 1.0))
    ax.grid(alpha=0.3)
