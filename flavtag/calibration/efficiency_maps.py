"""Tag rates in simulation, by flavour and bin, as event weights need them."""

from typing import NamedTuple

import numpy as np

from flavtag.calibration.cells import nested_tags


class EfficiencyMaps(NamedTuple):
    eta_edges: np.ndarray
    pt_edges: np.ndarray
    values: np.ndarray  # by |eta|, pT, flavour and operating point


def efficiencies_of(counts: np.ndarray) -> np.ndarray:
    """From jets by |eta|, pT, flavour and points passed. An empty bin gets its flavour's mean."""
    counts = counts.clip(min=0.0)  # negative weights can leave a sparse cell below zero
    counts = np.where(counts.any(axis=-1, keepdims=True), counts, counts.sum(axis=(0, 1)))
    totals = counts.sum(axis=-1, keepdims=True)
    return (counts @ nested_tags(counts.shape[-1] - 1).T / totals.clip(min=1e-300)).clip(max=1.0)
