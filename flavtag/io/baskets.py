"""A TTree's lists of plain numbers, straight from its baskets.

uproot's `array` makes several copies, and inflates with zlib, which takes twice libdeflate's time.
"""

import struct
from bisect import bisect_left, bisect_right
from typing import Any

import awkward as ak
import deflate
import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.io.locations import is_url
from flavtag.records import flat

_KEY = struct.Struct(">6xi4xh")  # a basket's unpacked size, and the length of its key
_KEY_END = struct.Struct(">ix")  # where the entries' offsets begin, counted with the key
_BLOCK_HEAD = 9  # the codec in 3 bytes, then the packed and the unpacked size in 3 each


def read_lists(branch: Any, start: int, stop: int) -> tuple[Array, Any] | None:
    """The offsets and the content of some entries, or None for a branch of another kind."""
    import uproot

    kind = branch.interpretation if isinstance(branch, uproot.TBranch) and start < stop else None
    if not isinstance(kind, uproot.AsJagged) or kind.header_bytes:
        return None
    if is_url(branch.file.file_path):  # there `array` fetches all the baskets in one request
        return None
    if type(kind.content) is not uproot.AsDtype or kind.content.from_dtype.base.names:
        return None
    stored, edges = kind.content.from_dtype, branch.entry_offsets
    parts, sizes = [], []
    for number in range(bisect_right(edges, start) - 1, bisect_left(edges, stop)):
        data, byte_offsets = _inflated(branch, number) or _unpacked_by_uproot(branch, number)
        if byte_offsets is None:
            return None
        first, last = max(start - edges[number], 0), min(stop, edges[number + 1]) - edges[number]
        bounds = byte_offsets[first : last + 1]
        parts.append(data[bounds[0] : bounds[-1]].view(stored.base))
        sizes.append(np.diff(bounds))
    counts = np.concatenate(sizes) // stored.itemsize
    values = np.concatenate(parts, dtype=kind.content.to_dtype.base).reshape(-1, *stored.shape)
    if len(counts) != stop - start or counts.min() < 0 or counts.sum() != len(values):
        raise FlavtagError(f"the branch {branch.name} is damaged: copy or make the file again")
    return flat.offsets_from(counts), ak.contents.NumpyArray(values)


def inflate(packed: Array, size: int) -> bytearray | None:
    """The `size` bytes that ROOT packed, or None unless they are one block of zlib."""
    head = packed[:_BLOCK_HEAD].tobytes()
    if len(packed) == size or head[:2] != b"ZL" or int.from_bytes(head[6:], "little") != size:
        return None
    return deflate.zlib_decompress(packed[_BLOCK_HEAD:], size)


def _unpacked_by_uproot(branch: Any, number: int) -> tuple[Array, Array | None]:
    basket = branch.basket(number)
    return basket.data, basket.byte_offsets


def _inflated(branch: Any, number: int) -> tuple[Array, Array] | None:
    """A basket's bytes, and where each entry starts in them, if it is one block of zlib."""
    import uproot

    may_be_zlib = isinstance(branch.compression, uproot.ZLIB | None)  # uproot's own files give None
    if not may_be_zlib or number >= branch.member("fWriteBasket"):
        return None
    raw = branch.basket_chunk_cursor(number)[0].raw_data
    size, key_length = _KEY.unpack_from(raw)
    border = _KEY_END.unpack_from(raw, key_length - _KEY_END.size)[0] - key_length
    if not 0 <= border < size or (unpacked := inflate(raw[key_length:], size)) is None:
        return None
    data = np.frombuffer(unpacked, np.uint8)
    byte_offsets = data[border:].view(">i4")[1:] - key_length  # their count comes first
    byte_offsets[-1] = border
    return data[:border], byte_offsets
