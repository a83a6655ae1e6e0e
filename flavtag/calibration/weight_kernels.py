"""The loops over jets that event weights need."""

from typing import NamedTuple

import numpy as np

from flavtag._jit import Array, inline, kernel
from flavtag.calibration.efficiency_maps import EfficiencyMaps


class Sorted(NamedTuple):
    """The jets in range: b, then c, then light ones."""

    starts: Array  # of the three flavours, and the end
    jet: Array  # its flat index
    event: Array
    pt: Array
    abseta: Array


@kernel
def sort_by_flavor(
    offsets: Array, pt: Array, eta: Array, flavor: Array, low: float, high: float
) -> Sorted:
    groups, starts = np.empty(len(pt), np.int8), np.zeros(5, np.int64)
    for j in range(len(pt)):
        code, inside = abs(flavor[j]), (abs(eta[j]) >= low) & (abs(eta[j]) < high) & (pt[j] > 0)
        groups[j] = 3 - inside * (1 + 2 * (code == 5) + (code == 4))
        starts[groups[j] + 1] += 1
    starts = np.cumsum(starts)
    size, places = len(pt), starts.copy()
    jets = Sorted(
        starts[:4],
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.empty(size),
        np.empty(size),
    )
    for event in range(len(offsets) - 1):
        for j in range(offsets[event], offsets[event + 1]):
            k = places[groups[j]]
            places[groups[j]] += 1
            jets.jet[k], jets.event[k], jets.pt[k], jets.abseta[k] = j, event, pt[j], abs(eta[j])
    return jets


@inline
def _clamped_bin(edges: Array, value: float) -> int:
    found = 0
    for k in range(1, len(edges) - 1):
        found += value >= edges[k]
    return found


@kernel
def multiply_in(
    jets: Sorted,
    flavor: int,
    scores: Array,
    cuts: Array,
    factors: Array,
    maps: EfficiencyMaps,
    weights: Array,
) -> int:
    """Multiply each event's weight by its jets' ratios of chances, in data over in simulation.

    `factors` has a row for each cut. Return how many jets needed a guard.
    """
    first, guarded = jets.starts[flavor], 0
    for k in range(first, jets.starts[flavor + 1]):
        row, column = (
            _clamped_bin(maps.eta_edges, jets.abseta[k]),
            _clamped_bin(maps.pt_edges, jets.pt[k]),
        )
        score, simulated, in_data, capped = scores[jets.jet[k]], 1.0, 1.0, False
        for point in range(len(cuts)):
            chance = maps.values[row, column, flavor, point]
            wanted = chance * factors[point, k - first]
            capped |= wanted > in_data
            scaled = min(wanted, in_data)  # no cut passes more jets than a looser one
            if not score >= cuts[point]:
                simulated, in_data = simulated - chance, in_data - scaled
                break
            simulated, in_data = chance, scaled
        if simulated > 0.0:
            weights[jets.event[k]] *= in_data / simulated
        guarded += capped | (simulated <= 0.0)
    return guarded
