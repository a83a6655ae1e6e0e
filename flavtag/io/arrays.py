"""Branches that coffea or uproot has already opened."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import awkward as ak
from awkward.contents import Content

from flavtag.errors import FlavtagError
from flavtag.io.formats import ROOT_FORMATS
from flavtag.io.layout import LayoutSource
from flavtag.io.reading import EventFile
from flavtag.io.root import Tree
from flavtag.io.source import Source, chunk_ranges
from flavtag.records.beamspot import BeamSpotLike

_RECORD_NAMES = {
    **{"jets": "Jet", "p4": "Momentum4D", "true_hadrons": "Momentum4D", "towers": "Momentum4D"},
    "true_partons": "Momentum4D",
    **dict.fromkeys(("primary", "pileup", "vertices", "v0s"), "Vertex"),
    **{f"svt{number}": "Vertex" for number in range(1, 6)},
    "true_pv": "Vector3D",
}


def from_branches(
    arrays: Any,
    *,
    b_field: float | None = None,
    beamspot: BeamSpotLike = None,
    collections: Mapping[str, str] | None = None,
) -> ak.Array:
    """The events of `read`, with its options, from coffea's NanoEvents or uproot's `arrays()`.

    The format is found from the names of the fields, and of virtual arrays only the branches in
    use are loaded. Events may be selected beforehand, but not objects that others link to.
    """
    layout = _layout(arrays)
    # coffea notes where its chunk lies. That no longer holds once events have been selected.
    span = layout.purelist_parameter("metadata") or {}
    start = span.get("entrystart", 0)
    first_entry = start if span.get("entrystop") == start + layout.length else 0
    factory = getattr(arrays, "attrs", {}).get("@events_factory")
    handle = getattr(factory, "file_handle", None)
    source = _source(
        layout, getattr(handle, "root_directory", None), first_entry, collections or {}
    )
    file = EventFile("the branches", lambda: source, b_field, beamspot)
    return next(file.chunks(max(len(file), 1)))


def _layout(arrays: Any) -> Content:
    if isinstance(arrays, Mapping):
        arrays = ak.Array(dict(arrays))
    if not isinstance(arrays, ak.Array) or ak.backend(arrays) != "cpu":
        raise FlavtagError(
            "from_branches takes NanoEvents in virtual or eager mode, or the result of uproot's "
            f"arrays(), not {type(arrays).__module__}.{type(arrays).__name__}"
        )
    return arrays.layout


def _source(layout: Content, file: Any, first_entry: int, overrides: Mapping[str, str]) -> Source:
    if {"tracks", "stored"} & set(layout.fields):
        return _OwnLayout(layout, first_entry, overrides)
    branches = dict(_branches(layout, layout, "", ()))
    for kind in ROOT_FORMATS:
        signature = re.compile(kind.signature)
        if any(signature.search(kind.spelling(name)) for name in branches):
            return kind(
                Tree(branches, layout.length, file, first_entry, first_chunk=layout.length),
                overrides,
            )
    raise FlavtagError(
        f"the fields {', '.join(layout.fields[:8]) or '(none)'} are of no format that flavtag "
        "knows: pass all the branches of an EDM4hep, Delphes, PHYSLITE or NanoAOD tree"
    )


class _Branch(NamedTuple):
    events: Content
    path: tuple[str, ...]

    def array(self, entry_start: int, entry_stop: int) -> ak.Array:
        column = self.events
        for field in self.path:
            column = column[field]
        return ak.Array(column.materialize()[entry_start:entry_stop])


def _records_in(layout: Content) -> Any:
    while not layout.is_record and hasattr(layout, "content"):
        layout = layout.content
    return layout if layout.is_record else None


def _branches(
    events: Content, layout: Content, parent: str, path: tuple[str, ...]
) -> Iterator[tuple[str, _Branch]]:
    """Every field at every depth, named as in the file. This loads nothing."""
    records = _records_in(layout)
    if records is None:
        return
    for field, content in zip(records.fields, records.contents, strict=True):
        name = field.rpartition("/")[2]
        if parent and not name.startswith(f"{parent}."):
            name = f"{parent}.{name}"
        yield name, _Branch(events, (*path, field))
        yield from _branches(events, content, name, (*path, field))


class _OwnLayout(LayoutSource):
    """The branches of a ROOT file that flavtag wrote."""

    format = "flavtag ROOT"

    def __init__(self, layout: Content, first_entry: int, overrides: Mapping[str, str]) -> None:
        plain = ak.without_parameters(layout.materialize())
        self._events = ak.enforce_type(plain, _named(plain.type.content, ""))
        self._first_entry = first_entry
        super().__init__(layout.length, layout.fields, {}, overrides)

    def chunks(self, start: int, stop: int, size: int, b_field: float | None) -> Iterator[ak.Array]:
        for first, last in chunk_ranges(start, stop, size):
            yield self.events_from(self._events[first:last], self._first_entry + first)

    def close(self) -> None:
        pass


def _named(kind: Any, field: str) -> Any:
    """The same type, with the record names that give vector's algebra."""
    if isinstance(kind, ak.types.RecordType):
        contents = list(
            map(_named, kind.contents, kind.fields or [""] * len(kind.contents), strict=True)
        )
        name = _RECORD_NAMES.get(field)
        return kind.copy(contents=contents, parameters=name and {"__record__": name})
    return kind.copy(content=_named(kind.content, field)) if hasattr(kind, "content") else kind
