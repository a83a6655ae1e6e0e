"""Counts of muonic jets in disjoint cells.

The axes are the tagger, the pTrel tag and the away tag. Along the first, the index is the number of
operating points passed; along the others, 1 passes.
"""

from typing import Any, NamedTuple

import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError


class Cells(NamedTuple):
    """Sums of weights, and of their squares."""

    values: Array
    variances: Array


def as_cells(counts: Any) -> Cells:
    """From an array of counts, or from a histogram, which may be weighted."""
    if hasattr(counts, "variances"):
        if counts.variances() is None:
            raise FlavtagError("this histogram was filled with weights: give it Weight storage")
        cells = Cells(np.array(counts.values(), float), np.array(counts.variances(), float))
    else:
        cells = Cells(np.array(counts, float), abs(np.array(counts, float)))
    shape = cells.values.shape
    if len(shape) != 3 or shape[0] < 2 or shape[1:] != (2, 2):
        raise FlavtagError(
            f"cells must have the shape (operating points + 1, 2, 2), as in 2 x 2 x 2, not {shape}"
        )
    if not (np.isfinite(cells.values).all() and np.isfinite(cells.variances).all()):
        raise FlavtagError("cells must be finite: look for a NaN among the weights")
    return cells


def overlapping(cells: Array) -> Array:
    """The jets that pass at least what each index names. Further axes are carried along."""
    for axis in range(3):
        cells = np.flip(np.flip(cells, axis).cumsum(axis), axis)
    return cells


def disjoint(counts: Array) -> Array:
    """The inverse of `overlapping`."""
    cells = counts.copy()
    cells[:-1] -= counts[1:]
    cells[:, 0] -= cells[:, 1]
    cells[:, :, 0] -= cells[:, :, 1]
    return cells
