"""Several scores on the same jets."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from flavtag._tables import Table
from flavtag.errors import FlavtagError
from flavtag.tagging.evaluation import Evaluation, check_evaluation
from flavtag.tagging.rates import Rate, Rates, rate_of
from flavtag.tagging.report import format_rate
from flavtag.tagging.roc import WORKING_POINTS, Roc, roc
from flavtag.truth import FLAVORS

_N_RESAMPLINGS = 100
_SMALLEST = 1e-7  # float32 probabilities that sum to 1 say nothing below this
_ROUNDING = 0.01  # NanoAOD keeps about three digits of a probability


class Standing(NamedTuple):
    """A tagger's efficiency, and how far the first tagger is ahead of it."""

    efficiency: float
    error: float
    behind: float
    behind_error: float  # smaller than the two errors suggest, as the jets are the same


def efficiencies_at(
    evaluation: Evaluation, scores: Mapping[str, Any], mistag: float, background: str = "light"
) -> dict[str, Standing]:
    """Each score's b efficiency at its loosest cut within a mistag rate.

    The errors come from resampling the jets, so they include that of the cut.
    """
    if not 0 <= mistag < 1 or not scores:
        raise FlavtagError("give at least one score, and a mistag rate from 0 to under 1")
    check_evaluation(evaluation)
    is_b, is_other = evaluation.of_flavor("b"), evaluation.of_flavor(background)
    of_b, of_others = evaluation.weights[is_b], evaluation.weights[is_other]
    if not (of_b.sum() > 0 and of_others.sum() > 0):
        raise FlavtagError(f"this needs b and {background} jets: add events")
    ranked = []
    for values in map(evaluation.column, scores.values()):
        others = values[is_other]
        order = np.argsort(-others)[: np.count_nonzero(~np.isnan(others))]  # NaN sorts last
        ranked.append((values[is_b], order, np.append(others[order], -np.inf)))

    def measure(of_b: np.ndarray, of_others: np.ndarray) -> list[float]:
        allowed = (mistag + 1e-12) * of_others.sum()
        return [
            (of_b * (signal > cuts[_first_over(allowed, of_others, order)])).sum() / of_b.sum()
            for signal, order, cuts in ranked
        ]

    def resampled(weights: np.ndarray) -> np.ndarray:
        # Exponential factors resample as Poisson's do, but can never empty a small sample.
        return weights * rng.standard_exponential(len(weights), np.float32)

    rng, found = np.random.default_rng(0), np.array(measure(of_b, of_others))
    toys = np.array([measure(resampled(of_b), resampled(of_others)) for _ in range(_N_RESAMPLINGS)])
    columns = found, toys.std(axis=0), found[0] - found, (toys[:, :1] - toys).std(axis=0)
    return {name: Standing(*map(float, row)) for name, *row in zip(scores, *columns, strict=True)}


def _first_over(limit: float, weights: np.ndarray, order: np.ndarray) -> int:
    """The place in `order` at which the running sum of weights passes a limit, or else its end."""
    # A mistag rate is small, so the place is usually near the start.
    for size in (len(order) // 8, len(order)):
        if (is_over := weights[order[:size]].cumsum() > limit).any():
            return int(is_over.argmax())
    return len(order)


def efficiency_table(
    evaluation: Evaluation, scores: Mapping[str, Any], mistag: float, background: str = "light"
) -> Table:
    """`efficiencies_at` as a table."""
    found = efficiencies_at(evaluation, scores, mistag, background)
    first = next(iter(found))
    rows = [
        (
            str(name),
            [
                f"{100 * each.efficiency:.1f} ± {100 * each.error:.1f}",
                "" if name == first else f"{100 * each.behind:.1f} ± {100 * each.behind_error:.1f}",
            ],
        )
        for name, each in found.items()
    ]
    title = f"b efficiency at {100 * mistag:g}% {background}-jet mistag, %"
    return Table(title, ["efficiency", f"behind {first}"], rows)


def mistag_comparison(taggers: Mapping[str, Evaluation]) -> Table:
    """Named taggers' mistag rates side by side, at the same efficiencies.

    The errors are those of the background jets at a fixed cut.
    """
    for evaluation in taggers.values():
        check_evaluation(evaluation)
    curves = [evaluation.rocs() for evaluation in taggers.values()]
    pairs = dict.fromkeys(pair for own in curves for pair in own)
    rows = [
        (
            f"{efficiency:.0%} {signal}: {other}",
            [mistag_cell(own.get((signal, other)), efficiency) for own in curves],
        )
        for signal, efficiencies in WORKING_POINTS.items()
        for efficiency in efficiencies
        for other in FLAVORS
        if (signal, other) in pairs
    ]
    return Table("Mistag rates, %", list(map(str, taggers)), rows)


def mistag_cell(curve: Roc | None, efficiency: float) -> str:
    return format_rate(*curve.mistag_at(efficiency)) if curve else "-"


class FractionScan(NamedTuple):
    """The mistag rates of both backgrounds, for each weight of the first in the discriminant."""

    signal: str
    efficiency: float
    fractions: np.ndarray
    mistags: dict[str, Rates]  # the other heavy flavour, then light


def fraction_scan(
    evaluation: Evaluation, signal: str = "b", efficiency: float = 0.8, fractions: Any = None
) -> FractionScan:
    """Trade one background against the other at a fixed efficiency.

    For b tagging the discriminant is prob_b / (f prob_c + (1 - f) prob_light); for c, likewise.
    """
    check_evaluation(evaluation)
    if signal not in ("b", "c") or len(evaluation.scores) < 2:
        raise FlavtagError(
            "a fraction scan is for a signal 'b' or 'c', and needs prob_b and prob_c"
        )
    fractions = np.linspace(0.0, 1.0, 21) if fractions is None else np.asarray(fractions, float)
    if fractions.ndim != 1 or not len(fractions) or not ((fractions >= 0) & (fractions <= 1)).all():
        raise FlavtagError("the fractions must be a list of numbers from 0 to 1")
    other = "c" if signal == "b" else "b"
    own, heavy = (evaluation.scores[name].astype(float) for name in (signal, other))
    if ((own < 0) | (heavy < 0) | (own + heavy > 1 + _ROUNDING)).any():
        raise FlavtagError(
            "a fraction scan needs b and c scores that are probabilities, with a sum of at most 1"
        )
    light = (1.0 - own - heavy).clip(min=_SMALLEST)
    masks = {name: evaluation.of_flavor(name) for name in FLAVORS}
    jets = {name: (own[mask], heavy[mask], light[mask]) for name, mask in masks.items()}
    weights = {name: evaluation.weights[mask] for name, mask in masks.items()}
    found: dict[str, list[Rate]] = {other: [], "light": []}
    for f in fractions:
        scores = {
            name: own / (f * heavy + (1.0 - f) * light).clip(min=_SMALLEST)
            for name, (own, heavy, light) in jets.items()
        }
        curve = roc(scores[signal], scores[other], weights[signal], weights[other])
        cut = curve.cut_for(efficiency=efficiency)
        for name, rates in found.items():
            rates.append(rate_of(scores[name] >= cut, weights[name]))
    mistags = {name: Rates(*np.transpose(rates)) for name, rates in found.items()}
    return FractionScan(signal, efficiency, fractions, mistags)
