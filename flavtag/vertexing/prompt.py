"""Choosing the tracks from which a primary fit starts when no beam spot holds it in place.

Left to itself the tear-down follows the most precise tracks, and in a b jet those come from the
decay. Here each track is instead weighed between being prompt and coming from a decay ahead of the
point, while an error added to all tracks shrinks to nothing. The constants below were chosen on
flavtag's own simulation of Z decays.
"""

import math

import numpy as np

from flavtag._jit import Array, Row, helper, inline
from flavtag._maths import (
    Vector,
    dot,
    inverse,
    momentum,
    norm,
    shifted,
    sort_by_energy,
    times,
    unit,
)
from flavtag.helix import residual

CROWD = 500  # tracks; far more than an e+e- collision has
_FIRST_BLUR = 1.0  # mm, halved at each step
_N_STEPS = 8
_TAIL = 12.0  # degrees of freedom of a prompt track's Student distribution
_DECAY_MISS = 0.06  # mm: the scale of a decay track's impact parameter
_BACKWARD_SHARE = 0.01  # of decay tracks, whose impact parameter has no preferred side
_PROMPT_SHARE, _HARD_TRACK = 0.9, 10.0  # the prior, which halves for a track of that many GeV
_JET_COS = 0.9  # tracks this near in angle stand in for the jet
_AXIS_ERROR = 0.03  # rad

# A track as a straight line: its two distances from the start, at right angles to it.
LINE = np.dtype(
    [
        *((name, "f8") for name in ("across", "above", "var_across", "var_above", "prior")),
        *((name, "f8") for name in ("jet_across", "jet_above")),  # the way to its jet's axis
        ("left", "f8", (3,)),  # the directions of the two distances
        ("up", "f8", (3,)),
    ]
)


@helper
def select_prompt(tracks: Array, members: Array, start: Vector, lines: Array) -> tuple[int, Vector]:
    """Move the likely prompt tracks to the front of `members`. Return their number, and a point."""
    if len(members) > CROWD:
        sort_by_energy(tracks, members)  # only the hardest stand in for the jets
    for k in range(len(members)):
        _straighten(tracks, members, k, start, lines[k])
    shift, blur = (0.0, 0.0, 0.0), _FIRST_BLUR
    for _ in range(_N_STEPS):
        # A weak pull to stay put keeps the step finite where the tracks are parallel.
        diagonal, mixed, gradient = (0.01, 0.01, 0.01), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
        for k in range(len(members)):
            line = lines[k]
            across, above, _, weight_across, weight_above = _weigh(line, shift, blur)
            for distance, weight, (x, y, z) in (
                (across, weight_across, _vector(line.left)),
                (above, weight_above, _vector(line.up)),
            ):
                gradient = shifted(gradient, weight * distance, (x, y, z))
                diagonal = shifted(diagonal, weight, (x * x, y * y, z * z))
                mixed = shifted(mixed, weight, (x * y, x * z, y * z))
        cov, _ = inverse((diagonal[0], mixed[0], diagonal[1], mixed[1], mixed[2], diagonal[2]))
        shift, blur = shifted(shift, -1.0, times(cov, gradient)), 0.5 * blur
    size = 0
    for k in range(len(members)):
        if _weigh(lines[k], shift, 0.0)[2] > 0.5:
            members[size], members[k] = members[k], members[size]
            size += 1
    return (size, shifted(start, 1.0, shift)) if size >= 2 else (len(members), start)


@inline
def _vector(values: Array) -> Vector:
    return values[0], values[1], values[2]


@inline
def _straighten(tracks: Array, members: Array, k: int, start: Vector, line: Row) -> None:
    track = tracks[members[k]]
    direction, jet = unit(momentum(track)), (0.0, 0.0, 0.0)
    for j in range(min(len(members), CROWD)):
        other = tracks[members[j]]
        is_near = dot(direction, momentum(other)) > _JET_COS * other.energy
        jet = shifted(jet, 1.0 if is_near or j == k else 0.0, momentum(other))
    jet = shifted(jet, 1.0 if k >= CROWD else 0.0, momentum(track))
    r = residual(track, start)
    sin_theta = 1.0 / math.sqrt(1.0 + track.tan_lambda**2)
    line.across, line.var_across = r.across, r.var_across
    line.above, line.var_above = r.along_z * sin_theta, r.var_z * sin_theta**2
    for axis in range(3):
        line.left[axis], line.up[axis] = r.gradient_across[axis], r.gradient_z[axis] * sin_theta
    side = (dot(_vector(line.left), unit(jet)), dot(_vector(line.up), unit(jet)), _AXIS_ERROR)
    line.jet_across, line.jet_above = side[0] / norm(side), side[1] / norm(side)
    line.prior = _PROMPT_SHARE / (1.0 + track.energy / _HARD_TRACK)


@inline
def _weigh(line: Row, shift: Vector, blur: float) -> tuple[float, float, float, float, float]:
    """The two distances, the probability of being prompt, and the distances' weights in the fit.

    Divisions are most of the cost, so fractions are brought to a common denominator.
    """
    across = line.across + dot(_vector(line.left), shift)
    above = line.above + dot(_vector(line.up), shift)
    var_across, var_above = line.var_across + blur * blur, line.var_above + blur * blur
    precision = 1.0 / (var_across * var_above)
    chi2 = (across * across * var_above + above * above * var_across) * precision
    robust = _TAIL / (_TAIL + chi2)  # Student's weight
    as_prompt = line.prior * robust**7 * math.sqrt(precision)  # 7 is _TAIL / 2 + 1
    miss = math.sqrt(across * across + above * above + var_across + var_above)
    # `miss` where the track crosses its jet's axis ahead of the point, and minus that behind it.
    ahead = -(across * line.jet_across + above * line.jet_above)
    side = (1.0 - _BACKWARD_SHARE) / 1.5 * (miss + ahead) ** 2 + _BACKWARD_SHARE * miss**2
    as_decay = (1.0 - line.prior) * side * _DECAY_MISS
    as_prompt *= miss**3 * (_DECAY_MISS + miss) ** 2  # the denominator of `as_decay`
    prompt = as_prompt / (as_prompt + as_decay)
    weight = prompt * robust * precision
    return across, above, prompt, weight * var_above, weight * var_across
