"""Pulls, coverage, failures and time of System8 in seeded toys.

python benchmarks/system8_toys.py [--toys 1000]
"""

import argparse
import time

import hist
import numpy as np

from flavtag.calibration import CorrelationFactors, system8
from flavtag.tagging.operating_points import D0_TABLE_2

TIGHT = list(D0_TABLE_2).index("Tight")
SIMULATED_JETS = 2e5  # of b, and of cl


def true_cells(points):
    """The b and the cl share of each cell. Tags are independent only within b, c and light."""
    light, b, c = np.array(list(D0_TABLE_2.values()))[points].T / 100

    def flavor(efficiencies, ptrel, away):
        bins = -np.diff([1, *efficiencies, 0])
        return np.einsum("j,m,n->jmn", bins, [1 - ptrel, ptrel], [1 - away, away])

    others = 0.5 * flavor(c, 0.47, 0.08) + 0.5 * flavor(light, 0.33, 0.02)
    return 0.35 * flavor(b, 0.75, 0.25), 0.65 * others


def draw(rng, expected, weighted):
    counts = rng.poisson(expected)
    if not weighted:
        return counts
    cells = hist.Hist(
        *(hist.axis.Integer(0, n) for n in counts.shape), storage=hist.storage.Weight()
    )
    indices = np.unravel_index(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape)
    return cells.fill(*indices, weight=rng.lognormal(0, 0.8, counts.sum()))


def study(n_jets, points, weighted, n_toys, seed=0):
    """At Tight: the pulls of the valid fits, the share that failed, and seconds a fit."""
    rng, (b, cl) = np.random.default_rng(seed), true_cells(points)
    truth, place, pulls, seconds = D0_TABLE_2["Tight"][1] / 100, points.index(TIGHT), [], 0.0
    for _ in range(n_toys):
        simulated = (rng.poisson(SIMULATED_JETS * shares / shares.sum()) for shares in (b, cl))
        cells, factors = (
            draw(rng, n_jets * (b + cl), weighted),
            CorrelationFactors.from_simulation(*simulated),
        )
        start = time.perf_counter()
        result = system8(cells, factors)
        seconds += time.perf_counter() - start
        if result.valid:
            pulls.append(np.atleast_1d((result.eff_b - truth) / result.eff_b_error)[place])
    return np.array(pulls), 1 - len(pulls) / n_toys, seconds / n_toys


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--toys", type=int, default=1000)
    n_toys = parser.parse_args().toys
    print("| Points | Weights | Jets | Mean pull | Width | Coverage | Flagged | ms a fit |")
    for points in ([TIGHT], list(range(len(D0_TABLE_2)))):
        for weighted in (False, True):
            for n_jets in (2e3, 1e4, 1e5, 1e6):
                pulls, failed, seconds = study(n_jets, points, weighted, n_toys)
                print(
                    f"| {len(points)} | {'yes' if weighted else 'no'} | {n_jets:,.0f} |",
                    f"{pulls.mean():+.2f} | {pulls.std():.2f} | {np.mean(abs(pulls) < 1):.1%} |",
                    f"{failed:.1%} | {1e3 * seconds:.1f} |",
                    flush=True,
                )
