"""Opening a file of any format that flavtag knows."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import resources
from typing import Any, Self

import awkward as ak

from flavtag._files import PathLike
from flavtag.errors import FlavtagError
from flavtag.io.delphes import DelphesSource
from flavtag.io.edm4hep import Edm4hepSource
from flavtag.io.parquet import ParquetSource
from flavtag.io.root import RootSource
from flavtag.io.source import PROBE_EVENTS, Source
from flavtag.records import as_events, flat
from flavtag.records.beamspot import BeamSpotLike
from flavtag.records.events import NO_FIELD, check_field
from flavtag.records.tracks import pack_tracks

CHUNK_SIZE = 5000
_KNOWN = "flavtag reads EDM4hep, Delphes and Parquet"


class EventFile:
    """An open file: its length, the collections chosen, and its events in chunks."""

    def __init__(
        self,
        path: PathLike,
        b_field: float | None,
        beamspot: BeamSpotLike,
        collections: Mapping[str, str],
    ) -> None:
        self.path, self._beamspot = str(path), beamspot
        with self._naming_the_file():
            self._source = source = _open(path, collections)
            self.b_field = source.b_field if b_field is None else float(b_field)
            self.has_jets = source.has_jets
            probe = next(
                source.chunks(0, min(len(self), PROBE_EVENTS), PROBE_EVENTS, self.b_field or 1.0)
            )
            if isinstance(source, RootSource):
                if b_field is not None:
                    check_field(b_field, source.b_field)
                self._check_tracks(source, probe)
            elif b_field is None:
                as_events(probe, b_field=self.b_field)  # names what the file lacks

    def _check_tracks(self, source: RootSource, probe: ak.Array) -> None:
        """Refuse at once a file whose tracks were never measured."""
        usable = pack_tracks(as_events(probe, b_field=self.b_field or 1.0).tracks).rows["usable"]
        if len(usable) and not usable.any():
            raise FlavtagError(
                f"none of the first {len(usable)} tracks in {source.collections['tracks']} has a "
                "valid covariance, so they are dummies or were never fitted: use a file with errors"
            )
        if len(usable) and self.b_field is None:
            raise FlavtagError(NO_FIELD)

    def __len__(self) -> int:
        return self._source.n_events

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._source.close()

    def __str__(self) -> str:
        parts = [f"{self._source.format}", f"{len(self)} events"]
        parts += [f"{self.b_field} T"] if self.b_field else []
        parts += [f"{role}={name}" for role, name in self._source.collections.items()]
        return f"{self.path}: {', '.join(parts)}"

    def chunks(
        self, size: int = CHUNK_SIZE, entry_start: int | None = None, entry_stop: int | None = None
    ) -> Iterator[ak.Array]:
        """Complete events, in at least one chunk."""
        if size < 1:
            raise FlavtagError(f"a chunk must hold at least 1 event, not {size}")
        start, stop, _ = slice(entry_start, entry_stop).indices(len(self))
        source = self._source
        origin = {"format": source.format, "collections": source.collections}
        with self._naming_the_file():
            for raw in source.chunks(min(start, stop), stop, size, self.b_field):
                events = as_events(raw, b_field=self.b_field, beamspot=self._beamspot)
                yield flat.with_fields(events, {}, source=flat.notes_of(raw).get("source", origin))

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except FlavtagError as error:
            raise FlavtagError(f"{self.path}: {error}") from None
        except FileNotFoundError:
            raise FileNotFoundError(f"{self.path}: no such file; check the path") from None
        except (IsADirectoryError, PermissionError, ImportError, MemoryError, Warning):
            raise
        except Exception as error:
            # uproot, pyarrow and their codecs raise many types for a damaged file.
            cause = " ".join(str(error).split())[:200]
            raise FlavtagError(
                f"{self.path}: cannot be read, and may be truncated or damaged; "
                f"copy or make it again ({type(error).__name__}: {cause})"
            ) from error


def _open(path: PathLike, collections: Mapping[str, str]) -> Source:
    with open(path, "rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return ParquetSource(path, collections)
    if magic != b"root":
        raise FlavtagError(f"unknown format, neither ROOT nor Parquet; {_KNOWN}")
    import uproot

    # The mapping keeps a colon in the name from being taken for a tree's.
    root_file = uproot.open({path: None}, array_cache=None, handler=uproot.MemmapSource)
    if "Delphes" in root_file:
        return DelphesSource(root_file, collections)
    if "events" in root_file:
        return Edm4hepSource(root_file, collections)
    found = ", ".join(root_file.keys(cycle=False, recursive=False)[:8]) or "nothing"
    raise FlavtagError(f"unknown format, a ROOT file that holds {found}; {_KNOWN}")


def open_events(
    path: PathLike,
    *,
    b_field: float | None = None,
    beamspot: BeamSpotLike = None,
    collections: Mapping[str, str] | None = None,
) -> EventFile:
    """Open a file, to see what it holds (print it) or to stream it. The options are `read`'s."""
    return EventFile(path, b_field, beamspot, collections or {})


def read(
    path: PathLike,
    *,
    b_field: float | None = None,
    beamspot: BeamSpotLike = None,
    entry_start: int | None = None,
    entry_stop: int | None = None,
    collections: Mapping[str, str] | None = None,
) -> ak.Array:
    """Read an EDM4hep, Delphes or Parquet file; the format is found from the content.

    `b_field` is in T, and `beamspot` is three widths in mm or a `BeamSpot`. `collections` overrides
    the reader's choices, as in {"tracks": "Track"}; `attrs["flavtag"]["source"]` lists them.
    """
    with open_events(path, b_field=b_field, beamspot=beamspot, collections=collections) as file:
        return flat.concatenate(list(file.chunks(max(len(file), 1), entry_start, entry_stop)))


def iterate(path: PathLike, chunk_size: int = CHUNK_SIZE, **options: Any) -> Iterator[ak.Array]:
    """The events of `read`, with the same options, a chunk at a time."""
    entries = options.pop("entry_start", None), options.pop("entry_stop", None)
    with open_events(path, **options) as file:
        yield from file.chunks(chunk_size, *entries)


def example(name: str = "zqq") -> ak.Array:
    """Simulated events that ship with flavtag.

    "zqq" holds Z to b, c and uds quarks in equal parts, and "dijets" proton-antiproton collisions.
    """
    folder = resources.files("flavtag") / "data"
    names = sorted(
        f.name.removesuffix(".parquet") for f in folder.iterdir() if ".parquet" in f.name
    )
    if name not in names:
        raise FlavtagError(f"unknown example {name!r}: use {', '.join(names)}")
    with resources.as_file(folder / f"{name}.parquet") as path:
        return read(path)
