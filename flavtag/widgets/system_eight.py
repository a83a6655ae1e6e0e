"""The System8 explorer: a b efficiency from counts alone, and what moves it."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from flavtag.calibration import CorrelationFactors, System8Result, system8
from flavtag.calibration.cells import Cells, as_system8_cells, overlapping
from flavtag.calibration.toys import System8Toy
from flavtag.errors import FlavtagError
from flavtag.plot.style import COLORS
from flavtag.widgets import fits
from flavtag.widgets.base import Explorer
from flavtag.widgets.controls import choice, slider
from flavtag.widgets.fits import Knob
from flavtag.widgets.svg import GREY, INK, PALETTE, SIGMA, Key, Picture, Scale, Values, sub
from flavtag.widgets.tiles import NONE, Tile, draw_tiles

_FACTOR_RANGE = (0.8, 1.2, 0.005)
_FACTORS = {
    "kappa_b": ("κ, b jets", "The correlation of the tagger and pTrel, in b jets"),
    "beta": ("β, b jets", "The correlation of the tagger and the away tag, in b jets"),
    "kappa_cl": ("κ, other jets", "That of the tagger and pTrel, in c and light jets"),
    "alpha": (
        "\N{GREEK SMALL LETTER ALPHA}, other jets",
        "That of the tagger and the away tag, in c and light jets",
    ),
}
_KNOBS = {
    "jets": Knob("Jets in data", "jets", counts=fits.counts_between(1e3, 1e7)),
    "simulated_jets": Knob(
        "Simulated jets",
        "simulated_jets",
        counts=fits.counts_between(5e3, 1e8),
        tip="Of b jets, and of the others, to measure the correlations with",
    ),
    "fraction_b": Knob("b fraction", "fraction_b", (0.05, 0.9, 0.01)),
    **{name: Knob(label, name, _FACTOR_RANGE, tip=tip) for name, (label, tip) in _FACTORS.items()},
    "eff_ptrel_b": Knob(
        "pTrel tag, b", "eff_ptrel", (0.4, 0.9, 0.01), entry=0, tip="Its efficiency for b jets"
    ),
    "eff_away_b": Knob(
        "Away tag, b", "eff_away", (0.05, 0.6, 0.01), entry=0, tip="Its efficiency for b jets"
    ),
}
_SIMULATED, _IGNORED = "simulated", "ignored"
_TAGS = ("tagger", f"p{sub('Trel')}", "away")


def system8_explorer(
    source: Any = None, factors: CorrelationFactors | None = None, **start: Any
) -> System8Explorer:
    """Change the sample size and the correlations, and see System8's fit and errors move.

    `source` is a `System8Toy`, by default the standard one, or your own cells as `system8` takes
    them, with their `factors`. On a toy the sliders change the truth; on your own cells they
    multiply the factors that the fit assumes. Other keywords set the controls.
    """
    if source is None or isinstance(source, System8Toy):
        if factors is not None:
            raise FlavtagError("a toy has its own factors: give factors only with your own cells")
        return _OnToy(source or System8Toy(), start)
    return _OnCounts(as_system8_cells(source), factors, start)


class System8Explorer(Explorer):
    """Its `result` is the fit. `settings` is the toy, or for your own cells the factors."""

    result: System8Result
    _reference: str

    def __init__(self, controls: dict[str, Any], n_points: int, start: Mapping[str, Any]) -> None:
        cells = [*controls] + ["point"] * (n_points > 1)
        points = choice("Operating point", list(range(1, n_points + 1)))
        super().__init__(controls | {"point": points}, cells, start)

    def _picture(
        self, cells: Cells, parts: list[Values], target: Values, others: list[System8Result]
    ) -> Picture:
        """`target` holds the b and the other jets' efficiencies to compare with, by point."""
        point, result, picture = self.controls["point"].value - 1, self.result, Picture(470)
        fitted, cov = _plane(result, point)
        n_points, errors = len(cells.values) - 1, np.sqrt(np.diag(cov))
        title = "System8" + f" at operating point {point + 1} of {n_points}" * (n_points > 1)
        fits.draw_verdict(picture, title, cells.values.sum(), result)
        looks = ("b efficiency", COLORS["b"]), ("c and light efficiency", PALETTE[2])
        tiles = [
            fits.rate_tile(label, fitted[k], errors[k], target[k, point], self._reference, color)
            for k, (label, color) in enumerate(looks)
        ]
        of_factors = np.sqrt(abs(result.factor_covariance[point, point]))
        of_data = np.sqrt(abs(errors[0] ** 2 - of_factors**2))
        for label, error in (("the data", of_data), ("the correlations", of_factors)):
            value = f"± {100 * error:.2f}%" if np.isfinite(error) else NONE
            tiles.append(Tile(f"Error from {label}", value, "on the b efficiency"))
        draw_tiles(picture, 38, tiles)
        _draw_cells(picture, cells, parts, point)
        self._draw_plane(picture, point, target[:, point], others)
        return picture

    def _draw_plane(
        self, picture: Picture, point: int, target: Values, others: list[System8Result]
    ) -> None:
        fitted, cov = _plane(self.result, point)
        middle = 100 * np.nan_to_num(np.where(np.isfinite(target), target, fitted), nan=0.5)
        needed = abs(100 * fitted - middle) + 220 * np.sqrt(np.diag(cov))
        reach = fits.steady_reach(4.0, needed[0]), fits.steady_reach(2.0, needed[1])
        x = Scale("b efficiency [%]", middle[0] - reach[0], middle[0] + reach[0])
        y = Scale("c and light efficiency [%]", middle[1] - reach[1], middle[1] + 1.4 * reach[1])
        axes = picture.axes((534, 122, 352, 290), x, y)
        keys = [Key(f"fit, 1 and 2 {SIGMA}", COLORS["b"], "circle")]
        keys.append(Key(self._reference, INK, "cross"))
        if others:
            cloud = np.array([_plane(other, point)[0] for other in others])
            axes.points(100 * cloud[:, 0], 100 * cloud[:, 1], 2.5, GREY)
            keys.append(Key("other samples", GREY, "circle"))
        b, cl = 100 * fitted
        for sigmas in (2, 1):
            axes.ellipse(b, cl, (100 * sigmas) ** 2 * cov, COLORS["b"], fill_opacity=0.18)
        axes.point(b, cl, COLORS["b"])
        axes.point(*100 * target, INK, "cross", 6, stroke_width=2.2)
        axes.legend(8, 24, keys, axes.width)


class _OnToy(System8Explorer):
    _reference = "true"

    def __init__(self, toy: System8Toy, start: Mapping[str, Any]) -> None:
        self._toy = toy
        assumed = choice("Correlations", [_SIMULATED, _IGNORED], "What the fit takes them to be")
        controls = fits.toy_controls(toy, _KNOBS) | {"correlations": assumed}
        super().__init__(controls, len(toy.eff_b), start)

    @property
    def settings(self) -> System8Toy:
        return fits.adjusted(self._toy, _KNOBS, self._values())

    def _code(self) -> str:
        toy, seed = fits.toy_code(self.settings), self.controls["seed"].value
        if self.controls["correlations"].value == _IGNORED:
            return f"flavtag.calibration.system8({toy}.draw({seed})[0])"
        return f"{toy}.fit({seed})"

    def _draw(self) -> Picture:
        toy, seed = self.settings, self.controls["seed"].value
        use_factors = self.controls["correlations"].value == _SIMULATED
        samples = [toy.draw(seed + k) for k in range(1 + fits.N_OTHER_SAMPLES)]
        self.result, *others = (system8(cells, f if use_factors else None) for cells, f in samples)
        parts = list(toy.expected())
        true = np.array([overlapping(part)[1:, 0, 0] / part.sum() for part in parts])
        return self._picture(samples[0][0], parts, true, [fit for fit in others if fit.valid])


class _OnCounts(System8Explorer):
    _reference = "as given"

    def __init__(
        self, cells: Cells, factors: CorrelationFactors | None, start: Mapping[str, Any]
    ) -> None:
        n_points = len(cells.values) - 1
        self._cells, self._factors = cells, factors or CorrelationFactors.eq10(np.ones(n_points))
        first = system8(cells, self._factors)
        self._first = np.array([_plane(first, point)[0] for point in range(n_points)]).T
        controls = {"size": fits.size_control()}
        for name, (label, tip) in _FACTORS.items():
            controls[name] = slider(label, 1.0, *_FACTOR_RANGE, tip=f"{tip}, over the given one")
        super().__init__(controls, n_points, start)

    @property
    def settings(self) -> CorrelationFactors:
        values, given = self._values(), self._factors
        change = CorrelationFactors.eq10(
            **{name: np.full(len(self._cells.values) - 1, values[name]) for name in _FACTORS}
        ).values
        return CorrelationFactors(given.values * change, given.shifts * change[..., np.newaxis])

    def _draw(self) -> Picture:
        cells = self._cells.map(lambda counts: counts * self.controls["size"].value)
        self.result = system8(cells, self.settings)
        return self._picture(cells, [], self._first, [])


def _plane(result: System8Result, point: int) -> tuple[Values, Values]:
    """One point's two efficiencies, and their covariance."""
    both = np.array([np.atleast_1d(result.eff_b), np.atleast_1d(result.eff_cl)])
    rows = [point, both.shape[1] + point]
    return both[:, point], result.covariance[np.ix_(rows, rows)]


def _draw_cells(picture: Picture, cells: Cells, parts: list[Values], point: int) -> None:
    """The eight counts that the fit sees, over the flavours in them where those are known."""

    def eight(counts: Values) -> Values:
        return np.ravel([counts[: point + 1].sum(axis=0), counts[point + 1 :].sum(axis=0)])

    counts, places = eight(cells.values), np.arange(8)
    x = Scale("", -0.5, 7.5, names=[""] * 8)
    y = Scale("Share of the jets [%]", 0, 130 * counts.max() / (counts.sum() or 1) or 1)
    axes, percent = picture.axes((64, 122, 392, 290), x, y), 100 / (counts.sum() or 1)
    keys = [Key("true b", COLORS["b"], "band"), Key("true c and light", PALETTE[2], "band")]
    keys, floor = keys[: len(parts)], np.zeros(8)
    for color, part in zip([k.color for k in keys] or [GREY], parts or [cells.values], strict=True):
        top = floor + percent * eight(part)
        for place in places:
            axes.band([place - 0.38, place + 0.38], floor[place], top[place], color, 0.8)
        floor = top
    axes.measurements(places, percent * counts, percent * np.sqrt(eight(cells.variances)), INK, 3.5)
    axes.legend(12, 24, [Key("counted", INK, "circle"), *keys], axes.width)
    for row, tag in enumerate(_TAGS):
        line = 428 + 16 * row
        picture.text(60, line, tag, "end", font_size=12)
        for cell, passes in enumerate(itertools.product(("fail", "pass"), repeat=3)):
            style = {"font_weight": 600} if passes[row] == "pass" else {"opacity": 0.5}
            picture.text(64 + axes.across(cell), line, passes[row], "middle", font_size=12, **style)
