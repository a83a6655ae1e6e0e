"""Vertices as kernels read and write them, and as users see them."""

from typing import Any, NamedTuple

import numpy as np
from awkward.contents import Content

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import Vector, chi2_probability, position, summed
from flavtag.errors import FlavtagError
from flavtag.helix import track_chi2
from flavtag.records import flat
from flavtag.records.covariance import check_triangle
from flavtag.records.particles import MOMENTUM, momentum_fields
from flavtag.records.status import VertexStatus
from flavtag.records.tracks import Tracks

VERTEX = np.dtype(
    [
        *((name, "f8") for name in ("x", "y", "z")),
        ("cov", "f8", (6,)),
        ("chi2", "f8"),
        ("worst_chi2", "f8"),  # the largest of any one track
        ("worst", "i8"),  # that track's place among the members
        ("ndf", "i8"),
        ("status", "i8"),
        ("first", "i8"),  # its tracks are members[first : first + size]
        ("size", "i8"),
    ]
)

# Kernels read globals, but not the attributes of a class.
OK = VertexStatus.OK
BEAMSPOT = VertexStatus.BEAMSPOT
NOT_CONVERGED = VertexStatus.NOT_CONVERGED
SINGULAR = VertexStatus.SINGULAR
TOO_FEW_TRACKS = VertexStatus.TOO_FEW_TRACKS
TOO_MANY_TRACKS = VertexStatus.TOO_MANY_TRACKS


class Vertices(NamedTuple):
    """Lists of vertices: one list for each event, or for each jet."""

    offsets: Array
    rows: Array  # of VERTEX
    members: Array  # indices into the event's tracks


@inline
def span(vertex: Row) -> slice:
    """Where a vertex's tracks are among the members."""
    return slice(vertex.first, vertex.first + vertex.size)


@inline
def is_located(vertex: Row) -> bool:
    """Whether distances can be measured from this primary vertex."""
    return bool(vertex.status <= BEAMSPOT)


@inline
def place(vertex: Row, point: Vector, status: int) -> None:
    """Put a vertex at a point, with no fit behind it."""
    vertex.x, vertex.y, vertex.z = point
    for k in range(6):
        vertex.cov[k] = 0.0
    vertex.chi2, vertex.worst_chi2, vertex.worst, vertex.ndf = 0.0, 0.0, 0, 0
    vertex.status = status


@inline
def adopt_fit(vertex: Row, fitted: Row) -> None:
    """Take over another vertex's fit, but not its tracks."""
    vertex.x, vertex.y, vertex.z = position(fitted)
    for k in range(6):
        vertex.cov[k] = fitted.cov[k]
    vertex.chi2, vertex.worst_chi2, vertex.worst = fitted.chi2, fitted.worst_chi2, fitted.worst
    vertex.ndf, vertex.status = fitted.ndf, fitted.status


@helper
def append_vertex(out: Vertices, group: int, vertex: Row, members: Array) -> None:
    """Add a vertex to list `group`, which `start_list` has opened."""
    slot = out.offsets[group + 1]
    first = out.rows[slot - 1].first + out.rows[slot - 1].size if slot > 0 else 0
    out.rows[slot] = vertex
    out.rows[slot].first, out.rows[slot].size = first, len(members)
    for k in range(len(members)):
        out.members[first + k] = members[k]
    out.offsets[group + 1] = slot + 1


@inline
def start_list(out: Vertices, group: int) -> None:
    out.offsets[group + 1] = out.offsets[group]


def empty_vertices(n_lists: int, max_vertices: int, max_members: int) -> Vertices:
    """Room for a kernel's output. Memory that it does not touch costs nothing."""
    return Vertices(
        np.zeros(n_lists + 1, np.int64),
        np.empty(max_vertices, VERTEX),
        np.empty(max_members, np.int64),
    )


def vertex_covariances(source: flat.Columns) -> Array:
    cov = source.matrix("cov", 6)
    xx, xy, yy, xz, yz, zz = cov.T
    with np.errstate(all="ignore"):
        plausible = (xy * xy <= xx * yy) & (xz * xz <= xx * zz) & (yz * yz <= yy * zz)
    check_triangle(cov, plausible, source.what)
    return cov


def _pack(source: flat.Columns, offsets: Array, n_tracks: Array) -> Vertices:
    rows = np.zeros(len(source), VERTEX)
    for name in ("x", "y", "z"):
        rows[name] = source.floats(name)
    rows["cov"] = vertex_covariances(source)
    rows["chi2"] = source.optional("chi2", np.float64, 0.0)
    rows["status"] = source.optional("status", np.int64, OK)
    if "track_chi2" in source:
        chi2_offsets, chi2s = flat.unnest(source["track_chi2"])
        np.fmax.at(rows["worst_chi2"], flat.parents(chi2_offsets), flat.numbers(chi2s))
    member_offsets, members = source.links("tracks", n_tracks)
    rows["first"], rows["size"] = member_offsets[:-1], np.diff(member_offsets)
    rows["ndf"] = (
        source.optional("ndf", np.int64, 0)
        if "ndf" in source
        else np.maximum(2 * rows["size"] - 3, 0)
    )
    finite = np.isfinite(rows["x"] + rows["y"] + rows["z"] + rows["cov"].sum(axis=1))
    rows["status"][~finite] = SINGULAR
    return Vertices(offsets, rows, members)


def pack_primary(primary: Any, tracks: Tracks) -> Vertices:
    """One vertex for each event."""
    if isinstance(primary, Vertices):
        return primary
    source = flat.Columns(primary, "primary vertices")
    if source.layout.purelist_depth != 1:
        raise FlavtagError("primary must hold one vertex in each event, not a list")
    offsets = np.arange(len(source) + 1)
    flat.check_same_events(tracks=tracks.offsets, primary=offsets)
    return _pack(source, offsets, np.diff(tracks.offsets))


def pack_vertices(vertices: Any, tracks: Tracks, events: Array | None = None) -> Vertices:
    """A list of vertices for each event, or for each jet if `events` gives the jets' events."""
    if isinstance(vertices, Vertices):
        return vertices
    source = (
        vertices if isinstance(vertices, flat.Collection) else flat.Collection(vertices, "vertices")
    )
    owners = flat.parents(source.offsets)
    if events is None:
        flat.check_same_events(tracks=tracks.offsets, vertices=source.offsets)
    n_tracks = np.diff(tracks.offsets)[owners if events is None else events[owners]]
    return _pack(source, source.offsets, n_tracks)


def tracks_in(vertices: Vertices, tracks: Tracks) -> Array:
    """A flat mask of the tracks in any of their event's vertices, whose members are packed."""
    sizes = vertices.rows["size"][: vertices.offsets[-1]]
    starts = np.repeat(tracks.offsets[flat.parents(vertices.offsets)], sizes)
    mask = np.zeros(len(tracks.rows), bool)
    mask[starts + vertices.members[: len(starts)]] = True
    return mask


def vertex_fields(
    vertices: Vertices, tracks: Tracks, events: Array | None = None
) -> dict[str, flat.Column]:
    """The flat fields that users see. `events` gives each list's event, if lists are jets."""
    rows = vertices.rows[: vertices.offsets[-1]]
    owners = flat.parents(vertices.offsets)
    offsets = flat.offsets_from(rows["size"])
    p4, charge = np.empty(len(rows), MOMENTUM), np.empty(len(rows), np.int16)
    probability = np.empty(len(rows))
    links, chi2s = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)
    starts = tracks.offsets[owners if events is None else events[owners]]
    _describe(tracks.rows, starts, rows, vertices.members, p4, charge, probability, links, chi2s)
    return {
        **{name: rows[name] for name in ("x", "y", "z", "cov", "chi2")},
        "ndf": rows["ndf"].astype(np.int32),
        "probability": probability,
        "status": rows["status"].astype(np.int8),
        "tracks": flat.nest(offsets, links),
        "track_chi2": flat.nest(offsets, chi2s),
        "charge": charge,
        "p4": flat.records(momentum_fields(p4), "Momentum4D"),
    }


def vertex_lists(vertices: Vertices, tracks: Tracks, events: Array | None = None) -> Content:
    fields = vertex_fields(vertices, tracks, events)
    return flat.nest(vertices.offsets, flat.records(fields, "Vertex"))


@kernel
def _describe(
    all_tracks: Array,
    starts: Array,
    vertices: Array,
    all_members: Array,
    p4: Array,
    charge: Array,
    probability: Array,
    links: Array,
    chi2s: Array,
) -> None:
    slot = 0
    for v in range(len(vertices)):
        vertex, tracks = vertices[v], all_tracks[starts[v] :]
        members = all_members[span(vertex)]
        p4[v].px, p4[v].py, p4[v].pz, p4[v].energy = summed(tracks, members)
        probability[v] = chi2_probability(vertex.chi2, vertex.ndf) if is_located(vertex) else 0.0
        charge[v] = 0
        for k in range(len(members)):
            track = tracks[members[k]]
            charge[v] += track.charge
            links[slot], chi2s[slot] = members[k], track_chi2(track, position(vertex))
            slot += 1
