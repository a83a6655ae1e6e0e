"""Single tracks that cross the line from the primary vertex to a secondary one (section 4)."""

from flavtag._jit import Row, helper
from flavtag._maths import (
    Vector,
    angle,
    dot,
    flight,
    momentum,
    norm,
    perpendicular,
    position,
    shifted,
    unit,
)
from flavtag.helix import approach, point_at


@helper
def nearest_to_line(track: Row, primary: Row, vertex: Row) -> Vector:
    """The point of a track nearest to the line through two vertices."""
    axis = unit(flight(vertex, primary))
    arc = approach(track, position(vertex)).arc
    point, tangent = point_at(track, arc)
    for _ in range(10):
        # Seen along the line, step to where the tangent passes closest.
        offset = shifted(point, -1.0, position(primary))
        sideways = perpendicular(tangent, axis)
        step = -dot(offset, sideways) / (dot(sideways, sideways) + 1e-12)
        if not abs(step) > 1e-6:
            break
        arc += step
        point, tangent = point_at(track, arc)
    return point


@helper
def pseudo_vertex(track: Row, primary: Row, vertex: Row, cuts: Row) -> tuple[bool, Vector]:
    """Whether a displaced track makes a pseudo-vertex on the line to `vertex`, and where."""
    axis = unit(flight(vertex, primary))
    if angle(momentum(track), axis) > cuts.pseudo_max_angle:
        return False, axis
    point = nearest_to_line(track, primary, vertex)
    line = shifted(point, -1.0, position(primary))
    along, distance = dot(line, axis), norm(line)
    accepted = (
        along > 0.0
        and cuts.min_distance < distance < cuts.max_distance
        and norm(shifted(line, -along, axis)) < cuts.pseudo_max_miss * distance
    )
    return accepted, point
