"""Results as text and as HTML, from one description."""

import abc
import math
from collections.abc import Sequence
from typing import NamedTuple

from flavtag._tables import Table, as_html


class Report(NamedTuple):
    """A table, whose rows start with their label, with a verdict and remarks."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    problems: Sequence[str] = ()  # why the result is not valid
    notes: Sequence[str] = ()

    def _table(self) -> Table:
        title = f"{self.title}, {'NOT valid' if self.problems else 'valid'}"
        return Table(title, self.columns, [(label, cells) for label, *cells in self.rows])

    def __repr__(self) -> str:
        remarks = [*(f"problem: {problem}" for problem in self.problems), *self.notes]
        return "\n  ".join([repr(self._table()), *remarks])

    def _repr_html_(self) -> str:
        # Both colours are set, so that dark themes work.
        marked = "<li style='background:#f4b6a0;color:black'>{}</li>"
        remarks = [marked.format(as_html(problem)) for problem in self.problems]
        remarks += [f"<li>{as_html(note)}</li>" for note in self.notes]
        return (
            self._table()._repr_html_().replace("+-", "&plusmn;") + f"<ul>{''.join(remarks)}</ul>"
        )


class Shown(abc.ABC):
    """A result that shows itself in a terminal and in a notebook."""

    @abc.abstractmethod
    def report(self) -> Report:
        """The cells and remarks that are shown."""

    @property
    def valid(self) -> bool:
        """Whether it has no problems."""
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
