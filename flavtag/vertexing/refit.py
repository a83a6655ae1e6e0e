"""Track momenta at a vertex, with each track made to pass through it."""

import math
from typing import Any

import awkward as ak
import numpy as np
from awkward.contents import Content

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import (
    AT_REST,
    Vector,
    covariance,
    dot,
    momentum,
    plus,
    position,
    shifted,
    times,
)
from flavtag.errors import FlavtagError
from flavtag.helix import approach, azimuth_derivatives, residual
from flavtag.records import flat
from flavtag.records.particles import MOMENTUM, momentum_fields
from flavtag.records.status import warn_flags
from flavtag.records.tracks import Tracks, pack_for_fits
from flavtag.records.vertices import is_located, pack_vertices, span


def refit_tracks(tracks: ak.Array, vertices: ak.Array) -> ak.Array:
    """Add to vertices, one for each event or in lists at any depth, their tracks' momenta there.

    `refit_track_p4` has a four-momentum for each of a vertex's `tracks`, and `refit_p4` is their
    sum. `refit_track_cov` is the covariance of each px, py and pz, in the order of a vertex's
    `cov`. An invalid track, and those of a failed fit, keep their momenta, with a covariance of 0.
    """
    packed = pack_for_fits(tracks)
    refitted = with_refits(packed, flat.layout_of(vertices))
    warn_flags(packed.status())
    return flat.wrap(refitted)


def with_refits(tracks: Tracks, vertices: Any) -> Content:
    events, nesting = np.arange(vertices.length), []
    flat.check_same_events(tracks=tracks.offsets, vertices=np.arange(vertices.length + 1))
    while vertices.purelist_depth > 1:
        offsets, vertices = flat.unnest(vertices, "vertices")
        events = events[flat.parents(offsets)]
        nesting.append(offsets)
    if vertices.length and not vertices.fields:
        raise FlavtagError(f"vertices must be records, not {vertices.form.type}")
    source = flat.Collection(flat.nest(np.arange(len(events) + 1), vertices), "vertices")
    table = pack_vertices(source, tracks, events)
    offsets = flat.offsets_from(table.rows["size"])
    totals, p4 = np.empty(len(events), MOMENTUM), np.zeros(offsets[-1], MOMENTUM)
    cov = np.zeros((offsets[-1], 6))
    _refit_vertices(tracks.rows, tracks.offsets[events], table.rows, table.members, totals, p4, cov)
    fields = {
        "refit_p4": flat.records(momentum_fields(totals), "Momentum4D"),
        "refit_track_p4": flat.nest(offsets, flat.records(momentum_fields(p4), "Momentum4D")),
        "refit_track_cov": flat.nest(offsets, cov),
    }
    result = flat.records(source.fields() | fields, "Vertex")
    for offsets in reversed(nesting):
        result = flat.nest(offsets, result)
    return result


@kernel
def _refit_vertices(
    tracks: Array,
    starts: Array,
    vertices: Array,
    members: Array,
    totals: Array,
    p4: Array,
    cov: Array,
) -> None:
    for v in range(len(vertices)):
        vertex, total = vertices[v], AT_REST
        for k in range(span(vertex).start, span(vertex).stop):
            track, out = tracks[starts[v] + members[k]], p4[k]
            if track.has_momentum:
                before = after = momentum(track)
                if track.usable and is_located(vertex):
                    after = _refit(track, vertex, cov[k])
                mass2 = max(track.energy**2 - dot(before, before), 0.0)
                out.px, out.py, out.pz = after
                out.energy = math.sqrt(dot(after, after) + mass2)
                total = plus(total, out)
        totals[v].px, totals[v].py, totals[v].pz, totals[v].energy = total


@inline
def _helix_product(c: Array, a: tuple[float, ...], b: tuple[float, ...]) -> float:
    """The covariance of two sums over d0, phi, omega and tan_lambda."""
    inner = dot((a[0], a[1], a[2]), times((c[0], c[1], c[2], c[3], c[4], c[5]), (b[0], b[1], b[2])))
    with_dip = (c[10], c[11], c[12])
    mixed = a[3] * dot(with_dip, (b[0], b[1], b[2])) + b[3] * dot(with_dip, (a[0], a[1], a[2]))
    return inner + mixed + a[3] * b[3] * c[14]


@helper
def _refit(track: Row, vertex: Row, cov: Array) -> Vector:
    """A Kalman smoother's step: the track's two distances to the vertex are measured to be 0."""
    near, r = approach(track, position(vertex)), residual(track, position(vertex))
    # Whitened as in the fit. `by_*` are covariances with the azimuth there, omega and tan_lambda.
    share = r.cov / r.var_across
    var_z = r.var_z - share * r.cov
    by_across = (r.cov_azimuth[0], r.cov_omega[0], r.cov_dip[0])
    by_z = shifted((r.cov_azimuth[1], r.cov_omega[1], r.cov_dip[1]), -share, by_across)
    gradient_z = shifted(r.gradient_z, -share, r.gradient_across)
    state = (math.atan2(near.sin, near.cos), track.omega, track.tan_lambda)
    state = shifted(state, -r.across / r.var_across, by_across)
    azimuth, omega, dip = shifted(state, -(r.along_z - share * r.across) / var_z, by_z)
    pt = abs(track.pt * track.omega / omega)
    px, py, pz = pt * math.cos(azimuth), pt * math.sin(azimuth), pt * dip

    derivatives = ((-py, -px / omega, 0.0), (px, -py / omega, 0.0), (0.0, -pz / omega, pt))
    turn = azimuth_derivatives(track, near)
    bend = shifted((0.0, 0.0, 0.0), -track.omega * near.arc_rate, (near.cos, near.sin, 0.0))
    for i in range(3):
        for j in range(i + 1):
            a, b = derivatives[i], derivatives[j]
            across, z = (dot(a, by_across), dot(b, by_across)), (dot(a, by_z), dot(b, by_z))
            measured = _helix_product(track.cov, _by_helix(a, turn), _by_helix(b, turn))
            gained = across[0] * across[1] / r.var_across + z[0] * z[1] / var_z
            # How the two components follow the vertex, whose own error adds to theirs.
            follow_a = _mix(
                a[0], bend, -across[0] / r.var_across, r.gradient_across, -z[0] / var_z, gradient_z
            )
            follow_b = _mix(
                b[0], bend, -across[1] / r.var_across, r.gradient_across, -z[1] / var_z, gradient_z
            )
            from_vertex = dot(follow_a, times(covariance(vertex), follow_b))
            cov[i * (i + 1) // 2 + j] = measured - gained + from_vertex
    return px, py, pz


@inline
def _by_helix(by_state: Vector, turn: Vector) -> tuple[float, float, float, float]:
    """Derivatives by d0, phi, omega and tan_lambda, from those by the azimuth and the last two."""
    by_azimuth, by_omega, by_dip = by_state
    return by_azimuth * turn[0], by_azimuth * turn[1], by_azimuth * turn[2] + by_omega, by_dip


@inline
def _mix(a: float, u: Vector, b: float, v: Vector, c: float, w: Vector) -> Vector:
    return shifted(shifted(shifted((0.0, 0.0, 0.0), a, u), b, v), c, w)
