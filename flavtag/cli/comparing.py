"""The other taggers that `flavtag evaluate --compare` sets beside ours."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.io.tables import table_chunks, table_columns
from flavtag.processor import SharedTagger
from flavtag.records import flat
from flavtag.tagging import Evaluation
from flavtag.tagging.evaluation import score_field
from flavtag.tagging.inputs import jets_of

_KEYS = ("file", "run", "event", "jet")  # what a table may have to tell its jets by


class Comparison:
    """Collects each other tagger's scores as the events pass.

    An entry is a tagger's name or path, or NAME=B[,C] with the columns of its b and c scores. Those
    are fields of the jets, or columns of a `table` with one row for each jet.
    """

    def __init__(self, entries: list[str], table: Path | None) -> None:
        self._taggers: dict[str, SharedTagger] = {}
        self._columns: dict[str, list[str]] = {}
        for entry in entries:
            name, equals, columns = entry.partition("=")
            if Path(entry).is_file() or not equals:
                name, self._taggers[entry] = entry, SharedTagger(entry)
            elif not name or columns.count(",") > 1 or not all(columns.split(",")):
                raise FlavtagError(f"--compare {entry} is not like NAME=B_COLUMN[,C_COLUMN]")
            elif name in self._columns:
                raise FlavtagError(f"--compare names {name} twice")
            else:
                self._columns[name] = columns.split(",")
        if table and not self._columns:
            raise FlavtagError("--scores needs its columns: add --compare NAME=B_COLUMN[,C_COLUMN]")
        wanted = [column for columns in self._columns.values() for column in columns]
        self._path, self._table = table, _read_table(table, wanted) if table else {}
        self._scores: dict[str, list[list[np.ndarray]]] = {}
        self._n_jets, self._own_name = 0, "flavtag"

    def watching(self, chunks: Iterable[ak.Array]) -> Iterator[ak.Array]:
        for events in chunks:
            jets = jets_of(events)
            self._own_name = (flat.notes_of(events).get("tagger") or {}).get("kind", "flavtag")
            for name, tagger in self._taggers.items():
                theirs = jets_of(tagger.tag(events))
                self._add(name, [theirs.floats(f) for f in ("prob_b", "prob_c") if f in theirs])
            rows = slice(self._n_jets, self._n_jets + len(jets))
            if self._path:
                self._check_rows(events, jets, rows)
            for name, columns in self._columns.items():
                self._add(
                    name,
                    [self._table[c][rows] if self._path else score_field(jets, c) for c in columns],
                )
            self._n_jets = rows.stop
            yield events

    def _add(self, name: str, scores: list[np.ndarray]) -> None:
        self._scores.setdefault(name, []).append(scores)

    def _check_rows(self, events: ak.Array, jets: flat.Collection, rows: slice) -> None:
        owners, columns = flat.parents(jets.offsets), flat.Columns(events, "events")
        keys = {
            name: flat.numbers(columns[name], None)[owners] for name in _KEYS if name in columns
        }
        keys["jet"] = np.arange(len(jets)) - jets.offsets[owners]
        if rows.stop > self._n_rows() or any(
            (self._table[name][rows] != values).any()
            for name, values in keys.items()
            if name in self._table
        ):
            raise self._mismatch()

    def _n_rows(self) -> int:
        return len(next(iter(self._table.values())))

    def _mismatch(self) -> FlavtagError:
        return FlavtagError(
            f"the {self._n_rows()} rows of {self._path} are not these jets in their order: keep "
            "all rows that `flavtag export` wrote, and give the same files and options as to it"
        )

    def evaluations(self, ours: Evaluation) -> dict[str, Evaluation]:
        """Ours first, then the others on the same jets."""
        if self._path and self._n_rows() != self._n_jets:
            raise self._mismatch()
        others = {}
        for name, chunks in self._scores.items():
            scores = map(np.concatenate, zip(*chunks, strict=True))
            others[name] = ours.with_scores(**dict(zip("bc", scores, strict=False)))
        return {self._own_name + " (ours)" * (self._own_name in others): ours} | others


def _read_table(path: Path, wanted: list[str]) -> dict[str, np.ndarray]:
    tables = table_columns(path)
    holders = [name for name, columns in tables.items() if set(wanted) <= set(columns)]
    if len(holders) != 1:
        found = ", ".join(dict.fromkeys(name for columns in tables.values() for name in columns))
        raise FlavtagError(f"{path} must have one table with {', '.join(wanted)}; it has: {found}")
    names = [name for name in tables[holders[0]] if name in (*wanted, *_KEYS)]
    table = flat.Columns(
        flat.concatenate([*table_chunks(path, holders[0], lambda _: names)]), "rows"
    )
    return {
        n: score_field(table, n) if n in wanted else flat.numbers(table[n], None) for n in names
    }
