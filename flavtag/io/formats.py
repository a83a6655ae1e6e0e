"""Telling a file's format from its content."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from flavtag._files import PathLike
from flavtag.errors import FlavtagError
from flavtag.io import rntuple
from flavtag.io.delphes import DelphesSource
from flavtag.io.edm4hep import Edm4hepSource
from flavtag.io.lcio.events import LcioSource
from flavtag.io.lcio.records import MARKER as LCIO_MARKER
from flavtag.io.locations import open_binary, open_root
from flavtag.io.nanoaod import NanoAodSource
from flavtag.io.parquet import ParquetSource
from flavtag.io.physlite import PhysliteSource
from flavtag.io.root import RootSource, Tree
from flavtag.io.source import Source, first_of

ROOT_FORMATS: tuple[type[RootSource], ...] = (
    DelphesSource,
    Edm4hepSource,
    PhysliteSource,
    NanoAodSource,
)
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh")  # gzip, zstd, xz, bzip2
_KNOWN = "flavtag reads EDM4hep, LCIO, Delphes, PHYSLITE, NanoAOD and Parquet"


def open_source(path: PathLike, collections: Mapping[str, str], first_chunk: int) -> Source:
    with ExitStack() as on_failure:
        file = on_failure.enter_context(open_binary(path))
        magic = file.read(8)
        source: Source
        if magic.startswith(b"PAR1"):
            source = ParquetSource(file, collections)
        elif magic[4:] == LCIO_MARKER:
            source = LcioSource(file, collections)
        elif magic.startswith(b"root"):
            file.close()
            root_file = on_failure.enter_context(open_root(path))
            source = _root_source(root_file, collections, first_chunk)
        else:
            raise FlavtagError(_why_unknown(path, magic))
        on_failure.pop_all()
        return source


def _why_unknown(path: PathLike, magic: bytes) -> str:
    if not magic:
        return "the file is empty: copy or make it again"
    if magic.lstrip().startswith(b"HepMC") or ".hepmc" in Path(path).name.lower():
        return "HepMC holds generated particles but no tracks: run a detector simulation on it"
    if magic.startswith(_COMPRESSED):
        return f"unknown format, a compressed file: unpack it first; {_KNOWN}"
    return (
        f"unknown format, neither ROOT, LCIO nor Parquet; {_KNOWN}. "
        "Give tracks of any other form to flavtag.as_events"
    )


def _root_source(file: Any, collections: Mapping[str, str], first_chunk: int) -> Source:
    names = file.keys(cycle=False, recursive=False)
    if {rntuple.NOTES, rntuple.TREE} <= set(names):
        return rntuple.RNTupleSource(file, collections)
    for kind in ROOT_FORMATS:
        if name := first_of(kind.tree_names, names):
            return kind(Tree.in_file(file, name, first_chunk), collections)
    if all(name.startswith("ProcessID") for name in names):  # ROOT writes these first
        raise FlavtagError(
            "this ROOT file holds no tree, as when the job that wrote it crashed: make it again"
        )
    found = ", ".join(names[:8])
    raise FlavtagError(f"unknown format, a ROOT file that holds {found}; {_KNOWN}")
