"""How podio, under EDM4hep, stores links between collections, in each of its generations."""

from typing import Any

import numpy as np

from flavtag._jit import Array
from flavtag.io.root import Entries
from flavtag.records import flat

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


def collection_ids(file: Any) -> dict[str, int]:
    """The ID of each collection. It is empty for the many files that lack the table."""
    for tree, names, identifiers in _ID_TABLES:
        if tree in file and any(key.endswith(names) for key in file[tree].keys()):  # noqa: SIM118
            columns = (file[tree][key].array()[0].tolist() for key in (names, identifiers))
            return dict(zip(*columns, strict=True))
    return {}


def side_branch(entries: Entries, member: str, *spellings: str) -> str | None:
    """The first of a side branch's names, over the generations, that this file has."""
    return next((name for name in spellings if f"{name}.{member}" in entries), None)


def first_in_range(entries: Entries, collection: str, relation: str, side_offsets: Array) -> Array:
    """For each object, the flat index in a side branch of its first related item, or -1."""
    begin = f"{collection}.{relation}_begin"
    events = flat.parents(entries.offsets(begin))
    first = entries.values(begin, np.int64)
    index = side_offsets[events] + first
    filled = entries.values(f"{collection}.{relation}_end", np.int64) > first
    return np.where(filled & (index < side_offsets[events + 1]), index, -1)


def to_flat(local: Array, events: Array, offsets: Array) -> Array:
    """Indices within events as flat ones, with -1 for any that lead nowhere."""
    index = offsets[events] + local
    return np.where((local >= 0) & (index < offsets[events + 1]), index, -1)


def targets(entries: Entries, links: str, offsets: Array, identifier: int | None) -> Array:
    """The flat index of what each link points to, or -1 if that is in another collection."""
    local = entries.values(f"{links}.index", np.int64)
    if identifier is not None:
        local = np.where(entries.values(f"{links}.collectionID") == identifier, local, -1)
    return to_flat(local, flat.parents(entries.offsets(f"{links}.index")), offsets)
