"""Writing events, in the format that the name asks for."""

from collections.abc import Iterable
from pathlib import Path

import awkward as ak

from flavtag._files import PathLike, check_writable, replacing
from flavtag.errors import FlavtagError
from flavtag.io.locations import is_url
from flavtag.io.parquet import write_parquet
from flavtag.io.rntuple import write_rntuple


def check_destination(path: PathLike) -> None:
    """Refuse a name that `write` cannot serve, before any work is spent on it."""
    if is_url(path):
        raise FlavtagError(f"cannot write to the URL {path}: write a local file, and copy it")
    check_writable(path)
    if Path(path).suffix.lower() == ".slcio":
        raise FlavtagError(f"cannot write {path} as LCIO: name it .parquet or .root")


def write(events: ak.Array | Iterable[ak.Array], path: PathLike) -> None:
    """Write events, or chunks of them, with the settings that made them. `read` gives them back.

    A name that ends in .root gives a ROOT file, and any other Parquet. The file appears only once
    it is complete.
    """
    check_destination(path)
    chunks = [events] if isinstance(events, ak.Array) else events
    writer = write_rntuple if Path(path).suffix.lower() == ".root" else write_parquet
    with replacing(path) as temporary:
        writer(chunks, temporary)
