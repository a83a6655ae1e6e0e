"""The vertex that each two tracks of a jet would make.

The solution is that of `vertexing.fitter` for two tracks, in a closed form with no branch, so that
the processor works on many pairs at once.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import Vector, cross, dot, norm, shifted
from flavtag.records.masses import K_SHORT_MASS, LAMBDA_MASS, PION_MASS, PROTON_MASS
from flavtag.tagging.network.layout import MICRON, NAMES, Batch, Pair, Path, squash

_N_FEATURES, _N_PATH = len(NAMES["pairs"]), len(Path._fields)
_LANES = 64
# Fields of one record lie at fixed distances, which shows the compiler that they do not overlap.
_BLOCK = np.dtype(
    [
        *((name, "f4", (_N_PATH * _LANES,)) for name in ("first", "second")),
        ("axes", "f4", (4 * _LANES,)),
        ("features", "f4", (_N_FEATURES * _LANES,)),
        ("places", "i8", (_LANES,)),
    ]
)
_MAX_PATH, _MAX_TURN = 1000.0, 1.0  # mm and rad: parallel tracks meet anywhere


def pair_features(batch: Batch) -> Array:
    """For each jet: zeros for a track with itself, then its pairs as in `np.tril_indices`."""
    n_jets, n_tracks = batch.paths.shape
    features = np.zeros((n_jets, n_tracks * (n_tracks - 1) // 2 + 1, _N_FEATURES), np.float32)
    paths = batch.paths.view(np.float32).reshape(n_jets, n_tracks, _N_PATH)
    _fill_pairs(paths, batch.axes, np.zeros(1, _BLOCK), features.reshape(-1, _N_FEATURES))
    return features


@cache
def pair_tables(n_tracks: int) -> tuple[Array, Array]:
    """The row of `pair_features` for each two tracks, and which rows each track has a part in."""
    first, second = np.tril_indices(n_tracks, -1)
    rows, numbers = np.zeros((n_tracks, n_tracks), np.int64), np.arange(1, len(first) + 1)
    rows[first, second] = rows[second, first] = numbers
    members = np.zeros((n_tracks, len(first) + 1), np.float32)
    members[first, numbers] = members[second, numbers] = 1.0
    return rows.ravel(), members


@kernel
def _fill_pairs(paths: Array, axes: Array, blocks: Array, out: Array) -> None:
    block, lane, place = blocks[0], 0, 0
    for jet in range(len(paths)):
        place += 1
        for a in range(paths.shape[1]):
            for b in range(a):
                for k in range(_N_PATH):
                    block.first[k * _LANES + lane] = paths[jet, a, k]
                    block.second[k * _LANES + lane] = paths[jet, b, k]
                for k in range(4):
                    block.axes[k * _LANES + lane] = axes[jet, k]
                block.places[lane] = place
                lane, place = lane + 1, place + 1
                if lane == _LANES or place == len(out):
                    _solve_block(block)
                    for done in range(lane):
                        for k in range(_N_FEATURES):
                            out[block.places[done], k] = block.features[k * _LANES + done]
                    lane = 0


@inline
def _four(values: Array, start: int, lane: int) -> tuple[float, float, float, float]:
    k = start * _LANES + lane
    return (
        np.float64(values[k]),
        np.float64(values[k + _LANES]),
        np.float64(values[k + 2 * _LANES]),
        np.float64(values[k + 3 * _LANES]),
    )


@inline
def _put_four(values: Array, start: int, lane: int, four: tuple[float, ...]) -> None:
    k = start * _LANES + lane
    values[k], values[k + _LANES], values[k + 2 * _LANES], values[k + 3 * _LANES] = four


@inline
def _path(values: Array, lane: int) -> Path:
    position = _four(values, 0, lane) + _four(values, 4, lane)
    return Path(*position, *_four(values, 8, lane), *_four(values, 12, lane))


class _Point(NamedTuple):
    """A track after some transverse path."""

    arc: float
    position: Vector
    tangent: Vector  # by the transverse path
    var_across: float
    var_z: float


@inline
def _follow(path: Path, arc: float) -> _Point:
    """`helix.point_at`, with series for the sine and cosine."""
    reach = _MAX_TURN / (abs(path.omega) + _MAX_TURN / _MAX_PATH)
    arc = reach if arc > reach else (arc if arc > -reach else -reach)
    turn = path.omega * arc
    q = turn * turn
    sinc = 1.0 + q * (-1 / 6 + q * (1 / 120 - q * (1 / 5040)))
    versine = turn * (0.5 + q * (-1 / 24 + q * (1 / 720 - q * (1 / 40320))))  # over the turn
    ahead, left = arc * sinc, path.across - arc * versine
    cos, sin = 1.0 - turn * versine, turn * sinc
    x, y = ahead * path.cos - left * path.sin, ahead * path.sin + left * path.cos
    from_across, from_z = arc - path.waist_across, arc - path.waist_z
    return _Point(
        arc,
        (x, y, path.z + arc * path.dip),
        (path.cos * cos + path.sin * sin, path.sin * cos - path.cos * sin, path.dip),
        path.var_across + path.slope_across * from_across * from_across,
        path.var_z + path.slope_z * from_z * from_z,
    )


@inline
def _spread(point: _Point, direction: Vector) -> Vector:
    """The covariance of a point's position, times a direction."""
    cos, sin, _ = point.tangent
    left = point.var_across * (cos * direction[1] - sin * direction[0])
    return -sin * left, cos * left, point.var_z * direction[2]


class _Meeting(NamedTuple):
    arc_a: float
    arc_b: float
    position: Vector
    chi2: float
    var_arc: float  # of the first track


@inline
def _meet(a: _Point, b: _Point) -> _Meeting:
    """Move two tangents, as little as their errors allow, until they cross."""
    normal, gap = cross(a.tangent, b.tangent), shifted(b.position, -1.0, a.position)
    give_a = _spread(a, normal)
    give = shifted(give_a, 1.0, _spread(b, normal))
    stiffness, scale = 1.0 / (dot(give, normal) + 1e-40), 1.0 / (dot(normal, normal) + 1e-20)
    pull = dot(gap, normal) * stiffness
    left_over = shifted(gap, -pull, give)
    for_a = cross(b.tangent, normal)
    step_a = dot(left_over, for_a) * scale
    step_b = dot(left_over, cross(a.tangent, normal)) * scale
    variance = dot(for_a, shifted(_spread(a, for_a), 1.0, _spread(b, for_a)))
    shared = dot(for_a, give)
    return _Meeting(
        a.arc + step_a,
        b.arc + step_b,
        shifted(shifted(a.position, pull, give_a), step_a, a.tangent),
        pull * dot(gap, normal),
        (variance - shared * shared * stiffness) * scale * scale,
    )


@inline
def _mass(a: Vector, mass_a: float, b: Vector, mass_b: float) -> float:
    energies = math.sqrt((dot(a, a) + mass_a * mass_a) * (dot(b, b) + mass_b * mass_b))
    return math.sqrt(abs(mass_a * mass_a + mass_b * mass_b + 2.0 * (energies - dot(a, b))))


@inline
def _peak(offset: float) -> float:
    """1 at no offset, falling smoothly to 0, and 0 for NaN."""
    return 1.0 / (1.0 + offset * offset) if abs(offset) < 1e6 else 0.0


@helper
def _solve_block(block: Row) -> None:
    for lane in range(_LANES):
        first, second = _path(block.first, lane), _path(block.second, lane)
        jet = _four(block.axes, 0, lane)
        axis, origin = (jet[0], jet[1], jet[2]), (0.0, 0.0, 0.0)
        # Two more steps follow the tracks' curvature.
        met = _meet(_follow(first, 0.0), _follow(second, 0.0))
        met = _meet(_follow(first, met.arc_a), _follow(second, met.arc_b))
        a, b = _follow(first, met.arc_a), _follow(second, met.arc_b)
        met = _meet(a, b)

        point, along = met.position, dot(met.position, axis)
        arc = 0.5 * (met.arc_a + met.arc_b)
        significance = arc / math.sqrt(abs(met.var_arc) + jet[3])
        p_a, p_b = shifted(origin, first.pt, a.tangent), shifted(origin, second.pt, b.tangent)
        total = shifted(p_a, 1.0, p_b)
        missing_pt = norm(cross(total, point)) / (norm(point) + 1e-9)
        mass = _mass(p_a, PION_MASS, p_b, PION_MASS)
        as_lambda = _mass(p_a, PION_MASS, p_b, PROTON_MASS)  # the second track is the faster one
        is_neutral = 1.0 if first.charge * second.charge < 0.0 else 0.0
        same_vertex = 1.0 if (first.vertex == second.vertex) & (first.vertex >= 0.0) else 0.0
        meets = _peak(met.chi2 * 0.25)
        lesser = min(first.significance, second.significance)
        opening = math.sqrt(abs(1.0 - dot(p_a, p_b) / math.sqrt(dot(p_a, p_a) * dot(p_b, p_b))))

        pair = Pair(
            chi2=squash(met.chi2),
            meets=meets,
            along_jet=squash(along * (1 / (50 * MICRON))),
            off_jet=squash(norm(cross(point, axis)) * (1 / (10 * MICRON))),
            significance=squash(significance),
            decay_likeness=meets * squash(significance) * (1.0 - _peak(lesser * 0.4)),
            radius=squash(math.sqrt(point[0] * point[0] + point[1] * point[1]) * 0.2),
            mass=squash((mass - 2 * PION_MASS) * 4.0),
            opening=squash(opening * 200.0),
            is_neutral=is_neutral,
            pointing=squash(300.0 * missing_pt / norm(total)),
            missing_pt=squash(missing_pt * 20.0),
            near_k_short=is_neutral * _peak((mass - K_SHORT_MASS) * 100.0),
            near_lambda=is_neutral * _peak((as_lambda - LAMBDA_MASS) * 200.0),
            lesser_significance=squash(lesser),
            same_vertex=same_vertex,
        )
        # A loop here would keep the outer one out of the vector units.
        _put_four(block.features, 0, lane, pair[:4])
        _put_four(block.features, 4, lane, pair[4:8])
        _put_four(block.features, 8, lane, pair[8:12])
        _put_four(block.features, 12, lane, pair[12:])
