"""Noticing covariances that were packed in the wrong order."""

import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError

_SIZES = {6: 3, 15: 5}


def full_matrices(packed: Array) -> Array:
    """Symmetric matrices from their lower triangles, by rows."""
    return _unpack(packed, *np.tril_indices(_SIZES[packed.shape[1]]))


def _unpack(packed: Array, rows: Array, columns: Array) -> Array:
    matrices = np.empty((len(packed), rows[-1] + 1, rows[-1] + 1))
    matrices[:, rows, columns] = matrices[:, columns, rows] = packed
    return matrices


def _are_positive_definite(matrices: Array) -> Array:
    with np.errstate(all="ignore"):
        errors = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))
        correlations = matrices / (errors[:, :, None] * errors[:, None, :])
    valid = np.asarray(np.isfinite(correlations).all(axis=(1, 2)))
    valid[valid] = np.linalg.eigvalsh(correlations[valid])[:, 0] > -1e-5  # float32 rounding
    return valid


def check_triangle(packed: Array, valid: Array, what: str) -> None:
    """Refuse covariances of which more are valid as upper triangles than are `valid` as given."""
    n_valid, size = np.count_nonzero(valid), _SIZES[packed.shape[1]]
    if 2 * n_valid >= len(valid):
        return
    suspects, upper = packed[~valid], np.triu_indices(size)
    as_upper = _are_positive_definite(_unpack(suspects, *upper))
    if np.count_nonzero(as_upper & ~_are_positive_definite(full_matrices(suspects))) > n_valid:
        order = _unpack(np.arange(packed.shape[1])[None], *upper)[0][np.tril_indices(size)]
        raise FlavtagError(
            f"cov of the {what} is packed as the upper triangle, but must be the lower triangle, "
            f"by rows: reorder it with cov[..., {order.astype(int).tolist()}]"
        )
