"""The SystemN explorer: light-jet rates from counts and a mass fit, and what moves them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flavtag.calibration.cells import Cells, as_cells
from flavtag.calibration.system_n import HeavyEfficiencies, SystemNResult, systemn
from flavtag.calibration.template_fit import TemplateResult, fit_templates
from flavtag.calibration.toys import MASS_EDGES, SystemNToy
from flavtag.errors import FlavtagError
from flavtag.plot.style import COLORS, LABELS
from flavtag.widgets import fits
from flavtag.widgets.base import Explorer
from flavtag.widgets.controls import slider
from flavtag.widgets.fits import Knob
from flavtag.widgets.svg import GREY, INK, SIGMA, Key, Picture, Scale, Values
from flavtag.widgets.tiles import draw_tiles

_KNOBS = {
    "jets": Knob("Jets in data", "jets", counts=fits.counts_between(5e3, 1e7)),
    "fraction_b": Knob("b fraction", "fractions", (0.005, 0.3, 0.005), entry=0),
    "fraction_c": Knob("c fraction", "fractions", (0.01, 0.3, 0.01), entry=1),
    "template_jets": Knob(
        "Template jets", "template_jets", counts=[*fits.counts_between(100, 1e5), np.inf]
    ),
    "template_mass_scale": Knob(
        "Template shift",
        "template_mass_scale",
        (0.8, 1.2, 0.01),
        tip="The masses in the b and c templates, over the true ones",
    ),
    "mean_mass_c": Knob("c mass [GeV]", "mean_mass", (0.7, 2.1, 0.05), entry=1, tip="The mean"),
    "efficiency_error": Knob(
        "b and c error",
        "efficiency_error",
        (0.0, 0.2, 0.005),
        tip="Of their efficiencies: relative, and correlated between all of them",
    ),
}
_SCALES = {"scale_b": "b efficiencies", "scale_c": "c efficiencies"}


def systemn_explorer(
    source: Any = None,
    templates: Any = None,
    efficiencies: HeavyEfficiencies | None = None,
    **start: Any,
) -> SystemNExplorer:
    """Change the sample, the templates and the errors, and see SystemN's fit move.

    `source` is a `SystemNToy`, by default the standard one, or your own counts as `systemn` takes
    them, with their mass `templates` and heavy-flavour `efficiencies`. On your own counts the
    sliders scale the sample and those efficiencies. Other keywords set the controls.
    """
    is_toy = source is None or isinstance(source, SystemNToy)
    if is_toy and templates is None and efficiencies is None:
        return _OnToy(source or SystemNToy(), start)
    if is_toy or templates is None or efficiencies is None:
        raise FlavtagError("give a toy alone, or your own counts with templates and efficiencies")
    return _OnCounts(as_cells(source), templates, efficiencies, start)


class SystemNExplorer(Explorer):
    """Its `result` and `composition` are the two fits.

    `settings` is the toy, or for your own counts the heavy-flavour efficiencies.
    """

    result: SystemNResult
    composition: TemplateResult
    _reference: str

    def _picture(
        self, n_jets: float, edges: Values | None, target: Values, others: list[SystemNResult]
    ) -> Picture:
        result, picture = self.result, Picture(460)
        fits.draw_verdict(picture, "SystemN", n_jets, result)
        rates = list(zip(result.eff_light, result.eff_light_error, target, strict=True))
        tiles = [
            fits.rate_tile(
                f"Light rate, point {k + 1}", *rates[k], self._reference, COLORS["light"]
            )
            for k in sorted({0, len(rates) - 1})
        ]
        # The sums over the samples, as shares of the jets in the mass fit.
        sums = np.tile(np.eye(3), self.composition.yields.size // 3)
        sums /= self.composition.data.values.sum() or np.nan
        shares = sums @ self.composition.yields.ravel()
        errors = np.sqrt(abs(np.diag(sums @ self.composition.covariance @ sums.T)))
        for k, flavor in enumerate(("b", "c")):
            tile = fits.rate_tile(LABELS[flavor], shares[k], errors[k], np.nan, "", COLORS[flavor])
            tiles.append(tile._replace(note="of those in the mass fit"))
        draw_tiles(picture, 38, tiles)
        self._draw_masses(picture, edges)
        self._draw_rates(picture, target, others)
        return picture

    def _draw_masses(self, picture: Picture, edges: Values | None) -> None:
        fit = self.composition
        data = fit.data.map(lambda cells: cells.reshape(-1, cells.shape[-1]).sum(axis=0))
        label = "Vertex mass bin" if edges is None else "Vertex mass [GeV]"
        edges = np.arange(len(data.values) + 1) + 0.5 if edges is None else edges
        unit, name = (
            (1e-3, "Jets / bin [thousands]") if data.values.max() > 5e3 else (1, "Jets / bin")
        )
        y = Scale(name, 0, 1.25 * unit * data.values.max() or 1)
        axes = picture.axes((64, 122, 412, 290), Scale(label, edges[0], edges[-1]), y)
        layers = unit * fit.yields.reshape(-1, 3).sum(axis=0)[:, np.newaxis] * fit.shapes
        axes.stack(edges, zip(layers, COLORS.values(), strict=True))
        centres = (edges[1:] + edges[:-1]) / 2
        axes.measurements(centres, unit * data.values, unit * np.sqrt(data.variances), INK, 3.5)
        keys = [Key(LABELS[flavor], COLORS[flavor], "band") for flavor in reversed(COLORS)]
        axes.legend(axes.width - 104, 26, [Key("counted", INK, "circle"), *keys])

    def _draw_rates(self, picture: Picture, target: Values, others: list[SystemNResult]) -> None:
        target = np.where(target > 0, target, np.nan)
        ratio, error = self.result.eff_light / target, self.result.eff_light_error / target
        places, reach = (
            np.arange(len(ratio)),
            fits.steady_reach(0.125, *abs(ratio - 1) + 1.1 * error),
        )
        x = Scale("Operating point", -0.6, len(ratio) - 0.4, names=[str(k + 1) for k in places])
        y = Scale(f"Light rate, fitted / {self._reference}", 1 - reach, 1 + 1.3 * reach)
        axes = picture.axes((554, 122, 332, 290), x, y)
        axes.horizontal(1.0)
        for number, other in enumerate(others):
            axes.points(places + 0.12 + 0.02 * number, other.eff_light / target, 2.2, GREY)
        axes.measurements(places, ratio, error, COLORS["light"], 4.5)
        keys = [Key(f"fit, 1 {SIGMA}", COLORS["light"], "circle")]
        axes.legend(8, 24, keys + [Key("other samples", GREY, "circle")] * bool(others), axes.width)


class _OnToy(SystemNExplorer):
    _reference = "true"

    def __init__(self, toy: SystemNToy, start: Mapping[str, Any]) -> None:
        self._toy, controls = toy, fits.toy_controls(toy, _KNOBS)
        super().__init__(controls, list(controls), start)

    @property
    def settings(self) -> SystemNToy:
        return fits.adjusted(self._toy, _KNOBS, self._values())

    def _code(self) -> str:
        return f"{fits.toy_code(self.settings)}.fit({self.controls['seed'].value})"

    def _draw(self) -> Picture:
        toy, seed = self.settings, self.controls["seed"].value
        self.composition, self.result = toy.fit(seed)
        others = [toy.fit(seed + 1 + k)[1] for k in range(fits.N_OTHER_SAMPLES)]
        valid = [other for other in others if other.valid]
        return self._picture(toy.jets, MASS_EDGES, np.array(toy.eff_light), valid)


class _OnCounts(SystemNExplorer):
    _reference = "as given"

    def __init__(
        self, counts: Cells, templates: Any, given: HeavyEfficiencies, start: Mapping[str, Any]
    ) -> None:
        if counts.values.ndim != 3:
            raise FlavtagError("counts must have the shape (samples, points + 1, mass bins + 1)")
        self._counts, self._templates, self._given = counts, templates, given
        self._fit(counts, given)
        self._first = self.result.eff_light
        controls = {"size": fits.size_control()}
        for name, label in _SCALES.items():
            controls[name] = slider(label, 1.0, 0.8, 1.2, 0.01, "Over the given ones")
        super().__init__(controls, list(controls), start)

    @property
    def settings(self) -> HeavyEfficiencies:
        given, (b, c) = self._given, (self._values()[name] for name in _SCALES)
        scales = np.repeat([b, c], len(given.b))
        cov = None if given.covariance is None else given.covariance * np.outer(scales, scales)
        return HeavyEfficiencies(np.multiply(given.b, b), np.multiply(given.c, c), cov)

    def _fit(self, counts: Cells, efficiencies: HeavyEfficiencies) -> None:
        self.composition = fit_templates(counts.sum(1).at(..., slice(1, None)), self._templates)
        self.result = systemn(counts, efficiencies, self.composition)

    def _draw(self) -> Picture:
        counts = self._counts.map(lambda cells: cells * self.controls["size"].value)
        self._fit(counts, self.settings)
        return self._picture(counts.values.sum(), None, self._first, [])
