"""Noticing jets that come from another kind of collision or detector than a tagger's training."""

from collections.abc import Mapping

import numpy as np

from flavtag._jit import Array
from flavtag.records import flat
from flavtag.tagging.inputs import JetInputs

_NAMES = ("the energy in GeV", "the best d0 error in mm", "the number of tracks")
_DENSE = (0.005, 0.995)  # quantiles of the training
_MAX_SHARE_OUTSIDE, _MIN_JETS_OUTSIDE = 0.3, 10


def monitored(inputs: JetInputs) -> Array:
    """One row of `_NAMES` for each jet. None of them says much about its flavour."""
    usable, offsets = inputs.impacts["usable"], inputs.jets.tracks.offsets
    errors = np.append(np.where(usable, inputs.impacts["d0_error"], np.inf), np.inf)
    best, n_tracks = (
        np.minimum.reduceat(errors, offsets)[:-1],
        np.diff(flat.selected_offsets(offsets, usable)),
    )
    return np.stack(
        [inputs.jets.rows["energy"], best, n_tracks], axis=1, dtype=np.float32, casting="unsafe"
    )


def dense_ranges(rows: Array) -> dict[str, list[float]]:
    return dict(zip(_NAMES, np.quantile(rows, _DENSE, axis=0).T.tolist(), strict=True))


def doubts_about(inputs: JetInputs, ranges: Mapping[str, list[float]]) -> list[str]:
    rows, doubts = monitored(inputs)[inputs.taggable], []
    for name, values in zip(_NAMES, rows.T, strict=True):
        low, high = ranges[name]
        outside = np.count_nonzero((values < low) | (values > high))
        if outside > max(_MAX_SHARE_OUTSIDE * len(rows), _MIN_JETS_OUTSIDE):
            doubts.append(f"in many jets {name} is outside {low:.3g} to {high:.3g}")
    return doubts
