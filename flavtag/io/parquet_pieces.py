"""One Parquet file from pieces that several processes encoded.

Encoding is a quarter of a job's time, so one writer would hold the workers back. A row group's
bytes mean the same anywhere in a file, and only the footer says where they lie. pyarrow can merge
footers but not change the positions in them, so that is done here, on the footer's bytes.
"""

import io
import uuid
from collections.abc import Iterable
from typing import Any, NamedTuple

import awkward as ak

from flavtag._files import PathLike, replacing
from flavtag.errors import FlavtagError
from flavtag.io.layout import MIXED_FIELDS
from flavtag.io.parquet import write_parquet

_MAGIC = b"PAR1"
_TAIL = 8  # the footer's length, then the magic

# Fields by their numbers in parquet.thrift, from FileMetaData.row_groups (4) down.
_ORDINAL = (4, 7)
_POSITIONS = {
    (4, 5),  # RowGroup.file_offset
    (4, 1, 2),  # ColumnChunk.file_offset
    (4, 1, 3, 9),  # ColumnMetaData.data_page_offset
    (4, 1, 3, 11),  # ColumnMetaData.dictionary_page_offset
}
# Types in Thrift's compact protocol.
_BOOLS, _INTEGERS, _BINARY, _LIST, _STRUCT = (1, 2), (4, 5, 6), 8, 9, 12
_FIXED_SIZES = {1: 1, 2: 1, 3: 1, 7: 8}


class _Number(NamedTuple):
    """A number in the footer that changes when a piece is moved."""

    start: int
    stop: int
    value: int
    is_ordinal: bool


class Piece(NamedTuple):
    """A whole Parquet file, ready to be moved."""

    content: bytes
    numbers: list[_Number]


def encode(chunks: Iterable[ak.Array]) -> Piece:
    import fsspec

    memory, name = fsspec.filesystem("memory"), f"memory://{uuid.uuid4().hex}"
    try:
        write_parquet(chunks, name)
        content = memory.cat_file(name)
    finally:
        if memory.exists(name):
            memory.rm_file(name)
    return Piece(content, _FooterScan(content).numbers)


def join(pieces: Iterable[Piece], path: PathLike) -> None:
    """Write the file that `write` makes of all the pieces' chunks."""
    import pyarrow.parquet

    footer: Any = None
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(_MAGIC)
        for piece in pieces:
            shift, groups_before = file.tell() - len(_MAGIC), footer.num_row_groups if footer else 0
            moved = _moved_footer(piece, shift, groups_before)
            own = pyarrow.parquet.read_metadata(pyarrow.BufferReader(moved))
            if footer is None:
                footer = own
            elif footer.schema.equals(own.schema):
                footer.append_row_groups(own)
            else:
                raise FlavtagError(MIXED_FIELDS)
            file.write(memoryview(piece.content)[len(_MAGIC) : _footer_start(piece.content)])
        merged = io.BytesIO()
        footer.write_metadata_file(merged)
        file.write(merged.getbuffer()[len(_MAGIC) :])


def _footer_start(content: bytes) -> int:
    return len(content) - _TAIL - int.from_bytes(content[-_TAIL : -len(_MAGIC)], "little")


def _moved_footer(piece: Piece, shift: int, groups_before: int) -> bytes:
    """A Parquet file that holds only the piece's footer, as it reads in its new place."""
    footer, done = bytearray(), _footer_start(piece.content)
    for start, stop, value, is_ordinal in piece.numbers:
        footer += piece.content[done:start]
        code, done = 2 * (value + (groups_before if is_ordinal else shift)), stop
        while code > 0x7F:
            footer.append(code & 0x7F | 0x80)
            code >>= 7
        footer.append(code)
    footer += piece.content[done:-_TAIL]
    return _MAGIC + footer + len(footer).to_bytes(4, "little") + _MAGIC


class _FooterScan:
    """Walks a footer that pyarrow has just written, to find the `numbers` that moving changes."""

    def __init__(self, content: bytes) -> None:
        self._content, self._at = content, _footer_start(content)
        self.numbers: list[_Number] = []
        self._struct(())

    def _byte(self) -> int:
        self._at += 1
        return self._content[self._at - 1]

    def _varint(self) -> int:
        value = bits = 0
        while (byte := self._byte()) & 0x80:
            value, bits = value | (byte & 0x7F) << bits, bits + 7
        return value | byte << bits

    def _struct(self, path: tuple[int, ...]) -> None:
        field = 0
        while header := self._byte():
            step, kind = divmod(header, 16)
            field = field + step if step else self._varint() // 2
            if kind not in _BOOLS:  # a field's type is also its truth value
                self._value(kind, (*path, field))

    def _value(self, kind: int, path: tuple[int, ...]) -> None:
        if kind in _INTEGERS:
            start, value = self._at, self._varint() // 2
            # A position of 0 means that there is none.
            if path == _ORDINAL or (value and path in _POSITIONS):
                self.numbers.append(_Number(start, self._at, value, path == _ORDINAL))
        elif kind == _STRUCT:
            self._struct(path)
        elif kind == _LIST:
            size, element = divmod(self._byte(), 16)
            for _ in range(self._varint() if size == 15 else size):
                self._value(element, path)
        else:
            size = self._varint() if kind == _BINARY else _FIXED_SIZES[kind]
            self._at += size
