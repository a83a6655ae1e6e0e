"""How far System8's three tags are from independent within a flavour."""

import dataclasses
from typing import Any, Self

import numpy as np

from flavtag.calibration.cells import Cells, as_system8_cells, overlapping
from flavtag.calibration.threads import on_one_thread
from flavtag.errors import FlavtagError


@dataclasses.dataclass(frozen=True)
class CorrelationFactors:
    """The chance to pass several tags, over the product of the single chances.

    `values[flavour, point, ptrel, away]` has b, then c and light together. A `point` of 0 asks
    nothing of the tagger. `shifts[..., k]` is the change for one sigma of independent error k.
    """

    values: np.ndarray
    shifts: np.ndarray = dataclasses.field(repr=False)

    @classmethod
    def eq10(
        cls, kappa_b: Any = 1.0, beta: Any = 1.0, kappa_cl: Any = 1.0, alpha: Any = 1.0
    ) -> Self:
        """The exact factors of the D0 paper's Eq. 10: each a number, or one for each point.

        They take the pTrel and away tags to be independent, which a mix of c and light jets is not.
        """
        given = np.array(np.broadcast_arrays(*map(np.atleast_1d, (kappa_b, kappa_cl, beta, alpha))))
        if given.ndim != 2 or not (np.isfinite(given) & (given > 0)).all():
            raise FlavtagError("correlation factors must be numbers above 0")
        values = np.ones((2, given.shape[1] + 1, 2, 2))
        values[:, 1:, 1, :] *= given[:2, :, np.newaxis]
        values[:, 1:, :, 1] *= given[2:, :, np.newaxis]
        return cls(values, np.zeros((*values.shape, 0)))

    @classmethod
    def from_simulation(cls, b_cells: Any, cl_cells: Any) -> Self:
        """All the factors, with their covariance, from the cells of true b and of other jets."""
        b, cl = as_system8_cells(b_cells), as_system8_cells(cl_cells)
        if b.values.shape != cl.values.shape:
            raise FlavtagError("the b and the cl cells must have the same operating points")
        (b_values, b_shifts), (cl_values, cl_shifts) = _measure(b, "b"), _measure(cl, "cl")
        shifts = [
            np.concatenate([b_shifts, np.zeros_like(cl_shifts)], axis=-1),
            np.concatenate([np.zeros_like(b_shifts), cl_shifts], axis=-1),
        ]
        return cls(np.stack([b_values, cl_values]), np.stack(shifts))

    def as_eq10(self) -> Self:
        """Only the four of Eq. 10: pTrel and the away tag are taken to be independent."""
        values, shifts = self.values.copy(), self.shifts.copy()
        ptrel, away = values[:, :, 1, 0], values[:, :, 0, 1]
        values[:, :, 1, 1] = ptrel * away
        shifts[:, :, 1, 1] = (
            shifts[:, :, 1, 0] * away[..., np.newaxis] + shifts[:, :, 0, 1] * ptrel[..., np.newaxis]
        )
        return type(self)(values, shifts)

    @property
    def covariance(self) -> np.ndarray:
        """Of the flattened `values`."""
        shifts = self.shifts.reshape(self.values.size, -1)
        return shifts @ shifts.T


def _log_factors(logs: np.ndarray) -> np.ndarray:
    """From the logs of overlapping counts; being linear, it takes their changes too."""
    chances = logs - logs[0, 0, 0]
    return chances - chances[:, :1, :1] - chances[:1, :, :1] - chances[:1, :1, :]


@on_one_thread
def _measure(cells: Cells, flavor: str) -> tuple[np.ndarray, np.ndarray]:
    counts = overlapping(cells.values)
    if (counts <= 0).any():
        raise FlavtagError(
            f"no simulated {flavor} jet passes all three tags at the tightest operating point: "
            "simulate more, or leave that point out"
        )
    values = np.exp(_log_factors(np.log(counts)))
    of_cells = np.diag(np.sqrt(cells.variances.ravel())).reshape(*counts.shape, -1)
    relative = _log_factors(overlapping(of_cells) / counts[..., np.newaxis])
    shifts = (values[..., np.newaxis] * relative).reshape(counts.size, -1)
    # Only the pairs and the triple have errors, so fewer directions hold them all.
    directions, sizes, _ = np.linalg.svd(shifts, full_matrices=False)
    rank = 3 * len(counts) - 2
    return values, (directions[:, :rank] * sizes[:rank]).reshape(*counts.shape, rank)
