"""Track geometry, in closed form, for the LCIO helix (d0, phi, omega, z0, tan_lambda).

The perigee is (-d0 sin phi, d0 cos phi, z0). After a transverse arc s the direction is
phi - omega s, and z = z0 + s tan_lambda. A `track` here is one row of `records.tracks.TRACK`.
"""

import math
from typing import NamedTuple

from flavtag._jit import Array, Row, helper, inline
from flavtag._maths import Vector, variance_along

# omega = charge * CURVATURE_PER_TESLA * B / pt, in 1/mm for pt in GeV.
CURVATURE_PER_TESLA = 2.99792458e-4
PARAMETERS = ("d0", "phi", "omega", "z0", "tan_lambda")


class Approach(NamedTuple):
    """Where a track passes a point most closely, seen along the beam."""

    across: float  # from the track to the point, positive to the track's left
    along_z: float  # from the track to the point, in z
    arc: float  # transverse path from the perigee
    cos: float  # the track's direction there
    sin: float
    arc_rate: float  # arc gained as the point moves 1 mm in that direction
    d_across: Vector  # derivatives by d0, phi and omega
    d_arc: Vector


class Residual(NamedTuple):
    """The two distances of an `Approach`, with their errors."""

    across: float
    along_z: float
    var_across: float
    cov: float
    var_z: float
    gradient_across: Vector  # by the point's x, y and z
    gradient_z: Vector
    # Covariances of the two distances with the track's azimuth there, omega and tan_lambda.
    cov_azimuth: tuple[float, float]
    cov_omega: tuple[float, float]
    cov_dip: tuple[float, float]


@inline
def approach(track: Row, point: Vector) -> Approach:
    omega = track.omega
    ahead = point[0] * track.cos_phi + point[1] * track.sin_phi
    left_of_origin = point[1] * track.cos_phi - point[0] * track.sin_phi
    left = left_of_origin - track.d0
    # The point as seen from the circle's centre, in units of the radius.
    u, v = omega * ahead, 1.0 + omega * left
    radius = math.sqrt(u * u + v * v)
    rate = 1.0 / radius
    sin_turn, cos_turn = u * rate, v * rate
    if abs(sin_turn) < 0.05 and v > 0.0:
        # The series of arcsin: exact to 1e-14 here, and several times faster than atan2.
        q = sin_turn * sin_turn
        arc = ahead * rate * (1 + q * (1 / 6 + q * (3 / 40 + q * (15 / 336 + q * 105 / 3456))))
    else:
        arc = math.atan2(u, v) * track.radius
    return Approach(
        (omega * (ahead * ahead + left * left) + 2.0 * left) / (radius + 1.0),
        point[2] - track.z0 - arc * track.tan_lambda,
        arc,
        track.cos_phi * cos_turn + track.sin_phi * sin_turn,
        track.sin_phi * cos_turn - track.cos_phi * sin_turn,
        rate,
        (
            -cos_turn,
            left_of_origin * sin_turn - ahead * cos_turn,
            (1.0 - cos_turn) * track.radius * track.radius,
        ),
        (
            sin_turn * rate,
            (left_of_origin * cos_turn + ahead * sin_turn) * rate,
            (ahead * rate * rate - arc) * track.radius,
        ),
    )


@inline
def residual(track: Row, point: Vector) -> Residual:
    near = approach(track, point)
    c, dip, arc = track.cov, track.tan_lambda, near.arc
    a0, a1, a2 = near.d_across
    z0, z1, z2 = -dip * near.d_arc[0], -dip * near.d_arc[1], -dip * near.d_arc[2]
    # The track's covariance times each distance's derivatives.
    ca0 = c[0] * a0 + c[1] * a1 + c[3] * a2
    ca1 = c[1] * a0 + c[2] * a1 + c[4] * a2
    ca2 = c[3] * a0 + c[4] * a1 + c[5] * a2
    ca4 = c[10] * a0 + c[11] * a1 + c[12] * a2
    cz0 = c[0] * z0 + c[1] * z1 + c[3] * z2 - c[6] - c[10] * arc
    cz1 = c[1] * z0 + c[2] * z1 + c[4] * z2 - c[7] - c[11] * arc
    cz2 = c[3] * z0 + c[4] * z1 + c[5] * z2 - c[8] - c[12] * arc
    cz3 = c[6] * z0 + c[7] * z1 + c[8] * z2 - c[9] - c[13] * arc
    cz4 = c[10] * z0 + c[11] * z1 + c[12] * z2 - c[13] - c[14] * arc
    t0, t1, t2 = azimuth_derivatives(track, near)
    slope = dip * near.arc_rate
    return Residual(
        near.across,
        near.along_z,
        a0 * ca0 + a1 * ca1 + a2 * ca2,
        a0 * cz0 + a1 * cz1 + a2 * cz2,
        z0 * cz0 + z1 * cz1 + z2 * cz2 - cz3 - arc * cz4,
        (-near.sin, near.cos, 0.0),
        (-slope * near.cos, -slope * near.sin, 1.0),
        (t0 * ca0 + t1 * ca1 + t2 * ca2, t0 * cz0 + t1 * cz1 + t2 * cz2),
        (ca2, cz2),
        (ca4, cz4),
    )


@inline
def azimuth_derivatives(track: Row, near: Approach) -> Vector:
    """The derivatives of the direction at an approach by d0, phi and omega."""
    omega = track.omega
    return -omega * near.d_arc[0], 1.0 - omega * near.d_arc[1], -near.arc - omega * near.d_arc[2]


@helper
def track_chi2(track: Row, point: Vector) -> float:
    """The chi2, of two degrees of freedom, for the track to pass through an exact point."""
    r = residual(track, point)
    weighted = r.var_z * r.across**2 - 2 * r.cov * r.across * r.along_z
    return (weighted + r.var_across * r.along_z**2) / (r.var_across * r.var_z - r.cov * r.cov)


class Impact(NamedTuple):
    """A track's impact parameters about a vertex."""

    d0: float
    z0: float
    d0_error: float  # of the track alone
    z0_error: float
    d0_significance: float  # with the vertex's error too
    z0_significance: float
    left: Vector  # the direction in which d0 is measured


@helper
def impact(track: Row, vertex: Row) -> Impact:
    r = residual(track, (vertex.x, vertex.y, vertex.z))
    return Impact(
        -r.across,
        -r.along_z,
        math.sqrt(r.var_across),
        math.sqrt(r.var_z),
        -r.across / math.sqrt(r.var_across + variance_along(vertex, r.gradient_across)),
        -r.along_z / math.sqrt(r.var_z + variance_along(vertex, r.gradient_z)),
        r.gradient_across,
    )


@inline
def is_displaced(ip: Impact | Row, significance: float) -> bool:
    """Whether d0 or z0 exceeds that many of the track's own errors."""
    return abs(ip.d0) > significance * ip.d0_error or abs(ip.z0) > significance * ip.z0_error


@inline
def lifetime_signed(track: Row, ip: Impact, axis: Vector) -> Vector:
    """The significances in d0, z0 and both: positive if the closest approach is along `axis`."""
    left = ip.left[0] * axis[0] + ip.left[1] * axis[1]
    ahead = ip.left[1] * axis[0] - ip.left[0] * axis[1]
    up = (axis[2] - track.tan_lambda * ahead) / (1.0 + track.tan_lambda**2)
    both = math.sqrt(ip.d0_significance**2 + ip.z0_significance**2)
    return (
        ip.d0_significance if left >= 0.0 else -ip.d0_significance,
        ip.z0_significance if axis[2] >= 0.0 else -ip.z0_significance,
        both if ip.d0 * left + ip.z0 * up >= 0.0 else -both,
    )


@helper
def point_at(track: Row, arc: float) -> tuple[Vector, Vector]:
    """The position after a transverse arc, and its derivative by the arc."""
    sin_half, cos_half = math.sin(0.5 * track.omega * arc), math.cos(0.5 * track.omega * arc)
    chord = 2.0 * sin_half * track.radius
    cos_mid = track.cos_phi * cos_half + track.sin_phi * sin_half
    sin_mid = track.sin_phi * cos_half - track.cos_phi * sin_half
    return (
        (
            chord * cos_mid - track.d0 * track.sin_phi,
            chord * sin_mid + track.d0 * track.cos_phi,
            track.z0 + arc * track.tan_lambda,
        ),
        (
            cos_mid * cos_half + sin_mid * sin_half,
            sin_mid * cos_half - cos_mid * sin_half,
            track.tan_lambda,
        ),
    )


@helper
def momentum_at(track: Row, point: Vector) -> Vector:
    near = approach(track, point)
    return track.pt * near.cos, track.pt * near.sin, track.pz


@inline
def _centre(track: Row) -> tuple[float, float]:
    return (track.radius - track.d0) * track.sin_phi, (track.d0 - track.radius) * track.cos_phi


@helper
def circle_gap(a: Row, b: Row) -> float:
    """The distance between the circles of two opposite charges; negative where they overlap."""
    (ax, ay), (bx, by) = _centre(a), _centre(b)
    return math.hypot(bx - ax, by - ay) - abs(a.radius) - abs(b.radius)


@helper
def circle_crossings(a: Row, b: Row) -> tuple[float, float, float, float]:
    """(x, y) of both crossings of two circles, the inner first, or twice their nearest point."""
    (ax, ay), (bx, by) = _centre(a), _centre(b)
    ra, rb = abs(a.radius), abs(b.radius)
    gap = math.sqrt((bx - ax) ** 2 + (by - ay) ** 2)
    if gap == 0.0:
        x, y = -a.d0 * a.sin_phi, a.d0 * a.cos_phi
        return x, y, x, y
    ux, uy = (bx - ax) / gap, (by - ay) / gap
    along, aside = 0.5 * (gap + (ra - rb) * (ra + rb) / gap), 0.0
    if gap >= ra + rb:
        along = 0.5 * (gap + ra - rb)
    elif gap <= abs(ra - rb):
        along = 0.5 * (gap + ra + rb) if ra > rb else 0.5 * (gap - ra - rb)
    else:
        aside = math.sqrt(abs((ra - along) * (ra + along)))
    x, y = ax + along * ux, ay + along * uy
    aside = math.copysign(aside, x * uy - y * ux)
    return x - aside * uy, y + aside * ux, x + aside * uy, y - aside * ux


@helper
def is_positive_definite(cov: Array, factor: Array) -> bool:
    """Whether a packed covariance is valid to float32 rounding. `factor` is 5 x 5 scratch.

    Only d0 and z0 must have errors: some files leave the others at zero.
    """
    for i in range(5):
        row = i * (i + 1) // 2
        pivot = cov[row + i] * (1.0 + 1e-5) + 1e-60
        for j in range(i):
            value = cov[row + j]
            for k in range(j):
                value -= factor[k, i] * factor[j, k]
            factor[j, i] = value
            factor[i, j] = value * factor[j, j]
            pivot -= value * factor[i, j]
        if not 0.0 < pivot < math.inf:
            return False
        factor[i, i] = 1.0 / pivot
    return bool(cov[0] > 0.0 and cov[9] > 0.0)
