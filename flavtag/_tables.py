"""Tables that show themselves in a terminal and in a notebook."""

import dataclasses
import html
from collections.abc import Sequence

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
            f"  {label:<{left}}" + "".join(map(str.rjust, cells, widths, strict=True))
            for label, cells in lines
        )
        return "\n".join([self.title, *body])

    def _repr_html_(self) -> str:
        def row(label: str, cells: Sequence[str], tag: str) -> str:
            rest = "".join(f"<{tag}>{as_html(cell)}</{tag}>" for cell in cells)
            return f'<tr><th style="text-align:left">{as_html(label)}</th>{rest}</tr>'

        body = "".join(row(label, cells, "td") for label, cells in self.rows)
        return (
            f"<p><b>{as_html(self.title)}</b></p><table>"
            f"<thead>{row('', self.columns, 'th')}</thead><tbody>{body}</tbody></table>"
        )


def as_html(text: str) -> str:
    # Jupyter takes what stands between two dollar signs for a formula, unless a tag parts them.
    return html.escape(text).replace("$", "<span>$</span>")
