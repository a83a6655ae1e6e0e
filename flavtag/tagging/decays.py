"""What a vertex tells of the particle that decayed there."""

import math

from flavtag._jit import Row, helper
from flavtag._maths import (
    FourVector,
    angle,
    flight,
    mass,
    norm,
    perpendicular,
    spatial,
    unit,
    variance_along,
)

_AXIS_FREEDOM = 2.0  # sigmas by which the line of flight may turn towards the momentum


@helper
def decay_of(vertex: Row, origin: Row, p4: FourVector) -> tuple[float, float, float]:
    """The length of a flight, its significance, and its angle to a momentum."""
    line = flight(vertex, origin)
    variance = variance_along(vertex, unit(line)) + variance_along(origin, unit(line))
    significance = norm(line) / math.sqrt(variance) if variance > 0.0 else 0.0
    return norm(line), significance, angle(line, spatial(p4))


@helper
def corrected_mass(vertex: Row, primary: Row, p4: FourVector) -> float:
    """The mass with the least missing transverse momentum that the two vertices' errors allow."""
    line, total = flight(vertex, primary), spatial(p4)
    sideways = unit(perpendicular(total, unit(line)))
    error = math.sqrt(variance_along(vertex, sideways) + variance_along(primary, sideways))
    opening = angle(line, total) - math.atan2(_AXIS_FREEDOM * error, norm(line))
    pt = norm(total) * math.sin(opening) if opening > 0.0 else 0.0
    return math.hypot(mass(p4), pt) + pt
