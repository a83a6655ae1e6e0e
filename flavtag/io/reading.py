"""Reading the events of a file, whole or in chunks."""

import sys
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import resources
from typing import Any, Self

import awkward as ak
import numpy as np

from flavtag._files import PathLike
from flavtag.errors import DataQualityWarning, FlavtagError
from flavtag.io import formats
from flavtag.io.layout import LayoutSource
from flavtag.io.locations import is_url
from flavtag.io.source import PROBE_EVENTS, Source
from flavtag.records import as_events, flat
from flavtag.records.beamspot import BeamSpotLike
from flavtag.records.events import NO_FIELD, check_field
from flavtag.records.tracks import track_rows

CHUNK_SIZE = 5000


class EventFile:
    """An open file: its length, the collections chosen, and its events in chunks.

    `has_tracks` is false where there is only `stored`, and `has_jets` is true where flavtag has
    reconstructed the events. `entry_points` lists where reading can start without decoding what
    comes before, and is None if any entry will do.
    """

    def __init__(
        self,
        name: str,
        open_source: Callable[[], Source],
        b_field: float | None,
        beamspot: BeamSpotLike,
    ) -> None:
        self.path, self._beamspot = name, beamspot
        self._probed: ak.Array | None = None
        with naming_the_file(self.path), np.errstate(all="ignore"), ExitStack() as on_failure:
            self._source = source = open_source()
            on_failure.callback(source.close)
            self.b_field = source.b_field if b_field is None else float(b_field)
            self.has_jets, self.has_tracks = source.has_jets, source.has_tracks
            self.entry_points = source.entry_points
            if not isinstance(source, LayoutSource):
                self._check_tracks(b_field)
            elif b_field is None and not source.is_complete:
                as_events(self._probe(), b_field=self.b_field)  # names what the file lacks
            if source.shortfall:
                warnings.warn(f"{name}: {source.shortfall}", DataQualityWarning, stacklevel=4)
            on_failure.pop_all()

    def _probe(self) -> ak.Array:
        stop = min(len(self), self._source.probe_events)
        return next(self._source.chunks(0, stop, PROBE_EVENTS, self.b_field or 1.0))

    def _check_tracks(self, given_field: float | None) -> None:
        """Refuse at once a file whose tracks were never measured."""
        source = self._source
        if given_field is not None:
            check_field(given_field, source.b_field)
        if not self.has_tracks:
            return
        probe = self._probe()
        self._probed = probe if len(probe) == len(self) else None
        tracks = flat.Collection(flat.Columns(probe, "events")["tracks"], "tracks")
        usable = track_rows(tracks)["usable"]
        if len(usable) and not usable.any():
            name = source.collections.get("tracks") or source.collections["particles"]
            raise FlavtagError(
                f"none of the first {len(usable)} tracks in {name} has a valid covariance, "
                "so they are dummies or were never fitted: use a file with errors"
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
        raw_chunks = source.chunks(min(start, stop), stop, size, self.b_field)
        if self._probed is not None and start == 0 and size >= stop == len(self):
            raw_chunks, self._probed = iter([self._probed]), None
        while True:
            # Numbers that are not finite pass through, to be flagged by the steps that use them.
            with naming_the_file(self.path), np.errstate(all="ignore"):
                if (events := next(raw_chunks, None)) is None:
                    return
                if self.has_tracks:
                    events = as_events(events, b_field=self.b_field, beamspot=self._beamspot)
            yield flat.with_fields(events, {}, source=flat.notes_of(events).get("source", origin))


@contextmanager
def naming_the_file(name: str) -> Iterator[None]:
    """Put the name in front of any error, and turn a library's into flavtag's."""
    try:
        yield
    except IsADirectoryError, PermissionError, ImportError, MemoryError, Warning:
        raise
    except FlavtagError as error:
        raise FlavtagError(f"{name}: {error}") from None
    except FileNotFoundError:
        if is_url(name):
            raise
        raise FileNotFoundError(f"{name}: no such file; check the path") from None
    except Exception as error:
        # uproot, pyarrow and their codecs raise many types for a damaged file.
        cause = textwrap.shorten(str(error), 200)
        raise FlavtagError(
            f"{name}: cannot be read, and may be truncated or damaged; "
            f"copy or make it again ({type(error).__name__}: {cause})"
        ) from error


def open_events(
    path: PathLike,
    *,
    b_field: float | None = None,
    beamspot: BeamSpotLike = None,
    collections: Mapping[str, str] | None = None,
) -> EventFile:
    """Open a file, to see what it holds (print it) or to stream it. The options are `read`'s."""
    return _event_file(path, 0, b_field, beamspot, collections)


def _event_file(
    path: PathLike,
    first_chunk: int,
    b_field: float | None = None,
    beamspot: BeamSpotLike = None,
    collections: Mapping[str, str] | None = None,
) -> EventFile:
    opener = partial(formats.open_source, path, collections or {}, first_chunk)
    return EventFile(str(path), opener, b_field, beamspot)


def _first_chunk(size: int, entry_start: int | None, entry_stop: int | None) -> int:
    return 0 if entry_start else min(size, size if entry_stop is None else entry_stop)


def read(
    path: PathLike,
    *,
    b_field: float | None = None,
    beamspot: BeamSpotLike = None,
    entry_start: int | None = None,
    entry_stop: int | None = None,
    collections: Mapping[str, str] | None = None,
) -> ak.Array:
    """Read a file or URL of EDM4hep, LCIO, Delphes, PHYSLITE, NanoAOD or flavtag's own events.

    The format is found from the content. `b_field` is in T, and `beamspot` is three widths in mm or
    a `BeamSpot`. `collections` overrides the reader's choices, as in {"tracks": "Track"};
    `attrs["flavtag"]["source"]` lists them.
    """
    first_chunk = _first_chunk(sys.maxsize, entry_start, entry_stop)
    with _event_file(path, first_chunk, b_field, beamspot, collections) as file:
        return flat.concatenate(list(file.chunks(max(len(file), 1), entry_start, entry_stop)))


def iterate(path: PathLike, chunk_size: int = CHUNK_SIZE, **options: Any) -> Iterator[ak.Array]:
    """The events of `read`, with the same options, a chunk at a time."""
    entries = options.pop("entry_start", None), options.pop("entry_stop", None)
    with _event_file(path, _first_chunk(chunk_size, *entries), **options) as file:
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
