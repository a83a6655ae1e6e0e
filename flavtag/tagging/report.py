"""Performance as text, and as tables that a notebook shows."""

import dataclasses
import html
from collections.abc import Iterable, Sequence

from flavtag.tagging.roc import Mistag

_LABEL_WIDTH, _CELL_WIDTH = 22, 10  # at least


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of text, each a label and its cells. `table[label, column]` gives one cell.

    >>> Table("Jets", ["b", "c"], [("tagged", ["80%", "2%"])])
    Jets
                                     b         c
      tagged                       80%        2%
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[tuple[str, Sequence[str]]]

    def __getitem__(self, key: tuple[str, str]) -> str:
        label, column = key
        return dict(zip(self.columns, dict(self.rows)[label], strict=True))[column]

    def __repr__(self) -> str:
        lines = [("", self.columns), *self.rows]
        left = max(_LABEL_WIDTH, *(len(label) for label, _ in lines))
        widths = [
            max(_CELL_WIDTH, 2 + max(map(len, column)))
            for column in zip(*(cells for _, cells in lines), strict=True)
        ]
        body = (
            f"  {label:<{left}}" + "".join(map(str.rjust, cells, widths)) for label, cells in lines
        )
        return "\n".join([self.title, *body])

    def _repr_html_(self) -> str:
        def row(label: str, cells: Sequence[str], tag: str) -> str:
            rest = "".join(f"<{tag}>{_as_html(cell)}</{tag}>" for cell in cells)
            return f'<tr><th style="text-align:left">{_as_html(label)}</th>{rest}</tr>'

        body = "".join(row(label, cells, "td") for label, cells in self.rows)
        return (
            f"<p><b>{_as_html(self.title)}</b></p><table>"
            f"<thead>{row('', self.columns, 'th')}</thead><tbody>{body}</tbody></table>"
        )


def _as_html(text: str) -> str:
    # Jupyter takes what stands between two dollar signs for a formula, unless a tag parts them.
    return html.escape(text).replace("$", "<span>$</span>")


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
