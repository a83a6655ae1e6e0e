"""The adaptive vertex fit, in which a track's weight falls as its chi2 grows."""

import math

from flavtag._jit import Array, Row, helper, inline
from flavtag._maths import dot, inverse, position, shifted, times
from flavtag.helix import track_chi2
from flavtag.records.vertices import OK, SINGULAR
from flavtag.vertexing.fitter import (
    Constraint,
    accumulate,
    constrained_axes,
    linearise,
    linearise_constraint,
)

_MAX_STEPS = 30
_FIRST_HEAT = 8.0  # the temperature starts this much higher, so that no track is lost early
_TOLERANCE = 1e-4  # chi2 that the next step would gain


@inline
def _weight(chi2: float, cut: float, temperature: float) -> float:
    return 1.0 / (1.0 + math.exp(min((chi2 - cut) / (2.0 * temperature), 700.0)))


@helper
def adapt(
    tracks: Array,
    members: Array,
    constraint: Constraint,
    cut: float,
    temperature: float,
    vertex: Row,
) -> int:
    """Refit `vertex`. Move the tracks with a weight over a half to the front, and count them."""
    heat = _FIRST_HEAT
    for _ in range(_MAX_STEPS):
        point = position(vertex)
        total = linearise_constraint(constraint, point)
        for k in range(len(members)):
            term = linearise(tracks[members[k]], point)
            total = accumulate(total, _weight(term.chi2, cut, heat * temperature), term)
        cov, regular = inverse(total.hessian)
        if not regular:
            vertex.status = SINGULAR
            return 0
        step = times(cov, total.gradient)
        vertex.x, vertex.y, vertex.z = shifted(point, -1.0, step)
        for k in range(6):
            vertex.cov[k] = cov[k]
        if heat == 1.0 and dot(step, total.gradient) < _TOLERANCE:
            break
        heat = max(heat / 4.0, 1.0)
    size, vertex.chi2 = 0, linearise_constraint(constraint, position(vertex)).chi2
    for k in range(len(members)):
        chi2 = track_chi2(tracks[members[k]], position(vertex))
        if chi2 < cut:
            members[size], size = members[k], size + 1
            vertex.chi2 += chi2
    vertex.ndf, vertex.status = 2 * size - 3 + constrained_axes(constraint), OK
    return size
