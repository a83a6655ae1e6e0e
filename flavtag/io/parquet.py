"""Parquet: any array of events, and what flavtag itself writes."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO

import awkward as ak
import numpy as np

from flavtag._files import PathLike
from flavtag.io.layout import LayoutSource, versioned
from flavtag.records import flat

_ROW_GROUP = 10_000
_ATTRS_KEY = b"AWKWARD_ATTRS"  # where ak.to_parquet puts them


class ParquetSource(LayoutSource):
    """One row for each event."""

    format = "Parquet"

    def __init__(self, file: BinaryIO, overrides: Mapping[str, str]) -> None:
        import pyarrow.parquet

        # With a buffer, a huge row group is streamed too.
        self._file = pyarrow.parquet.ParquetFile(
            file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        schema = self._file.schema_arrow
        attrs = json.loads((schema.metadata or {}).get(_ATTRS_KEY, "{}"))
        metadata = self._file.metadata
        sizes = [metadata.row_group(k).num_rows for k in range(metadata.num_row_groups)]
        self._edges = flat.offsets_from(np.array(sizes))
        self.entry_points = self._edges[:-1].tolist() or [0]
        super().__init__(metadata.num_rows, schema.names, attrs, overrides)

    def chunks(self, start: int, stop: int, size: int, b_field: float | None) -> Iterator[ak.Array]:
        import pyarrow

        edges, schema = self._edges, self._file.schema_arrow
        if start == stop:
            yield self._convert(schema.empty_table(), start)
            return
        groups = np.flatnonzero((edges[1:] > start) & (edges[:-1] < stop)).tolist()
        position = int(edges[groups[0]])
        if (start, stop) == (position, edges[groups[-1] + 1]) and stop - start <= size:
            # One huge batch would be copied again and again as it grows.
            yield self._convert(self._file.read_row_groups(groups, use_threads=False), start)
            return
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

        return self.events_from(
            ak.from_arrow(convert_native_arrow_table_to_awkward(table)), position
        )

    def close(self) -> None:
        self._file.close(force=True)


def write_parquet(chunks: Iterable[ak.Array], destination: PathLike) -> None:
    ak.to_parquet_row_groups(
        versioned(chunks),
        destination,
        row_group_size=_ROW_GROUP,
        compression="zstd",
        compression_level=1,
        parquet_metadata_statistics=False,
        parquet_byte_stream_split=True,  # smaller for floats, and a third faster to write
        parquet_extra_options={"write_page_checksum": True},  # zstd alone misses damaged numbers
    )
