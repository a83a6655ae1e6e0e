"""Tag rates in simulation, by flavour and bin, as event weights need them."""

from typing import NamedTuple

import numpy as np


class EfficiencyMaps(NamedTuple):
    eta_edges: np.ndarray
    pt_edges: np.ndarray
    values: np.ndarray  # by |eta|, pT, flavour and operating point


def efficiencies_of(counts: np.ndarray) -> np.ndarray:
    """From jets by |eta|, pT, flavour and points passed. An empty bin gets its flavour's mean."""
    counts = np.maximum(counts, 0.0)  # negative weights can leave a sparse cell below zero
    passing = counts[..., ::-1].cumsum(axis=-1)[..., ::-1]  # the first is all jets
    passing = np.where(passing[..., :1] > 0, passing, passing.sum(axis=(0, 1)))
    return passing[..., 1:] / np.maximum(passing[..., :1], 1e-300)
