"""The iterative midpoint cone algorithm, with split and merge (D0 paper, section IV.3).

Four-momenta are added, and distances are in rapidity and azimuth.
"""

import dataclasses
import math
from typing import NamedTuple

import awkward as ak
import numpy as np

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import (
    AT_REST,
    FourVector,
    fill,
    hash_slot,
    momentum,
    order_by,
    plus,
    rapidity,
    spatial,
    within,
)
from flavtag._settings import Settings, as_row
from flavtag.jets.particles import MAX_PARTICLES
from flavtag.records import flat
from flavtag.records.jets import Jets, Links
from flavtag.records.particles import (
    CARTESIAN,
    MOMENTUM,
    Momenta,
    delta_r2,
    is_valid,
    momentum_fields,
    pack_momenta,
)
from flavtag.records.status import Status, warn_flags

MAX_CONES = 16_000  # stable ones; past this an event is flagged, and has no jets
_MAX_ITERATIONS = 50
_WORD = 63  # bits used of a signed integer
_SLOTS_PER_PARTICLE = 4
_TOO_LARGE = Status.TOO_LARGE

# A particle, or a cone whose particles lie in words first : last of its bits.
_AXIS = np.dtype(
    [
        *((name, "f8") for name in (*CARTESIAN, "pt", "rapidity", "phi")),
        ("first", "i8"),
        ("last", "i8"),
    ]
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConeSettings(Settings):
    """The radius is the paper's; the others are flavtag's. Momenta are in GeV."""

    radius: float = 0.5
    min_seed_pt: float = 0.5  # 0 tries every particle, which is slower and infrared safer
    min_cone_pt: float = 3.0  # of a stable cone, to take part in split and merge
    merge_fraction: float = 0.5  # of the softer cone's pT, shared, above which two become one
    min_pt: float = 15.0  # of a jet


def midpoint_cone(particles: ak.Array, settings: ConeSettings | None = None) -> ak.Array:
    """Each event's jets, by falling pT, with the indices of their `constituents`."""
    packed = pack_momenta(particles, "particles")
    jets, status = cone_jets(packed, settings or ConeSettings())
    warn_flags(status | packed.status())
    fields = momentum_fields(jets.rows) | {"constituents": jets.tracks.column()}
    return flat.wrap(flat.nest(jets.offsets, flat.records(fields, "Jet")))


class _Event(NamedTuple):
    particles: Array  # by rising rapidity
    rapidity: Array  # theirs again, so that scans vectorise
    phi: Array
    cones: Array
    holds: Array  # for each cone, a bit for each particle inside
    visited: Array  # a hash table of the places that cones have moved through


def cone_jets(particles: Momenta, settings: ConeSettings) -> tuple[Jets, Array]:
    """Jets whose `tracks` are their constituents, and each event's status."""
    n_events, n = len(particles.offsets) - 1, len(particles.rows)
    links = Links(np.zeros(n + 1, np.int64), np.empty(n, np.int64))
    jets, status = (
        Jets(np.zeros(n_events + 1, np.int64), np.empty(n, MOMENTUM), links),
        np.zeros(n_events, np.int16),
    )
    most = min(int(np.diff(particles.offsets).max(initial=0)), MAX_PARTICLES)
    work = _Event(
        np.empty(most, _AXIS),
        np.empty(most),
        np.empty(most),
        np.empty(MAX_CONES + 1, _AXIS),
        np.empty((MAX_CONES + 1, most // _WORD + 1), np.int64),
        np.empty(2 * _SLOTS_PER_PARTICLE * most + 1, MOMENTUM),
    )
    _cluster_events(particles, as_row(settings), work, jets, status)
    made = jets.offsets[-1]
    return Jets(
        jets.offsets, jets.rows[:made], Links(links.offsets[: made + 1], links.indices)
    ), status


@kernel
def _cluster_events(
    all_particles: Momenta, cuts: Row, work: _Event, out: Jets, status: Array
) -> None:
    most = len(work.particles)
    rapidities, order = np.empty(most), np.empty(most, np.int64)
    keys, ranking = np.empty(MAX_CONES), np.empty(MAX_CONES, np.int64)
    for event in range(len(status)):
        out.offsets[event + 1] = out.offsets[event]
        given, n_cones = all_particles.rows[within(all_particles.offsets, event)], -1
        size = (
            _sort_particles(given, rapidities, order, work.particles) if len(given) <= most else 0
        )
        for k in range(size):
            work.rapidity[k], work.phi[k] = work.particles[k].rapidity, work.particles[k].phi
        n_slots = 1
        while n_slots < _SLOTS_PER_PARTICLE * size:
            n_slots *= 2
        this = _Event(
            work.particles[:size],
            work.rapidity,
            work.phi,
            work.cones,
            work.holds,
            work.visited[:n_slots],
        )
        if len(given) <= most:
            n_cones = _find_stable_cones(this, cuts)
        if n_cones < 0:
            status[event] = _TOO_LARGE
            continue
        _split_and_merge(this, n_cones, cuts, keys)
        order_by(keys, ranking[:n_cones])
        for rank in range(n_cones):
            c = ranking[rank]
            if keys[c] < 0.0 and -keys[c] >= cuts.min_pt:
                _store_jet(this, c, order, event, out)


@inline
def _set_axis(axis: Row, p4: FourVector) -> None:
    axis.px, axis.py, axis.pz, axis.energy = px, py, _, _ = p4
    axis.pt, axis.phi = math.sqrt(px * px + py * py), math.atan2(py, px)
    axis.rapidity = rapidity(p4)


@inline
def _apart2(a: Row, b: Row) -> float:
    return delta_r2(a.rapidity, a.phi, b.rapidity, b.phi)


@helper
def _sort_particles(given: Array, rapidities: Array, order: Array, particles: Array) -> int:
    """Return how many have a finite rapidity; those come first."""
    size = 0
    for k in range(len(given)):
        _set_axis(particles[0], plus(AT_REST, given[k]))
        valid = (
            is_valid(given[k]) and particles[0].pt > 0.0 and math.isfinite(particles[0].rapidity)
        )
        rapidities[k], size = particles[0].rapidity if valid else math.inf, size + valid
    order_by(rapidities, order[: len(given)])
    for k in range(size):
        _set_axis(particles[k], plus(AT_REST, given[order[k]]))
    return size


@inline
def _first_above(particles: Array, bound: float) -> int:
    low, high = 0, len(particles)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if particles[middle].rapidity < bound else (low, middle)
    return low


@inline
def _lowest_bit(word: int) -> int:
    """Its place, read from the exponent of its value as a double."""
    return int(np.float64(word & -word).view(np.int64) >> 52) - 1023


@helper
def _total(event: _Event, a: int, b: int) -> FourVector:
    """The sum over the particles in both of two cones, which may be the same."""
    total, one, other = AT_REST, event.cones[a], event.cones[b]
    for w in range(max(one.first, other.first), min(one.last, other.last)):
        word = event.holds[a, w] & event.holds[b, w]
        while word:
            total = plus(total, event.particles[w * _WORD + _lowest_bit(word)])
            word &= word - 1
    return total


@inline
def _collect(event: _Event, c: int, radius: float) -> None:
    """Set a cone's bits from its axis."""
    cone = event.cones[c]
    low = _first_above(event.particles, cone.rapidity - radius)
    high = _first_above(event.particles, cone.rapidity + radius)
    cone.first, cone.last = low // _WORD, (high + _WORD - 1) // _WORD
    centre, azimuth = cone.rapidity, cone.phi
    for w in range(cone.first, cone.last):
        start, stop, word = max(w * _WORD, low), min((w + 1) * _WORD, high), 0
        rapidities, phis = event.rapidity[start:stop], event.phi[start:stop]
        for k in range(len(phis)):
            word |= int(delta_r2(rapidities[k], phis[k], centre, azimuth) < radius**2) << k
        event.holds[c, w] = word << (start - w * _WORD)


@inline
def _forget(visited: Array) -> None:
    fill(visited["px"], math.nan)


@helper
def _add_cone(event: _Event, n_cones: int, start: FourVector, cuts: Row) -> int:
    """Move a cone until it is stable, and keep it if it is new. Return the number of cones."""
    cone, total, stable = event.cones[n_cones], start, False
    for _ in range(_MAX_ITERATIONS):
        # Most cones soon join the path of an earlier one, and would only end where it did.
        place = event.visited[hash_slot(spatial(total), len(event.visited))]
        if momentum(place) == spatial(total):
            return n_cones
        place.px, place.py, place.pz = spatial(total)
        _set_axis(cone, total)
        _collect(event, n_cones, cuts.radius)
        total = _total(event, n_cones, n_cones)
        stable = total[0] == cone.px and total[1] == cone.py and total[2] == cone.pz
        if stable or total[3] == 0.0:
            break
    else:
        _forget(event.visited)  # a cone that joins this path later may still reach its end
    if not stable or cone.pt < cuts.min_cone_pt:
        return n_cones
    for c in range(n_cones):
        if event.cones[c].px == cone.px and event.cones[c].py == cone.py:
            return n_cones
    holds = event.holds[n_cones]
    fill(holds[: cone.first], 0)
    fill(holds[cone.last : len(event.particles) // _WORD + 1], 0)
    return n_cones + 1


@helper
def _find_stable_cones(event: _Event, cuts: Row) -> int:
    """From each seed, then from midway between each two cones. -1 if there are too many."""
    n_cones = 0
    _forget(event.visited)
    for k in range(len(event.particles)):
        if event.particles[k].pt > cuts.min_seed_pt:
            n_cones = _add_cone(event, n_cones, plus(AT_REST, event.particles[k]), cuts)
            if n_cones == MAX_CONES:
                return -1
    for j in range(n_cones):
        for i in range(j):
            a, b = event.cones[i], event.cones[j]
            if cuts.radius**2 < _apart2(a, b) < 4.0 * cuts.radius**2:
                n_cones = _add_cone(event, n_cones, plus(plus(AT_REST, a), b), cuts)
                if n_cones == MAX_CONES:
                    return -1
    return n_cones


@helper
def _recompute(event: _Event, c: int, keys: Array) -> None:
    _set_axis(event.cones[c], _total(event, c, c))
    keys[c] = event.cones[c].pt


@helper
def _split_and_merge(event: _Event, n_cones: int, cuts: Row, keys: Array) -> None:
    """A cone's key is its pT while it waits, minus that once it is a jet, and 0 once it is gone."""
    cones, holds, particles = event.cones, event.holds, event.particles
    for c in range(n_cones):
        keys[c] = cones[c].pt
    while True:
        hard, highest = -1, 0.0
        for c in range(n_cones):
            if keys[c] > highest:
                hard, highest = c, keys[c]
        if hard < 0:
            return
        a, soft, highest = cones[hard], -1, 0.0
        for c in range(n_cones):
            if keys[c] > highest and c != hard:
                for w in range(max(a.first, cones[c].first), min(a.last, cones[c].last)):
                    if holds[hard, w] & holds[c, w]:
                        soft, highest = c, keys[c]
                        break
        if soft < 0:
            keys[hard] = -keys[hard]
            continue
        b, shared = cones[soft], _total(event, hard, soft)
        merge = math.hypot(shared[0], shared[1]) > cuts.merge_fraction * b.pt
        for w in range(b.first, b.last):
            if merge:
                holds[hard, w], holds[soft, w] = holds[hard, w] | holds[soft, w], 0
            word = holds[hard, w] & holds[soft, w]
            while word:
                particle = particles[w * _WORD + _lowest_bit(word)]
                loser = soft if _apart2(particle, a) <= _apart2(particle, b) else hard
                holds[loser, w] ^= word & -word
                word &= word - 1
        if merge:
            a.first, a.last = min(a.first, b.first), max(a.last, b.last)
        _recompute(event, hard, keys)
        _recompute(event, soft, keys)


@helper
def _store_jet(event: _Event, c: int, order: Array, number: int, out: Jets) -> None:
    slot, cone, links = out.offsets[number + 1], event.cones[c], out.tracks
    jet = out.rows[slot]
    jet.px, jet.py, jet.pz, jet.energy = plus(AT_REST, cone)
    end = links.offsets[slot]
    for w in range(cone.first, cone.last):
        word = event.holds[c, w]
        while word:
            links.indices[end], end = order[w * _WORD + _lowest_bit(word)], end + 1
            word &= word - 1
    links.offsets[slot + 1], out.offsets[number + 1] = end, slot + 1
