"""The secondary vertex tagger's vertices (D0 paper, section VI and Table 1)."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import awkward as ak
import numpy as np
from awkward.contents import Content

from flavtag._jit import Array, Row, helper, kernel
from flavtag._maths import dot, flight, norm, sort_by_energy, summed, unit, variance_along, within
from flavtag._settings import Settings, as_row
from flavtag.helix import impact
from flavtag.records import flat
from flavtag.records.jets import Jets, Links, pack_jets
from flavtag.records.status import Status, warn_flags
from flavtag.records.tracks import Tracks, pack_for_fits
from flavtag.records.vertices import (
    OK,
    VERTEX,
    Vertices,
    append_vertex,
    empty_vertices,
    is_located,
    pack_primary,
    start_list,
    vertex_fields,
)
from flavtag.vertexing.buildup import MAX_PAIRS
from flavtag.vertexing.fitter import FREE, TOLERANCE, fit, fit_afresh, predict

MAX_JET_TRACKS = 60  # the hardest are used; a 1 TeV jet has about half as many
_NOT_FITTED = -1


@dataclasses.dataclass(frozen=True, kw_only=True)
class SvtSettings(Settings):
    """One configuration. The first four are Table 1's cuts; the others are flavtag's."""

    min_pt: float = 0.5  # GeV, of a track
    max_chi2: float = 15.0  # of the vertex, per degree of freedom
    min_d0_significance: float = 0.0  # of a track, in size
    min_decay_significance: float = 0.0  # of the vertex's transverse distance, in size
    max_track_chi2: float = 1e9  # of a track's own fit, per degree of freedom
    min_vertex_hits: int = 2
    max_d0: float = 1.5  # mm
    max_chi2_increase: float = 15.0  # for a track to join
    max_distance: float = 26.0  # mm, transverse
    min_collinearity: float = 0.9  # the cosine, in size, from the flight to the momentum


def _table_1(min_pt: float, max_chi2: float, d0: float, decay: float) -> SvtSettings:
    return SvtSettings(
        min_pt=min_pt, max_chi2=max_chi2, min_d0_significance=d0, min_decay_significance=decay
    )


SVT1 = _table_1(0.5, 15.0, 0.0, 0.0)
SVT2 = _table_1(0.5, 15.0, 1.5, 0.0)
SVT3 = _table_1(0.5, 10.0, 3.0, 5.0)
SVT4 = _table_1(1.0, 10.0, 3.0, 5.0)
SVT5 = _table_1(1.0, 3.0, 3.5, 7.0)


def find_jet_vertices(
    tracks: ak.Array, primary: ak.Array, jets: ak.Array, settings: SvtSettings = SVT3
) -> ak.Array:
    """Build vertices from the `tracks` that each jet lists.

    A vertex's `lxy` and `lxy_significance` are negative if it lies behind the primary vertex.
    """
    packed = pack_for_fits(tracks)
    packed_jets = pack_jets(jets, packed)
    quality = fit_quality(flat.Collection(tracks, "tracks"))
    too_large = has_too_many_pairs(packed_jets)
    to_fit = without_tracks(packed_jets, too_large)
    (found,) = svt_vertices(packed, quality, pack_primary(primary, packed), to_fit, [settings])
    warn_flags(packed.status() | Status.TOO_LARGE * too_large)
    return flat.wrap(flat.nest(packed_jets.offsets, found.lists(packed, packed_jets)))


def has_too_many_pairs(jets: Jets) -> Array:
    """The events that are past the limit, with the pairs of tracks in all their jets together."""
    sizes = np.diff(jets.tracks.offsets).clip(max=MAX_JET_TRACKS)
    return np.diff(flat.offsets_from(sizes * (sizes - 1) // 2)[jets.offsets]) > MAX_PAIRS


def without_tracks(jets: Jets, events: Array) -> Jets:
    """The same jets, with no tracks in those of the events in a mask."""
    if not events.any():
        return jets
    offsets, indices = jets.tracks
    keep = np.repeat(~events[jets.events()], np.diff(offsets))
    return jets._replace(tracks=Links(flat.selected_offsets(offsets, keep), indices[keep]))


def fit_quality(tracks: flat.Columns) -> Array:
    """Each track's own chi2 per degree of freedom, or 0 if it is unknown."""
    ndf = tracks.optional("ndf", np.float64, -1)
    return np.where(ndf > 0, tracks.optional("chi2", np.float64, 0) / ndf.clip(min=1), 0.0)


class SvtVertices(NamedTuple):
    """One list for each jet."""

    vertices: Vertices
    lxy: Array
    significance: Array

    def only(self, keep: Array, offsets: Array) -> SvtVertices:
        vertices = Vertices(offsets, self.vertices.rows[: len(keep)][keep], self.vertices.members)
        return SvtVertices(
            vertices, self.lxy[: len(keep)][keep], self.significance[: len(keep)][keep]
        )

    def ahead(self) -> SvtVertices:
        return self.only(self.lxy > 0, flat.selected_offsets(self.vertices.offsets, self.lxy > 0))

    def lists(self, tracks: Tracks, jets: Jets) -> Content:
        fields = vertex_fields(self.vertices, tracks, jets.events())
        fields |= {"lxy": self.lxy, "lxy_significance": self.significance}
        return flat.nest(self.vertices.offsets, flat.records(fields, "Vertex"))


def svt_vertices(
    tracks: Tracks, quality: Array, primary: Vertices, jets: Jets, settings: Sequence[SvtSettings]
) -> list[SvtVertices]:
    """The vertices of several configurations, which share their fits of pairs."""
    n, n_links = len(settings), int(jets.tracks.offsets[-1])
    room = n * (n_links // 2)
    out = SvtVertices(
        empty_vertices(n * len(jets.rows), room, n * n_links), np.empty(room), np.empty(room)
    )
    _find_in_events(
        tracks, quality, primary.rows, jets, np.array([as_row(s) for s in settings]), out
    )
    counts = np.diff(out.vertices.offsets)
    configuration = flat.parents(out.vertices.offsets) % n
    return [out.only(configuration == c, flat.offsets_from(counts[c::n])) for c in range(n)]


class _Jet(NamedTuple):
    tracks: Array  # the event's
    own: Array  # the jet's, hardest first
    free: Array  # for each of those, whether it may still join a vertex
    pairs: Array  # their fits, made when first needed
    ranks: Array  # and each one's size of lxy significance, or -1 if it is no seed


@kernel
def _find_in_events(
    all_tracks: Tracks,
    quality: Array,
    primaries: Array,
    jets: Jets,
    all_cuts: Array,
    out: SvtVertices,
) -> None:
    size = MAX_JET_TRACKS
    pairs, ranks, trial = (
        np.empty((size, size), VERTEX),
        np.empty((size, size)),
        np.empty(2, VERTEX),
    )
    free, members, d0 = np.empty(size, np.bool_), np.empty(size, np.int64), np.empty((2, size))
    listed = np.empty(len(jets.tracks.indices), np.int64)
    for event in range(len(primaries)):
        rows, primary = within(all_tracks.offsets, event), primaries[event]
        tracks = all_tracks.rows[rows]
        for jet in range(jets.offsets[event], jets.offsets[event + 1]):
            n = 0
            for k in range(jets.tracks.offsets[jet], jets.tracks.offsets[jet + 1]):
                if tracks[jets.tracks.indices[k]].usable and is_located(primary):
                    listed[n], n = jets.tracks.indices[k], n + 1
            sort_by_energy(tracks, listed[:n])
            work = _Jet(tracks, listed[: min(n, size)], free, pairs, ranks)
            for j in range(len(work.own)):
                ip = impact(tracks[work.own[j]], primary)
                d0[0, j], d0[1, j] = abs(ip.d0), abs(ip.d0_significance)
                for i in range(j):
                    pairs[j, i].status = _NOT_FITTED
            for c in range(len(all_cuts)):
                cuts, group = all_cuts[c], jet * len(all_cuts) + c
                for j in range(len(work.own)):
                    track = tracks[work.own[j]]
                    free[j] = (
                        track.pt > cuts.min_pt
                        and d0[0, j] < cuts.max_d0
                        and d0[1, j] >= cuts.min_d0_significance
                        and quality[rows.start + work.own[j]] < cuts.max_track_chi2
                        and not 0 <= track.n_vertex_hits < cuts.min_vertex_hits
                    )
                start_list(out.vertices, group)
                _rank_pairs(work, primary, cuts, members)
                _build(work, primary, cuts, members, trial, group, out)


@helper
def _decay(
    tracks: Array, members: Array, vertex: Row, primary: Row, cuts: Row
) -> tuple[bool, float, float]:
    """Whether a vertex passes all cuts but that on significance; its lxy, and significance."""
    x, y, _ = flight(vertex, primary)
    px, py, _, _ = summed(tracks, members)
    line = unit((x, y, 0.0))
    collinearity = dot(line, unit((px, py, 0.0)))
    lxy = math.copysign(norm((x, y, 0.0)), collinearity)
    passes = (
        vertex.status == OK
        and vertex.chi2 < cuts.max_chi2 * vertex.ndf
        and abs(lxy) < cuts.max_distance
        and abs(collinearity) > cuts.min_collinearity
    )
    return (
        passes,
        lxy,
        lxy / math.sqrt(variance_along(vertex, line) + variance_along(primary, line)),
    )


@helper
def _rank_pairs(jet: _Jet, primary: Row, cuts: Row, members: Array) -> None:
    for j in range(len(jet.own)):
        for i in range(j if jet.free[j] else 0):
            if jet.free[i]:
                members[0], members[1] = jet.own[i], jet.own[j]
                if jet.pairs[j, i].status == _NOT_FITTED:
                    fit_afresh(jet.tracks, members[:2], jet.pairs[j, i])
                passes, _, significance = _decay(
                    jet.tracks, members[:2], jet.pairs[j, i], primary, cuts
                )
                jet.ranks[j, i] = abs(significance) if passes else -1.0


@helper
def _build(
    jet: _Jet, primary: Row, cuts: Row, members: Array, trial: Array, group: int, out: SvtVertices
) -> None:
    """Grow the most significant free pair, again and again. Nothing here looks at the sign."""
    while True:
        first, second, best = -1, -1, 0.0
        for j in range(len(jet.own)):
            for i in range(j if jet.free[j] else 0):
                if jet.free[i] and jet.ranks[j, i] > best:
                    first, second, best = i, j, jet.ranks[j, i]
        if first < 0:
            return
        jet.free[first] = jet.free[second] = False
        members[0], members[1] = jet.own[first], jet.own[second]
        trial[0] = jet.pairs[second, first]
        size = _grow(jet, primary, cuts, members, trial)
        _, lxy, significance = _decay(jet.tracks, members[:size], trial[0], primary, cuts)
        if abs(significance) > cuts.min_decay_significance:
            slot = out.vertices.offsets[group + 1]
            out.lxy[slot], out.significance[slot] = lxy, significance
            sort_by_energy(jet.tracks, members[:size])
            append_vertex(out.vertices, group, trial[0], members[:size])


@helper
def _grow(jet: _Jet, primary: Row, cuts: Row, members: Array, trial: Array) -> int:
    """Add to `trial[0]` the track that raises chi2 least, while the result passes the cuts."""
    size = 2
    while True:
        chosen, start, least = -1, (0.0, 0.0, 0.0), cuts.max_chi2_increase
        for k in range(len(jet.own)):
            if jet.free[k]:
                point, increase = predict(jet.tracks[jet.own[k]], trial[0], 1.0)
                if increase < least:
                    chosen, start, least = k, point, increase
        if chosen < 0:
            return size
        members[size] = jet.own[chosen]
        fit(jet.tracks, members[: size + 1], start, FREE, 100 * TOLERANCE, trial[1])
        passes = _decay(jet.tracks, members[: size + 1], trial[1], primary, cuts)[0]
        if not passes or trial[1].chi2 - trial[0].chi2 >= cuts.max_chi2_increase:
            return size
        trial[0] = trial[1]
        jet.free[chosen], size = False, size + 1
