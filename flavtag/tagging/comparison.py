"""Several scores on the same jets."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from flavtag._tables import Table
from flavtag.errors import FlavtagError
from flavtag.tagging.evaluation import Evaluation
from flavtag.tagging.rates import Rates
from flavtag.tagging.roc import WORKING_POINTS, Roc
from flavtag.truth import FLAVORS

_N_RESAMPLINGS = 100
_SMALLEST = 1e-7  # float32 probabilities that sum to 1 say nothing below this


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
    is_b, is_other = evaluation.of_flavor("b"), evaluation.of_flavor(background)
    if not (evaluation.weights[is_b].sum() > 0 and evaluation.weights[is_other].sum() > 0):
        raise FlavtagError(f"this needs b and {background} jets: add events")
    ranked = []
    for values in map(evaluation.column, scores.values()):
        others = np.flatnonzero(is_other & ~np.isnan(values))
        others = others[np.argsort(-values[others])]
        ranked.append((values[is_b], others, np.append(values[others], -np.inf)))

    def measure(weights: np.ndarray) -> list[float]:
        of_b, allowed = weights[is_b], (mistag + 1e-12) * weights[is_other].sum()
        return [
            of_b
            @ (signal > cuts[np.argmax(np.append(weights[others].cumsum(), np.inf) > allowed)])
            / of_b.sum()
            for signal, others, cuts in ranked
        ]

    # Exponential factors resample as Poisson's do, but can never empty a small sample.
    rng, weights = np.random.default_rng(0), evaluation.weights
    found = np.array(measure(weights))
    toys = np.array(
        [measure(weights * rng.exponential(size=len(weights))) for _ in range(_N_RESAMPLINGS)]
    )
    columns = found, toys.std(axis=0), found[0] - found, (toys[:, :1] - toys).std(axis=0)
    return {name: Standing(*map(float, row)) for name, *row in zip(scores, *columns, strict=True)}


def efficiency_table(
    evaluation: Evaluation, scores: Mapping[str, Any], mistag: float, background: str = "light"
) -> Table:
    """`efficiencies_at` as a table."""
    found = efficiencies_at(evaluation, scores, mistag, background)
    first = next(iter(found))
    rows = [
        (
            name,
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
    curves = {name: evaluation.rocs() for name, evaluation in taggers.items()}

    def cell(curve: Roc | None, efficiency: float) -> str:
        rate, low, high = curve.mistag_at(efficiency) if curve else [np.nan] * 3
        return "-" if np.isnan(rate) else f"{100 * rate:.3f} ± {50 * (high - low):.3f}"

    pairs = dict.fromkeys(pair for own in curves.values() for pair in own)
    rows = [
        (
            f"{efficiency:.0%} {signal}: {other}",
            [cell(own.get((signal, other)), efficiency) for own in curves.values()],
        )
        for signal, efficiencies in WORKING_POINTS.items()
        for efficiency in efficiencies
        for other in FLAVORS
        if (signal, other) in pairs
    ]
    return Table("Mistag rates, %", list(taggers), rows)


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
    if signal not in ("b", "c") or len(evaluation.scores) < 2:
        raise FlavtagError(
            "a fraction scan is for a signal 'b' or 'c', and needs prob_b and prob_c"
        )
    fractions = np.linspace(0.0, 1.0, 21) if fractions is None else np.asarray(fractions, float)
    if fractions.ndim != 1 or not len(fractions) or not ((fractions >= 0) & (fractions <= 1)).all():
        raise FlavtagError("the fractions must be a list of numbers from 0 to 1")
    other = "c" if signal == "b" else "b"
    own, heavy = (evaluation.scores[name].astype(float) for name in (signal, other))
    light, found = (1.0 - own - heavy).clip(min=_SMALLEST), []
    for fraction in fractions:
        score = own / (fraction * heavy + (1.0 - fraction) * light).clip(min=_SMALLEST)
        judged = evaluation.with_scores(**{signal: score})
        cut = judged.roc(signal, other).cut_for(efficiency=efficiency)
        found.append([judged.passing(cut, name, signal) for name in FLAVORS if name != signal])
    rates = [Rates(*each) for each in np.array(found).transpose(1, 2, 0)]
    return FractionScan(signal, efficiency, fractions, {other: rates[0], "light": rates[1]})
