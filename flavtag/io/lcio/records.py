"""The records of an .slcio file: big-endian, aligned to 4 bytes, and each compressed by itself."""

import io
import struct
from array import array
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import deflate
import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.records import flat

MARKER = b"\xab\xad\xca\xfe"
# A reconstructed event with all its hits takes a few MB, and about a hundred with beam background.
MAX_RECORD = 512 << 20
_BATCH = 16 << 20  # bytes, unpacked
_HEAD = struct.Struct(">I4s4I")
_LONGEST_HEAD = _HEAD.size + 64
_ZLIB = 1


class Payloads(NamedTuple):
    """The unpacked contents of some records, end to end."""

    data: bytearray
    offsets: Array  # in words of 4 bytes


class Batch(NamedTuple):
    """The two records of each of some consecutive events."""

    first_entry: int
    headers: Payloads
    bodies: Payloads

    @property
    def size(self) -> int:
        return len(self.bodies.offsets) - 1


def damaged(cause: str) -> FlavtagError:
    return FlavtagError(f"it is truncated or damaged, so copy or make it again: {cause}")


class RecordFile:
    """Opening it reads every record's head, so that any event can be reached at once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        # For each event's header and body: the position, stored size, full size and options.
        self._index = np.array(self._scan(), np.int64).reshape(-1, 2, 4)
        self._edges = flat.offsets_from(self._index[:, :, 2].sum(axis=1))

    def __len__(self) -> int:
        return len(self._index)

    def _scan(self) -> array[int]:
        index, position, size = array("q"), 0, self._file.seek(0, io.SEEK_END)
        while position < size:
            self._file.seek(position)
            head = self._file.read(_LONGEST_HEAD)
            where = f"after {len(index) // 8} events, at byte {position}"
            if len(head) < _HEAD.size:
                raise damaged(f"it ends inside a record, {where}")
            length, marker, options, stored, full, name_length = _HEAD.unpack_from(head)
            if marker != MARKER or length < _HEAD.size + name_length:
                raise damaged(f"there is no record {where}")
            if position + length + stored > size:
                raise damaged(f"it ends inside a record, {where}")
            name = head[_HEAD.size : _HEAD.size + name_length]
            if name in (b"LCEventHeader", b"LCEvent"):
                if (name == b"LCEvent") != bool(len(index) % 8):
                    raise damaged(f"an event has lost one of its two records, {where}")
                if max(stored, full) > MAX_RECORD:
                    raise FlavtagError(
                        f"a record of {max(stored, full) >> 20} MB, {where}, is past the limit of "
                        f"{MAX_RECORD >> 20} MB: the file is damaged, or needs its hits dropped"
                    )
                index.extend((position + length, stored, full, options))
            position += length + stored + -stored % 4
        if len(index) % 8:
            raise damaged(f"it ends inside an event, after {len(index) // 8} whole ones")
        return index

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        """The events in that range, in at least one batch. Each is small, or a single event."""
        while True:
            fitting = np.searchsorted(self._edges, self._edges[start] + _BATCH, side="right") - 1
            end = min(stop, max(start + 1, int(fitting)))
            yield Batch(start, self._payloads(start, end, 0), self._payloads(start, end, 1))
            if (start := end) >= stop:
                return

    def _payloads(self, start: int, stop: int, which: int) -> Payloads:
        records = self._index[start:stop, which]
        parts = [self._unpack(n, *record) for n, record in enumerate(records.tolist(), start)]
        return Payloads(bytearray().join(parts), flat.offsets_from(records[:, 2] // 4))

    def _unpack(
        self, entry: int, position: int, stored: int, full: int, options: int
    ) -> bytes | bytearray:
        self._file.seek(position)
        data: bytes | bytearray = self._file.read(stored)
        if options & _ZLIB:
            try:
                data = deflate.zlib_decompress(data, full + 1)
            except deflate.DeflateError:
                raise damaged(f"entry {entry} cannot be decompressed") from None
        if len(data) != full or full % 4:
            raise damaged(f"entry {entry} does not have the size that its record states")
        return data

    def close(self) -> None:
        self._file.close()
