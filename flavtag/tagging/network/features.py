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
    NAMES,
    UNITS,
    Batch,
    batch_dtype,
    row_dtype,
    squash,
)

# Jets in a batch times their tracks: enough to hide a call's cost, and still within the cache.
BATCH_TRACKS = 2048
_ROWS = {group: row_dtype(NAMES[group]) for group in UNITS}
_SCALES = {
    group: np.array([1 / unit if unit else 0.0 for unit in units.values()], np.float32)
    for group, units in UNITS.items()
}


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
            named = {group: getattr(batch, group).view(_ROWS[group])[..., 0] for group in UNITS}
            _describe(source, chosen, batch._replace(**named), links)
            for group, scales in _SCALES.items():
                _squash_rows(getattr(batch, group).reshape(-1), scales)
            yield Group(batch, chosen, links)


@kernel
def _squash_rows(values: Array, scales: Array) -> None:
    repeated = np.empty(16 * len(scales), np.float32)  # a long inner loop runs in vector units
    for k in range(len(repeated)):
        repeated[k] = scales[k % len(scales)]
    for first in range(0, len(values), len(repeated)):
        part = values[first : first + len(repeated)]
        for k in range(len(part)):
            part[k] = squash(part[k] * repeated[k]) if repeated[k] else part[k]


@kernel
def _describe(source: _Source, chosen: Array, out: Batch, links: Array) -> float:
    slots, keys = np.empty(MAX_TRACKS + 1, np.int64), np.empty(MAX_TRACKS + 1)
    fetched = _fetch(source, chosen)
    _describe_jets(source, chosen, slots, keys, out, links)
    return fetched  # or the compiler would drop the reads


@helper
def _fetch(source: _Source, chosen: Array) -> float:
    """Bring a batch into the cache. Its jets lie far apart, and here the waits for them overlap."""
    total, held, links = 0.0, source.jets.tracks, source.neutral_links
    for row in range(len(chosen)):
        number, event = chosen[row], source.events[chosen[row]]
        total += source.primaries[event].x + source.jets.rows[number].px
        for k in range(held.offsets[number], held.offsets[number + 1]):
            track = source.tracks.rows[source.tracks.offsets[event] + held.indices[k]]
            total += (track.d0 + track.cov[1]) + (track.cov[9] + track.px) + source.impacts[k].d0
        for k in range(links.offsets[number], links.offsets[number + 1]):
            total += source.neutrals.rows[source.neutrals.offsets[event] + links.indices[k]].px
    return total


class _Frame(NamedTuple):
    """What a jet's particles are measured against."""

    energy: float
    axis: Vector
    flight: Vector  # the direction of the first vertex, or the jet's if it has none
    distance: float  # to that vertex
    decay: FourVector  # of the tracks in all its vertices


@helper
def _describe_jets(
    source: _Source, chosen: Array, slots: Array, keys: Array, out: Batch, links: Array
) -> None:
    members, impacts, held = source.vertices.members, source.impacts, source.jets.tracks
    for row in range(len(chosen)):
        number, summary = chosen[row], out.jets[row]
        event, jet = source.events[number], source.jets.rows[number]
        first, primary = source.tracks.offsets[event], source.primaries[event]
        tracks = source.tracks.rows[first:]
        vertices = source.vertices.rows[within(source.vertices.offsets, number)]
        frame = _describe_vertices(tracks, primary, vertices, members, jet, summary)
        out.axes[row, 0], out.axes[row, 1], out.axes[row, 2] = frame.axis
        out.axes[row, 3] = variance_along(primary, frame.axis) + MICRON**2

        n_tracks, charged, most_hits = 0, 0.0, -1
        for k in range(held.offsets[number], held.offsets[number + 1]):
            if impacts[k].usable:
                n_tracks = _rank(k, impacts[k].momentum, slots, keys, n_tracks, MAX_TRACKS)
                charged += impacts[k].momentum
                most_hits = max(most_hits, impacts[k].n_vertex_hits)
        for k in range(n_tracks):
            index, impact, own = held.indices[slots[k]], impacts[slots[k]], out.tracks[row, k]
            links[row, k] = index
            _describe_track(tracks[index], primary, frame, own, out.paths[row, k])
            own.d0_significance = impact.d0_significance
            own.z0_significance = impact.z0_significance
            own.missing_hits = 0.5 * min(most_hits - impact.n_vertex_hits, 4)
            own.in_primary, own.in_v0 = source.in_primary[first + index], impact.in_v0
        _place_tracks(
            tracks, links[row], primary, vertices, members, out.tracks[row], out.paths[row]
        )

        summary.energy, summary.pt = jet.energy, math.sqrt(jet.px**2 + jet.py**2)
        summary.mass, summary.n_tracks = mass(plus(AT_REST, jet)), 0.1 * n_tracks
        summary.charged_share, summary.has_hits = min(charged / jet.energy, 2.0), most_hits >= 0
        summary.primary_error = math.sqrt(primary.cov[0] + primary.cov[2])

        neutrals, n_neutrals = source.neutrals.rows[source.neutrals.offsets[event] :], 0
        for k in range(
            source.neutral_links.offsets[number], source.neutral_links.offsets[number + 1]
        ):
            index = source.neutral_links.indices[k]
            if is_valid(neutrals[index]):
                energy = neutrals[index].energy
                n_neutrals = _rank(index, energy, slots, keys, n_neutrals, MAX_NEUTRALS)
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
def _chord(a: Vector, b: Vector) -> float:
    """Near enough the angle between two directions."""
    return norm(shifted(a, -1.0, b))


@helper
def _describe_vertices(
    tracks: Array, primary: Row, vertices: Array, members: Array, jet: Row, out: Row
) -> _Frame:
    axis, total = unit(momentum(jet)), AT_REST
    if not len(vertices):
        return _Frame(jet.energy, axis, axis, 0.0, total)
    for vertex in vertices:
        out.n_vertices += vertex.size > 1
        out.n_pseudo_vertices += vertex.size <= 1
        for index in members[span(vertex)]:
            total = plus(total, tracks[index])
    first, last = vertices[0], vertices[-1]
    out.vertex_mass, out.vertex_corrected_mass = mass(total), corrected_mass(first, primary, total)
    p4 = summed(tracks, members[span(first)])
    out.first_mass, out.first_corrected_mass = mass(p4), corrected_mass(first, primary, p4)
    out.first_distance, out.first_significance, out.first_pointing = decay_of(first, primary, p4)
    out.first_share, out.first_n_tracks = min(p4[3] / jet.energy, 2.0), first.size
    if len(vertices) > 1:
        p4 = summed(tracks, members[span(last)])
        out.last_mass, out.last_corrected_mass = mass(p4), corrected_mass(last, primary, p4)
        out.last_distance, out.last_significance, out.last_pointing = decay_of(last, primary, p4)
        out.last_share, out.last_n_tracks = min(p4[3] / jet.energy, 2.0), last.size
        out.cascade_significance = decay_of(last, first, total)[1]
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
    """A `Path`'s least variance, slope and waist, from the errors at the primary vertex."""
    waist = covariance / slope if slope > 0.0 else 0.0
    return max(variance - waist * covariance, 1e-3 * variance), slope, waist


@inline
def _describe_track(track: Row, primary: Row, frame: _Frame, out: Row, path: Row) -> None:
    r = residual(track, position(primary))
    cos, sin, dip = r.gradient_across[1], -r.gradient_across[0], track.tan_lambda
    path.across, path.z, path.cos, path.sin, path.dip = -r.across, -r.along_z, cos, sin, dip
    path.omega, path.pt, path.charge, path.vertex = track.omega, track.pt, track.charge, -1
    path.var_across, path.slope_across, path.waist_across = _waist(
        r.var_across, r.cov_azimuth[0], track.cov[2]
    )
    path.var_z, path.slope_z, path.waist_z = _waist(r.var_z, r.cov_dip[1], track.cov[14])
    out.d0_error, out.z0_error = math.sqrt(r.var_across), math.sqrt(r.var_z / (1.0 + dip * dip))
    out.charge, out.is_muon, out.is_electron = track.charge, track.is_muon, track.is_electron

    direction, p = unit((cos, sin, dip)), norm(momentum(track))
    normal = cross(direction, frame.axis)
    sine, side = norm(normal), unit(normal)
    out.share, out.momentum, out.dip = p / frame.energy, p, abs(dip)
    out.angle, out.pt_to_jet = _chord(direction, frame.axis), p * sine
    out.rapidity = p * dot(direction, frame.axis) / (p * sine + 0.14)

    toward, toward_sigmas = _offset(r, primary, cross(side, direction))
    beside, beside_sigmas = _offset(r, primary, side)
    path.significance = both = math.sqrt(toward_sigmas**2 + beside_sigmas**2)
    out.significance = math.copysign(both, toward)
    out.promptness = 1.0 / (1.0 + (both * both / 8.0) ** 2) if both >= 0.0 else 0.0
    out.toward_jet, out.toward_jet_significance = toward, toward_sigmas
    out.beside_jet, out.beside_jet_significance = abs(beside), abs(beside_sigmas)
    out.jet_crossing = toward / (sine + 1e-3)
    if frame.distance:
        normal = cross(direction, frame.flight)
        sine, side = norm(normal), unit(normal)
        toward = _offset(r, primary, cross(side, direction))[0]
        out.flight_crossing = toward / ((sine + 1e-4) * frame.distance)
        out.beside_flight_significance = abs(_offset(r, primary, side)[1])
        out.pt_to_flight = p * sine


@helper
def _place_tracks(
    tracks: Array,
    links: Array,
    primary: Row,
    vertices: Array,
    members: Array,
    out: Array,
    paths: Array,
) -> None:
    """How a jet's tracks stand to its vertices."""
    for number in range(len(vertices)):
        vertex = vertices[number]
        own = members[span(vertex)]
        vertex_mass, distance = mass(summed(tracks, own)), norm(flight(vertex, primary))
        for k in range(len(links)):
            # The 1 sets a perfect fit apart from a missing vertex.
            if number == 0:
                out[k].first_vertex_chi2 = 1.0 + track_chi2(tracks[links[k]], position(vertex))
            elif number == len(vertices) - 1:
                out[k].last_vertex_chi2 = 1.0 + track_chi2(tracks[links[k]], position(vertex))
            for member in range(len(own)):
                if own[member] == links[k]:
                    paths[k].vertex = number
                    out[k].in_vertex, out[k].in_pseudo_vertex = len(own) > 1, len(own) == 1
                    out[k].vertex_mass, out[k].vertex_distance = vertex_mass, distance


@inline
def _describe_neutral(neutral: Row, frame: _Frame, out: Row) -> None:
    direction = unit(momentum(neutral))
    out.present, out.share = 1.0, neutral.energy / frame.energy
    out.angle = _chord(direction, frame.axis)
    if frame.distance:
        out.angle_to_flight = _chord(direction, frame.flight)
        out.pt_to_flight = neutral.energy * norm(cross(direction, frame.flight))
        product = frame.decay[3] - dot(spatial(frame.decay), direction)
        out.added_mass = math.sqrt(abs(2.0 * neutral.energy * product))
