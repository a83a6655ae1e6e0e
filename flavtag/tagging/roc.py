"""Mistag rates against efficiency, for any score."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from flavtag.errors import FlavtagError
from flavtag.tagging.rates import Rates, aligned, wilson_interval
from flavtag.truth import FLAVORS

WORKING_POINTS = {"b": (0.5, 0.7, 0.8, 0.9), "c": (0.3, 0.5, 0.8)}


@dataclasses.dataclass(frozen=True)
class Roc:
    """The shares of signal and background at or above each `cut`, from the tightest down."""

    cut: np.ndarray
    efficiency: np.ndarray
    mistag: np.ndarray
    mistag_above: np.ndarray  # without the jets exactly at the cut
    n_background: float  # the effective number, where there are weights

    def index_at(self, efficiency: float) -> int:
        """The tightest cut that reaches an efficiency, or comes nearest if NaN scores bar it."""
        return int(np.argmax(self.efficiency >= min(efficiency, self.efficiency.max()) - 1e-12))

    def area(self) -> float:
        """The chance that a signal jet scores above a background jet, with ties counted half."""
        steps = np.diff(self.efficiency, prepend=0.0)
        return float(steps @ (1.0 - 0.5 * (self.mistag + self.mistag_above)))

    def cut_for(self, *, efficiency: float | None = None, mistag: float | None = None) -> float:
        """The tightest cut that reaches an efficiency, or the loosest within a mistag rate."""
        if efficiency is not None and mistag is None:
            if not 0 < efficiency <= self.efficiency.max() + 1e-12:
                raise FlavtagError(
                    f"the efficiency must lie in 0 to {self.efficiency.max():.3g}, not {efficiency}"
                )
            return float(self.cut[self.index_at(efficiency)])
        if mistag is None or efficiency is not None or not 0 <= mistag <= 1:
            raise FlavtagError("give either efficiency= or mistag=, as a share between 0 and 1")
        within = np.flatnonzero(self.mistag <= mistag)
        return float(self.cut[within[-1]]) if len(within) else float("inf")

    def mistag_at(self, efficiencies: Any) -> Rates:
        """The rate along the curve, interpolated between its points and NaN beyond its ends."""
        rising = np.maximum.accumulate(self.efficiency)  # negative weights can make it dip
        rate = np.asarray(np.interp(efficiencies, rising, self.mistag, np.nan, np.nan))
        return Rates(rate, *wilson_interval(rate, self.n_background))

    def ratio_to(self, reference: Roc, efficiencies: Any) -> Rates:
        """`mistag_at` over a reference's, and NaN where that is 0. The interval is this curve's."""
        return self.mistag_at(efficiencies).over(reference.mistag_at(efficiencies))

    def interval(self, sigmas: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """Wilson's interval on the mistag rate at each cut, which is sound also where none pass."""
        return wilson_interval(self.mistag, self.n_background, sigmas)


def roc(
    signal: Any, background: Any, signal_weights: Any = None, background_weights: Any = None
) -> Roc:
    """The curve for two arrays of scores. Tied jets pass together, and NaN never passes.

    >>> curve = roc([0.9, 0.8, 0.3, 0.2], [0.7, 0.1, 0.1, 0.0])
    >>> float(curve.mistag[curve.index_at(0.75)])
    0.25
    """
    samples = []
    for scores, given in ((signal, signal_weights), (background, background_weights)):
        scores, weights = aligned(given, scores=scores)
        if not weights.sum() > 0:
            raise FlavtagError(
                "a ROC curve needs signal and background jets, with weights that sum to more than 0"
            )
        order = np.argsort(-scores)  # NaN sorts last
        samples.append((-scores[order], np.append(0.0, np.cumsum(weights[order])) / weights.sum()))
    cut = np.unique(samples[0][0][~np.isnan(samples[0][0])])
    if not len(cut):
        raise FlavtagError("every signal score is NaN")
    efficiency, mistag = (passed[np.searchsorted(s, cut, side="right")] for s, passed in samples)
    above = samples[1][1][np.searchsorted(samples[1][0], cut)]
    return Roc(-cut, efficiency, mistag, above, float(weights.sum() ** 2 / (weights**2).sum()))


def flavor_rocs(
    scores: Mapping[str, np.ndarray], flavors: np.ndarray, weights: np.ndarray | None = None
) -> dict[tuple[str, str], Roc]:
    """A curve for each tagged flavour in `scores` against each other flavour that has jets."""
    weights = np.ones(len(flavors)) if weights is None else weights
    masks = {name: flavors == code for name, code in FLAVORS.items()}
    masks = {name: mask for name, mask in masks.items() if weights[mask].sum() > 0}
    return {
        (signal, other): roc(
            score[masks[signal]], score[mask], weights[masks[signal]], weights[mask]
        )
        for signal, score in scores.items()
        for other, mask in masks.items()
        if other != signal and signal in masks
    }


class Mistag(NamedTuple):
    """One background at one working point. `low` and `high` bound a 68% interval."""

    signal: str
    efficiency: float  # as reached: ties can put it above the working point, and NaN below
    cut: float
    background: str
    rate: float
    low: float
    high: float


def mistag_rows(
    scores: Mapping[str, np.ndarray], flavors: np.ndarray, weights: np.ndarray | None = None
) -> list[Mistag]:
    rows = []
    for (signal, background), curve in flavor_rocs(scores, flavors, weights).items():
        low, high = curve.interval()
        for k in map(curve.index_at, WORKING_POINTS[signal]):
            point = float(curve.efficiency[k]), float(curve.cut[k])
            rates = float(curve.mistag[k]), float(low[k]), float(high[k])
            rows.append(Mistag(signal, *point, background, *rates))
    return sorted(rows, key=lambda row: row[:2])
