"""The loops over jets that event weights need."""

import numpy as np

from flavtag._jit import Array, inline, kernel
from flavtag.truth import BOTTOM, CHARM

# Both take and give plain arrays: numba types a named tuple slower than it weighs 100 events.


@kernel
def sort_by_flavor(
    offsets: Array, pt: Array, eta: Array, flavor: Array, low: float, high: float
) -> tuple[Array, Array, Array, Array, Array]:
    """Where the b, c, light and out-of-range jets start; each one's index, event, |eta|, pT."""
    groups, starts = np.empty(len(pt), np.int8), np.zeros(5, np.int64)
    for j in range(len(pt)):
        code, inside = abs(flavor[j]), (abs(eta[j]) >= low) & (abs(eta[j]) < high) & (pt[j] > 0)
        groups[j] = 3 - inside * (1 + 2 * (code == BOTTOM) + (code == CHARM))
        starts[groups[j] + 1] += 1
    starts = np.cumsum(starts)
    size, places = len(pt), starts.copy()
    jets, events = np.empty(size, np.int64), np.empty(size, np.int64)
    absetas, pts = np.empty(size), np.empty(size)
    for event in range(len(offsets) - 1):
        for j in range(offsets[event], offsets[event + 1]):
            k = places[groups[j]]
            places[groups[j]] += 1
            jets[k], events[k], absetas[k], pts[k] = j, event, abs(eta[j]), pt[j]
    return starts[:4], jets, events, absetas, pts


@inline
def _clamped_bin(edges: Array, value: float) -> int:
    found = 0
    for k in range(1, len(edges) - 1):
        found += value >= edges[k]
    return found


@kernel
def multiply_in(
    starts: Array,
    jet: Array,
    event: Array,
    abseta: Array,
    pt: Array,
    eta_edges: Array,
    pt_edges: Array,
    chances: Array,
    first_flavor: int,
    scores: Array,
    cuts: Array,
    factors: Array,
    weights: Array,
) -> int:
    """Multiply each event's weight by its jets' ratios of chances, in data over in simulation.

    `factors` has a row for each cut, and a column for each sorted jet from the first of
    `first_flavor` on. Return how many jets needed a guard.
    """
    first, guarded = starts[first_flavor], 0
    for k in range(first, first + factors.shape[1]):
        row, column = _clamped_bin(eta_edges, abseta[k]), _clamped_bin(pt_edges, pt[k])
        flavor = int(k >= starts[1]) + int(k >= starts[2])
        score, simulated, in_data, capped = scores[jet[k]], 1.0, 1.0, False
        for point in range(len(cuts)):
            chance = chances[row, column, flavor, point]
            wanted = chance * factors[point, k - first]
            capped |= wanted > in_data
            scaled = min(wanted, in_data)  # no cut passes more jets than a looser one
            if not score >= cuts[point]:
                simulated, in_data = simulated - chance, in_data - scaled
                break
            simulated, in_data = chance, scaled
        if simulated > 0.0:
            weights[event[k]] *= in_data / simulated
        guarded += capped | (simulated <= 0.0)
    return guarded
