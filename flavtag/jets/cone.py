"""The iterative midpoint cone algorithm, with split and merge (D0 paper, section IV.3).

Four-momenta are added, and distances are in rapidity and azimuth.
"""

import dataclasses
import math
from typing import NamedTuple

import awkward as ak
import numpy as np

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import AT_REST, FourVector, fill, order_by, plus, rapidity, within
from flavtag._settings import Settings, as_row
from flavtag.jets.particles import MAX_PARTICLES
from flavtag.records import flat
from flavtag.records.jets import Jets, Links
from flavtag.records.particles import (
    CARTESIAN,
    MOMENTUM,
    Momenta,
    delta_r2,
    momentum_fields,
    pack_momenta,
)
from flavtag.records.status import Status, warn_flags

MAX_CONES = 4000  # stable ones; past this an event is flagged, and has no jets
_MAX_ITERATIONS = 50
_TOO_LARGE = Status.TOO_LARGE

# A particle, or a cone whose particles lie in first : last of those sorted by rapidity.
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
    warn_flags(status)
    fields = momentum_fields(jets.rows) | {"constituents": jets.tracks.column()}
    return flat.wrap(flat.nest(jets.offsets, flat.records(fields, "Jet")))


class _Event(NamedTuple):
    particles: Array  # by rising rapidity
    cones: Array
    holds: Array  # for each cone and particle, whether it is inside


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
        np.empty(most, _AXIS), np.empty(MAX_CONES + 1, _AXIS), np.empty((MAX_CONES + 1, most), bool)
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
        this = _Event(work.particles[:size], work.cones, work.holds)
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
            math.isfinite(particles[0].rapidity + particles[0].pt + given[k].energy)
            and particles[0].pt > 0.0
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


@helper
def _add_cone(event: _Event, n_cones: int, start: FourVector, cuts: Row) -> int:
    """Move a cone until it is stable, and keep it if it is new. Return the number of cones."""
    particles, cone, stable = event.particles, event.cones[n_cones], False
    _set_axis(cone, start)
    for _ in range(_MAX_ITERATIONS):
        cone.first = _first_above(particles, cone.rapidity - cuts.radius)
        cone.last = _first_above(particles, cone.rapidity + cuts.radius)
        total = AT_REST
        for k in range(cone.first, cone.last):
            if _apart2(particles[k], cone) < cuts.radius**2:
                total = plus(total, particles[k])
        stable = total[0] == cone.px and total[1] == cone.py and total[2] == cone.pz
        if stable or total[3] == 0.0:
            break
        _set_axis(cone, total)
    if not stable or cone.pt < cuts.min_cone_pt:
        return n_cones
    for c in range(n_cones):
        if event.cones[c].px == cone.px and event.cones[c].py == cone.py:
            return n_cones
    holds = event.holds[n_cones]
    fill(holds[: len(particles)], False)
    for k in range(cone.first, cone.last):
        holds[k] = _apart2(particles[k], cone) < cuts.radius**2
    return n_cones + 1


@helper
def _find_stable_cones(event: _Event, cuts: Row) -> int:
    """From each seed, then from midway between each two cones. -1 if there are too many."""
    n_cones = 0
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
    cone, total = event.cones[c], AT_REST
    for k in range(cone.first, cone.last):
        if event.holds[c, k]:
            total = plus(total, event.particles[k])
    _set_axis(cone, total)
    keys[c] = cone.pt


@helper
def _split_and_merge(event: _Event, n_cones: int, cuts: Row, keys: Array) -> None:
    """A cone's key is its pT while it waits, minus that once it is a jet, and 0 once it is gone."""
    cones, holds, particles = event.cones, event.holds, event.particles
    for c in range(n_cones):
        keys[c] = cones[c].pt
    while True:
        hard = -1
        for c in range(n_cones):
            if keys[c] > 0.0 and (hard < 0 or keys[c] > keys[hard]):
                hard = c
        if hard < 0:
            return
        a, soft = cones[hard], -1
        for c in range(n_cones):
            if c != hard and keys[c] > (keys[soft] if soft >= 0 else 0.0):
                for k in range(max(a.first, cones[c].first), min(a.last, cones[c].last)):
                    if holds[hard, k] and holds[c, k]:
                        soft = c
                        break
        if soft < 0:
            keys[hard] = -keys[hard]
            continue
        b, shared = cones[soft], AT_REST
        for k in range(b.first, b.last):
            if holds[hard, k] and holds[soft, k]:
                shared = plus(shared, particles[k])
        merge = math.hypot(shared[0], shared[1]) > cuts.merge_fraction * b.pt
        for k in range(b.first, b.last):
            if holds[soft, k] and (merge or holds[hard, k]):
                holds[hard, k] = merge or _apart2(particles[k], a) <= _apart2(particles[k], b)
                holds[soft, k] = not holds[hard, k]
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
    for k in range(cone.first, cone.last):
        if event.holds[c, k]:
            links.indices[end], end = order[k], end + 1
    links.offsets[slot + 1], out.offsets[number + 1] = end, slot + 1
