"""Grouping a bunch crossing's tracks by where they cross the beam line."""

import math

import numpy as np

from flavtag._jit import Array, Row, helper, inline
from flavtag._maths import between

# A track on the beam line. Rows are sorted by z.
POINT = np.dtype([("z", "f8"), ("weight", "f8"), ("track", "i8"), ("cluster", "i8")])
CLUSTER = np.dtype([("z", "f8"), ("weight", "f8"), ("sum", "f8"), ("size", "i8"), ("bonus", "f8")])
_FREE, _ALONE = -1, -2
_REASSIGNMENTS = 3


@inline
def _chi2(point: Row, z: float) -> float:
    return (point.z - z) ** 2 * point.weight


@helper
def _spread(point: Row, sign: float, heights: Array, densities: Array, cuts: Row) -> None:
    """Add or remove one track's bell in the density at its neighbours."""
    z, reach = point.z, min(math.sqrt(cuts.max_track_chi2 / point.weight), cuts.max_z_gap)
    peak = sign * point.weight**0.25  # precise tracks count more, but one alone makes no peak
    near = between(heights, z - reach, z + reach)
    heights, densities = heights[near], densities[near]
    for k in range(len(heights)):
        densities[k] += peak * (1.0 - ((heights[k] - z) / reach) ** 2) ** 2


@helper
def _seed_clusters(points: Array, clusters: Array, scratch: Array, cuts: Row) -> int:
    """Let the densest place take the free tracks that fit it, until none is left."""
    # In arrays of their own, so that loops vectorise. Only a free track has a finite density.
    heights, densities = scratch[0][: len(points)], scratch[1][: len(points)]
    for k in range(len(points)):
        heights[k], densities[k], points[k].cluster = points[k].z, 0.0, _FREE
    for k in range(len(points)):
        _spread(points[k], 1.0, heights, densities, cuts)
    n_clusters = 0
    while True:
        seed, highest = -1, -math.inf
        for k in range(len(points)):
            if densities[k] > highest:
                seed, highest = k, densities[k]
        if seed < 0:
            return n_clusters
        z = heights[seed]
        near = between(heights, z - cuts.max_z_gap, z + cuts.max_z_gap)
        low, high = near.start, near.stop
        size = 0
        for _ in range(3):
            total, weight, size = 0.0, 0.0, 0
            for k in range(low, high):
                point = points[k]
                if point.cluster == _FREE and _chi2(point, z) < cuts.max_track_chi2:
                    total, weight, size = (
                        total + point.weight * point.z,
                        weight + point.weight,
                        size + 1,
                    )
            if size:
                z = total / weight
        taken = 0
        for k in range(low, high if size >= 2 else low):
            if points[k].cluster == _FREE and _chi2(points[k], z) < cuts.max_track_chi2:
                points[k].cluster, densities[k], taken = n_clusters, -math.inf, taken + 1
                _spread(points[k], -1.0, heights, densities, cuts)
        if taken:
            clusters[n_clusters].z, clusters[n_clusters].size = z, taken
            n_clusters += 1
        else:
            points[seed].cluster, densities[seed] = _ALONE, -math.inf


@helper
def _reassign(points: Array, clusters: Array, cuts: Row) -> None:
    """Give each track to its likeliest cluster, and move the clusters to their tracks."""
    for c in range(len(clusters)):
        cluster = clusters[c]
        cluster.bonus = 2.0 * math.log(cluster.size) if cluster.size >= 2 else -math.inf
        cluster.sum, cluster.weight, cluster.size = 0.0, 0.0, 0
    for k in range(len(points)):
        point, best = points[k], math.inf
        point.cluster = _FREE
        for c in range(len(clusters)):
            chi2 = _chi2(point, clusters[c].z)
            is_near = (
                chi2 < 2.0 * cuts.max_track_chi2 and abs(point.z - clusters[c].z) < cuts.max_z_gap
            )
            if is_near and chi2 - clusters[c].bonus < best:
                point.cluster, best = c, chi2 - clusters[c].bonus
        if point.cluster != _FREE:
            cluster = clusters[point.cluster]
            cluster.size += 1
            if _chi2(point, cluster.z) < cuts.max_track_chi2:
                cluster.sum += point.weight * point.z
                cluster.weight += point.weight
    for c in range(len(clusters)):
        if clusters[c].weight > 0.0:
            clusters[c].z = clusters[c].sum / clusters[c].weight


@helper
def _dissolve_twins(clusters: Array, cuts: Row) -> None:
    """Of two clusters that the errors cannot tell apart, empty the smaller."""
    for j in range(len(clusters)):
        for i in range(j):
            a, b = clusters[i], clusters[j]
            variance = 1.0 / a.weight + 1.0 / b.weight
            if min(a.size, b.size) >= 2 and (a.z - b.z) ** 2 < cuts.min_separation**2 * variance:
                clusters[j if b.size <= a.size else i].size = 0


@helper
def cluster_in_z(points: Array, clusters: Array, scratch: Array, cuts: Row) -> int:
    """Set each point's `cluster`, or a negative one. Return how many clusters are numbered."""
    n_clusters = _seed_clusters(points, clusters, scratch, cuts)
    for round_ in range(_REASSIGNMENTS):
        if round_:
            _dissolve_twins(clusters[:n_clusters], cuts)
        _reassign(points, clusters[:n_clusters], cuts)
    return n_clusters
