"""Kernels that find where things are in LCIO's blocks. NumPy then gathers their values.

Positions count words. Every read goes through `_word`, which gives a huge count past the block's
end, so a damaged block only ever leads further past it. A kernel returns the first block that does
not end where it should, or -1. All positions from a sound block are within it.
"""

import numpy as np

from flavtag._jit import Array, Row, helper, inline, kernel

TRACK, PARTICLE, VERTEX, MC_PARTICLE, RELATION = range(5)
BLOCK = np.dtype(
    [
        (name, "i8")
        for name in (
            *("start", "stop", "version", "flags"),  # an absent block has a start of 0
            *("integers", "floats", "strings", "objects", "count"),  # its parameters, and content
        )
    ]
)
# What each kind of object has at these positions:
#            TRACK         PARTICLE           VERTEX          MC_PARTICLE   RELATION
#   first    state or -1   type               primary flag    parents       from
#   second   chi2          list of particles  its particle    PDG code      weight or -1
#   third                  list of tracks
OBJECT = np.dtype([(name, "i8") for name in ("tag", "first", "second", "third")])
SUBSET = 1 << 18  # the block holds pointers to other blocks' objects
OLDEST = 1 << 16 | 3
_V1_7, _V1_51 = 1 << 16 | 7, 1 << 16 | 51
_V2_0, _V2_6, _V2_16, _V2_21 = (2 << 16 | minor for minor in (0, 6, 16, 21))
_MARKER, _HUGE, _BIT_31 = 0xDEADBEEF, 0xFFFFFFFF, 1 << 31
_AT_IP = 1
_STATE = 23  # words: the helix, its covariance and the reference point
_PID_LIST = 20  # words into a particle


@inline
def _word(data: Array, at: int, stop: int) -> int:
    if at >= stop:
        return _HUGE
    value = 0
    for k in range(4):
        value = value << 8 | data[4 * at + k]
    return value


@inline
def _after_list(data: Array, at: int, stop: int, width: int) -> int:
    return at + 1 + width * _word(data, at, stop)


@inline
def _after_string(data: Array, at: int, stop: int) -> int:
    return at + 1 + (_word(data, at, stop) + 3) // 4


@helper
def _after_strings(data: Array, at: int, stop: int, count: int) -> int:
    for _ in range(count):
        if at > stop:
            break
        at = _after_string(data, at, stop)
    return at


@helper
def _is_string(data: Array, at: int, stop: int, text: Array) -> bool:
    if _word(data, at, stop) != len(text) or _after_string(data, at, stop) > stop:
        return False
    same = 0
    while same < len(text) and data[4 * at + 4 + same] == text[same]:
        same += 1
    return same == len(text)


@helper
def _after_map(data: Array, at: int, stop: int, width: int) -> int:
    """Skip named lists of values that many words wide, or of strings for a width of 0."""
    count, at = _word(data, at, stop), at + 1
    for _ in range(count):
        if at > stop:
            break
        at = _after_string(data, at, stop)
        if width:
            at = _after_list(data, at, stop, width)
        else:
            at = _after_strings(data, at + 1, stop, _word(data, at, stop))
    return at


@helper
def _after_parameters(data: Array, at: int, block: Row) -> int:
    block.integers = at
    block.floats = _after_map(data, at, block.stop, 1)
    block.strings = _after_map(data, block.floats, block.stop, 1)
    if block.version > _V2_16:
        block.strings = _after_map(data, block.strings, block.stop, 2)
    return _after_map(data, block.strings, block.stop, 0)


@kernel
def find_blocks(data: Array, records: Array, text: Array, names: Array, blocks: Array) -> int:
    """Fill `blocks[record, name]` with the extent and version; `names` are offsets into `text`."""
    for record in range(len(records) - 1):
        at, end = records[record], records[record + 1]
        while at < end:
            length = _word(data, at, end)
            stop = at + length // 4
            start = _after_string(data, at + 3, end)
            if _word(data, at + 1, end) != _MARKER or length % 4 or not start <= stop <= end:
                return record
            for name in range(len(names) - 1):
                if _is_string(data, at + 3, stop, text[names[name] : names[name + 1]]):
                    block = blocks[record, name]
                    block.start, block.stop, block.version = start, stop, _word(data, at + 2, end)
            at = stop
    return -1


@kernel
def read_headers(data: Array, blocks: Array, key: Array, found: Array) -> int:
    """Check event headers, and find the first value of their float parameter `key`, or -1."""
    for b in range(len(blocks)):
        block, stop = blocks[b], blocks[b].stop
        block.objects = _after_string(data, block.start + 4, stop)  # the collections' names, types
        at = _after_strings(data, block.objects + 1, stop, 2 * _word(data, block.objects, stop))
        if _after_parameters(data, at, block) != stop:
            return b
        at, found[b] = block.floats + 1, -1
        for _ in range(_word(data, block.floats, stop)):
            values = _after_string(data, at, stop)
            if _is_string(data, at, stop, key) and _word(data, values, stop) > 0:
                found[b] = values + 1
            at = _after_list(data, values, stop, 1)
    return -1


@kernel
def open_collections(data: Array, blocks: Array) -> int:
    for b in range(len(blocks)):
        block, stop = blocks[b], blocks[b].stop
        if block.start > 0:
            block.flags = _word(data, block.start, stop)
            at = _after_parameters(data, block.start + 1, block)
            block.objects, block.count = at + 1, _word(data, at, stop)
            if block.objects + block.count > stop:
                return b
    return -1


@kernel
def find_objects(data: Array, blocks: Array, kind: int, objects: Array) -> int:
    """Fill a row for each object of each block. None may be a subset."""
    row = 0
    for b in range(len(blocks)):
        block, at = blocks[b], blocks[b].objects
        for _ in range(block.count):
            if kind == TRACK:
                at = _track(data, at, block, objects[row])
            elif kind == PARTICLE:
                at = _particle(data, at, block, objects[row])
            elif kind == VERTEX:
                at = _vertex(data, at, block, objects[row])
            elif kind == MC_PARTICLE:
                at = _mc_particle(data, at, block, objects[row])
            else:
                at = _relation(at, block, objects[row])
            if at > block.stop:
                return b
            row += 1
        if at != block.stop:
            return b
    return -1


@helper
def _track(data: Array, at: int, block: Row, out: Row) -> int:
    stop, has_holes = block.stop, block.version > _V2_21
    if block.version < _V2_0:
        out.first, at = at + 1, at + 1 + _STATE
    else:
        states, at = at + 2, _after_list(data, at + 1, stop, 1 + _STATE)
        out.first = -1
        # Backwards, so that the first state at the interaction point wins, or else the first.
        for state in range(at - 1 - _STATE if at <= stop else 0, states - 1, -1 - _STATE):
            if _word(data, state, stop) == _AT_IP or (state == states and out.first < 0):
                out.first = state + 1
    out.second = at
    at = _after_list(data, at + (6 if has_holes else 5), stop, 1)  # hit counts
    if has_holes:
        at = _after_list(data, at, stop, 1)
    at = _after_list(data, at, stop, 1)  # segments
    out.tag = _after_list(data, at, stop, 1) if block.flags & _BIT_31 else at  # hits
    return out.tag + 1


@inline
def _after_pid(data: Array, at: int, stop: int) -> int:
    return _after_list(data, at + 4, stop, 1) + 1


@helper
def _particle(data: Array, at: int, block: Row, out: Row) -> int:
    out.first, stop = at, block.stop
    n_pids, at = _word(data, at + _PID_LIST, stop), at + _PID_LIST + 1
    for _ in range(n_pids):
        if at > stop:
            break
        at = _after_pid(data, at, stop)
    out.second = at + 2
    out.third = _after_list(data, out.second, stop, 1)
    at = _after_list(data, _after_list(data, out.third, stop, 1), stop, 1)  # clusters
    out.tag = at + 1 if block.version > _V1_7 else at  # after the start vertex
    return out.tag + 1


@helper
def _vertex(data: Array, at: int, block: Row, out: Row) -> int:
    out.first, out.second = at, _after_list(data, at + 13, block.stop, 1)
    out.tag = out.second + 1
    return out.tag + 1


@helper
def _mc_particle(data: Array, at: int, block: Row, out: Row) -> int:
    out.tag, out.first, out.second = at, at + 1, _after_list(data, at + 1, block.stop, 1)
    at = out.second + 15
    if _word(data, out.second + 2, block.stop) & _BIT_31:  # the end point, and the momentum there
        at += 9 if block.version > _V2_6 else 6
    return at + 5 if block.version > _V1_51 else at  # spin and colour


@helper
def _relation(at: int, block: Row, out: Row) -> int:
    is_weighted = block.flags & _BIT_31 != 0
    out.tag, out.first, out.second = at, at, at + 2 if is_weighted else -1
    return at + 3 if is_weighted else at + 2


@kernel
def find_pids(data: Array, particles: Array, algorithms: Array, found: Array) -> None:
    """For each particle of a sound block, the list of values from its algorithm, or -1."""
    for p in range(len(particles)):
        at, stop = particles[p].first + _PID_LIST + 1, particles[p].second - 2
        found[p] = -1
        while at < stop and found[p] < 0:
            if _word(data, at + 3, stop) == algorithms[p]:
                found[p] = at + 4
            at = _after_pid(data, at, stop)
