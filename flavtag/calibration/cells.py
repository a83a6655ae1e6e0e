"""Counts of jets in disjoint cells.

System8's axes are the tagger, the pTrel tag and the away tag. Along the first, the index is the
number of operating points passed; along the others, 1 passes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from flavtag.errors import FlavtagError


class Cells(NamedTuple):
    """Sums of weights, and of their squares."""

    values: np.ndarray
    variances: np.ndarray

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> Cells:
        """With cells chosen, moved or merged by `function`."""
        return Cells(function(self.values), function(self.variances))

    def at(self, *index: Any) -> Cells:
        """The cells at a NumPy index."""
        return self.map(lambda cells: cells[index])

    def sum(self, *axes: int) -> Cells:
        """The cells added along these axes."""
        return self.map(lambda cells: cells.sum(axes))

    def scaled(self, factors: Any) -> Cells:
        """With the jets' weights multiplied by `factors`, which are broadcast."""
        return Cells(self.values * factors, self.variances * np.square(factors))


def as_cells(counts: Any) -> Cells:
    """From an array of counts, a histogram, which may be weighted, or a list of either."""
    if isinstance(counts, Cells):
        cells = counts
    elif hasattr(counts, "variances"):
        if counts.variances() is None:
            raise FlavtagError("this histogram was filled with weights: give it Weight storage")
        cells = Cells(np.array(counts.values(), float), np.array(counts.variances(), float))
    elif isinstance(counts, list | tuple) and not all(map(np.isscalar, counts)):
        parts = [as_cells(each) for each in counts]  # as one array they would lose their variances
        if len({part.values.shape for part in parts}) != 1:
            raise FlavtagError("the histograms must all have the same bins")
        cells = Cells(*map(np.stack, zip(*parts, strict=True)))
    else:
        cells = Cells(np.array(counts, float), abs(np.array(counts, float)))
    if not (np.isfinite(cells.values).all() and np.isfinite(cells.variances).all()):
        raise FlavtagError("cells must be finite: look for a NaN among the weights")
    return cells


def as_system8_cells(counts: Any) -> Cells:
    cells = as_cells(counts)
    shape = cells.values.shape
    if len(shape) != 3 or shape[0] < 2 or shape[1:] != (2, 2):
        raise FlavtagError(
            f"cells must have the shape (operating points + 1, 2, 2), as in 2 x 2 x 2, not {shape}"
        )
    return cells


def nested_tags(n_points: int) -> np.ndarray:
    """For each operating point, a 1 for each of the tagger's bins that passes it."""
    return np.triu(np.ones((n_points + 1, n_points + 1)))[1:]


def rates(cells: Cells, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of the jets on the last axis that each row of `tags` holds, and its covariance.

    An empty bin counts as half a typical jet in the errors, so that no rate seems exact.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        total = cells.values.sum(-1, keepdims=True)
        total = np.where(total > 0, total, np.nan)
        shares = cells.values @ tags.T / total
        typical = cells.variances.sum(-1, keepdims=True) / total
    variances = np.where(cells.variances > 0, cells.variances, 0.5 * typical**2)
    slopes = (tags - shares[..., np.newaxis]) / total[..., np.newaxis]
    return shares, np.einsum("...ik,...k,...jk->...ij", slopes, variances, slopes)


def overlapping(cells: np.ndarray) -> np.ndarray:
    """The jets that pass at least what each index names. Further axes are carried along."""
    for axis in range(3):
        cells = np.flip(np.flip(cells, axis).cumsum(axis), axis)
    return cells


def disjoint(counts: np.ndarray) -> np.ndarray:
    """The inverse of `overlapping`."""
    cells = counts.copy()
    cells[:-1] -= counts[1:]
    cells[:, 0] -= cells[:, 1]
    cells[:, :, 0] -= cells[:, :, 1]
    return cells
