"""The vertex fit (LCFIPlus paper, section 2.1), which every finder uses.

It minimises the sum of the tracks' chi2 to a point by Gauss-Newton steps.
"""

import math
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import (
    Symmetric,
    Vector,
    covariance,
    dot,
    inverse,
    position,
    shifted,
    times,
    within,
)
from flavtag.errors import FlavtagError
from flavtag.helix import circle_crossings, residual
from flavtag.records import flat
from flavtag.records.beamspot import beamspot_rows
from flavtag.records.covariance import full_matrices
from flavtag.records.status import warn_flags
from flavtag.records.tracks import Tracks, check_covariance, track_rows
from flavtag.records.vertices import (
    NOT_CONVERGED,
    OK,
    SINGULAR,
    TOO_FEW_TRACKS,
    VERTEX,
    Vertices,
    append_vertex,
    empty_vertices,
    place,
    start_list,
    vertex_covariances,
    vertex_fields,
)

# A fit ends when its next step would gain less chi2 than this: a step of 0.003 sigma.
TOLERANCE = 1e-5
_MAX_STEPS = 40
# Starting points come from pairs of this many tracks, so that large fits stay linear in cost.
_MAX_STARTING_TRACKS = 5
# Two circles cross twice, and now and then both crossings fit. Decays are likelier near the beam,
# so a start pays this much chi2 for each factor of e in its radius beyond that many mm.
_FAR_PENALTY, _NEAR = 4.0, 5.0
# Were a fit linear, no track's distance in sigmas could change by more than the root of the chi2
# still to be gained. This factor allows for the rest.
_NON_LINEARITY = 2.0


class Constraint(NamedTuple):
    """A Gaussian point constraint."""

    point: Vector
    weight: Symmetric  # the inverse of its covariance


FREE = Constraint((0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0))


def fit_vertex(tracks: ak.Array, constraint: Any = None) -> Any:
    """Fit one vertex to each innermost list of tracks, at any depth.

    `constraint` is a `BeamSpot` or three widths in mm, or one beam spot or vertex for each event.
    A vertex's `tracks` are indices into its list, and `track_chi2` holds their contributions.
    Invalid tracks are left out, and a fit that fails says so in its `status`. Tracks need only
    their helix and `cov`; `p4` is zero if they have no momenta.
    """
    layout = flat.layout_of(tracks)
    single = layout.purelist_depth == 1
    if single:
        layout = flat.nest(np.array([0, layout.length]), layout)
    constraints = constraint_rows(constraint, layout.length)
    nesting = []
    while layout.purelist_depth > 2:
        offsets, layout = flat.unnest(layout)
        constraints = constraints[flat.parents(offsets)]
        nesting.append(offsets)
    check_covariance(layout)
    source = flat.Collection(layout, "tracks")
    packed = Tracks(source.offsets, track_rows(source))
    fitted = empty_vertices(len(constraints), len(constraints), len(source))
    _fit_lists(packed, constraints, fitted)
    warn_flags(packed.status())
    result = flat.records(vertex_fields(fitted, packed), "Vertex")
    for offsets in reversed(nesting):
        result = flat.nest(offsets, result)
    return flat.wrap(result)[0] if single else flat.wrap(result)


def constraint_rows(constraint: Any, n_events: int) -> Array:
    """The point and the weights of a `Constraint` for each event."""
    rows = np.zeros((n_events, 9))
    if isinstance(constraint, ak.Record):
        constraint = ak.Array(constraint.layout.array[[constraint.layout.at] * n_events])
    if "cov" in getattr(constraint, "fields", ()):
        points = flat.Columns(constraint, "constraints")
        if len(points) != n_events:
            raise FlavtagError(f"there are {len(points)} constraints for {n_events} events")
        matrices = full_matrices(vertex_covariances(points))
        if not np.isfinite(matrices).all() or (np.linalg.eigvalsh(matrices) <= 0).any():
            raise FlavtagError("a constraint's cov must be positive definite: check its status")
        rows[:, :3] = np.stack([points.floats(name) for name in "xyz"], axis=1)
        rows[:, 3:] = np.linalg.inv(matrices)[:, *np.tril_indices(3)]
    else:
        beamspots = beamspot_rows(constraint, n_events)
        rows[:, :3] = beamspots[:, 3:]
        rows[:, [3, 5, 8]] = beamspots[:, :3] ** -2.0
    return rows


@inline
def constraint_from(row: Array) -> Constraint:
    return Constraint((row[0], row[1], row[2]), (row[3], row[4], row[5], row[6], row[7], row[8]))


@inline
def constrained_axes(constraint: Constraint) -> int:
    weight = constraint.weight
    return int(weight[0] > 0.0) + int(weight[2] > 0.0) + int(weight[5] > 0.0)


@kernel
def _fit_lists(all_tracks: Tracks, constraints: Array, out: Vertices) -> None:
    vertex = np.empty(1, VERTEX)
    members = np.empty(len(all_tracks.rows), np.int64)
    for group in range(len(constraints)):
        tracks = all_tracks.rows[within(all_tracks.offsets, group)]
        size = 0
        for t in range(len(tracks)):
            if tracks[t].usable:
                members[size] = t
                size += 1
        constraint = constraint_from(constraints[group])
        if size < 2 - (constrained_axes(constraint) > 0):
            place(vertex[0], constraint.point, TOO_FEW_TRACKS)
        else:
            start = constraint.point
            if constrained_axes(constraint) < 3 and size >= 2:
                start = starting_point(tracks, members[:size])
            fit(tracks, members[:size], start, constraint, TOLERANCE, vertex[0])
        start_list(out, group)
        append_vertex(out, group, vertex[0], members[:size])


@helper
def starting_point(tracks: Array, members: Array) -> Vector:
    """The crossing of two tracks' circles that suits all the tracks best."""
    best, best_chi2 = (0.0, 0.0, 0.0), math.inf
    for second in range(1, min(len(members), _MAX_STARTING_TRACKS)):
        for first in range(second):
            a, b = tracks[members[first]], tracks[members[second]]
            crossings = circle_crossings(a, b)
            for side in range(2):
                x, y = crossings[2 * side], crossings[2 * side + 1]
                penalty = _FAR_PENALTY * math.log1p(math.sqrt(x * x + y * y) / _NEAR)
                if penalty >= best_chi2:
                    continue
                on_a, on_b = residual(a, (x, y, 0.0)), residual(b, (x, y, 0.0))
                share = on_a.var_z / (on_a.var_z + on_b.var_z)
                point = (x, y, -on_a.along_z - share * (on_b.along_z - on_a.along_z))
                chi2 = penalty + _reachable_chi2(tracks, members, point)
                if chi2 < best_chi2:
                    best, best_chi2 = point, chi2
    return best


@inline
def _reachable_chi2(tracks: Array, members: Array, point: Vector) -> float:
    """The chi2 that one step from a point promises."""
    total = linearise_constraint(FREE, point)
    for k in range(len(members)):
        total = accumulate(total, 1.0, linearise(tracks[members[k]], point))
    cov, regular = inverse(total.hessian)
    return total.chi2 - (dot(total.gradient, times(cov, total.gradient)) if regular else 0.0)


@helper
def fit_afresh(tracks: Array, members: Array, vertex: Row) -> int:
    """An unconstrained `fit` with no earlier position to start from."""
    return fit(tracks, members, starting_point(tracks, members), FREE, TOLERANCE, vertex)


class Linearised(NamedTuple):
    """One track's chi2 near a point: its value, half its gradient, and half its Hessian."""

    chi2: float
    gradient: Vector
    hessian: Symmetric


@inline
def linearise(track: Row, point: Vector) -> Linearised:
    r = residual(track, point)
    # Whiten the two distances: first `across`, then the part of `along_z` independent of it.
    weight_a = 1.0 / r.var_across
    share = r.cov * weight_a
    weight_z = 1.0 / (r.var_z - share * r.cov)
    own_z = r.along_z - share * r.across
    pull_z = own_z * weight_z
    pull_a = r.across * weight_a - share * pull_z
    # The errors change along the track. Taking the derivatives with the direction that the track
    # would have if it went through the point accounts for that, and makes the gradient exact.
    turn = -(r.cov_azimuth[0] * pull_a + r.cov_azimuth[1] * pull_z)
    tilt = -(r.cov_dip[0] * pull_a + r.cov_dip[1] * pull_z)
    left = r.gradient_across
    ahead = (left[1], -left[0], 0.0)
    a = shifted(left, -turn, ahead)
    z = shifted(shifted(r.gradient_z, -tilt, ahead), -turn * track.tan_lambda, left)
    z = shifted(z, -share, a)
    wa, wz = shifted((0.0, 0.0, 0.0), weight_a, a), shifted((0.0, 0.0, 0.0), weight_z, z)
    return Linearised(
        r.across * r.across * weight_a + own_z * pull_z,
        shifted(shifted((0.0, 0.0, 0.0), r.across, wa), own_z, wz),
        (
            wa[0] * a[0] + wz[0] * z[0],
            wa[0] * a[1] + wz[0] * z[1],
            wa[1] * a[1] + wz[1] * z[1],
            wz[0] * z[2],
            wz[1] * z[2],
            wz[2] * z[2],
        ),
    )


@inline
def accumulate(total: Linearised, weight: float, term: Linearised) -> Linearised:
    h, t = total.hessian, term.hessian
    xx, xy, yy = shifted((h[0], h[1], h[2]), weight, (t[0], t[1], t[2]))
    xz, yz, zz = shifted((h[3], h[4], h[5]), weight, (t[3], t[4], t[5]))
    return Linearised(
        total.chi2 + weight * term.chi2,
        shifted(total.gradient, weight, term.gradient),
        (xx, xy, yy, xz, yz, zz),
    )


@inline
def linearise_constraint(constraint: Constraint, point: Vector) -> Linearised:
    offset = shifted(point, -1.0, constraint.point)
    gradient = times(constraint.weight, offset)
    return Linearised(dot(offset, gradient), gradient, constraint.weight)


@inline
def moved(term: Linearised, shift: Vector) -> Linearised:
    """The same chi2 near another point, to second order."""
    gradient = shifted(term.gradient, 1.0, times(term.hessian, shift))
    change = dot(shift, shifted(gradient, 1.0, term.gradient))
    return Linearised(term.chi2 + change, gradient, term.hessian)


@inline
def fit(
    tracks: Array,
    members: Array,
    start: Vector,
    constraint: Constraint,
    tolerance: float,
    vertex: Row,
) -> int:
    """Fit `tracks[members]` from `start` into `vertex`. Return the effort: tracks times steps."""
    return _fit(tracks, members, start, constraint, tolerance, math.inf, vertex)


@inline
def fit_below(tracks: Array, members: Array, start: Vector, max_chi2: float, vertex: Row) -> int:
    """An unconstrained `fit` that gives up, unconverged, once a track cannot reach `max_chi2`."""
    return _fit(tracks, members, start, FREE, TOLERANCE, max_chi2, vertex)


@helper
def _fit(
    tracks: Array,
    members: Array,
    start: Vector,
    constraint: Constraint,
    tolerance: float,
    max_chi2: float,
    vertex: Row,
) -> int:
    place(vertex, start, SINGULAR)
    vertex.ndf = 2 * len(members) - 3 + constrained_axes(constraint)
    point, step, scale, gain, lowest = start, (0.0, 0.0, 0.0), 1.0, 0.0, math.inf
    for n_steps in range(1, _MAX_STEPS + 1):
        total = linearise_constraint(constraint, point)
        worst, worst_chi2 = 0, 0.0
        for k in range(len(members)):
            term = linearise(tracks[members[k]], point)
            total = accumulate(total, 1.0, term)
            if term.chi2 > worst_chi2:
                worst, worst_chi2 = k, term.chi2
        cov, regular = inverse(total.hessian)
        if total.chi2 < lowest and regular:
            lowest = total.chi2
            vertex.x, vertex.y, vertex.z = point
            vertex.chi2, vertex.worst, vertex.worst_chi2 = lowest, worst, worst_chi2
            for k in range(6):
                vertex.cov[k] = cov[k]
            vertex.status = NOT_CONVERGED
            step, scale = times(cov, total.gradient), min(1.0, 2.0 * scale)
            gain = dot(step, total.gradient)
            if math.sqrt(worst_chi2) - _NON_LINEARITY * math.sqrt(gain) > math.sqrt(max_chi2):
                return n_steps * len(members)
        elif vertex.status == SINGULAR:
            return n_steps * len(members)
        else:
            scale *= 0.25  # overshot, as happens along nearly parallel tracks
        if gain * scale < tolerance * (1.0 + 0.1 * lowest):
            if scale == 1.0:
                vertex.x, vertex.y, vertex.z = shifted(position(vertex), -1.0, step)
                vertex.chi2 = max(lowest - gain, 0.0)
            vertex.status = OK
            return n_steps * len(members)
        point = shifted(position(vertex), -scale, step)
    return _MAX_STEPS * len(members)


@helper
def predict(track: Row, vertex: Row, sign: float) -> tuple[Vector, float]:
    """To first order, the position and change in chi2 once a track joins (+1) or leaves (-1)."""
    r = residual(track, position(vertex))
    move_a = times(covariance(vertex), r.gradient_across)
    move_z = times(covariance(vertex), r.gradient_z)
    aa = sign * r.var_across + dot(r.gradient_across, move_a)
    az = sign * r.cov + dot(r.gradient_across, move_z)
    zz = sign * r.var_z + dot(r.gradient_z, move_z)
    determinant = aa * zz - az * az
    if not (determinant > 0.0 and sign * aa > 0.0):
        return position(vertex), 0.0
    pull_a = (zz * r.across - az * r.along_z) / determinant
    pull_z = (aa * r.along_z - az * r.across) / determinant
    point = shifted(shifted(position(vertex), -pull_a, move_a), -pull_z, move_z)
    return point, pull_a * r.across + pull_z * r.along_z
