"""The search for stable cones, which the midpoint algorithm then splits and merges."""

import math
from typing import NamedTuple

import numpy as np

from flavtag._jit import Array, Row, helper, inline
from flavtag._maths import (
    AT_REST,
    FourVector,
    between,
    fill,
    hash_slot,
    momentum,
    order_by,
    plus,
    rapidity,
    spatial,
    summed,
)
from flavtag.records.particles import (
    CARTESIAN,
    MOMENTUM,
    delta_r2,
    is_valid,
)

# Past either an event is flagged, and has no jets.
MAX_CONES = 16_000  # stable ones
MAX_EFFORT = 200_000_000  # particles and cones looked at
_N_SECTORS = 32
_MAX_ITERATIONS = 50
WORD = 63  # bits used of a signed integer
SLOTS_PER_PARTICLE = 4

# A particle, or a cone whose particles lie in words first : last of its bits.
_AXIS = np.dtype(
    [
        *((name, "f8") for name in (*CARTESIAN, "pt", "rapidity", "phi")),
        ("first", "i8"),
        ("last", "i8"),
    ]
)


class _Sectors(NamedTuple):
    """For each slice of azimuth, the particles that a cone there can reach, by rising rapidity."""

    size: Array
    members: Array
    rapidity: Array
    phi: Array


class Event(NamedTuple):
    """The particles and cones of one event."""

    particles: Array  # by rising rapidity
    sectors: _Sectors
    inside: Array  # the cone that is moving
    cones: Array
    holds: Array  # for each cone, a bit for each particle inside
    visited: Array  # a hash table of the places that cones have moved through
    effort: Array  # one number


def workspace(most: int) -> Event:
    """Room for events of up to that many particles."""
    shape = _N_SECTORS, most
    return Event(
        np.empty(most, _AXIS),
        _Sectors(np.empty(_N_SECTORS, np.int64), np.empty(shape, np.int64), *np.empty((2, *shape))),
        np.empty(most, np.uint64),
        np.empty(MAX_CONES + 1, _AXIS),
        np.empty((MAX_CONES + 1, most // WORD + 1), np.int64),
        np.empty(2 * SLOTS_PER_PARTICLE * most + 1, MOMENTUM),
        np.empty(1, np.int64),
    )


@inline
def set_axis(axis: Row, p4: FourVector) -> None:
    axis.px, axis.py, axis.pz, axis.energy = px, py, _, _ = p4
    axis.pt, axis.phi = math.sqrt(px * px + py * py), math.atan2(py, px)
    axis.rapidity = rapidity(p4)


@inline
def apart2(a: Row, b: Row) -> float:
    return delta_r2(a.rapidity, a.phi, b.rapidity, b.phi)


@helper
def sort_particles(given: Array, rapidities: Array, order: Array, particles: Array) -> int:
    """Return how many have a finite rapidity; those come first."""
    size = 0
    for k in range(len(given)):
        set_axis(particles[0], plus(AT_REST, given[k]))
        valid = (
            is_valid(given[k]) and particles[0].pt > 0.0 and math.isfinite(particles[0].rapidity)
        )
        rapidities[k], size = particles[0].rapidity if valid else math.inf, size + valid
    order_by(rapidities, order[: len(given)])
    for k in range(size):
        set_axis(particles[k], plus(AT_REST, given[order[k]]))
    return size


@inline
def _sector(phi: float) -> int:
    """Counted on round the circle, so not yet wrapped."""
    return math.floor(phi * (_N_SECTORS / (2.0 * math.pi)))


@helper
def _fill_sectors(event: Event, radius: float) -> None:
    sectors, reach = event.sectors, min(radius, math.pi) + 1e-9
    fill(sectors.size, 0)
    for k in range(len(event.particles)):
        particle = event.particles[k]
        first = _sector(particle.phi - reach)
        for turn in range(first, min(_sector(particle.phi + reach) + 1, first + _N_SECTORS)):
            s = turn % _N_SECTORS
            slot, sectors.size[s] = sectors.size[s], sectors.size[s] + 1
            sectors.rapidity[s, slot], sectors.phi[s, slot] = particle.rapidity, particle.phi
            sectors.members[s, slot] = k


@inline
def _collect(event: Event, cone: Row, radius: float) -> int:
    """List the particles near a cone's axis as `inside`, and return their number."""
    sectors, inside = event.sectors, event.inside
    centre, azimuth, s = cone.rapidity, cone.phi, _sector(cone.phi) % _N_SECTORS
    near = between(sectors.rapidity[s][: sectors.size[s]], centre - radius, centre + radius)
    rapidities, phis, indices = (
        sectors.rapidity[s][near],
        sectors.phi[s][near],
        sectors.members[s][near],
    )
    event.effort[0] += 100 + len(indices)
    for k in range(len(indices)):
        inside[k] = delta_r2(rapidities[k], phis[k], centre, azimuth) < radius**2
    size = np.uint64(0)  # unsigned indices are spared the test for counting from the end
    for k in range(len(indices)):
        is_inside, inside[size] = inside[k], indices[k]
        size += is_inside
    return int(np.int64(size))


@inline
def _set_bits(event: Event, c: int, size: int) -> None:
    cone, holds, inside = event.cones[c], event.holds[c], event.inside
    fill(holds[: len(event.particles) // WORD + 1], 0)
    for k in range(size):
        word, bit = divmod(np.int64(inside[k]), WORD)
        holds[word] |= 1 << bit
    cone.first, cone.last = np.int64(inside[0]) // WORD, np.int64(inside[size - 1]) // WORD + 1


@inline
def _forget(visited: Array) -> None:
    fill(visited["px"], math.nan)


@helper
def _add_cone(event: Event, n_cones: int, start: FourVector, cuts: Row) -> int:
    """Move a cone until it is stable, and keep it if it is new. Return the number of cones."""
    cone, total, size, stable = event.cones[n_cones], start, 0, False
    for _ in range(_MAX_ITERATIONS):
        # Most cones soon join the path of an earlier one, and would only end where it did.
        place = event.visited[hash_slot(spatial(total), len(event.visited))]
        if momentum(place) == spatial(total):
            return n_cones
        place.px, place.py, place.pz = spatial(total)
        set_axis(cone, total)
        size = _collect(event, cone, cuts.radius)
        total = summed(event.particles, event.inside[:size])
        stable = total[0] == cone.px and total[1] == cone.py and total[2] == cone.pz
        if stable or total[3] == 0.0:
            break
    else:
        _forget(event.visited)  # a cone that joins this path later may still reach its end
        event.effort[0] += len(event.visited)
    if not stable or cone.pt < cuts.min_cone_pt:
        return n_cones
    event.effort[0] += n_cones
    for c in range(n_cones):
        if event.cones[c].px == cone.px and event.cones[c].py == cone.py:
            return n_cones
    _set_bits(event, n_cones, size)
    return n_cones + 1


@helper
def find_stable_cones(event: Event, cuts: Row) -> int:
    """From each seed, then from midway between each two cones. -1 past a limit."""
    n_cones = event.effort[0] = 0
    _forget(event.visited)
    _fill_sectors(event, cuts.radius)
    for k in range(len(event.particles)):
        if event.particles[k].pt > cuts.min_seed_pt:
            n_cones = _add_cone(event, n_cones, plus(AT_REST, event.particles[k]), cuts)
            if n_cones == MAX_CONES or event.effort[0] > MAX_EFFORT:
                return -1
    for j in range(n_cones):
        event.effort[0] += j
        for i in range(j):
            a, b = event.cones[i], event.cones[j]
            if cuts.radius**2 < apart2(a, b) < 4.0 * cuts.radius**2:
                n_cones = _add_cone(event, n_cones, plus(plus(AT_REST, a), b), cuts)
                if n_cones == MAX_CONES or event.effort[0] > MAX_EFFORT:
                    return -1
    return n_cones
