"""The network's inputs for jets, their tracks and their neutrals. No truth is in here."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import awkward as ak
import numpy as np

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import (
    AT_REST,
    FourVector,
    Vector,
    cross,
    dot,
    flight,
    mass,
    momentum,
    norm,
    plus,
    position,
    shifted,
    spatial,
    summed,
    unit,
    variance_along,
    within,
)
from flavtag.helix import Residual, residual, track_chi2
from flavtag.records import flat
from flavtag.records.jets import Jets, Links
from flavtag.records.particles import Momenta, is_valid, pack_momenta
from flavtag.records.tracks import Tracks
from flavtag.records.vertices import Vertices, pack_vertices, span, tracks_in
from flavtag.tagging.decays import corrected_mass, decay_of
from flavtag.tagging.inputs import JetInputs
from flavtag.tagging.network.layout import (
    MAX_NEUTRALS,
    MAX_TRACKS,
    MICRON,
    Batch,
    batch_dtype,
    squash,
)

# Jets in a batch times their tracks: enough to hide a call's cost, and still within the cache.
BATCH_TRACKS = 1536


class _Source(NamedTuple):
    tracks: Tracks
    neutrals: Momenta
    primaries: Array
    jets: Jets
    events: Array  # of each jet
    neutral_links: Links
    vertices: Vertices  # of each jet
    impacts: Array
    in_primary: Array  # for each of `tracks`


class Group(NamedTuple):
    """A batch, and where it is from."""

    batch: Batch
    jets: Array  # flat indices
    tracks: Array  # indices into the jet's event


def groups_of(
    events: ak.Array, jets: flat.Collection, inputs: JetInputs, batch_tracks: int = BATCH_TRACKS
) -> Iterator[Group]:
    """The taggable jets, in batches of equal track count."""
    owners = inputs.jets.events()
    neutrals = pack_momenta(flat.Columns(events, "events")["neutrals"], "neutrals")
    source = _Source(
        inputs.tracks,
        neutrals,
        inputs.primary.rows,
        inputs.jets,
        owners,
        Links(*jets.links("neutrals", np.diff(neutrals.offsets)[owners])),
        pack_vertices(jets["vertices"], inputs.tracks, owners),
        inputs.impacts,
        tracks_in(inputs.primary, inputs.tracks),
    )
    usable = flat.selected_offsets(inputs.jets.tracks.offsets, inputs.impacts["usable"])
    counts = (np.minimum(np.diff(usable), MAX_TRACKS) * inputs.taggable).astype(np.int8)
    order, edges = np.argsort(counts, kind="stable"), flat.offsets_from(np.bincount(counts))
    for n_tracks in range(1, len(edges) - 1):
        alike = order[within(edges, n_tracks)]
        n_batches = -(-len(alike) * n_tracks // batch_tracks)
        shapes = batch_dtype(n_tracks)
        for chosen in np.array_split(alike, n_batches) if n_batches else ():
            batch = Batch(*(np.zeros(len(chosen), shapes[name]) for name in Batch._fields))
            links = np.empty((len(chosen), n_tracks), np.int64)
            _describe(source, chosen, batch, links)
            yield Group(batch, chosen, links)


@kernel
def _describe(source: _Source, chosen: Array, out: Batch, links: Array) -> None:
    slots, keys = np.empty(MAX_TRACKS + 1, np.int64), np.empty(MAX_TRACKS + 1)
    for row in range(len(chosen)):
        _describe_one(source, chosen[row], slots, keys, out, links[row], row)


class _Frame(NamedTuple):
    """What a jet's particles are measured against."""

    energy: float
    axis: Vector
    flight: Vector  # the direction of the first vertex, or the jet's if it has none
    distance: float  # to that vertex
    decay: FourVector  # of the tracks in all its vertices


@helper
def _describe_one(
    source: _Source, number: int, slots: Array, keys: Array, out: Batch, links: Array, row: int
) -> None:
    event, jet = source.events[number], source.jets.rows[number]
    tracks, primary = source.tracks.rows[source.tracks.offsets[event] :], source.primaries[event]
    vertices = source.vertices.rows[within(source.vertices.offsets, number)]
    members, axis = source.vertices.members, unit(momentum(jet))
    frame = _describe_vertices(tracks, primary, vertices, members, jet, out.jets[row])
    out.axes[row, 0], out.axes[row, 1], out.axes[row, 2] = axis
    out.axes[row, 3] = variance_along(primary, axis) + MICRON**2

    n_tracks, charged, most_hits = 0, 0.0, -1
    for k in range(source.jets.tracks.offsets[number], source.jets.tracks.offsets[number + 1]):
        if source.impacts[k].usable:
            n_tracks = _rank(k, source.impacts[k].momentum, slots, keys, n_tracks, MAX_TRACKS)
            charged += source.impacts[k].momentum
            most_hits = max(most_hits, source.impacts[k].n_vertex_hits)
    for k in range(n_tracks):
        index, impact = source.jets.tracks.indices[slots[k]], source.impacts[slots[k]]
        track, features, path = tracks[index], out.tracks[row, k], out.paths[row, k]
        links[k] = index
        _describe_track(track, primary, frame, features, path)
        features[6], features[7] = squash(impact.d0_significance), squash(impact.z0_significance)
        features[23] = 0.5 * min(most_hits - track.n_vertex_hits, 4)
        features[24] = source.in_primary[source.tracks.offsets[event] + index]
        features[25] = impact.in_v0
        _place_track(tracks, index, primary, vertices, members, features, path)

    summary = out.jets[row]
    summary[0], summary[1] = squash(jet.energy), squash(math.hypot(jet.px, jet.py))
    summary[2], summary[3] = squash(mass(plus(AT_REST, jet))), 0.1 * n_tracks
    summary[4] = min(charged / jet.energy, 2.0)
    summary[5] = squash(math.sqrt(primary.cov[0] + primary.cov[2]) / (5 * MICRON))
    summary[6] = most_hits >= 0

    neutrals, n_neutrals = source.neutrals.rows[source.neutrals.offsets[event] :], 0
    for index in source.neutral_links.indices[within(source.neutral_links.offsets, number)]:
        if is_valid(neutrals[index]):
            n_neutrals = _rank(index, neutrals[index].energy, slots, keys, n_neutrals, MAX_NEUTRALS)
    for k in range(n_neutrals):
        _describe_neutral(neutrals[slots[k]], frame, out.neutrals[row, k])


@inline
def _rank(item: int, key: float, items: Array, keys: Array, size: int, limit: int) -> int:
    """Add an item to a list that keeps those with the highest keys, in order. Return its size."""
    slot = size
    while slot > 0 and keys[slot - 1] < key:
        items[slot], keys[slot] = items[slot - 1], keys[slot - 1]
        slot -= 1
    items[slot], keys[slot] = item, key
    return min(size + 1, limit)


@inline
def _separation(a: Vector, b: Vector) -> float:
    """The angle between two directions, as a squashed chord."""
    return squash(200.0 * norm(shifted(a, -1.0, b)))


@helper
def _describe_vertices(
    tracks: Array, primary: Row, vertices: Array, members: Array, jet: Row, out: Array
) -> _Frame:
    axis, total = unit(momentum(jet)), AT_REST
    if not len(vertices):
        return _Frame(jet.energy, axis, axis, 0.0, total)
    for vertex in vertices:
        out[7 if vertex.size > 1 else 8] += 1.0
        for index in members[span(vertex)]:
            total = plus(total, tracks[index])
    first, last = vertices[0], vertices[-1]
    out[9], out[10] = squash(mass(total)), squash(corrected_mass(first, primary, total))
    for k in range(min(len(vertices), 2)):
        vertex, own = last if k else first, out[11 + 7 * k :]
        p4 = summed(tracks, members[span(vertex)])
        distance, significance, pointing = decay_of(vertex, primary, p4)
        own[0], own[1] = squash(mass(p4)), squash(corrected_mass(vertex, primary, p4))
        own[2], own[3] = squash(distance / (50 * MICRON)), squash(significance)
        own[4], own[5] = squash(200.0 * pointing), min(p4[3] / jet.energy, 2.0)
        own[6] = squash(vertex.size)
    out[25] = squash(decay_of(last, first, total)[1])
    line = flight(first, primary)
    return _Frame(jet.energy, axis, unit(line), norm(line), total)


@inline
def _offset(r: Residual, primary: Row, direction: Vector) -> tuple[float, float]:
    """How far a track passes from the primary in a direction across it, and the significance."""
    left, up = dot(r.gradient_across, direction), direction[2]
    variance = r.var_across * left * left + 2.0 * r.cov * left * up + r.var_z * up * up
    offset = -r.across * left - r.along_z * up
    return offset, offset / math.sqrt(variance + variance_along(primary, direction))


@inline
def _waist(variance: float, covariance: float, slope: float) -> tuple[float, float, float]:
    """A `PATH`'s least variance, slope and waist, from the errors at the primary vertex."""
    waist = covariance / slope if slope > 0.0 else 0.0
    return max(variance - waist * covariance, 1e-3 * variance), slope, waist


@helper
def _describe_track(track: Row, primary: Row, frame: _Frame, out: Array, path: Row) -> None:
    r = residual(track, position(primary))
    cos, sin, dip = r.gradient_across[1], -r.gradient_across[0], track.tan_lambda
    path.across, path.z, path.cos, path.sin, path.dip = -r.across, -r.along_z, cos, sin, dip
    path.omega, path.pt, path.charge = track.omega, track.pt, track.charge
    path.var_across, path.slope_across, path.waist_across = _waist(
        r.var_across, r.cov_azimuth[0], track.cov[2]
    )
    path.var_z, path.slope_z, path.waist_z = _waist(r.var_z, r.cov_dip[1], track.cov[14])

    direction, p = unit((cos, sin, dip)), norm(momentum(track))
    normal = cross(direction, frame.axis)
    sine, forward = norm(normal), p * dot(direction, frame.axis)
    out[0], out[1] = squash(100.0 * p / frame.energy), squash(4.0 * p)
    out[2], out[3] = _separation(direction, frame.axis), squash(5.0 * p * sine)
    out[4], out[5] = squash(forward / (p * sine + 0.14)), squash(abs(dip))

    side = unit(normal)
    toward, toward_sigmas = _offset(r, primary, cross(side, direction))
    beside, beside_sigmas = _offset(r, primary, side)
    path.significance = both = math.sqrt(toward_sigmas**2 + beside_sigmas**2)
    out[8], out[9] = squash(math.copysign(both, toward)), 1.0 / (1.0 + (both * both / 8.0) ** 2)
    out[10], out[11] = squash(toward / (10 * MICRON)), squash(toward_sigmas)
    out[12], out[13] = squash(abs(beside) / (10 * MICRON)), squash(abs(beside_sigmas))
    out[14] = squash(toward / (sine + 1e-3) / (50 * MICRON))
    if frame.distance:
        normal = cross(direction, frame.flight)
        sine, side = norm(normal), unit(normal)
        crossing = _offset(r, primary, cross(side, direction))[0] / (sine + 1e-4)
        out[15] = squash(4.0 * crossing / frame.distance)
        out[16], out[17] = squash(abs(_offset(r, primary, side)[1])), squash(5.0 * p * sine)

    out[18] = squash(math.sqrt(r.var_across) / (2 * MICRON))
    out[19] = squash(math.sqrt(r.var_z / (1.0 + dip * dip)) / (2 * MICRON))
    out[20], out[21], out[22] = track.charge, track.is_muon, track.is_electron


@helper
def _place_track(
    tracks: Array, index: int, primary: Row, vertices: Array, members: Array, out: Array, path: Row
) -> None:
    """How a track stands to the jet's vertices."""
    path.vertex = -1
    for number in range(len(vertices)):
        vertex = vertices[number]
        for member in members[span(vertex)]:
            if member == index:
                path.vertex = number
                out[26 if vertex.size > 1 else 27] = 1.0
                out[28] = squash(mass(summed(tracks, members[span(vertex)])))
                out[29] = squash(norm(flight(vertex, primary)) / (50 * MICRON))
    for k in range(min(len(vertices), 2)):
        out[30 + k] = squash(1.0 + track_chi2(tracks[index], position(vertices[-k])))


@inline
def _describe_neutral(neutral: Row, frame: _Frame, out: Array) -> None:
    direction = unit(momentum(neutral))
    out[0], out[1] = 1.0, squash(100.0 * neutral.energy / frame.energy)
    out[2] = _separation(direction, frame.axis)
    if frame.distance:
        out[3] = _separation(direction, frame.flight)
        out[4] = squash(5.0 * neutral.energy * norm(cross(direction, frame.flight)))
        product = frame.decay[3] - dot(spatial(frame.decay), direction)
        out[5] = squash(4.0 * math.sqrt(abs(2.0 * neutral.energy * product)))
