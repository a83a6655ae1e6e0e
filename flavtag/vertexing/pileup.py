"""Every collision of a bunch crossing, and the hard one among them (D0 paper, section IV.2)."""

import dataclasses
import math
from typing import NamedTuple

import awkward as ak
import numpy as np
from awkward.contents import Content

from flavtag._jit import Array, Row, helper, kernel
from flavtag._maths import Vector, chi2_probability, inverse, order_by, shifted, times, within
from flavtag._settings import Settings, as_row
from flavtag.helix import residual
from flavtag.records import flat
from flavtag.records.beamspot import BeamSpotLike
from flavtag.records.status import Status, warn_flags
from flavtag.records.tracks import MAX_TRACKS, Tracks, pack_for_fits
from flavtag.records.vertices import (
    OK,
    TOO_FEW_TRACKS,
    TOO_MANY_TRACKS,
    VERTEX,
    Vertices,
    append_vertex,
    empty_vertices,
    place,
    span,
    start_list,
    vertex_fields,
)
from flavtag.vertexing.adaptive import adapt
from flavtag.vertexing.fitter import (
    Constraint,
    constraint_from,
    constraint_rows,
    fit,
)
from flavtag.vertexing.zclusters import CLUSTER, POINT, cluster_in_z


@dataclasses.dataclass(frozen=True, kw_only=True)
class PileupSettings(Settings):
    """Cuts of the finder. `min_pt` and `max_z_gap` are the paper's; the others are flavtag's."""

    min_pt: float = 0.5  # GeV
    min_vertex_hits: int = 2
    max_d0_significance: float = 4.0  # to the beam line
    unknown_beam_width: float = 0.03  # mm, allowed for in that cut when there is no beam spot
    max_z_gap: float = 20.0  # mm from a track to its vertex; within it, the errors decide
    max_track_chi2: float = 9.0  # at which a track's weight is a half
    temperature: float = 1.0  # of the adaptive fit; higher makes the weights fall more gently
    min_separation: float = 3.0  # sigmas between two vertices; lower splits more of them
    # The share of minimum-bias tracks above pT falls as (1 + pT / scale) ^ -power.
    minimum_bias_scale: float = 1.5
    minimum_bias_power: float = 5.0


class Crossing(NamedTuple):
    """What the finder gives, as tables."""

    primary: Vertices
    pileup: Vertices
    primary_probability: Array
    pileup_probability: Array

    def fields(self, tracks: Tracks) -> dict[str, Content]:
        def vertices(table: Vertices, probability: Array) -> Content:
            more = {"minimum_bias_probability": probability[: table.offsets[-1]]}
            return flat.records(vertex_fields(table, tracks) | more, "Vertex")

        return {
            "primary": vertices(self.primary, self.primary_probability),
            "pileup": flat.nest(
                self.pileup.offsets, vertices(self.pileup, self.pileup_probability)
            ),
        }

    def status(self) -> Array:
        status = self.primary.rows["status"]
        flags = [Status.TOO_LARGE, Status.NO_PRIMARY]
        return np.select([status == TOO_MANY_TRACKS, status != OK], flags).astype(np.int16)


def find_collisions(
    tracks: ak.Array, beamspot: BeamSpotLike = None, settings: PileupSettings | None = None
) -> ak.Array:
    """Cluster tracks in z, fit each cluster, and refit it adaptively.

    Each event gets `primary`, the vertex least like a minimum-bias collision, and `pileup`, the
    others, in the same order. With no `beamspot` the fits are unconstrained.
    """
    packed = pack_for_fits(tracks)
    found = find_crossing(packed, beamspot, settings or PileupSettings())
    warn_flags(found.status() | packed.status())
    return flat.wrap(flat.records(found.fields(packed)))


def find_crossing(tracks: Tracks, beamspot: BeamSpotLike, settings: PileupSettings) -> Crossing:
    n_events, n_tracks = len(tracks.offsets) - 1, len(tracks.rows)
    out = Crossing(
        empty_vertices(n_events, n_events, n_tracks),
        empty_vertices(n_events, n_tracks // 2, n_tracks),
        np.ones(n_events),
        np.empty(n_tracks // 2),
    )
    found = empty_vertices(1, MAX_TRACKS, MAX_TRACKS)
    _find_in_events(tracks, constraint_rows(beamspot, n_events), as_row(settings), found, out)
    return out


@kernel
def _find_in_events(
    all_tracks: Tracks, constraints: Array, cuts: Row, found: Vertices, out: Crossing
) -> None:
    all_points, clusters = np.empty(MAX_TRACKS, POINT), np.empty(MAX_TRACKS, CLUSTER)
    indices, values = np.empty((2, MAX_TRACKS), np.int64), np.empty((2, MAX_TRACKS))
    vertex = np.empty(1, VERTEX)
    for event in range(len(constraints)):
        tracks = all_tracks.rows[within(all_tracks.offsets, event)]
        beam = constraint_from(constraints[event])
        start_list(out.primary, event)
        start_list(out.pileup, event)
        start_list(found, 0)
        if len(tracks) <= MAX_TRACKS:
            size, line = _project(tracks, beam, cuts, indices, values, all_points)
            points = all_points[:size]
            for c in range(cluster_in_z(points, clusters, values, cuts)):
                start = (line[0], line[1], clusters[c].z)
                _fit_cluster(tracks, points, c, start, beam, cuts, indices[0], vertex[0], found)
        n_found = found.offsets[1]
        if n_found == 0:
            status = TOO_FEW_TRACKS if len(tracks) <= MAX_TRACKS else TOO_MANY_TRACKS
            place(vertex[0], beam.point, status)
            append_vertex(out.primary, event, vertex[0], found.members[:0])
        for v in range(n_found):
            values[0, v], values[1, v] = _softness(tracks, found.members[span(found.rows[v])], cuts)
        order_by(values[0], indices[0][:n_found])
        for rank in range(n_found):
            v = indices[0, rank]
            if rank == 0:
                out.primary_probability[event] = values[1, v]
            else:
                out.pileup_probability[out.pileup.offsets[event + 1]] = values[1, v]
            members = found.members[span(found.rows[v])]
            append_vertex(out.pileup if rank else out.primary, event, found.rows[v], members)


@helper
def _beam_line(tracks: Array, members: Array) -> Vector:
    """Where most tracks pass, seen along the beam: a robust fit that starts out blurred."""
    point, blur = (0.0, 0.0, 0.0), 1.0
    for _ in range(5):
        xx, xy, yy, gradient = 1.0, 0.0, 1.0, (0.0, 0.0, 0.0)
        for k in range(len(members)):
            r = residual(tracks[members[k]], point)
            x, y, _ = r.gradient_across
            weight = 1.0 / (r.var_across + blur * blur + r.across**2)
            xx, xy, yy = xx + weight * x * x, xy + weight * x * y, yy + weight * y * y
            gradient = shifted(gradient, weight * r.across, r.gradient_across)
        cov, _ = inverse((xx, xy, yy, 0.0, 0.0, 1.0))
        point, blur = shifted(point, -1.0, times(cov, gradient)), blur / 3.0
    return point


@helper
def _project(
    tracks: Array, beam: Constraint, cuts: Row, indices: Array, values: Array, points: Array
) -> tuple[int, Vector]:
    """Fill `points` with the tracks that reach the beam line. Return how many, and that line."""
    listed, size = indices[0], 0
    for t in range(len(tracks)):
        track = tracks[t]
        if (
            track.usable
            and track.pt > cuts.min_pt
            and not 0 <= track.n_vertex_hits < cuts.min_vertex_hits
        ):
            listed[size], size = t, size + 1
    line, width = (beam.point[0], beam.point[1], 0.0), cuts.unknown_beam_width**2
    if beam.weight[0] > 0.0 and beam.weight[2] > 0.0:
        width = 0.5 / beam.weight[0] + 0.5 / beam.weight[2]
    else:
        line = _beam_line(tracks, listed[:size])
    kept = 0
    for k in range(size):
        track = tracks[listed[k]]
        r = residual(track, line)
        if r.across**2 < cuts.max_d0_significance**2 * (r.var_across + width):
            values[0, kept], values[1, kept] = -r.along_z, r.var_z + width * track.tan_lambda**2
            listed[kept], kept = listed[k], kept + 1
    order_by(values[0], indices[1][:kept])
    for k in range(kept):
        source = indices[1, k]
        points[k].z, points[k].weight = values[0, source], 1.0 / values[1, source]
        points[k].track = listed[source]
    return kept, line


@helper
def _fit_cluster(
    tracks: Array,
    points: Array,
    cluster: int,
    start: Vector,
    beam: Constraint,
    cuts: Row,
    members: Array,
    vertex: Row,
    found: Vertices,
) -> None:
    size = 0
    for k in range(len(points)):
        if points[k].cluster == cluster:
            members[size], size = points[k].track, size + 1
    if size >= 2:
        fit(tracks, members[:size], start, beam, 0.1, vertex)  # rough: the adaptive fit follows
        size = adapt(tracks, members[:size], beam, cuts.max_track_chi2, cuts.temperature, vertex)
    if size >= 2:
        append_vertex(found, 0, vertex, members[:size])


@helper
def _softness(tracks: Array, members: Array, cuts: Row) -> tuple[float, float]:
    """A rank that rises with the minimum-bias probability, even where that underflows, and it."""
    chi2, ndf = 0.0, 2 * len(members)
    for k in range(len(members)):
        harder = (cuts.minimum_bias_scale + tracks[members[k]].pt) / (
            cuts.minimum_bias_scale + cuts.min_pt
        )
        chi2 += 2.0 * cuts.minimum_bias_power * math.log(harder)
    probability = chi2_probability(chi2, ndf)
    if probability > 1e-200:
        return math.log(probability), probability
    # The series' last term, which is nearly all of it this far out.
    return (len(members) - 1) * math.log(0.5 * chi2) - 0.5 * chi2 - math.lgamma(
        len(members)
    ), probability
