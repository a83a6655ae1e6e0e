"""Rates, cuts and whole evaluations as text."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from flavtag._tables import Table
from flavtag.tagging.operating_points import CENTRAL_ETA
from flavtag.tagging.roc import Mistag
from flavtag.tagging.vertex_counts import ORIGINS, TRACK_ROWS, VERTEX_ROWS
from flavtag.truth import FLAVORS

if TYPE_CHECKING:
    from flavtag.tagging.evaluation import Evaluation

_BINS = {"pt": (15, 30, 45, 70, 120, np.inf), "abs_eta": (0, CENTRAL_ETA, 1.5, 2.5)}


def decimals_for(error: float) -> int:
    """Enough for two digits of an error that starts with 1 or 2, and else for one."""
    return min(max(-math.floor(math.log10(error / 3)), 0), 5)


def format_rate(rate: Any, low: Any, high: Any) -> str:
    """In percent, with half of its interval, or as a limit where next to nothing passed."""
    if np.isnan(rate):
        return "-"
    error = 50 * float(high - low)
    decimals = decimals_for(error)
    if round(100 * float(rate), decimals) <= 0:
        return f"< {100 * float(high):.{decimals}f}"
    return f"{100 * float(rate):.{decimals}f} ± {error:.{decimals}f}"


def format_cut(cut: float) -> str:
    """With three digits of its distance from 0 or 1, where a good tagger's scores crowd."""
    if 0 < abs(cut) < 1e-3 or not abs(cut) < 1e5:
        return f"{cut:.3g}"
    gap = min(abs(cut), abs(1 - cut)) or 1.0
    return f"{cut:.{max(2 - math.floor(math.log10(gap)), 3)}f}"


def format_mistags(rows: Iterable[Mistag]) -> str:
    lines = [
        f"  {row.signal:<4}{100 * row.efficiency:>10.1f}{format_cut(row.cut):>13}  "
        f"{row.background:<11}{100 * row.rate:>7.3f}  +{100 * (row.high - row.rate):.3f}"
        f" -{100 * (row.rate - row.low):.3f}"
        for row in dict.fromkeys(rows)  # ties or heavy weights can join two working points
    ]
    if not lines:
        return "No mistag rates: they need b or c jets, and jets of another flavour."
    header = f"  {'tag':<4}{'efficiency':>10}{'cut':>13}  {'background':<11}{'mistag':>7}"
    return "\n".join(["Mistag rates, %, with 68% intervals", header, *lines])


def format_evaluation(evaluation: "Evaluation") -> str:
    tables = _d0_tables(evaluation) if evaluation.chain == "d0" else _lcfiplus_tables(evaluation)
    return "\n\n".join([format_mistags(evaluation.mistags()), *map(repr, tables)])


def _lcfiplus_tables(evaluation: "Evaluation") -> Iterator[Table]:
    def rows(
        names: Iterable[str], totals: np.ndarray, body: np.ndarray
    ) -> list[tuple[str, list[str]]]:
        cells = [
            [f"{x:.2f}" if n else "-" for x, n in zip(row, totals, strict=True)] for row in body
        ]
        return list(zip(names, [list(map(str, totals)), *cells], strict=True))

    if (totals := evaluation.track_counts[0]).any():
        title = "Tracks in events with a b jet, % (LCFIPlus Table 2)"
        yield Table(title, ORIGINS, rows(TRACK_ROWS, totals, evaluation.track_table()))
    if (totals := evaluation.vertex_counts.sum(axis=0)).any():
        title = "Vertices and pseudo-vertices in a jet, % (LCFIPlus Table 3)"
        names = ["jets", *map(str, VERTEX_ROWS)]
        yield Table(title, list(FLAVORS), rows(names, totals, evaluation.vertex_table()))


def _d0_tables(evaluation: "Evaluation") -> Iterator[Table]:
    points = evaluation.operating_points
    for variable, title, names in (
        ("abs_eta", "|eta| (D0 Table 2)", list(points)),
        ("pt", "pT in GeV", [name for name in ("Loose", "Tight") if name in points]),
    ):
        edges, rows = _BINS[variable], []
        for flavor, name in itertools.product(FLAVORS, names):
            rates = evaluation.rates(points[name], flavor, variable, edges)
            rows.append((f"{flavor}, {name}", list(map(format_rate, *rates, strict=True))))
        if rows:
            bins = [f"{low:g} to {high:g}" for low, high in itertools.pairwise(edges)]
            yield Table(f"Taggable jets that pass, %, by {title}", bins, rows)
