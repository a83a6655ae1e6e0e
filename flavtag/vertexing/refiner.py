"""The jet vertex refiner (LCFIPlus paper, section 4): at most two vertices in each jet."""

import dataclasses
from typing import NamedTuple

import awkward as ak
import numpy as np

from flavtag._jit import Array, Row, helper, kernel
from flavtag._maths import (
    chi2_probability,
    copy,
    fill,
    flight,
    norm,
    position,
    sort_by_energy,
    within,
)
from flavtag._settings import Settings, as_row
from flavtag.helix import impact, is_displaced
from flavtag.records import flat
from flavtag.records.jets import Jets, pack_jets
from flavtag.records.status import warn_flags
from flavtag.records.tracks import Tracks, pack_for_fits
from flavtag.records.vertices import (
    OK,
    VERTEX,
    Vertices,
    append_vertex,
    empty_vertices,
    is_located,
    pack_primary,
    pack_vertices,
    place,
    span,
    start_list,
    vertex_lists,
)
from flavtag.vertexing.combiner import (
    MAX_JET_VERTEX_TRACKS,
    MAX_JET_VERTICES,
    Pair,
    combine,
    empty_pair,
    optimise,
    set_side,
)
from flavtag.vertexing.fitter import FREE, TOLERANCE, fit
from flavtag.vertexing.pseudo import pseudo_vertex
from flavtag.vertexing.v0 import LOOSE_V0, V0Cuts, v0_species


@dataclasses.dataclass(frozen=True, kw_only=True)
class RefinerSettings(Settings):
    """Cuts of the refiner. Lengths are in mm from the primary vertex."""

    pseudo_vertices: bool = True
    pseudo_min_energy: float = 1.0  # GeV
    pseudo_min_significance: float = 5.0
    pseudo_max_angle: float = 0.5  # rad, from the track to the vertex line
    pseudo_max_miss: float = 0.1  # distance from that line, over distance flown
    min_distance: float = 0.3
    max_distance: float = 30.0  # of a pseudo-vertex
    reject_v0s: bool = True
    loose_v0: V0Cuts = LOOSE_V0
    merge_probability: float = 1e-3  # two vertices that fit as one this well become one
    max_separation: float = 0.1  # mm per GeV of jet energy; a second vertex further on is dropped


def refine_vertices(
    tracks: ak.Array,
    primary: ak.Array,
    vertices: ak.Array,
    jets: ak.Array,
    v0s: ak.Array | None = None,
    settings: RefinerSettings | None = None,
) -> ak.Array:
    """Attach vertices to any `jets` that list their `tracks`, and refine them.

    Return each jet's list of at most two vertices, the nearest first. One with a single track is a
    pseudo-vertex. Tracks of `v0s` make no pseudo-vertex.
    """
    packed = pack_for_fits(tracks)
    packed_jets = pack_jets(jets, packed)
    no_v0s = empty_vertices(len(packed.offsets) - 1, 0, 0)
    refined = refine(
        packed,
        pack_primary(primary, packed),
        pack_vertices(vertices, packed),
        no_v0s if v0s is None else pack_vertices(v0s, packed),
        packed_jets,
        settings or RefinerSettings(),
    )
    warn_flags(packed.status())
    lists = vertex_lists(refined, packed, packed_jets.events())
    return flat.wrap(flat.nest(packed_jets.offsets, lists))


class _Workspace(NamedTuple):
    taken: Array  # for each track, whether it is in any kind of vertex
    in_jet: Array  # for each track, the last jet that held it
    home: Array  # for each vertex, its jet
    share: Array  # and the energy of its tracks in there
    listed: Array
    found: Vertices  # the vertices and pseudo-vertices of one jet
    best: Pair
    pair: Pair
    trials: Array


def refine(
    tracks: Tracks,
    primary: Vertices,
    vertices: Vertices,
    v0s: Vertices,
    jets: Jets,
    settings: RefinerSettings,
) -> Vertices:
    n_jets, most_tracks = len(jets.rows), int(np.diff(tracks.offsets).max(initial=0))
    most_vertices = int(np.diff(vertices.offsets).max(initial=0))
    # Vertices and jets from outside may list a track more than once.
    largest = int(vertices.rows["size"][: vertices.offsets[-1]].max(initial=1))
    room = MAX_JET_VERTICES * largest
    work = _Workspace(
        np.empty(most_tracks, bool),
        np.empty(most_tracks, np.int64),
        np.empty(most_vertices, np.int64),
        np.empty(most_vertices),
        np.empty(max(room, np.diff(jets.tracks.offsets).max(initial=0)), np.int64),
        empty_vertices(1, MAX_JET_VERTICES, room),
        empty_pair(room),
        empty_pair(room),
        np.empty(2, VERTEX),
    )
    out = empty_vertices(n_jets, 2 * n_jets, len(tracks.rows) + len(vertices.members))
    _refine_events(tracks, primary, vertices, v0s, jets, as_row(settings), work, out)
    return out


@kernel
def _refine_events(
    all_tracks: Tracks,
    primaries: Vertices,
    all_vertices: Vertices,
    v0s: Vertices,
    jets: Jets,
    cuts: Row,
    work: _Workspace,
    out: Vertices,
) -> None:
    for event in range(len(jets.offsets) - 1):
        tracks, primary = all_tracks.rows[within(all_tracks.offsets, event)], primaries.rows[event]
        vertices = all_vertices.rows[within(all_vertices.offsets, event)]
        if not is_located(primary):
            vertices = vertices[:0]
        if len(vertices):
            fill(work.taken[: len(tracks)], False)
            _mark_taken(primaries, event, work.taken)
            _mark_taken(all_vertices, event, work.taken)
            _mark_taken(v0s, event, work.taken)
            _attach(tracks, vertices, all_vertices.members, jets, event, work)
        for jet in range(jets.offsets[event], jets.offsets[event + 1]):
            start_list(out, jet)
            found = work.found
            start_list(found, 0)
            n_tracks = 0
            for v in range(len(vertices)):
                if work.home[v] == jet and found.offsets[1] < MAX_JET_VERTICES:
                    n_tracks += vertices[v].size
                    if found.offsets[1] and n_tracks > MAX_JET_VERTEX_TRACKS:
                        break
                    append_vertex(found, 0, vertices[v], all_vertices.members[span(vertices[v])])
            if found.offsets[1] == 0:
                continue
            if cuts.pseudo_vertices:
                own = jets.tracks.indices[within(jets.tracks.offsets, jet)]
                _add_pseudo_vertices(tracks, own, primary, cuts, work)
            size = _reduce_to_two(tracks, primary, work)
            _select(tracks, primary, size, jets.rows[jet].energy, cuts, work, jet, out)


@helper
def _mark_taken(vertices: Vertices, event: int, taken: Array) -> None:
    for v in range(vertices.offsets[event], vertices.offsets[event + 1]):
        members = vertices.members[span(vertices.rows[v])]
        for k in range(len(members)):
            taken[members[k]] = True


@helper
def _attach(
    tracks: Array, vertices: Array, members: Array, jets: Jets, event: int, work: _Workspace
) -> None:
    """Each vertex's home is the jet that holds most of its tracks' energy."""
    fill(work.in_jet[: len(tracks)], -1)
    fill(work.home[: len(vertices)], -1)
    fill(work.share[: len(vertices)], 0.0)
    for jet in range(jets.offsets[event], jets.offsets[event + 1]):
        for k in range(jets.tracks.offsets[jet], jets.tracks.offsets[jet + 1]):
            work.in_jet[jets.tracks.indices[k]] = jet
        for v in range(len(vertices)):
            own, energy = members[span(vertices[v])], 0.0
            for k in range(len(own)):
                if work.in_jet[own[k]] == jet:
                    energy += tracks[own[k]].energy
            if energy > work.share[v] and vertices[v].status == OK:
                work.home[v], work.share[v] = jet, energy


@helper
def _add_pseudo_vertices(
    tracks: Array, own: Array, primary: Row, cuts: Row, work: _Workspace
) -> None:
    size = 0
    for k in range(len(own)):
        track = tracks[own[k]]
        if (
            not work.taken[own[k]]
            and track.usable
            and track.energy >= cuts.pseudo_min_energy
            and is_displaced(impact(track, primary), cuts.pseudo_min_significance)
        ):
            work.listed[size] = own[k]
            size += 1
    sort_by_energy(tracks, work.listed[:size])
    found = work.found
    n_vertices = found.offsets[1]
    for k in range(size):
        for v in range(n_vertices):
            accepted, point = pseudo_vertex(tracks[work.listed[k]], primary, found.rows[v], cuts)
            if accepted and not work.taken[work.listed[k]] and found.offsets[1] < MAX_JET_VERTICES:
                place(work.trials[0], point, OK)
                append_vertex(found, 0, work.trials[0], work.listed[k : k + 1])
                work.taken[work.listed[k]] = True
                break


@helper
def _reduce_to_two(tracks: Array, primary: Row, work: _Workspace) -> int:
    """Leave the jet's one or two vertices in `work.best`, and return their number."""
    found, members = work.found.rows[: work.found.offsets[1]], work.found.members
    if len(found) > 2:
        combine(tracks, found, members, work.best, work.pair, work.trials)
    else:
        for side in range(len(found)):
            set_side(work.best, side, found[side], members[span(found[side])])
    if len(found) > 1:
        optimise(tracks, primary, work.best, work.pair, work.trials)
    return min(len(found), 2)


@helper
def _passes(tracks: Array, members: Array, vertex: Row, primary: Row, cuts: Row) -> bool:
    if len(members) == 1:
        return True
    if norm(flight(vertex, primary)) < cuts.min_distance:
        return False
    return not (cuts.reject_v0s and v0_species(tracks, members, vertex, primary, cuts.loose_v0))


@helper
def _select(
    tracks: Array,
    primary: Row,
    size: int,
    jet_energy: float,
    cuts: Row,
    work: _Workspace,
    jet: int,
    out: Vertices,
) -> None:
    """Drop V0s, merge two vertices that fit as one, and drop a second one that is too far on."""
    vertices, members = work.best.vertices, work.best.members
    near = int(
        size == 2 and norm(flight(vertices[1], primary)) < norm(flight(vertices[0], primary))
    )
    first, first_members = vertices[near], members[near][: vertices[near].size]
    second, second_members = vertices[1 - near], members[1 - near][: vertices[1 - near].size]
    keep_first = _passes(tracks, first_members, first, primary, cuts)
    keep_second = size == 2 and _passes(tracks, second_members, second, primary, cuts)
    if keep_first and keep_second:
        both, merged = work.listed[: first.size + second.size], work.trials[0]
        copy(first_members, both)
        copy(second_members, both[first.size :])
        start = position(first if first.size >= second.size else second)
        fit(tracks, both, start, FREE, TOLERANCE, merged)
        probability = chi2_probability(merged.chi2, merged.ndf)
        if merged.status == OK and probability > cuts.merge_probability:
            first, first_members, keep_second = merged, both, False
        elif norm(flight(second, first)) > cuts.max_separation * jet_energy:
            keep_second = False
    if keep_first:
        sort_by_energy(tracks, first_members)
        append_vertex(out, jet, first, first_members)
    if keep_second:
        sort_by_energy(tracks, second_members)
        append_vertex(out, jet, second, second_members)
