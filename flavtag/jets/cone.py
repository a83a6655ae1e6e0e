"""The iterative midpoint cone algorithm, with split and merge (D0 paper, section IV.3).

Four-momenta are added, and distances are in rapidity and azimuth.
"""

import dataclasses
import math

import awkward as ak
import numpy as np

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import (
    AT_REST,
    FourVector,
    order_by,
    plus,
    within,
)
from flavtag._settings import Settings, as_row
from flavtag.jets.particles import MAX_PARTICLES
from flavtag.jets.stable_cones import (
    MAX_CONES,
    MAX_EFFORT,
    SLOTS_PER_PARTICLE,
    WORD,
    Event,
    apart2,
    find_stable_cones,
    set_axis,
    sort_particles,
    workspace,
)
from flavtag.records import flat
from flavtag.records.jets import Jets, Links
from flavtag.records.particles import (
    MOMENTUM,
    Momenta,
    momentum_fields,
    pack_momenta,
)
from flavtag.records.status import Status, warn_flags

# Each power of 2 in a word leaves another remainder.
_PRIME = 67
_BIT_OF_REMAINDER = np.zeros(_PRIME, np.int64)
_BIT_OF_REMAINDER[2 ** np.arange(WORD) % _PRIME] = np.arange(WORD)
_TOO_LARGE = Status.TOO_LARGE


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


def cone_jets(particles: Momenta, settings: ConeSettings) -> tuple[Jets, Array]:
    """Jets whose `tracks` are their constituents, and each event's status."""
    n_events, n = len(particles.offsets) - 1, len(particles.rows)
    links = Links(np.zeros(n + 1, np.int64), np.empty(n, np.int64))
    jets, status = (
        Jets(np.zeros(n_events + 1, np.int64), np.empty(n, MOMENTUM), links),
        np.zeros(n_events, np.int16),
    )
    most = min(int(np.diff(particles.offsets).max(initial=0)), MAX_PARTICLES)
    _cluster_events(particles, as_row(settings), workspace(most), jets, status)
    made = jets.offsets[-1]
    return Jets(
        jets.offsets, jets.rows[:made], Links(links.offsets[: made + 1], links.indices)
    ), status


@kernel
def _cluster_events(
    all_particles: Momenta, cuts: Row, work: Event, out: Jets, status: Array
) -> None:
    most = len(work.particles)
    rapidities, order = np.empty(most), np.empty(most, np.int64)
    keys, ranking = np.empty(MAX_CONES), np.empty(MAX_CONES, np.int64)
    for event in range(len(status)):
        out.offsets[event + 1] = out.offsets[event]
        given = all_particles.rows[within(all_particles.offsets, event)]
        if len(given) > most:
            status[event] = _TOO_LARGE
            continue
        size, n_slots = sort_particles(given, rapidities, order, work.particles), 1
        while n_slots < SLOTS_PER_PARTICLE * size:
            n_slots *= 2
        particles, visited = work.particles[:size], work.visited[:n_slots]
        this = Event(
            particles, work.sectors, work.inside, work.cones, work.holds, visited, work.effort
        )
        n_cones = find_stable_cones(this, cuts)
        _split_and_merge(this, n_cones, cuts, keys)
        if n_cones < 0 or this.effort[0] > MAX_EFFORT:
            status[event] = _TOO_LARGE
            continue
        order_by(keys, ranking[:n_cones])
        for rank in range(n_cones):
            c = ranking[rank]
            if keys[c] < 0.0 and -keys[c] >= cuts.min_pt:
                _store_jet(this, c, order, event, out)


@inline
def _lowest_bit(word: int) -> int:
    return int(_BIT_OF_REMAINDER[(word & -word) % _PRIME])


@helper
def _total(event: Event, a: int, b: int) -> FourVector:
    """The sum over the particles in both of two cones, which may be the same."""
    total, size, one, other = AT_REST, 0, event.cones[a], event.cones[b]
    for w in range(max(one.first, other.first), min(one.last, other.last)):
        word = event.holds[a, w] & event.holds[b, w]
        while word:
            total = plus(total, event.particles[w * WORD + _lowest_bit(word)])
            word, size = word & (word - 1), size + 1
    event.effort[0] += size + one.last - one.first
    return total


@helper
def _recompute(event: Event, c: int, keys: Array) -> None:
    set_axis(event.cones[c], _total(event, c, c))
    keys[c] = event.cones[c].pt


@helper
def _split_and_merge(event: Event, n_cones: int, cuts: Row, keys: Array) -> None:
    """A cone's key is its pT while it waits, minus that once it is a jet, and 0 once it is gone."""
    cones, holds, particles = event.cones, event.holds, event.particles
    for c in range(n_cones):
        keys[c] = cones[c].pt
    while event.effort[0] <= MAX_EFFORT:
        event.effort[0] += 4 * n_cones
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
                particle = particles[w * WORD + _lowest_bit(word)]
                loser = soft if apart2(particle, a) <= apart2(particle, b) else hard
                holds[loser, w] ^= word & -word
                word &= word - 1
        if merge:
            a.first, a.last = min(a.first, b.first), max(a.last, b.last)
        _recompute(event, hard, keys)
        _recompute(event, soft, keys)


@helper
def _store_jet(event: Event, c: int, order: Array, number: int, out: Jets) -> None:
    slot, cone, links = out.offsets[number + 1], event.cones[c], out.tracks
    jet = out.rows[slot]
    jet.px, jet.py, jet.pz, jet.energy = plus(AT_REST, cone)
    end = links.offsets[slot]
    for w in range(cone.first, cone.last):
        word = event.holds[c, w]
        while word:
            links.indices[end], end = order[w * WORD + _lowest_bit(word)], end + 1
            word &= word - 1
    links.offsets[slot + 1], out.offsets[number + 1] = end, slot + 1
