"""Sequential recombination, with a distance to the beam and a penalty on merging two cores.

The closest pair is always one in which the lighter cluster has the other as its nearest neighbour
in direction, so only neighbours are tracked, and the cost is quadratic.
"""

import math
from typing import NamedTuple

import numpy as np

from flavtag._jit import Array, Row, helper, inline
from flavtag.jets.distances import KT, Metric, describe, gap_on_sphere
from flavtag.records.particles import MOMENTUM, delta_r2

BEAM = -1  # in place of a cluster
# Above any gap: it keeps one core from being another's neighbour.
_APART = 1e6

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
    neighbour: Array
    label: Array  # the slot in which it began
    orphans: Array  # those whose neighbour was just merged
    steps: Array  # steps[n] is the one that left n clusters
    scratch: Array
    scratch_bits: Array  # the same memory as integers
    distance_bits: Array


def clusters(capacity: int) -> Clusters:
    x, y, z, core, weight, beam, gap, distance, scratch = np.empty((9, capacity))
    neighbour, label, orphans = np.empty((3, capacity), np.int64)
    return Clusters(
        *(np.empty(capacity, MOMENTUM), x, y, z, core, weight, beam, gap, distance),
        *(neighbour, label, orphans, np.empty(capacity, STEP)),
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
def _measure_gaps(c: Clusters, metric: Metric, i: int, size: int, apart: float) -> None:
    """Leave cluster i's gap to every cluster in the scratch, with `apart` more for cores."""
    x, y, z = c.x[i], c.y[i], c.z[i]
    xs, ys, zs, cores, gaps = c.x, c.y, c.z, c.core, c.scratch
    if metric.algorithm == KT:
        for k in range(size):
            gaps[k] = delta_r2(xs[k], ys[k], x, y) + apart * cores[k]
    else:
        for k in range(size):
            gaps[k] = gap_on_sphere((xs[k], ys[k], zs[k]), (x, y, z)) + apart * cores[k]


@inline
def _find_neighbour(c: Clusters, metric: Metric, i: int, size: int) -> None:
    _measure_gaps(c, metric, i, size, _APART * c.core[i])
    c.scratch[i] = 2.0 * _APART
    j = _smallest(c.scratch_bits, size)
    _set_neighbour(c, i, j, c.scratch[j])


@inline
def _set_neighbour(c: Clusters, i: int, j: int, gap: float) -> None:
    c.neighbour[i], c.gap[i] = j, gap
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
        c.label[i] = i
    for i in range(size):
        _find_neighbour(c, metric, i, size)


@inline
def _next_step(c: Clusters, metric: Metric, size: int, penalty: float) -> tuple[int, int, float]:
    """The cluster to keep, or `BEAM`; the one that it absorbs; and their distance."""
    first = _smallest(c.distance_bits, size)
    second, least = c.neighbour[first], c.distance[first]
    if metric.has_beam and not least < c.beam[first]:
        second = BEAM
    for i in range(size if least >= penalty else 0):
        if c.core[i]:
            _measure_gaps(c, metric, i, i, 0.0)
            for j in range(i):
                distance = c.scratch[j] * min(c.weight[i], c.weight[j]) + penalty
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
        # The last cluster fills the hole.
        c.p4[gone] = c.p4[size]
        c.x[gone], c.y[gone], c.z[gone] = c.x[size], c.y[size], c.z[size]
        c.core[gone], c.label[gone] = c.core[size], c.label[size]
        c.weight[gone], c.beam[gone] = c.weight[size], c.beam[size]
        c.neighbour[gone], c.gap[gone] = c.neighbour[size], c.gap[size]
        c.distance[gone] = c.distance[size]
        neighbours, gaps, new_gaps = c.neighbour, c.gap, c.scratch
        if kept != BEAM:
            _find_neighbour(c, metric, kept, size)
        else:
            for k in range(size):
                new_gaps[k] = math.inf
        n_orphans = 0
        for k in range(size):
            old = neighbours[k]
            if (new_gaps[k] <= gaps[k]) | (old == kept) | (old == gone) | (old == size):
                if k == kept:
                    continue
                if new_gaps[k] <= gaps[k] and kept != BEAM:
                    _set_neighbour(c, k, kept, new_gaps[k])
                elif old in (kept, gone):
                    c.orphans[n_orphans] = k
                    n_orphans += 1
                elif old == size:
                    neighbours[k] = gone
        for k in range(n_orphans):
            _find_neighbour(c, metric, c.orphans[k], size)
    return size
