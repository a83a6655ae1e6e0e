"""Growing pairs of displaced tracks into vertices that share none (section 2.3)."""

from typing import NamedTuple

import numpy as np

from flavtag._jit import Array, Row, helper, inline
from flavtag._maths import (
    AT_REST,
    FourVector,
    chi2_probability,
    copy,
    dot,
    flight,
    mass,
    momentum,
    norm,
    plus,
    position,
    spatial,
    summed,
)
from flavtag.records.vertices import OK, VERTEX, Vertices, adopt_fit, append_vertex, span
from flavtag.vertexing.fitter import FREE, TOLERANCE, fit, fit_below, predict, starting_point
from flavtag.vertexing.v0 import v0_species

# Past any of these an event is flagged. Six b jets at 1 TeV have under a hundred displaced tracks.
MAX_DISPLACED = 1000
MAX_PAIRS = 100_000  # that one finder fits
MAX_EFFORT = 8_000_000  # in steps of one track in a fit
TOO_MUCH = MAX_EFFORT + 1
_PAIR_EFFORT = 10  # of finding where a pair's fit starts
_VISITED_SLOTS, _FITTED_SLOTS = 4096, 512

# What a track is used for.
UNUSED, IN_V0, IN_VERTEX = 0, 1, 2


class Workspace(NamedTuple):
    """Scratch memory, reused from event to event."""

    candidates: Array
    ranks: Array
    pool: Array  # the candidates' tracks
    v0s: Array
    v0_pool: Array
    trial: Array
    # Hash tables of the sets of tracks that a seed has grown into, and of those that were fitted.
    visited: Array
    fitted: Array
    fits: Array


def workspace() -> Workspace:
    return Workspace(
        np.empty(MAX_PAIRS, VERTEX),
        np.empty(MAX_PAIRS),
        np.empty(2 * MAX_PAIRS + MAX_EFFORT + MAX_DISPLACED, np.int64),
        np.empty(MAX_PAIRS, VERTEX),
        np.empty(2 * MAX_PAIRS, np.int64),
        np.empty(1, VERTEX),
        np.zeros(_VISITED_SLOTS, np.uint64),
        np.zeros(_FITTED_SLOTS, np.uint64),
        np.empty(_FITTED_SLOTS, VERTEX),
    )


@inline
def mass_allows(total: FourVector, track: Row) -> bool:
    """Whether a track adds less mass than the energy of either side, as in a boosted decay."""
    return bool(mass(plus(total, track)) - mass(total) < min(total[3], track.energy))


@helper
def find_pairs(
    tracks: Array, displaced: Array, primary: Row, cuts: Row, work: Workspace
) -> tuple[int, int, int]:
    """Fit all pairs. Return the numbers of seeds and tight V0s in the workspace, and the effort."""
    n_seeds, n_v0s, n_pairs, effort = 0, 0, 0, 0
    max_chi2 = max(cuts.max_track_chi2, cuts.tight_v0.max_track_chi2)
    for i in range(len(displaced)):
        a = tracks[displaced[i]]
        for j in range(i + 1, len(displaced)):
            b = tracks[displaced[j]]
            total = plus(plus(AT_REST, a), b)
            if mass(total) >= min(min(a.energy, b.energy), cuts.max_mass):
                continue
            n_pairs += 1
            if n_pairs > MAX_PAIRS or effort > MAX_EFFORT:
                return 0, 0, TOO_MUCH
            seed = work.candidates[n_seeds]
            seed.first, seed.size = 2 * n_seeds, 2
            pair = work.pool[span(seed)]
            pair[0], pair[1] = displaced[i], displaced[j]
            effort += _PAIR_EFFORT + fit_below(
                tracks, pair, starting_point(tracks, pair), max_chi2, seed
            )
            if seed.status != OK:
                continue
            line = flight(seed, primary)
            if cuts.reject_v0s and v0_species(tracks, pair, seed, primary, cuts.tight_v0):
                n_v0s = keep_v0(seed, pair, n_v0s, work)
            elif (
                seed.worst_chi2 < cuts.max_track_chi2
                and cuts.min_distance < norm(line) < cuts.max_distance
                and dot(spatial(total), line) > 0.0
                and not (cuts.reject_v0s and v0_species(tracks, pair, seed, primary, cuts.loose_v0))
            ):
                n_seeds += 1
    return n_seeds, n_v0s, effort


@helper
def keep_v0(vertex: Row, pair: Array, n_v0s: int, work: Workspace) -> int:
    work.v0s[n_v0s] = vertex
    work.v0s[n_v0s].first, work.v0s[n_v0s].size = 2 * n_v0s, 2
    copy(pair, work.v0_pool[2 * n_v0s :])
    return n_v0s + 1


@helper
def store_v0s(
    tracks: Array, n_v0s: int, use: Array, work: Workspace, event: int, out: Vertices
) -> None:
    """Store the workspace's V0s, the most probable first, but none that shares a track."""
    pairs = work.v0s[:n_v0s]
    rank_candidates(pairs, work.ranks)
    while True:
        best = claim_best(tracks, pairs, work.v0_pool, work.ranks, use, IN_V0)
        if best < 0:
            return
        append_vertex(out, event, pairs[best], work.v0_pool[span(pairs[best])])


@inline
def _signature(track: int) -> np.uint64:
    """Scrambled bits, whose sum identifies a set of tracks."""
    bits = np.uint64(track + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return bits ^ (bits >> np.uint64(27))


@helper
def grow_seeds(
    tracks: Array,
    displaced: Array,
    use: Array,
    n_seeds: int,
    effort: int,
    primary: Row,
    cuts: Row,
    event: int,
    work: Workspace,
) -> int:
    """Add tracks to each seed while any fits. Return the effort so far, at once if too much."""
    end = 2 * n_seeds
    for s in range(n_seeds):
        vertex = work.candidates[s]
        members = work.pool[end:]
        copy(work.pool[span(vertex)], members)
        vertex.first = end
        if use[members[0]] == IN_V0 or use[members[1]] == IN_V0:
            vertex.size = 0
            continue
        signature = _signature(members[0]) + _signature(members[1])
        while True:
            added, spent = _add_best_track(
                tracks, displaced, use, members, signature, vertex, primary, cuts, event, work
            )
            effort += spent
            if effort > MAX_EFFORT:
                return effort
            if not added:
                break
            # Most seeds reach a set that an earlier one did, and would only repeat its growth.
            signature += _signature(members[vertex.size - 1])
            slot, stamp = signature % np.uint64(_VISITED_SLOTS), signature + np.uint64(event)
            if work.visited[slot] == stamp:
                vertex.size = 0
                break
            work.visited[slot] = stamp
        end += vertex.size
    return effort


@helper
def _add_best_track(
    tracks: Array,
    displaced: Array,
    use: Array,
    members: Array,
    signature: np.uint64,
    vertex: Row,
    primary: Row,
    cuts: Row,
    event: int,
    work: Workspace,
) -> tuple[bool, int]:
    """Add the track that leaves the smallest largest chi2. Return success, and the effort."""
    size, best = vertex.size, work.trial[0]
    total = summed(tracks, members[:size])
    for k in range(size):
        use[members[k]] = IN_VERTEX
    chosen, limit, effort = -1, cuts.max_track_chi2, size + len(displaced) // 4
    for d in range(len(displaced)):
        track = tracks[displaced[d]]
        if use[displaced[d]] != UNUSED or not mass_allows(total, track):
            continue
        if mass(plus(total, track)) >= cuts.max_mass:
            continue
        effort += 2
        # Any two of three tracks can be the seed, so most sets are tried several times.
        grown = signature + _signature(displaced[d])
        slot, stamp = grown % np.uint64(_FITTED_SLOTS), grown + np.uint64(event)
        trial = work.fits[slot]
        if work.fitted[slot] != stamp:
            start, increase = predict(track, vertex, 1.0)
            # No track can stay below the limit if their mean cannot. The 2 is for non-linearity.
            if vertex.chi2 + increase > 2.0 * limit * (size + 1):
                continue
            members[size], work.fitted[slot] = displaced[d], stamp
            effort += fit_below(tracks, members[: size + 1], start, cuts.max_track_chi2, trial)
        if (
            trial.status == OK
            and trial.worst_chi2 < limit
            and dot(momentum(track), flight(trial, primary)) > 0.0
        ):
            chosen, limit = displaced[d], trial.worst_chi2
            adopt_fit(best, trial)
    for k in range(size):
        use[members[k]] = UNUSED
    if chosen >= 0:
        members[size] = chosen
        adopt_fit(vertex, best)
        vertex.size = size + 1
    return chosen >= 0, effort


@helper
def rank_candidates(candidates: Array, ranks: Array) -> None:
    for c in range(len(candidates)):
        ranks[c] = _rank(candidates[c])


@helper
def _rank(vertex: Row) -> float:
    """Three or more tracks come before two, and then the higher probability. Below 0 is out."""
    if vertex.size < 2 or vertex.status != OK:
        return -1.0
    return chi2_probability(vertex.chi2, vertex.ndf) + (2.0 if vertex.size > 2 else 0.0)


@helper
def claim_best(
    tracks: Array, candidates: Array, pool: Array, ranks: Array, use: Array, role: int
) -> int:
    """Give the best candidate its tracks, and refit the others without them. -1 if none is left."""
    best, best_rank = -1, -1.0
    for c in range(len(candidates)):
        if ranks[c] > best_rank:
            best, best_rank = c, ranks[c]
    if best < 0:
        return best
    ranks[best] = -1.0
    for k in range(candidates[best].size):
        use[pool[candidates[best].first + k]] = role
    for c in range(len(candidates)):
        if ranks[c] < 0.0:
            continue
        vertex = candidates[c]
        members = pool[span(vertex)]
        kept = 0
        for k in range(len(members)):
            members[kept] = members[k]
            kept += use[members[k]] == UNUSED
        if kept < vertex.size:
            vertex.size = kept
            if kept >= 2:
                fit(tracks, members[:kept], position(vertex), FREE, TOLERANCE, vertex)
            ranks[c] = _rank(vertex)
    return best
