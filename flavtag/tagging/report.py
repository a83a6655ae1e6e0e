"""Mistag rates as text."""

from collections.abc import Iterable

from flavtag.tagging.roc import Mistag


def format_mistags(rows: Iterable[Mistag]) -> str:
    lines = [
        f"  {row.signal:<4}{100 * row.efficiency:>10.1f}{row.cut:>9.4f}  {row.background:<11}"
        f"{100 * row.rate:>7.3f}  +{100 * (row.high - row.rate):.3f}"
        f" -{100 * (row.rate - row.low):.3f}"
        for row in rows
    ]
    if not lines:
        return "No mistag rates: they need b or c jets, and jets of another flavour."
    header = f"  {'tag':<4}{'efficiency':>10}{'cut':>9}  {'background':<11}{'mistag':>7}"
    return "\n".join(["Mistag rates, %, with 68% intervals", header, *lines])
