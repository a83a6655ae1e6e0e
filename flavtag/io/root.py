"""Flat buffers from the branches of a TTree, an RNTuple or an array in memory."""

import abc
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import awkward as ak
import numpy as np
from numpy.typing import DTypeLike

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.io.baskets import read_lists
from flavtag.io.pages import read_field
from flavtag.io.source import Source, chunk_ranges
from flavtag.records import flat


class Tree(NamedTuple):
    """Branches by name. Each has uproot's method `array`."""

    branches: dict[str, Any]
    n_events: int
    file: Any  # the open file, if there is one, for its metadata
    first_entry: int = 0
    owns_file: bool = False
    first_chunk: int = 0  # how many events the caller will ask for first, if from the start

    @classmethod
    def in_file(cls, file: Any, name: str, first_chunk: int) -> Self:
        tree = file[name]
        if hasattr(tree, "branches"):
            # Two branches can share a name, and as in uproot the first one counts.
            branches: dict[str, Any] = {}
            for key, branch in tree.iteritems(recursive=True, full_paths=False):
                branches.setdefault(key, branch)
        else:
            branches = dict(tree.iteritems())
        return cls(branches, int(tree.num_entries), file, 0, True, first_chunk)


def _from_array(branch: Any, start: int, stop: int) -> tuple[Array, Any]:
    layout = read_field(branch, start, stop)
    if layout is None:
        layout = branch.array(entry_start=start, entry_stop=stop).layout
    if layout.purelist_depth == 1:  # one value in each event
        return np.arange(layout.length + 1), layout
    return flat.unnest(layout)


class Entries:
    """The branches of a range of entries. They are cut from `longer` ones with the same start."""

    def __init__(self, tree: Tree, start: int, stop: int, longer: Self | None = None) -> None:
        self._tree, self.start, self.stop, self._longer = tree, start, stop, longer
        self._read: dict[str, tuple[Array, Any]] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._tree.branches

    def lists(self, name: str) -> tuple[Array, Any]:
        """A branch's offsets, and the layout of what they point into."""
        if name not in self:
            raise FlavtagError(f"it lacks the branch {name}: keep that in a skim or a selection")
        if name not in self._read and self._longer:
            offsets, content = self._longer.lists(name)
            offsets = offsets[: self.stop - self.start + 1]
            self._read[name] = offsets, content[: offsets[-1]]
        elif name not in self._read:
            branch, span = self._tree.branches[name], (self.start, self.stop)
            self._read[name] = read_lists(branch, *span) or _from_array(branch, *span)
        return self._read[name]

    def offsets(self, name: str) -> Array:
        return self.lists(name)[0]

    def values(self, name: str, dtype: DTypeLike | None = None) -> Array:
        content = self.lists(name)[1]
        if content.fields:  # a TRef
            content = content[content.fields[0]]
        return flat.buffer(content.data if content.is_numpy else ak.to_numpy(content), dtype)

    def stack(self, prefix: str, members: Any) -> Array:
        return np.stack(self.columns(prefix, members), axis=1)

    def columns(self, prefix: str, members: Any) -> list[Array]:
        return [self.values(prefix + member) for member in members]

    def first(self, name: str, default: Any, dtype: DTypeLike) -> Array:
        """Each event's first value, or the default."""
        result = np.array(np.broadcast_to(default, self.stop - self.start), dtype)
        if name in self:
            offsets = self.offsets(name)
            filled = np.diff(offsets) > 0
            result[filled] = self.values(name)[offsets[:-1][filled]]
        return result

    def numbers(self) -> Array:
        return self._tree.first_entry + np.arange(self.start, self.stop)


class RootSource(Source):
    """The events of one tree."""

    tree_names: tuple[str, ...]  # what the format calls its tree
    signature: str  # matches the `spelling` of a branch that only this format has

    def __init__(self, tree: Tree, overrides: Mapping[str, str]) -> None:
        self.branches = {self.spelling(name): branch for name, branch in tree.branches.items()}
        self._tree, self.n_events = tree._replace(branches=self.branches), tree.n_events
        self.file = tree.file
        # The probe would otherwise decompress the same baskets as the first chunk.
        n_probed = min(self.n_events, self.probe_events)
        first = Entries(self._tree, 0, min(self.n_events, max(tree.first_chunk, n_probed)))
        self.probe = Entries(self._tree, 0, n_probed, first) if first.stop > n_probed else first
        self._held = {(0, first.stop): first, (0, n_probed): self.probe}

    @staticmethod
    def spelling(name: str) -> str:
        """A branch's name as `collection.member`, however the file or a coffea schema has it."""
        return name

    def having(self, *members: str) -> list[str]:
        """The collections with all these members."""
        suffix = f".{members[0]}"
        names = [name.removesuffix(suffix) for name in self.branches if name.endswith(suffix)]
        return [name for name in names if all(f"{name}.{m}" in self.branches for m in members)]

    def members(self, collection: str) -> list[str]:
        prefix = f"{collection}."
        return sorted(n.removeprefix(prefix) for n in self.branches if n.startswith(prefix))

    @abc.abstractmethod
    def convert(self, entries: Entries, b_field: float | None) -> dict[str, flat.Column]: ...

    def chunks(self, start: int, stop: int, size: int, b_field: float | None) -> Iterator[ak.Array]:
        for first, last in chunk_ranges(start, stop, size):
            entries = self._held.get((first, last)) or Entries(self._tree, first, last)
            events = flat.wrap(flat.records(self.convert(entries, b_field)))
            if entries is not self.probe:  # the choices are made, so let go of the branches
                self._held, self.probe = {}, Entries(self._tree, 0, self.probe.stop)
            del entries
            yield events

    def close(self) -> None:
        if self._tree.owns_file:
            self.file.close()
