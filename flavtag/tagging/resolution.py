"""Resolution functions: how likely a prompt track is to reach an impact-parameter significance.

One is a table of the log of that probability, at knots evenly spaced in log(1 + significance).
"""

import math

import numpy as np

from flavtag._jit import Array, helper
from flavtag._maths import chi2_probability

MAX_SIGNIFICANCE = 200.0  # beyond this a track is taken to come from a V0 or from material
_N_BINS = 200
N_KNOTS = _N_BINS + 1
_BINS_PER_UNIT = _N_BINS / math.log1p(MAX_SIGNIFICANCE)
_KNOTS = np.expm1(np.arange(N_KNOTS) / _BINS_PER_UNIT)
_WIDTHS = np.geomspace(0.5, 128.0, 25)


def count_significances(significances: Array) -> Array:
    """A histogram of their sizes, which adds across chunks."""
    bins = (np.log1p(abs(significances)) * _BINS_PER_UNIT).astype(np.int64)
    return np.bincount(bins[bins < _N_BINS], minlength=_N_BINS)


def fit_resolution(counts: Array) -> Array:
    """Fit a sum of Gaussians of fixed widths to the histogram of tracks with no lifetime."""
    tails = np.vectorize(math.erfc)(_KNOTS / (math.sqrt(2.0) * _WIDTHS[:, np.newaxis]))
    tails = (tails - tails[:, -1:]) / (1.0 - tails[:, -1:])
    shapes = -np.diff(tails, axis=1)
    # A tenth of a track in each component keeps the far tail above zero in a small sample.
    counts = counts + 0.1 * shapes.sum(axis=0)
    weights = np.full(len(_WIDTHS), 1.0 / len(_WIDTHS))
    for _ in range(2000):  # expectation-maximisation
        weights *= shapes @ (counts / (weights @ shapes)) / counts.sum()
    survival = weights @ tails
    survival[-1] = 0.5 * survival[-2]
    return np.log(survival / survival[0])


@helper
def log_track_probability(table: Array, significance: float) -> float:
    place = min(math.log1p(abs(significance)) * _BINS_PER_UNIT, _N_BINS - 1e-9)
    knot = int(place)
    return table[knot] + (place - knot) * (table[knot + 1] - table[knot])


@helper
def joint_probability(sum_of_logs: float, n_tracks: int) -> float:
    """The chance that prompt tracks give so small a product of probabilities; 1 for no track."""
    return chi2_probability(-2.0 * sum_of_logs, 2 * n_tracks)
