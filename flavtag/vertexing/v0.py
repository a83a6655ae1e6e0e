"""Telling K_S and Lambda decays and photon conversions from other pairs of tracks (section 2.4)."""

import dataclasses
import math

import awkward as ak
import numpy as np
from awkward.contents import Content

from flavtag._jit import Array, Row, helper, kernel
from flavtag._maths import Vector, dot, flight, mass, norm, position, shifted, within
from flavtag._settings import Settings, as_row
from flavtag.helix import circle_gap, momentum_at
from flavtag.records import flat
from flavtag.records.masses import ELECTRON_MASS, K_SHORT_MASS, LAMBDA_MASS, PION_MASS, PROTON_MASS
from flavtag.records.particles import MOMENTUM, momentum_fields
from flavtag.records.tracks import Tracks, pack_tracks
from flavtag.records.vertices import (
    Vertices,
    pack_primary,
    pack_vertices,
    span,
    vertex_fields,
)

K_SHORT, LAMBDA, PHOTON = 310, 3122, 22


@dataclasses.dataclass(frozen=True, kw_only=True)
class V0Cuts(Settings):
    """One set of cuts. The defaults are the tight set of the LCFIPlus paper's Table 1.

    Windows are half-widths in GeV, and distances are in mm from the primary vertex. Pointing is
    the cosine between the pair's momentum and its line of flight.
    """

    k_short_mass: float = K_SHORT_MASS
    k_short_window: float = 0.005
    k_short_min_distance: float = 0.5
    k_short_min_pointing: float = 0.999
    lambda_mass: float = LAMBDA_MASS
    lambda_window: float = 0.005
    lambda_min_distance: float = 0.5
    lambda_min_pointing: float = 0.99995
    max_miss: float = 1e9  # of a K_S or Lambda, from its line of momentum to the primary vertex
    conversion_max_mass: float = 0.005
    conversion_min_distance: float = 9.0
    conversion_min_pointing: float = 0.99995
    conversion_max_gap: float = 1e9  # between the circles, where the tracks are parallel
    max_track_chi2: float = 2.0


TIGHT_V0 = V0Cuts()
LOOSE_V0 = V0Cuts(
    k_short_window=0.01,
    k_short_min_distance=0.3,
    lambda_window=0.01,
    lambda_min_distance=0.3,
    lambda_min_pointing=0.999,
    conversion_max_mass=0.01,
    conversion_min_pointing=0.999,
    max_track_chi2=1e9,
)


def identify_v0s(
    tracks: ak.Array, primary: ak.Array, vertices: ak.Array, cuts: V0Cuts = TIGHT_V0
) -> ak.Array:
    """For each vertex, 310 for a K_S, 3122 for a Lambda, 22 for a conversion, and otherwise 0."""
    packed = pack_tracks(tracks)
    candidates = pack_vertices(vertices, packed)
    species, _ = _identify(packed, pack_primary(primary, packed), candidates, cuts)
    return flat.wrap(flat.nest(candidates.offsets, species))


def v0_lists(v0s: Vertices, tracks: Tracks, primary: Vertices, cuts: V0Cuts) -> Content:
    """V0s as users see them: with a `species`, and a `p4` taken at the vertex for that species."""
    species, p4 = _identify(tracks, primary, v0s, cuts)
    fields = vertex_fields(v0s, tracks)
    fields |= {"p4": flat.records(momentum_fields(p4), "Momentum4D"), "species": species}
    return flat.nest(v0s.offsets, flat.records(fields, "Vertex"))


def _identify(
    tracks: Tracks, primary: Vertices, vertices: Vertices, cuts: V0Cuts
) -> tuple[Array, Array]:
    species = np.zeros(vertices.offsets[-1], np.int16)
    p4 = np.zeros(vertices.offsets[-1], MOMENTUM)
    _identify_events(tracks, primary.rows, vertices, as_row(cuts), species, p4)
    return species, p4


@kernel
def _identify_events(
    all_tracks: Tracks, primaries: Array, vertices: Vertices, cuts: Row, species: Array, p4: Array
) -> None:
    for event in range(len(primaries)):
        tracks = all_tracks.rows[within(all_tracks.offsets, event)]
        for v in range(vertices.offsets[event], vertices.offsets[event + 1]):
            vertex = vertices.rows[v]
            pair = vertices.members[span(vertex)]
            species[v] = v0_species(tracks, pair, vertex, primaries[event], cuts)
            if species[v] != 0:
                hard, soft = _daughters(tracks[pair[0]], tracks[pair[1]], vertex)
                p4[v].px, p4[v].py, p4[v].pz = shifted(hard, 1.0, soft)
                p4[v].energy = _energy(hard, soft, species[v])


@helper
def _daughters(a: Row, b: Row, vertex: Row) -> tuple[Vector, Vector]:
    """The momenta at the vertex, the harder first."""
    first, second = momentum_at(a, position(vertex)), momentum_at(b, position(vertex))
    return (first, second) if dot(first, first) >= dot(second, second) else (second, first)


@helper
def _energy(hard: Vector, soft: Vector, species: int) -> float:
    soft_mass = ELECTRON_MASS if species == PHOTON else PION_MASS
    hard_mass = PROTON_MASS if species == LAMBDA else soft_mass
    return math.sqrt(dot(hard, hard) + hard_mass**2) + math.sqrt(dot(soft, soft) + soft_mass**2)


@helper
def v0_species(tracks: Array, members: Array, vertex: Row, primary: Row, cuts: Row) -> int:
    if len(members) != 2 or vertex.worst_chi2 >= cuts.max_track_chi2:
        return 0
    a, b = tracks[members[0]], tracks[members[1]]
    if a.omega * b.omega > 0.0:
        return 0
    hard, soft = _daughters(a, b, vertex)
    px, py, pz = total = shifted(hard, 1.0, soft)
    line = flight(vertex, primary)
    distance = norm(line)
    pointing = dot(total, line) / (norm(total) * distance)
    points_back = distance**2 * (1.0 - pointing**2) < cuts.max_miss**2
    if distance > cuts.k_short_min_distance and pointing > cuts.k_short_min_pointing:
        pair_mass = mass((px, py, pz, _energy(hard, soft, K_SHORT)))
        if abs(pair_mass - cuts.k_short_mass) < cuts.k_short_window and points_back:
            return K_SHORT
    if distance > cuts.lambda_min_distance and pointing > cuts.lambda_min_pointing:
        pair_mass = mass((px, py, pz, _energy(hard, soft, LAMBDA)))
        if abs(pair_mass - cuts.lambda_mass) < cuts.lambda_window and points_back:
            return LAMBDA
    if distance > cuts.conversion_min_distance and pointing > cuts.conversion_min_pointing:
        # Only the dip angles count. The circles just touch, so the fit can slide along them, and
        # the opening angle in azimuth is mostly its error.
        squared = 2.0 * (norm(hard) * norm(soft) - a.pt * b.pt - a.pz * b.pz)
        if (
            squared < cuts.conversion_max_mass**2
            and abs(circle_gap(a, b)) < cuts.conversion_max_gap
        ):
            return PHOTON
    return 0
