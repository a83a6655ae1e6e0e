"""Jet cores from secondary vertices and displaced muons (sections 3.1 and 3.2)."""

import math

import numpy as np

from flavtag._jit import Array, Row, helper
from flavtag._maths import Vector, angle, dot, flight, mass, momentum, norm, summed, unit
from flavtag.helix import impact, is_displaced
from flavtag.records.masses import K_SHORT_MASS
from flavtag.records.vertices import OK, span

SEED = np.dtype(
    [*((name, "f8") for name in ("px", "py", "pz")), ("core", "i8"), ("is_muon", "?")],
    align=True,
)  # px, py, pz hold a unit vector: a vertex's line of flight, or a muon's direction
FREE = -1  # a particle that no seed owns


@helper
def _add_seed(seeds: Array, size: int, direction: Vector, is_muon: bool) -> int:
    seed = seeds[size]
    seed.px, seed.py, seed.pz = unit(direction)
    seed.core, seed.is_muon = size, is_muon
    return size + 1


@helper
def find_seeds(
    tracks: Array,
    primary: Row,
    vertices: Array,
    members: Array,
    cuts: Row,
    owner: Array,
    seeds: Array,
) -> int:
    """Fill `seeds` and return their number. Each of their tracks gets its seed as `owner`."""
    size = 0
    for v in range(len(vertices)):
        own, line = members[span(vertices[v])], flight(vertices[v], primary)
        p4 = summed(tracks, own)
        if vertices[v].status != OK or not cuts.min_distance < norm(line) < cuts.max_distance:
            continue
        if len(own) == 2 and abs(mass(p4) - K_SHORT_MASS) < cuts.k_short_window:
            continue
        claimed = 0
        for k in range(len(own)):
            if owner[own[k]] == FREE:
                owner[own[k]] = size
                claimed += 1
        if claimed > 0:
            size = _add_seed(seeds, size, line, False)
    for t in range(len(tracks) if cuts.muon_seeds else 0):
        track = tracks[t]
        if track.is_muon and track.usable and owner[t] == FREE:
            ip = impact(track, primary)
            if (
                track.energy >= cuts.muon_min_energy
                and is_displaced(ip, cuts.muon_min_significance)
                and math.hypot(ip.d0, ip.z0) < cuts.muon_max_impact
            ):
                owner[t] = size
                size = _add_seed(seeds, size, momentum(track), True)
    return size


@helper
def combine_seeds(seeds: Array, n_jets: int, cuts: Row, leaders: Array) -> int:
    """Number each seed's `core` from 0, with at most `n_jets` of them. Return how many."""
    n_cores = 0
    for s in range(len(seeds)):
        seed = seeds[s]
        reach = cuts.muon_angle if seed.is_muon else cuts.vertex_angle
        seed.core = n_cores
        for core in range(n_cores):
            if angle(momentum(seed), momentum(seeds[leaders[core]])) < reach:
                seed.core = core
                break
        if seed.core == n_cores:
            leaders[n_cores] = s
            n_cores += 1
    allowance = cuts.muon_angle - cuts.vertex_angle
    while n_cores > n_jets:
        kept, gone, least = 0, 1, math.inf
        for j in range(n_cores):
            for i in range(j):
                a, b = seeds[leaders[i]], seeds[leaders[j]]
                apart = angle(momentum(a), momentum(b)) - allowance * (a.is_muon or b.is_muon)
                if apart < least:
                    kept, gone, least = i, j, apart
        n_cores -= 1
        for core in range(gone, n_cores):
            leaders[core] = leaders[core + 1]
        for s in range(len(seeds)):
            core = seeds[s].core
            seeds[s].core = kept if core == gone else core - (core > gone)
    return n_cores


@helper
def core_in_cone(particle: Row, seeds: Array, min_cos: float) -> int:
    """The core of the seed nearest to a particle, if it is within the cone."""
    core, nearest = FREE, min_cos * norm(momentum(particle))
    for s in range(len(seeds)):
        along = dot(momentum(particle), momentum(seeds[s]))
        if along > nearest:
            core, nearest = seeds[s].core, along
    return core
