"""Flat buffers from a TTree or an RNTuple."""

import abc
from collections.abc import Iterator
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import DTypeLike

from flavtag._jit import Array
from flavtag.io.source import PROBE_EVENTS, Source, chunk_ranges
from flavtag.records import flat


class Entries:
    """The branches of a range of entries."""

    def __init__(self, branches: dict[str, Any], start: int, stop: int) -> None:
        self._branches, self.start, self.stop = branches, start, stop
        self._read: dict[str, tuple[Array, Any]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._branches

    def _lists(self, name: str) -> tuple[Array, Any]:
        if name not in self._read:
            array = self._branches[name].array(entry_start=self.start, entry_stop=self.stop)
            layout = array.layout
            if layout.purelist_depth == 1:  # one value in each event
                self._read[name] = np.arange(len(array) + 1), layout
            else:
                self._read[name] = flat.unnest(layout, name)
        return self._read[name]

    def offsets(self, name: str) -> Array:
        return self._lists(name)[0]

    def values(self, name: str, dtype: DTypeLike | None = None) -> Array:
        content = self._lists(name)[1]
        if content.fields:  # a TRef
            content = content[content.fields[0]]
        return flat.buffer(content.data if content.is_numpy else ak.to_numpy(content), dtype)

    def stack(self, prefix: str, members: Any) -> Array:
        return np.stack([self.values(prefix + member) for member in members], axis=1)

    def first(self, name: str, default: Any, dtype: DTypeLike) -> Array:
        """Each event's first value, or the default."""
        result = np.array(np.broadcast_to(default, self.stop - self.start), dtype)
        if name in self:
            offsets = self.offsets(name)
            filled = np.diff(offsets) > 0
            result[filled] = self.values(name)[offsets[:-1][filled]]
        return result

    def numbers(self) -> Array:
        return np.arange(self.start, self.stop)


class RootSource(Source):
    """The events of one tree."""

    def __init__(self, file: Any, tree: Any) -> None:
        self._file = file
        self.n_events = int(tree.num_entries)
        if hasattr(tree, "branches"):
            self.branches = dict(tree.iteritems(recursive=True, full_paths=False))
        else:
            self.branches = {name: tree[name] for name in tree.keys()}  # noqa: SIM118
        self.probe = Entries(self.branches, 0, min(self.n_events, PROBE_EVENTS))

    def having(self, *members: str) -> list[str]:
        """The collections with all these members."""
        suffix = f".{members[0]}"
        names = [name.removesuffix(suffix) for name in self.branches if name.endswith(suffix)]
        return [name for name in names if all(f"{name}.{m}" in self.branches for m in members)]

    @abc.abstractmethod
    def convert(self, entries: Entries, b_field: float | None) -> dict[str, flat.Column]: ...

    def chunks(self, start: int, stop: int, size: int, b_field: float | None) -> Iterator[ak.Array]:
        for first, last in chunk_ranges(start, stop, size):
            is_probe = (first, last) == (self.probe.start, self.probe.stop)
            entries = self.probe if is_probe else Entries(self.branches, first, last)
            yield flat.wrap(flat.records(self.convert(entries, b_field)))

    def close(self) -> None:
        self._file.close()
