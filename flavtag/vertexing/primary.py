"""The tear-down primary vertex finder (LCFIPlus paper, section 2.2)."""

import dataclasses
import math

import awkward as ak
import numpy as np

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import Vector, inverse, norm, order_by, position, shifted, times, within
from flavtag._settings import Settings, as_row
from flavtag.helix import approach, track_chi2
from flavtag.records import flat
from flavtag.records.beamspot import BeamSpotLike
from flavtag.records.status import Status, warn_flags
from flavtag.records.tracks import MAX_TRACKS, Tracks, pack_for_fits
from flavtag.records.vertices import (
    BEAMSPOT,
    OK,
    SINGULAR,
    TOO_FEW_TRACKS,
    TOO_MANY_TRACKS,
    VERTEX,
    Vertices,
    append_vertex,
    empty_vertices,
    place,
    start_list,
    vertex_fields,
)
from flavtag.vertexing.fitter import (
    TOLERANCE,
    Constraint,
    Linearised,
    accumulate,
    constrained_axes,
    constraint_from,
    constraint_rows,
    fit,
    linearise,
    linearise_constraint,
    moved,
    predict,
)
from flavtag.vertexing.prompt import CROWD, LINE, select_prompt

_DROPPED_ONE_IN = 16  # from a crowd, where one at a time would cost the square of its size
_FAR_BEYOND = 1.5  # times the cut: a rough fit is enough to name such a track
_LINEAR_REACH = 0.1  # mm, within which the tracks' errors hardly change


@dataclasses.dataclass(frozen=True, kw_only=True)
class PrimarySettings(Settings):
    """Cuts of the tear-down finder."""

    max_track_chi2: float = 25.0  # lower frees more heavy-flavour tracks, and more prompt ones
    max_d0: float = 20.0  # mm from the beam line
    max_z0: float = 20.0  # mm beyond 5 beam widths; with no beam spot, from the tracks' median
    min_vertex_hits: int = 1
    select_prompt: bool = True  # with no beam spot, start from the likely prompt tracks, not all


def find_primary(
    tracks: ak.Array, beamspot: BeamSpotLike = None, settings: PrimarySettings | None = None
) -> ak.Array:
    """Fit all of an event's tracks, and drop the worst until the rest agree.

    With no `beamspot` the fit is unconstrained. With fewer than two tracks left the result is the
    beam spot, or a failed vertex; `status` says which.
    """
    packed = pack_for_fits(tracks)
    primary = tear_down(packed, beamspot, settings or PrimarySettings())
    warn_flags(packed.status() | Status.TOO_LARGE * (primary.rows["status"] == TOO_MANY_TRACKS))
    return flat.wrap(flat.records(vertex_fields(primary, packed), "Vertex"))


def tear_down(tracks: Tracks, beamspot: BeamSpotLike, settings: PrimarySettings) -> Vertices:
    n_events = len(tracks.offsets) - 1
    out = empty_vertices(n_events, n_events, len(tracks.rows))
    _tear_down_events(tracks, constraint_rows(beamspot, n_events), as_row(settings), out)
    return out


@kernel
def _tear_down_events(all_tracks: Tracks, constraints: Array, cuts: Row, out: Vertices) -> None:
    vertex = np.empty(1, VERTEX)
    members, order = np.empty(MAX_TRACKS, np.int64), np.empty(MAX_TRACKS, np.int64)
    values, lines = np.empty(MAX_TRACKS), np.empty(MAX_TRACKS, LINE)
    terms = np.empty((CROWD, 10))
    for event in range(len(constraints)):
        tracks = all_tracks.rows[within(all_tracks.offsets, event)]
        beam = constraint_from(constraints[event])
        size = 0
        if len(tracks) > MAX_TRACKS:
            place(vertex[0], beam.point, TOO_MANY_TRACKS)
        else:
            size, start = _preselect(tracks, beam, cuts, members, values, order)
            if cuts.select_prompt and constrained_axes(beam) == 0:
                size, start = select_prompt(tracks, members[:size], start, lines)
            max_chi2 = cuts.max_track_chi2
            size = _tear_down(
                tracks, members[:size], start, beam, max_chi2, values, order, terms, vertex[0]
            )
        start_list(out, event)
        append_vertex(out, event, vertex[0], members[:size])


@helper
def _preselect(
    tracks: Array, beam: Constraint, cuts: Row, members: Array, heights: Array, order: Array
) -> tuple[int, Vector]:
    """List the tracks near the beam. Return their number, and where to start the fit."""
    size = 0
    for t in range(len(tracks)):
        track = tracks[t]
        if track.usable and not 0 <= track.n_vertex_hits < cuts.min_vertex_hits:
            near = approach(track, beam.point)
            if abs(near.across) < cuts.max_d0:
                members[size], heights[size] = t, -near.along_z
                size += 1
    centre, reach = 0.0, cuts.max_z0
    if beam.weight[5] > 0.0:
        reach += 5.0 / math.sqrt(beam.weight[5])
    elif size:
        order_by(heights, order[:size])
        centre = heights[order[size // 2]]
    kept = 0
    for k in range(size):
        if abs(heights[k] - centre) < reach:
            members[kept] = members[k]
            kept += 1
    return kept, (beam.point[0], beam.point[1], beam.point[2] + centre)


@helper
def _tear_down(
    tracks: Array,
    members: Array,
    start: Vector,
    beam: Constraint,
    max_chi2: float,
    chi2s: Array,
    order: Array,
    terms: Array,
    vertex: Row,
) -> int:
    """Return how many tracks stay, and leave them at the front of `members`."""
    size = len(members)
    while size >= 2:
        if size <= CROWD:
            size, start = _drop_far(tracks, members[:size], start, beam, max_chi2, terms)
        fit(tracks, members[:size], start, beam, 1e3 * TOLERANCE, vertex)
        if vertex.worst_chi2 < _FAR_BEYOND * max_chi2:
            fit(tracks, members[:size], position(vertex), beam, TOLERANCE, vertex)
        if vertex.status == SINGULAR:
            break
        if vertex.worst_chi2 <= max_chi2:
            vertex.status = OK
            return size
        if size > CROWD:
            start = position(vertex)
            size = _drop_worst(tracks, members[:size], start, max_chi2, chi2s, order)
            continue
        start = predict(tracks[members[vertex.worst]], vertex, -1.0)[0]
        size -= 1
        for k in range(vertex.worst, size):
            members[k] = members[k + 1]
    place(vertex, beam.point, TOO_FEW_TRACKS)
    if constrained_axes(beam) == 3:
        vertex.status = BEAMSPOT
        for k in (0, 2, 5):
            vertex.cov[k] = 1.0 / beam.weight[k]
    return 0


@helper
def _drop_far(
    tracks: Array, members: Array, point: Vector, beam: Constraint, max_chi2: float, terms: Array
) -> tuple[int, Vector]:
    """Drop the worst track while it is far beyond the cut, with each track linearised only once.

    Return how many stay, at least two, and where to start their fit.
    """
    size, total = len(members), linearise_constraint(beam, point)
    for k in range(size):
        term = linearise(tracks[members[k]], point)
        total = accumulate(total, 1.0, term)
        _store(term, terms[k])
    while True:
        cov, regular = inverse(total.hessian)
        shift = shifted((0.0, 0.0, 0.0), -1.0, times(cov, total.gradient))
        # Along z a track's chi2 is exactly quadratic.
        if not (regular and norm((shift[0], shift[1], 0.0)) < _LINEAR_REACH):
            return size, point
        worst, worst_chi2 = -1, _FAR_BEYOND * max_chi2
        for k in range(size):
            chi2 = moved(_stored(terms[k]), shift).chi2
            if chi2 > worst_chi2:
                worst, worst_chi2 = k, chi2
        if worst < 0 or size == 2:
            return size, shifted(point, 1.0, shift)
        total, size = accumulate(total, -1.0, _stored(terms[worst])), size - 1
        for k in range(worst, size):
            members[k] = members[k + 1]
            _store(_stored(terms[k + 1]), terms[k])


@inline
def _store(term: Linearised, row: Array) -> None:
    row[0], (row[1], row[2], row[3]) = term.chi2, term.gradient
    row[4], row[5], row[6], row[7], row[8], row[9] = term.hessian


@inline
def _stored(row: Array) -> Linearised:
    hessian = (row[4], row[5], row[6], row[7], row[8], row[9])
    return Linearised(row[0], (row[1], row[2], row[3]), hessian)


@helper
def _drop_worst(
    tracks: Array, members: Array, point: Vector, max_chi2: float, chi2s: Array, order: Array
) -> int:
    """Drop a share of the tracks at once, but none within the cut. Return how many stay."""
    for k in range(len(members)):
        chi2s[k] = track_chi2(tracks[members[k]], point)
    order_by(chi2s, order[: len(members)])
    members[order[len(members) - 1]] = -1
    for rank in range(len(members) - len(members) // _DROPPED_ONE_IN, len(members)):
        if chi2s[order[rank]] > max_chi2:
            members[order[rank]] = -1
    kept = 0
    for k in range(len(members)):
        members[kept] = members[k]
        kept += members[k] >= 0
    return kept
