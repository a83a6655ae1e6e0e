"""Sequential recombination with the Durham distance and a penalty on merging two cores.

The closest pair is always one in which the softer cluster has the other as its nearest neighbour
in angle, so only neighbours are tracked, and the cost is quadratic.
"""

import math
from typing import NamedTuple

import numpy as np

from flavtag._jit import Array, Row, helper, inline
from flavtag._maths import momentum, unit
from flavtag.records.particles import MOMENTUM

# Above any 2 (1 - cos): it keeps one core from being another's neighbour.
_APART = 1e3


class Clusters(NamedTuple):
    """The clusters of one event. Scanned values have an array each, so that loops vectorise."""

    p4: Array
    x: Array  # the direction
    y: Array
    z: Array
    core: Array  # 1.0 if it holds a core
    gap: Array  # 2 (1 - cos) to its neighbour
    distance: Array  # gap times its own squared energy
    neighbour: Array
    label: Array  # the slot in which it began
    orphans: Array  # those whose neighbour was just merged
    scratch: Array
    scratch_bits: Array  # the same memory as integers
    distance_bits: Array


def clusters(capacity: int) -> Clusters:
    x, y, z, core, gap, distance, scratch = np.empty((7, capacity))
    neighbour, label, orphans = np.empty((3, capacity), np.int64)
    return Clusters(
        *(np.empty(capacity, MOMENTUM), x, y, z, core, gap, distance, neighbour, label, orphans),
        *(scratch, scratch.view(np.int64), distance.view(np.int64)),
    )


@inline
def add_momentum(total: Row, particle: Row) -> None:
    total.px += particle.px
    total.py += particle.py
    total.pz += particle.pz
    total.energy += particle.energy


@inline
def _smallest(bits: Array, size: int) -> int:
    """The index of the least of some non-negative doubles, which sort as their bits do.

    An integer minimum vectorises. The index rides in the 16 lowest bits, so values within 1e-11
    of each other count as equal.
    """
    least = np.int64(0x7FFFFFFFFFFFFFFF)
    for k in range(size):
        least = min(least, (bits[k] & ~np.int64(0xFFFF)) | k)
    return int(least & 0xFFFF)


@inline
def _find_neighbour(c: Clusters, i: int, size: int) -> None:
    """Set cluster i's neighbour, and leave its gap to every cluster in the scratch."""
    x, y, z, apart = c.x[i], c.y[i], c.z[i], _APART * c.core[i]
    xs, ys, zs, cores, gaps = c.x, c.y, c.z, c.core, c.scratch
    for k in range(size):
        gaps[k] = (xs[k] - x) ** 2 + (ys[k] - y) ** 2 + (zs[k] - z) ** 2 + apart * cores[k]
    gaps[i] = 2.0 * _APART
    j = _smallest(c.scratch_bits, size)
    _set_neighbour(c, i, j, gaps[j])


@inline
def _set_neighbour(c: Clusters, i: int, j: int, gap: float) -> None:
    c.neighbour[i], c.gap[i] = j, gap
    c.distance[i] = gap * c.p4[i].energy ** 2 if gap < _APART else math.inf


@helper
def start(c: Clusters, size: int) -> None:
    """Prepare clusters whose `p4` and `core` are set."""
    for i in range(size):
        c.x[i], c.y[i], c.z[i] = unit(momentum(c.p4[i]))
        c.label[i] = i
    for i in range(size):
        _find_neighbour(c, i, size)


@inline
def _closest_pair(c: Clusters, size: int, penalty: float) -> tuple[int, int, float]:
    first = _smallest(c.distance_bits, size)
    second, least = c.neighbour[first], c.distance[first]
    if least >= penalty:
        for i in range(size):
            for j in range(i if c.core[i] else 0):
                gap = (c.x[i] - c.x[j]) ** 2 + (c.y[i] - c.y[j]) ** 2 + (c.z[i] - c.z[j]) ** 2
                distance = gap * min(c.p4[i].energy, c.p4[j].energy) ** 2 + penalty
                if c.core[j] and distance < least:
                    first, second, least = i, j, distance
    return min(first, second), max(first, second), least


@helper
def merge_down(
    c: Clusters, size: int, target: int, penalty: float, merged_into: Array, distances: Array
) -> None:
    """Merge until `target` clusters are left, in the first slots.

    `merged_into` maps the label of each absorbed cluster to its absorber's. `distances[n - 1]` gets
    the distance, in GeV^2, of the merge that left n clusters.
    """
    while size > target:
        kept, gone, distance = _closest_pair(c, size, penalty)
        size -= 1
        if size <= len(distances):
            distances[size - 1] = distance
        merged_into[c.label[gone]] = c.label[kept]
        add_momentum(c.p4[kept], c.p4[gone])
        c.x[kept], c.y[kept], c.z[kept] = unit(momentum(c.p4[kept]))
        c.core[kept] = max(c.core[kept], c.core[gone])
        # The last cluster fills the hole.
        c.p4[gone] = c.p4[size]
        c.x[gone], c.y[gone], c.z[gone] = c.x[size], c.y[size], c.z[size]
        c.core[gone], c.label[gone] = c.core[size], c.label[size]
        c.neighbour[gone], c.gap[gone] = c.neighbour[size], c.gap[size]
        c.distance[gone] = c.distance[size]
        _find_neighbour(c, kept, size)
        n_orphans = 0
        neighbours, gaps, new_gaps = c.neighbour, c.gap, c.scratch
        for k in range(size):
            old = neighbours[k]
            if (new_gaps[k] <= gaps[k]) | (old == kept) | (old == gone) | (old == size):
                if k == kept:
                    continue
                if new_gaps[k] <= gaps[k]:
                    _set_neighbour(c, k, kept, new_gaps[k])
                elif old in (kept, gone):
                    c.orphans[n_orphans] = k
                    n_orphans += 1
                else:
                    neighbours[k] = gone
        for k in range(n_orphans):
            _find_neighbour(c, c.orphans[k], size)
