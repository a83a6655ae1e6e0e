"""Points along tracks, to draw them."""

import numpy as np

from flavtag._jit import Array, kernel
from flavtag.helix import approach, point_at
from flavtag.records import flat


def trace(tracks: Array, starts: Array, arcs: Array) -> Array:
    """The points at each track's row of transverse `arcs`, counted from where it passes a start."""
    points = np.empty((*arcs.shape, 3))
    _trace(tracks, flat.buffer(starts, np.float64), flat.buffer(arcs, np.float64), points)
    return points


@kernel
def _trace(tracks: Array, starts: Array, arcs: Array, points: Array) -> None:
    for t in range(len(tracks)):
        first = approach(tracks[t], (starts[t, 0], starts[t, 1], starts[t, 2])).arc
        for k in range(arcs.shape[1]):
            point = point_at(tracks[t], first + arcs[t, k])[0]
            points[t, k, 0], points[t, k, 1], points[t, k, 2] = point
