"""Expressing helices about the origin, when they were given about another point."""

import math

import numpy as np

from flavtag._jit import Array, kernel
from flavtag.helix import PARAMETERS, approach, azimuth_derivatives
from flavtag.records import flat
from flavtag.records.tracks import TRACK


def move_to_origin(helix: dict[str, Array], reference: Array) -> dict[str, Array]:
    """The same tracks, with their `cov`, from parameters about the (n, 3) `reference` points."""
    moved = {name: np.array(helix[name], np.float64, order="C") for name in (*PARAMETERS, "cov")}
    move_in_place(moved, reference, np.arange(len(reference)))
    return moved


def move_in_place(helix: dict[str, Array], reference: Array, chosen: Array) -> None:
    """`move_to_origin` for the tracks with these indices. Each column keeps its type."""
    wide = {name: flat.buffer(helix[name], np.float64) for name in (*PARAMETERS, "cov")}
    *parameters, cov = wide.values()
    if {len(values) for values in wide.values()} != {len(reference)} or cov.shape[1:] != (15,):
        raise ValueError("each track needs five parameters, 15 covariances and a reference point")
    points = flat.buffer(-reference, np.float64)
    _move(tuple(parameters), cov, points, chosen, np.empty(1, TRACK))
    for name, values in wide.items():
        if values is not helix[name]:
            helix[name][...] = values


@kernel
def _move(
    helix: tuple[Array, ...], cov: Array, points: Array, chosen: Array, scratch: Array
) -> None:
    d0, phi, omega, z0, tan_lambda = helix
    track, jacobian, given, half = scratch[0], np.zeros((5, 5)), np.empty((5, 5)), np.empty((5, 5))
    jacobian[2, 2] = jacobian[3, 3] = jacobian[4, 4] = 1.0
    for t in chosen:
        track.d0, track.omega, track.z0, track.tan_lambda = d0[t], omega[t], z0[t], tan_lambda[t]
        track.cos_phi, track.sin_phi = math.cos(phi[t]), math.sin(phi[t])
        track.radius = 1.0 / omega[t]
        near = approach(track, (points[t, 0], points[t, 1], points[t, 2]))
        d0[t], phi[t], z0[t] = -near.across, np.arctan2(near.sin, near.cos), -near.along_z
        turning = azimuth_derivatives(track, near)
        for k in range(3):
            jacobian[0, k], jacobian[1, k] = -near.d_across[k], turning[k]
            jacobian[3, k] = track.tan_lambda * near.d_arc[k]
        jacobian[3, 4] = near.arc
        for i in range(5):
            for j in range(i + 1):
                given[i, j] = given[j, i] = cov[t, i * (i + 1) // 2 + j]
        for i in range(5):
            for j in range(5):
                total = 0.0
                for k in range(5):
                    total += jacobian[i, k] * given[k, j]
                half[i, j] = total
            for j in range(i + 1):
                total = 0.0
                for k in range(5):
                    total += half[i, k] * jacobian[j, k]
                cov[t, i * (i + 1) // 2 + j] = total
