"""How podio, under EDM4hep, stores links between collections, in each of its generations."""

from typing import Any

import numpy as np

from flavtag._jit import Array, kernel
from flavtag.errors import FlavtagError
from flavtag.io.particles import spans
from flavtag.io.root import Entries
from flavtag.records.jets import Links
from flavtag.truth import to_flat

_WORD = 0xFFFFFFFF
# Where the names and IDs of the collections are, newest first.
_ID_TABLES = (
    (
        "podio_metadata",
        "events___CollectionTypeInfo.name",
        "events___CollectionTypeInfo.collectionID",
    ),
    ("podio_metadata", "events___idTable/m_names", "events___idTable/m_collectionIDs"),
    ("podio_metadata", "events_collectionNames", "events_collectionIDs"),
    ("metadata", "CollectionIDs/m_names", "CollectionIDs/m_collectionIDs"),
)


def _has_branch(file: Any, tree: str, name: str) -> bool:
    keys = file[tree].keys() if file is not None and tree in file else []
    return any(key.endswith(name) for key in keys)


def collection_ids(file: Any) -> dict[str, int]:
    """The ID of each collection. It is empty for the many files that lack the table."""
    for tree, names, identifiers in _ID_TABLES:
        if _has_branch(file, tree, names):
            columns = (file[tree][key].array()[0].tolist() for key in (names, identifiers))
            return dict(zip(*columns, strict=True))
    return {}


def parameter_names(file: Any) -> dict[str, list[str]]:
    """What the values of each collection of particle IDs are called, where the file says."""
    if not _has_branch(file, "metadata", "GPStringKeys"):
        return {}
    tree = file["metadata"]
    keys, values = (tree[f"GPString{k}"].array()[0].tolist() for k in ("Keys", "Values"))
    suffix = "__ParameterNames"
    pairs = zip(keys, values, strict=True)
    return {key.removesuffix(suffix): names for key, names in pairs if key.endswith(suffix)}


def hashed_id(name: str) -> int:
    """The ID that podio has given a collection since 0.17: MurmurHash3, 32 bits, of its name."""

    def scrambled(value: int, factor: int, turn: int) -> int:
        value = value * factor & _WORD
        return (value << turn | value >> 32 - turn) & _WORD

    text, state = name.encode(), 0
    for start in range(0, len(text), 4):
        word = int.from_bytes(text[start : start + 4], "little")
        state ^= scrambled(word, 0xCC9E2D51, 15) * 0x1B873593 & _WORD
        if start + 4 <= len(text):
            state = scrambled(state, 1, 13) * 5 + 0xE6546B64 & _WORD
    state ^= len(text)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * factor & _WORD
    return state


def side_branch(entries: Entries, member: str, *spellings: str) -> str | None:
    """The first of a side branch's names, over the generations, that this file has."""
    return next((name for name in spellings if f"{name}.{member}" in entries), None)


def ranges(entries: Entries, collection: str, relation: str, side: Array) -> tuple[Array, Array]:
    """Where each object's items start in a side branch with these offsets or -1, and how many."""
    begin = f"{collection}.{relation}_begin"
    first, last = (
        entries.values(name, np.uint32) for name in (begin, f"{collection}.{relation}_end")
    )
    starts, counts = np.empty((2, len(first)), np.int64)
    if len(last) != len(first):
        raise FlavtagError(f"the members of {collection} differ in length, so it is damaged")
    _place_ranges(entries.offsets(begin), first, last, side, starts, counts)
    return starts, counts


@kernel
def _place_ranges(
    offsets: Array, first: Array, last: Array, side: Array, starts: Array, counts: Array
) -> None:
    for event in range(len(offsets) - 1):
        for k in range(offsets[event], offsets[event + 1]):
            start = side[event] + first[k]
            counts[k] = max(min(side[event] + last[k], side[event + 1]) - start, 0)
            starts[k] = start if counts[k] else -1


def targets(entries: Entries, links: str, offsets: Array, identifier: int | None) -> Array:
    """The flat index of what each link points to, or -1 if that is in another collection."""
    local = entries.values(f"{links}.index", np.int64)
    if identifier is not None:
        local = np.where(entries.values(f"{links}.collectionID") == identifier, local, -1)
    return to_flat(local, entries.offsets(f"{links}.index"), offsets)


def related(
    entries: Entries,
    collection: str,
    relation: str,
    links: str,
    offsets: Array,
    identifier: int | None,
) -> Links:
    """For each object, the `targets` of all its links in a relation."""
    lists, rows = spans(*ranges(entries, collection, relation, entries.offsets(f"{links}.index")))
    return Links(lists, targets(entries, links, offsets, identifier)[rows])


def four_momenta(entries: Entries, particles: str) -> Array:
    return entries.stack(f"{particles}.", ("momentum.x", "momentum.y", "momentum.z", "energy"))
