"""Parquet: any array of events, and what flavtag itself writes."""

import json
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path

import awkward as ak
import numpy as np

from flavtag._files import PathLike, check_writable, replacing
from flavtag.errors import FlavtagError
from flavtag.io.source import PROBE_EVENTS, Chooser, Source
from flavtag.records import flat
from flavtag.records.events import stored_field

FORMAT_VERSION = 1
_ROW_GROUP = 10_000
_ATTRS_KEY = b"AWKWARD_ATTRS"  # where ak.to_parquet puts them


class ParquetSource(Source):
    """One row for each event."""

    format = "Parquet"

    def __init__(self, path: PathLike, overrides: Mapping[str, str]) -> None:
        import pyarrow.parquet

        self.collections = Chooser(overrides, ()).chosen
        # With a buffer, a huge row group is streamed too.
        self._file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
        self.n_events = self._file.metadata.num_rows
        self._attrs = json.loads((self._file.schema_arrow.metadata or {}).get(_ATTRS_KEY, "{}"))
        stored_version = self._attrs.get("flavtag", {}).get("format_version", FORMAT_VERSION)
        if stored_version > FORMAT_VERSION:
            raise FlavtagError(
                f"it has format version {stored_version}: upgrade flavtag to read it"
            )
        if "tracks" not in self._file.schema_arrow.names:
            raise FlavtagError("it has no column `tracks`: see docs/formats.md for the layout")
        self.has_jets = {"jets", "primary"} <= set(self._file.schema_arrow.names)
        self.b_field = None
        if "b_field" not in self._file.schema_arrow.names:
            self.b_field = stored_field(next(self.chunks(0, self.n_events, PROBE_EVENTS, None)))

    def chunks(self, start: int, stop: int, size: int, b_field: float | None) -> Iterator[ak.Array]:
        import pyarrow

        metadata, schema = self._file.metadata, self._file.schema_arrow
        if start == stop:
            yield self._convert(schema.empty_table(), start)
            return
        sizes = [metadata.row_group(k).num_rows for k in range(metadata.num_row_groups)]
        edges = flat.offsets_from(np.array(sizes))
        groups = np.flatnonzero((edges[1:] > start) & (edges[:-1] < stop)).tolist()
        position = int(edges[groups[0]])
        for batch in self._file.iter_batches(size, row_groups=groups, use_threads=False):
            first, last = max(start, position), min(stop, position + len(batch))
            if first < last:
                events = self._convert(pyarrow.Table.from_batches([batch], schema), position)
                yield events[first - position : last - position]
            position += len(batch)
            if position >= stop:
                return

    def _convert(self, table: object, position: int) -> ak.Array:
        from awkward._connect.pyarrow import convert_native_arrow_table_to_awkward

        events = flat.Columns(ak.from_arrow(convert_native_arrow_table_to_awkward(table)), "events")
        numbers = {} if "event" in events else {"event": position + np.arange(len(events))}
        return flat.wrap(flat.records(numbers | events.fields()), self._attrs)

    def close(self) -> None:
        self._file.close()


def check_destination(path: PathLike) -> None:
    check_writable(path)
    if Path(path).suffix.lower() == ".root":
        raise FlavtagError(f"cannot write {path}: the output is Parquet, so name it .parquet")


def write(events: ak.Array | Iterable[ak.Array], path: PathLike) -> None:
    """Write events, or chunks of them, with the settings that made them. `read` gives them back.

    The file appears only once it is complete.
    """
    check_destination(path)
    chunks = [events] if isinstance(events, ak.Array) else events
    with replacing(path) as temporary:
        ak.to_parquet_row_groups(
            _stamped(chunks),
            temporary,
            row_group_size=_ROW_GROUP,
            compression="zstd",
            compression_level=1,
            parquet_metadata_statistics=False,
            parquet_byte_stream_split=True,  # smaller for floats, and a third faster to write
        )


def _stamped(chunks: Iterable[ak.Array]) -> Iterator[ak.Array]:
    first = None
    for chunk in chunks:
        stamped = flat.with_fields(
            chunk, {}, format_version=FORMAT_VERSION, flavtag_version=version("flavtag")
        )
        first = stamped.type.content if first is None else first
        if stamped.type.content != first:
            raise FlavtagError(
                "the inputs hold different fields, so they cannot share a file: write one for each"
            )
        yield stamped
    if first is None:
        raise FlavtagError("there is nothing to write: pass at least one array of events")
