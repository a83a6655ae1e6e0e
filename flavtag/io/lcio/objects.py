"""The objects of a batch of LCIO events, and the pointers between them."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.io.lcio import walk
from flavtag.io.lcio.records import Batch, Payloads, damaged
from flavtag.io.particles import spans
from flavtag.records import flat
from flavtag.records.jets import Links

KINDS = {
    "Track": walk.TRACK,
    "ReconstructedParticle": walk.PARTICLE,
    "Vertex": walk.VERTEX,
    "MCParticle": walk.MC_PARTICLE,
    "LCRelation": walk.RELATION,
}
_NO_TAG = 0xFFFFFFFF  # of an object that nothing points to
_TEXT = "latin-1"  # one character for each byte, whatever the bytes


def _text(name: str) -> Array:
    return np.frombuffer(bytearray(name, _TEXT), np.uint8)


class Words:
    """Payloads, from which values are gathered by position."""

    def __init__(self, payloads: Payloads, first_entry: int) -> None:
        self.data, self._offsets = payloads
        self.bytes, self._first_entry = np.frombuffer(self.data, np.uint8), first_entry

    def _gather(self, at: Array, code: str, width: int | None) -> Array:
        # Each row of this view starts one word after the last, so one index fetches a whole row.
        size = np.dtype(code).itemsize * (width or 1)
        n_rows = max(0, (len(self.data) - size) // 4 + 1)
        rows = np.ndarray(n_rows, f"V{size}", self.data, strides=(4,))[at]
        values = rows.view(f">{code}").astype(code)
        return values.reshape(-1, width) if width else values

    def integers(self, at: Array, width: int | None = None) -> Array:
        return self._gather(at, "i4", width)

    def floats(self, at: Array, width: int | None = None) -> Array:
        return self._gather(at, "f4", width)

    def doubles(self, at: Array, width: int | None = None) -> Array:
        return self._gather(at, "f8", width)

    def floats_or(self, at: Array, default: float) -> Array:
        """With the default where the position is -1."""
        return np.where(at < 0, np.float32(default), self.floats(at.clip(min=0)))

    def check(self, event: int, what: str) -> None:
        if event >= 0:
            raise damaged(f"{what} in entry {self._first_entry + event} cannot be decoded")

    def blocks(self, names: Sequence[str]) -> Array:
        """Each event's block of each name."""
        blocks = np.zeros((len(self._offsets) - 1, len(names)), walk.BLOCK)
        ends = flat.offsets_from(np.array([len(name) for name in names], np.int64))
        bad = walk.find_blocks(self.bytes, self._offsets, _text("".join(names)), ends, blocks)
        self.check(bad, "the blocks")
        versions = blocks["version"][blocks["start"] > 0]
        if len(versions) and versions.min() < walk.OLDEST:
            major, minor = divmod(versions.min(), 1 << 16)
            raise FlavtagError(f"it is from LCIO {major}.{minor}, and flavtag reads 1.3 and later")
        return blocks


class Cursor:
    """Reads the names in a part of a block that a kernel has found sound."""

    def __init__(self, data: bytes | bytearray, word: int = 0) -> None:
        self._data, self._at = data, 4 * word

    def integer(self) -> int:
        self._at += 4
        return struct.unpack_from(">I", self._data, self._at - 4)[0]

    def string(self) -> str:
        length, start = self.integer(), self._at
        self._at += length + -length % 4
        return self._data[start : start + length].decode(_TEXT)

    def parameters(self, of_strings: bool) -> Iterator[tuple[str, list[str | int]]]:
        value = self.string if of_strings else self.integer
        for _ in range(self.integer()):
            yield self.string(), [value() for _ in range(self.integer())]


class Headers:
    """The run, number, weight and collections of each event."""

    def __init__(self, batch: Batch) -> None:
        self._words = words = Words(batch.headers, batch.first_entry)
        self._blocks = words.blocks(["EventHeader"]).reshape(-1)
        self._weights = np.empty(batch.size, np.int64)
        bad = walk.read_headers(words.bytes, self._blocks, _text("_weight"), self._weights)
        words.check(bad, "the header")

    def fields(self) -> dict[str, flat.Column]:
        run, event = self._words.integers(self._blocks["start"], 2).astype(np.int64).T
        weight = self._words.floats_or(self._weights, 1.0).astype(np.float64)
        return {"run": run, "event": event, "weight": weight}

    def collections(self) -> dict[str, int]:
        """The kind of each collection that flavtag can use, in any of the events."""
        extents = self._blocks[["objects", "integers"]].tolist()
        types = {}
        for listing in {bytes(self._words.data[4 * a : 4 * b]) for a, b in extents}:
            cursor = Cursor(listing)
            for _ in range(cursor.integer()):
                name = cursor.string()
                types[name] = cursor.string().removesuffix("_References")
        return {name: KINDS[types[name]] for name in sorted(types) if types[name] in KINDS}


class _Lookup:
    """Finds keys among others. A key of -1 is a null reference."""

    def __init__(self, keys: Array) -> None:
        self._order = np.argsort(keys, kind="stable")
        self._sorted = keys[self._order]

    def find(self, keys: Array) -> Array:
        """Where each key is, or -1."""
        if not len(self._order):
            return np.full(len(keys), -1)
        place = np.searchsorted(self._sorted, keys).clip(max=len(self._order) - 1)
        return np.where((self._sorted[place] == keys) & (keys >= 0), self._order[place], -1)


class Pool:
    """All the objects of one kind, whichever collection holds them. Indices into it are flat."""

    def __init__(self, words: Words, blocks: Array, names: list[str], kind: int) -> None:
        self._words, self._blocks, self._names = words, blocks, names
        owning = blocks.copy().reshape(-1)
        is_subset = owning["flags"] & walk.SUBSET != 0
        owning["count"][is_subset], owning["objects"][is_subset] = 0, owning["stop"][is_subset]
        edges = flat.offsets_from(owning["count"])
        self._starts = edges[:-1].reshape(blocks.shape)
        self.rows = np.empty(edges[-1], walk.OBJECT)
        bad = walk.find_objects(words.bytes, owning, kind, self.rows)
        if bad >= 0:
            words.check(bad // len(names), names[bad % len(names)])
        self.events = flat.parents(edges) // max(len(names), 1)

    @cached_property
    def _lookup(self) -> _Lookup:
        return _Lookup(self._keys(self.rows["tag"], self.events))

    def _keys(self, at: Array, events: Array) -> Array:
        tags = self._words.integers(at).view(np.uint32)
        return np.where((tags == 0) | (tags == _NO_TAG), -1, events << 32 | tags)

    def follow(self, pointers: Array, events: Array) -> Array:
        """What the pointers at these positions lead to, or -1."""
        return self._lookup.find(self._keys(pointers, events))

    def follow_first(self, lists: Array, events: Array) -> Array:
        """The same for the first of each list of pointers."""
        return np.where(self._words.integers(lists) > 0, self.follow(lists + 1, events), -1)

    def follow_all(self, lists: Array, events: Array) -> Links:
        """The same for whole lists. A position of -1 is an empty list."""
        counts = np.where(lists < 0, 0, self._words.integers(lists.clip(min=0)))
        offsets, pointers = spans(lists + 1, counts)
        return Links(offsets, self.follow(pointers, np.repeat(events, counts)))

    def blocks(self, name: str) -> Array:
        return self._blocks[:, self._names.index(name)]

    def members(self, name: str) -> Links:
        """Each event's objects in a collection. A subset's pointers to nothing are left out."""
        blocks = self.blocks(name)
        offsets, indices = spans(self._starts[:, self._names.index(name)], blocks["count"])
        in_subset = np.repeat(blocks["flags"] & walk.SUBSET != 0, blocks["count"])
        if not in_subset.any():
            return Links(offsets, indices)
        pointers = spans(blocks["objects"], blocks["count"])[1][in_subset]
        indices[in_subset] = self.follow(pointers, flat.parents(offsets)[in_subset])
        return Links(flat.selected_offsets(offsets, indices >= 0), indices[indices >= 0])

    def places_in(self, members: Links) -> Array:
        """For each object, its flat index among the members or -1; and a last -1 for no object."""
        places = np.full(len(self.rows) + 1, -1)
        places[members.indices] = np.arange(len(members.indices))
        return places


class Objects:
    """The named collections of a batch."""

    def __init__(self, batch: Batch, kinds: Mapping[str, int]) -> None:
        self.words, self._kinds = Words(batch.bodies, batch.first_entry), kinds
        self._blocks = self.words.blocks(list(kinds))
        bad = walk.open_collections(self.words.bytes, self._blocks.reshape(-1))
        if bad >= 0:
            self.words.check(bad // len(kinds), list(kinds)[bad % len(kinds)])
        self._pools: dict[int, Pool] = {}

    def pool(self, kind: int) -> Pool:
        if kind not in self._pools:
            chosen = np.array([own == kind for own in self._kinds.values()], bool)
            names = [name for name, own in self._kinds.items() if own == kind]
            self._pools[kind] = Pool(self.words, self._blocks[:, chosen], names, kind)
        return self._pools[kind]
