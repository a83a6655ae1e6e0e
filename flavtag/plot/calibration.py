"""Every figure of a calibration."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flavtag.calibration.selections import LIGHT, B
from flavtag.errors import FlavtagError
from flavtag.plot import style
from flavtag.plot.mass_fits import plot_template_fit, plot_templates
from flavtag.plot.measurements import plot_measurement, plot_measurements, plot_uncertainties

if TYPE_CHECKING:
    from flavtag.calibration import Calibration, Measurement

_Panel = Callable[[Axes], Any]


def calibration_figures(
    calibration: "Calibration", points: Sequence[str] | None = None
) -> Iterator[tuple[str, Figure]]:
    """The name and the figure for each of the D0 paper's Figs. 5 to 15 that has its measurement.

    Each is drawn when it is reached. `points` are Loose and Tight, or else the outermost two.
    """
    for name in _figure_panels(calibration, points):
        yield name, calibration_figure(calibration, name, points)


def calibration_figure(
    calibration: "Calibration", name: str, points: Sequence[str] | None = None
) -> Figure:
    """One of `calibration_figures`."""
    known = _figure_panels(calibration, points)
    if name not in known:
        raise FlavtagError(f"this calibration has no figure {name!r}, only: {', '.join(known)}")
    panels = known[name]
    figure, axes = style.panels(len(panels), 3 if len(panels) == 3 else 2, figure=style.Picture())
    for draw, ax in zip(panels, axes, strict=True):
        draw(ax)
    return figure


def _figure_panels(result: "Calibration", points: Sequence[str] | None) -> dict[str, list[_Panel]]:
    names = list(result.settings.operating_points)
    usual = (
        ["Loose", "Tight"] if {"Loose", "Tight"} <= {*names} else names[:: max(len(names) - 1, 1)]
    )
    chosen, figures = points or usual, {}

    def each_point(plot: Any, what: Any, **options: Any) -> list[_Panel]:
        return [partial(plot, what, point, **options) for point in chosen]

    def compared(ylabel: str, measurements: dict[str, "Measurement"]) -> list[_Panel]:
        options = ({"against": against, "ylabel": ylabel} for against in ("pt", "eta"))
        return [p for o in options for p in each_point(plot_measurements, measurements, **o)]

    if (heavy := result.system8) and not heavy.b.is_empty:
        muonic = {"Data": heavy.muonic, "Simulation": heavy.muonic_simulated}
        figures["muonic_efficiency"] = compared("Efficiency of muonic b jets", muonic)
        figures["b_scale_factor"] = each_point(plot_measurement, heavy.scale_factor)
        for flavor, pair in (
            ("b", (heavy.b, heavy.b_simulated)),
            ("c", (heavy.c, heavy.c_simulated)),
        ):
            both = dict(zip(("Data", "Simulation"), pair, strict=True))
            figures[f"{flavor}_efficiency"] = compared(style.jet_label(flavor, "efficiency"), both)
        figures["b_uncertainty"] = each_point(plot_uncertainties, heavy.b)
    if (mistag := result.systemn) and not mistag.light.is_empty:
        measured = [at for at in mistag.light.bins if at not in mistag.light.reasons]
        at = max(measured, key=lambda at: mistag.light.bins.jets[at])
        edges, title = result.settings.mass_edges, mistag.light.bins.name(at)
        used, simulated = mistag.templates[at][:2]
        figures["templates"] = [
            partial(
                plot_templates,
                {f"{name}, as used": used.at(f), f"{name}, simulation": simulated.at(f)},
                edges,
                title=title,
            )
            for name, f in (("b", B), ("light", LIGHT))
        ]
        figures["mass_fit"] = [partial(plot_template_fit, mistag.mass_fits[at], edges)]
        figures["fractions"] = [partial(plot_measurement, mistag.fractions, f) for f in ("b", "c")]
        figures["light_rate"] = each_point(plot_measurement, mistag.light)
        figures["light_uncertainty"] = each_point(plot_uncertainties, mistag.light)
    methods = {"SystemN": mistag, "Negative tags": result.negative_tags}
    if rates := {name: each.light for name, each in methods.items() if each}:
        figures["light_methods"] = each_point(plot_measurements, rates, ylabel="Light-jet rate")
        figures["light_scale_factor"] = each_point(plot_measurement, result.scale_factors["light"])
    if result.taggability:
        figures["taggability"] = [partial(plot_measurement, result.taggability, "taggable")]
    return figures
