"""Sharing the tracks of a jet's vertices between two of them (section 4)."""

import math
from typing import NamedTuple

import numpy as np

from flavtag._jit import Array, Row, helper
from flavtag._maths import copy, norm, position, shifted
from flavtag.helix import track_chi2
from flavtag.records.vertices import OK, VERTEX, adopt_fit, place, span
from flavtag.vertexing.fitter import FREE, TOLERANCE, fit, fit_afresh, predict
from flavtag.vertexing.pseudo import nearest_to_line

# A jet with more vertices, or more tracks in them, keeps its first ones. The cost grows as the
# square of each.
MAX_JET_VERTICES, MAX_JET_VERTEX_TRACKS = 16, 64
_OPTIMISATION_PASSES = 3
# Within this many mm of a vertex, a first-order chi2 is not that many times too high.
_LINEAR_REACH, _HOPELESS = 0.5, 2.0


class Pair(NamedTuple):
    """Two vertices. The tracks of vertex i are members[i, : vertices[i].size]."""

    vertices: Array
    members: Array


def empty_pair(capacity: int) -> Pair:
    return Pair(np.zeros(2, VERTEX), np.empty((2, capacity + 1), np.int64))


@helper
def set_side(pair: Pair, side: int, vertex: Row, members: Array) -> None:
    adopt_fit(pair.vertices[side], vertex)
    pair.vertices[side].size = len(members)
    copy(members, pair.members[side])


@helper
def _copy_pair(source: Pair, target: Pair) -> None:
    for side in range(2):
        vertex = source.vertices[side]
        set_side(target, side, vertex, source.members[side][: vertex.size])


@helper
def _total_chi2(pair: Pair) -> float:
    a, b = pair.vertices[0], pair.vertices[1]
    return float(a.chi2 + b.chi2) if a.status == OK and b.status == OK else math.inf


@helper
def _try_track(tracks: Array, track: int, pair: Pair, side: int, rival: float, trial: Row) -> float:
    """Fit one side with a track more, into `trial`. Return that track's chi2.

    It is infinite, and nothing is fitted, if it cannot come near the `rival` chi2.
    """
    vertex, members = pair.vertices[side], pair.members[side]
    members[vertex.size] = track
    if vertex.size == 1:
        fit_afresh(tracks, members[:2], trial)
    else:
        start, _ = predict(tracks[track], vertex, 1.0)
        is_linear = norm(shifted(start, -1.0, position(vertex))) < _LINEAR_REACH
        if is_linear and track_chi2(tracks[track], start) > _HOPELESS * (rival + 1.0):
            return math.inf
        fit(tracks, members[: vertex.size + 1], position(vertex), FREE, TOLERANCE, trial)
    return track_chi2(tracks[track], position(trial)) if trial.status == OK else math.inf


@helper
def combine(
    tracks: Array, vertices: Array, members: Array, best: Pair, pair: Pair, trials: Array
) -> None:
    """Try each two vertices as seeds for all the tracks, and leave the lowest chi2 in `best`."""
    lowest = math.inf
    for side in range(2):
        set_side(best, side, vertices[side], members[span(vertices[side])])
    for second in range(len(vertices)):
        for first in range(second):
            set_side(pair, 0, vertices[first], members[span(vertices[first])])
            set_side(pair, 1, vertices[second], members[span(vertices[second])])
            for v in range(len(vertices)):
                others = members[span(vertices[v])]
                for k in range(0 if v in (first, second) else len(others)):
                    if _total_chi2(pair) >= lowest:
                        break  # more tracks can only raise it
                    to_first = _try_track(tracks, others[k], pair, 0, math.inf, trials[0])
                    to_second = _try_track(tracks, others[k], pair, 1, to_first, trials[1])
                    side = int(to_second < to_first)
                    adopt_fit(pair.vertices[side], trials[side])
                    pair.vertices[side].size += 1
            if _total_chi2(pair) < lowest:
                lowest = _total_chi2(pair)
                _copy_pair(pair, best)


@helper
def optimise(tracks: Array, primary: Row, best: Pair, pair: Pair, trials: Array) -> None:
    """Move tracks to the other vertex of `best` where they fit it better."""
    for _ in range(_OPTIMISATION_PASSES):
        _copy_pair(best, pair)
        for side in range(2):
            own, other = pair.vertices[side], pair.vertices[1 - side]
            for k in range(best.vertices[side].size):
                track = best.members[side, k]
                if own.size == 1:
                    continue
                here = track_chi2(tracks[track], position(own))
                if _try_track(tracks, track, pair, 1 - side, here, trials[0]) < here:
                    adopt_fit(other, trials[0])
                    other.size += 1
                    _remove_track(tracks, track, pair.members[side], own, other, primary)
        if not _total_chi2(pair) < _total_chi2(best) - 100 * TOLERANCE:
            return
        _copy_pair(pair, best)


@helper
def _remove_track(
    tracks: Array, track: int, members: Array, vertex: Row, other: Row, primary: Row
) -> None:
    kept = 0
    for k in range(vertex.size):
        members[kept] = members[k]
        kept += members[k] != track
    vertex.size = kept
    if kept == 1:
        place(vertex, nearest_to_line(tracks[members[0]], primary, other), OK)
    else:
        fit(tracks, members[:kept], position(vertex), FREE, TOLERANCE, vertex)
