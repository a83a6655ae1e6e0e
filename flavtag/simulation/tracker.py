"""Measuring charged particles: a covariance from the layers that each one crosses."""

import math

import numpy as np

from flavtag._jit import Array, helper, inline, kernel
from flavtag._maths import Symmetric, Vector
from flavtag.helix import CURVATURE_PER_TESLA, PARAMETERS
from flavtag.records.reference import move_to_origin
from flavtag.simulation.detectors import Detector

# What is known of (offset, slope, curvature) before the first hit.
_PRIOR: Symmetric = (100.0, 0.0, 1e-2, 0.0, 0.0, 1e-5)


def measure_tracks(
    p4: Array, vertex: Array, charge: Array, detector: Detector, rng: np.random.Generator
) -> tuple[Array, dict[str, Array]]:
    """Which particles are found, and their smeared helices about the origin, with hit counts."""
    pt = np.hypot(p4[:, 0], p4[:, 1])
    helix = np.zeros((5, len(pt)))
    helix[1], helix[4] = np.arctan2(p4[:, 1], p4[:, 0]), p4[:, 2] / pt
    helix[2] = charge * CURVATURE_PER_TESLA * detector.b_field / pt
    beta_p = (pt**2 + p4[:, 2] ** 2) / p4[:, 3]
    luck = rng.random(len(pt))
    in_tail = (luck < detector.tail_fraction).astype(int)
    in_tail += luck < detector.tail_fraction * detector.far_tail_share
    noise = rng.standard_normal((len(pt), 5))
    noise *= (detector.error_scale * detector.tail_width**in_tail)[:, np.newaxis]
    cov, hits = np.zeros((len(pt), 15)), np.zeros((len(pt), 2), np.int16)
    layers = np.array(detector.layers, np.float64)
    size = (detector.half_length, detector.vertex_detector_radius)
    _measure(helix, vertex, beta_p, noise, layers, *size, cov, hits)

    radius = np.hypot(vertex[:, 0], vertex[:, 1])
    lost = detector.lost_fraction * (1.0 + (0.3 / pt) ** 2 + np.minimum(radius / 10.0, 15.0))
    lost += detector.extra_lost_fraction * (1.0 - lost)
    found = (hits.sum(axis=1) >= detector.min_hits) & (rng.random(len(pt)) >= lost)
    about_vertex = dict(zip(PARAMETERS, helix[:, found], strict=True)) | {"cov": cov[found]}
    fields = move_to_origin(about_vertex, vertex[found])
    fields = {name: values.astype(np.float32) for name, values in fields.items()}
    return found, fields | {"n_vertex_hits": hits[found, 0], "n_tracker_hits": hits[found, 1]}


@kernel
def _measure(
    helix: Array,
    vertex: Array,
    beta_p: Array,
    noise: Array,
    layers: Array,
    half_length: float,
    vertex_detector_radius: float,
    cov: Array,
    hits: Array,
) -> None:
    """Run a Kalman filter's errors inwards to each production point, and smear the helix there."""
    for t in range(len(beta_p)):
        phi, omega, dip = helix[1, t], helix[2, t], helix[4, t]
        x, y = vertex[t, 0], vertex[t, 1]
        centre = math.hypot(omega * x + math.sin(phi), omega * y - math.cos(phi))
        d0, born_at = (1.0 - centre) / omega, math.hypot(x, y)
        start = _arc_to(born_at, d0, omega)
        if not start >= 0.0:  # born at its perigee, to rounding
            start = 0.0
        start = math.copysign(start, x * math.cos(phi) + y * math.sin(phi))
        secant2 = 1.0 + dip * dip
        bend, rise, here = _PRIOR, (_PRIOR[0], 0.0, _PRIOR[2], 0.0, 0.0, 0.0), math.nan
        for k in range(len(layers) - 1, -1, -1):
            radius, thickness, sigma_rphi, sigma_z = layers[k]
            arc = _arc_to(radius, d0, omega) - start
            if not (radius > born_at and abs(vertex[t, 2] + arc * dip) < half_length):
                continue
            if not math.isnan(here):
                bend, rise = _propagate(bend, arc - here), _propagate(rise, arc - here)
            here = arc
            if sigma_rphi > 0.0:
                bend, rise = _add_hit(bend, sigma_rphi), _add_hit(rise, sigma_z)
                hits[t, int(radius > vertex_detector_radius)] += 1
            kick = _scattering_variance(thickness * math.sqrt(secant2), beta_p[t])
            bend, rise = _add_kick(bend, kick * secant2), _add_kick(rise, kick * secant2**2)
        if math.isnan(here):
            continue
        bend, rise = _propagate(bend, -here), _propagate(rise, -here)
        for k in range(6):
            cov[t, k] = bend[k]
        cov[t, 9], cov[t, 13], cov[t, 14] = rise[0], rise[1], rise[2]
        shift = _correlated(bend, (noise[t, 0], noise[t, 1], noise[t, 2]))
        lift = _correlated(rise, (noise[t, 3], noise[t, 4], 0.0))
        for k in range(3):
            helix[k, t] += shift[k]
        helix[3, t] += lift[0]
        helix[4, t] += lift[1]


@helper
def _arc_to(radius: float, d0: float, omega: float) -> float:
    """The transverse path from the perigee out to a radius, or NaN if the track curls up first."""
    sin_half = 0.5 * abs(omega) * np.sqrt((radius * radius - d0 * d0) / (1.0 - omega * d0))
    return float(2.0 * np.arcsin(sin_half) / abs(omega))


@helper
def _scattering_variance(thickness: float, beta_p: float) -> float:
    """Highland's formula, in rad^2."""
    if thickness <= 0.0:
        return 0.0
    return thickness * (0.0136 / beta_p * (1.0 + 0.038 * math.log(thickness))) ** 2


@inline
def _propagate(c: Symmetric, step: float) -> Symmetric:
    """Carry the covariance of (offset, slope, omega) along a parabola."""
    bow = -0.5 * step * step
    with_offset = c[0] + step * c[1] + bow * c[3]
    with_slope = c[1] + step * c[2] + bow * c[4]
    with_omega = c[3] + step * c[4] + bow * c[5]
    return (
        with_offset + step * with_slope + bow * with_omega,
        with_slope - step * with_omega,
        c[2] - 2.0 * step * c[4] + step * step * c[5],
        with_omega,
        c[4] - step * c[5],
        c[5],
    )


@inline
def _add_hit(c: Symmetric, sigma: float) -> Symmetric:
    gain = 1.0 / (c[0] + sigma * sigma)
    kept = sigma * sigma * gain
    slope, omega = c[1] * gain, c[3] * gain
    return (
        c[0] * kept,
        c[1] * kept,
        c[2] - c[1] * slope,
        c[3] * kept,
        c[4] - c[1] * omega,
        c[5] - c[3] * omega,
    )


@inline
def _add_kick(c: Symmetric, variance: float) -> Symmetric:
    return c[0], c[1], c[2] + variance, c[3], c[4], c[5]


@helper
def _correlated(c: Symmetric, normal: Vector) -> Vector:
    """Independent unit normals times the Cholesky factor of a covariance."""
    l00 = math.sqrt(c[0])
    l10, l20 = c[1] / l00, c[3] / l00
    l11 = math.sqrt(max(c[2] - l10 * l10, 1e-300))
    l21 = (c[4] - l20 * l10) / l11
    l22 = math.sqrt(max(c[5] - l20 * l20 - l21 * l21, 0.0))
    return (
        l00 * normal[0],
        l10 * normal[0] + l11 * normal[1],
        l20 * normal[0] + l21 * normal[1] + l22 * normal[2],
    )
