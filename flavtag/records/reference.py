"""Expressing helices about the origin, when they were given about another point."""

import numpy as np

from flavtag._jit import Array, kernel
from flavtag.helix import PARAMETERS, approach, azimuth_derivatives
from flavtag.records import flat
from flavtag.records.tracks import track_rows


def move_to_origin(helix: dict[str, Array], reference: Array) -> dict[str, Array]:
    """The same tracks, with their `cov`, from parameters about the (n, 3) `reference` points."""
    rows = track_rows(flat.Columns(flat.records(helix), "tracks"))
    moved, cov = np.empty((5, len(rows))), np.empty((len(rows), 15))
    _move(rows, flat.buffer(-reference, np.float64), moved, cov)
    return dict(zip(PARAMETERS, moved, strict=True)) | {"cov": cov}


@kernel
def _move(tracks: Array, points: Array, moved: Array, cov: Array) -> None:
    jacobian, half = np.zeros((5, 5)), np.empty((5, 5))
    jacobian[2, 2] = jacobian[3, 3] = jacobian[4, 4] = 1.0
    for t in range(len(tracks)):
        track = tracks[t]
        near = approach(track, (points[t, 0], points[t, 1], points[t, 2]))
        moved[0, t], moved[1, t] = -near.across, np.arctan2(near.sin, near.cos)
        moved[2, t], moved[3, t], moved[4, t] = track.omega, -near.along_z, track.tan_lambda
        turning = azimuth_derivatives(track, near)
        for k in range(3):
            jacobian[0, k], jacobian[1, k] = -near.d_across[k], turning[k]
            jacobian[3, k] = track.tan_lambda * near.d_arc[k]
        jacobian[3, 4] = near.arc
        for i in range(5):
            for j in range(5):
                total = 0.0
                for k in range(5):
                    high, low = max(k, j), min(k, j)
                    total += jacobian[i, k] * track.cov[high * (high + 1) // 2 + low]
                half[i, j] = total
            for j in range(i + 1):
                total = 0.0
                for k in range(5):
                    total += half[i, k] * jacobian[j, k]
                cov[t, i * (i + 1) // 2 + j] = total
