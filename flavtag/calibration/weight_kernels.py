"""The loops over jets that event weights need."""

import numpy as np

from flavtag._jit import Array, inline, kernel
from flavtag.truth import BOTTOM, CHARM

# Both take and give plain arrays: numba types a named tuple slower than it weighs 100 events.


@kernel
def sort_jets(
    offsets: Array,
    pt: Array,
    eta: Array,
    flavor: Array,
    scores: Array,
    cuts: Array,
    eta_range: tuple[float, float],
) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
    """b and c jets, light ones, and those out of range; in each, by falling number of cuts passed.

    Return where each of those groups starts, and each jet's index, event, number of cuts passed,
    flavour, |eta| and pT.
    """
    size, width, (low, high) = len(pt), len(cuts) + 1, eta_range
    groups, starts = np.empty(size, np.int8), np.zeros(3 * width + 1, np.int64)
    for j in range(size):
        code, inside = abs(flavor[j]), (abs(eta[j]) >= low) & (abs(eta[j]) < high) & (pt[j] > 0)
        group = (2 - inside * (1 + ((code == BOTTOM) | (code == CHARM)))) * width
        for cut in cuts:
            group += not scores[j] >= cut
        groups[j] = group
        starts[group + 1] += 1
    starts = np.cumsum(starts)
    places, jets, events = starts.copy(), np.empty(size, np.int64), np.empty(size, np.int64)
    codes, absetas, pts = np.empty(size, np.int32), np.empty(size), np.empty(size)
    for event in range(len(offsets) - 1):
        for j in range(offsets[event], offsets[event + 1]):
            k = places[groups[j]]
            places[groups[j]] += 1
            jets[k], events[k], absetas[k], pts[k] = j, event, abs(eta[j]), pt[j]
            codes[k] = abs(flavor[j]) * (groups[j] < width)
    passed = np.empty(size, np.int8)
    for group in range(3 * width):
        passed[starts[group] : starts[group + 1]] = len(cuts) - group % width
    return starts, jets, events, passed, codes, absetas, pts


@inline
def _clamped_bin(edges: Array, value: float) -> int:
    found = 0
    for k in range(1, len(edges) - 1):
        found += value >= edges[k]
    return found


@kernel
def product_of_ratios(
    event: Array,
    passed: Array,
    code: Array,
    abseta: Array,
    pt: Array,
    eta_edges: Array,
    pt_edges: Array,
    chances: Array,
    first: int,
    factors: Array,
    n_events: int,
) -> tuple[Array, int]:
    """Each event's product of its jets' chances of their tags, in data over in simulation.

    `factors` has a row for each cut, and a column for each sorted jet from the `first` on. A jet's
    factors are read only up to the first cut that it fails. Also return how many needed a guard.
    """
    weights, guarded = np.ones(n_events), 0
    for k in range(first, first + factors.shape[1]):
        row, column = _clamped_bin(eta_edges, abseta[k]), _clamped_bin(pt_edges, pt[k])
        flavor = 2 - 2 * (code[k] == BOTTOM) - (code[k] == CHARM)
        simulated, in_data, capped = 1.0, 1.0, False
        for point in range(len(factors)):
            chance = chances[row, column, flavor, point]
            wanted = chance * factors[point, k - first]
            capped |= wanted > in_data
            scaled = min(wanted, in_data)  # no cut passes more jets than a looser one
            if point == passed[k]:
                simulated, in_data = simulated - chance, in_data - scaled
                break
            simulated, in_data = chance, scaled
        if simulated > 0.0:
            weights[event[k]] *= in_data / simulated
        guarded += capped | (simulated <= 0.0)
    return weights, guarded
