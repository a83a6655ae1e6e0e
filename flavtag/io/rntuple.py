"""flavtag's own events as a ROOT file."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import awkward as ak

from flavtag.errors import FlavtagError
from flavtag.io.layout import LayoutSource, versioned
from flavtag.io.source import chunk_ranges

TREE = "Events"
NOTES = "flavtag"  # JSON with what an RNTuple cannot hold: the attrs, and the records' names
_CLUSTER = 10_000  # events; reading any of them decompresses all


class RNTupleSource(LayoutSource):
    """One entry for each event."""

    format = "flavtag ROOT"

    def __init__(self, file: Any, overrides: Mapping[str, str]) -> None:
        self._file, self._tree = file, file[TREE]
        notes = json.loads(file[NOTES])
        self._type = ak.forms.from_dict(notes["form"]).type
        self.entry_points = [c.num_first_entry for c in self._tree.cluster_summaries] or [0]
        super().__init__(self._tree.num_entries, self._type.fields, notes["attrs"], overrides)

    def chunks(self, start: int, stop: int, size: int, b_field: float | None) -> Iterator[ak.Array]:
        held, low, high = None, 0, 0
        edges = self.entry_points or []
        for first, last in chunk_ranges(start, stop, size):
            if held is None or last > high:
                low, high = first, next((edge for edge in edges if edge >= last), self.n_events)
                held = self._tree.arrays(entry_start=low, entry_stop=high)
                held = ak.enforce_type(held, self._type)
            yield self.events_from(held[first - low : last - low], first)

    def close(self) -> None:
        self._file.close()


def write_rntuple(chunks: Iterable[ak.Array], path: Path) -> None:
    import uproot

    chunks = versioned(chunks)
    first = next(chunks)
    notes = {
        "attrs": {key: value for key, value in first.attrs.items() if not key.startswith("@")},
        "form": ak.forms.from_type(first.type.content).to_dict(verbose=False),
    }
    # A file object keeps a colon in the name from being taken for a URL's.
    with path.open("w+b") as target, uproot.recreate(target, compression=uproot.ZSTD(1)) as file:
        try:
            tree = file.mkrntuple(TREE, first.layout.form)
        except (NotImplementedError, TypeError, ValueError) as error:
            raise FlavtagError(
                f"ROOT cannot hold a field of these events ({error}): drop it, or write Parquet"
            ) from error
        for chunk in itertools.chain([first], chunks):
            for start in range(0, len(chunk), _CLUSTER):
                tree.extend(chunk[start : start + _CLUSTER])
        file[NOTES] = json.dumps(notes)
