"""Results as text and as HTML, from one description."""

import abc
import html
import math
from collections.abc import Sequence
from typing import NamedTuple


class Report(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    problems: Sequence[str] = ()  # why the result is not valid
    notes: Sequence[str] = ()

    def verdict(self) -> str:
        return "NOT valid" if self.problems else "valid"

    def __repr__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = [
            "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
            for line in lines
        ]
        remarks = [*(f"problem: {problem}" for problem in self.problems), *self.notes]
        body = [f"  {line}".rstrip() for line in (*table * bool(self.rows), *remarks)]
        return "\n".join([f"{self.title}, {self.verdict()}", *body])

    def _repr_html_(self) -> str:
        def each(tag: str, texts: Sequence[str]) -> str:
            # MathJax would typeset what stands between two dollar signs in one element.
            safe = (html.escape(text).replace("$", "<span>$</span>") for text in texts)
            return "".join(f"<{tag}>{text.replace('+-', '&plusmn;')}</{tag}>" for text in safe)

        color = "#c15ef7" if self.problems else "#92cca6"
        rows = "".join(f"<tr>{each('td', row)}</tr>" for row in self.rows)
        return (
            f"<div>{each('b', [self.title])} <span style='background:{color};color:black;"
            f"padding:0 0.4em'>{self.verdict()}</span><table style='white-space:nowrap'>"
            f"<thead><tr>{each('th', self.header)}</tr></thead><tbody>{rows}</tbody></table>"
            f"<ul>{each('li', [*self.problems, *self.notes])}</ul></div>"
        )


class Shown(abc.ABC):
    """A result that shows itself in a terminal and in a notebook."""

    @abc.abstractmethod
    def report(self) -> Report:
        """The cells and remarks that are shown."""

    @property
    def valid(self) -> bool:
        return not self.report().problems

    def __repr__(self) -> str:
        return repr(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()


def rounded(value: float, error: float) -> str:
    """A value to two digits of its error.

    >>> rounded(0.511155, 0.01617), rounded(19045.4, 612.0)
    ('0.511 +- 0.016', '19045 +- 612')
    """
    if not math.isfinite(value):
        return "none"
    digits = 1 - math.floor(math.log10(error)) if 0 < error < math.inf else 3
    digits = min(max(digits, 0), 8)
    return f"{value:.{digits}f} +- {error:.{digits}f}"
