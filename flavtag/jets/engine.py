"""Sequential recombination, with a distance to the beam and a penalty on merging two cores.

The closest pair is always one in which the lighter cluster has the other as its nearest neighbour
in direction, so only neighbours are tracked, and the cost is quadratic. A cluster that has lost its
neighbour can only have a further one, so it looks for that only once its old distance is the least.
"""

import math
from typing import NamedTuple

import numpy as np

from flavtag._jit import Array, Row, helper, inline
from flavtag._maths import Vector
from flavtag.jets.distances import KT, Metric, describe, gap_on_sphere
from flavtag.records.particles import MOMENTUM, delta_r2

BEAM = -1  # in place of a cluster
# Above any gap: it keeps one core from being another's neighbour.
_APART = 1e6
_MERGED = -1  # in place of a slot
_BLOCK = 128  # clusters that are searched at once for one with a nearer neighbour
_NO_BITS = 0x7FFFFFFFFFFFFFFF

# Clusters go by the slots in which they began.
STEP = np.dtype([("kept", "i8"), ("absorbed", "i8"), ("distance", "f8")])


class Clusters(NamedTuple):
    """The clusters of one event. Scanned values have an array each, so that loops vectorise."""

    p4: Array
    x: Array  # the direction
    y: Array
    z: Array
    core: Array  # 1.0 if it holds a core
    weight: Array
    beam: Array  # its distance to the beam, or infinity
    gap: Array  # to its neighbour
    distance: Array  # gap times its own weight, or the beam's if that is less
    neighbour: Array  # its serial number
    serial: Array  # new after each merge
    slot: Array  # of each serial number
    label: Array  # the slot in which it began
    steps: Array  # steps[n] is the one that left n clusters
    scratch: Array


def clusters(capacity: int) -> Clusters:
    x, y, z, core, weight, beam, gap, distance, scratch = np.empty((9, capacity))
    neighbour, serial, label = np.empty((3, capacity), np.int64)
    return Clusters(
        *(np.empty(capacity, MOMENTUM), x, y, z, core, weight, beam, gap, distance),
        *(neighbour, serial, np.empty(2 * capacity, np.int64), label),
        *(np.empty(capacity, STEP), scratch),
    )


@inline
def add_momentum(total: Row, particle: Row) -> None:
    total.px += particle.px
    total.py += particle.py
    total.pz += particle.pz
    total.energy += particle.energy


@inline
def _keyed(value: float, k: int) -> np.int64:
    """A non-negative double as an integer that sorts alike, since their minimum vectorises.

    The index rides in the 16 lowest bits, so values within 1e-11 of each other count as equal.
    """
    return (np.float64(value).view(np.int64) & ~np.int64(0xFFFF)) | k


@inline
def _gap(c: Clusters, metric: Metric, k: int, to: Vector) -> float:
    if metric.algorithm == KT:
        return delta_r2(c.x[k], c.y[k], to[0], to[1])
    return gap_on_sphere((c.x[k], c.y[k], c.z[k]), to)


@helper
def _find_neighbour(c: Clusters, metric: Metric, i: int, size: int) -> None:
    """This also leaves cluster i's gap to every cluster in the scratch."""
    direction, apart, least = (c.x[i], c.y[i], c.z[i]), _APART * c.core[i], np.int64(_NO_BITS)
    for k in range(size):
        gap = _gap(c, metric, k, direction) + apart * c.core[k]
        c.scratch[k] = gap = 2.0 * _APART if k == i else gap
        least = min(least, _keyed(gap, k))
    _set_neighbour(c, i, int(least & 0xFFFF), c.scratch[least & 0xFFFF])


@inline
def _set_neighbour(c: Clusters, i: int, j: int, gap: float) -> None:
    c.neighbour[i], c.gap[i] = c.serial[j], gap
    c.distance[i] = min(gap * c.weight[i] if gap < _APART else math.inf, c.beam[i])


@inline
def _place(c: Clusters, metric: Metric, i: int) -> None:
    (c.x[i], c.y[i], c.z[i]), c.weight[i], beam = describe(metric, c.p4[i])
    c.beam[i] = beam if metric.has_beam else math.inf


@helper
def start(c: Clusters, metric: Metric, size: int) -> None:
    """Prepare clusters whose `p4` and `core` are set."""
    for i in range(size):
        _place(c, metric, i)
        c.label[i] = c.serial[i] = c.slot[i] = i
    for i in range(size):
        _find_neighbour(c, metric, i, size)


@inline
def _next_step(c: Clusters, metric: Metric, size: int, penalty: float) -> tuple[int, int, float]:
    """The cluster to keep, or `BEAM`; the one that it absorbs; and their distance."""
    while True:
        key = np.int64(_NO_BITS)
        for k in range(size):
            key = min(key, _keyed(c.distance[k], k))
        first = int(key & 0xFFFF)
        second, least = c.slot[c.neighbour[first]], c.distance[first]
        if second != _MERGED:
            break
        _find_neighbour(c, metric, first, size)
    if metric.has_beam and not least < c.beam[first]:
        second = BEAM
    for i in range(size if least >= penalty else 0):
        if c.core[i]:
            for j in range(i):
                gap = _gap(c, metric, j, (c.x[i], c.y[i], c.z[i]))
                distance = gap * min(c.weight[i], c.weight[j]) + penalty
                if c.core[j] and distance < least:
                    first, second, least = i, j, distance
    return min(first, second), max(first, second), least


@helper
def merge_down(
    c: Clusters, metric: Metric, size: int, target: int, limit: float, penalty: float
) -> int:
    """Merge until `target` clusters are left, or all distances exceed `limit`.

    Return the number left. They are in the first slots.
    """
    while size > target:
        kept, gone, distance = _next_step(c, metric, size, penalty)
        if distance > limit:
            break
        size -= 1
        step = c.steps[size]
        step.kept, step.absorbed, step.distance = BEAM, c.label[gone], distance
        if kept != BEAM:
            step.kept = c.label[kept]
            add_momentum(c.p4[kept], c.p4[gone])
            _place(c, metric, kept)
            c.core[kept] = max(c.core[kept], c.core[gone])
        c.slot[c.serial[gone]] = _MERGED
        # The last cluster fills the hole.
        c.p4[gone] = c.p4[size]
        c.x[gone], c.y[gone], c.z[gone] = c.x[size], c.y[size], c.z[size]
        c.core[gone], c.label[gone] = c.core[size], c.label[size]
        c.weight[gone], c.beam[gone] = c.weight[size], c.beam[size]
        c.neighbour[gone], c.gap[gone] = c.neighbour[size], c.gap[size]
        c.distance[gone] = c.distance[size]
        c.serial[gone] = c.serial[size]
        if gone != size:
            c.slot[c.serial[gone]] = gone
        if kept != BEAM:
            _introduce(c, metric, kept, size)
    return size


@inline
def _introduce(c: Clusters, metric: Metric, new: int, size: int) -> None:
    """Give a merged cluster its neighbour, and make it the neighbour of those nearest to it."""
    c.slot[c.serial[new]] = _MERGED
    c.serial[new] = len(c.serial) + size
    c.slot[c.serial[new]] = new
    _find_neighbour(c, metric, new, size)
    for first in range(0, size, _BLOCK):
        block = slice(first, min(first + _BLOCK, size))
        gaps, new_gaps, n_nearer = c.gap[block], c.scratch[block], 0
        for k in range(len(gaps)):
            n_nearer += new_gaps[k] <= gaps[k]
        for k in range(len(gaps) if n_nearer else 0):
            if new_gaps[k] <= gaps[k]:
                _set_neighbour(c, first + k, new, new_gaps[k])
