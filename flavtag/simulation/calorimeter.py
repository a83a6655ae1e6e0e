"""Showers, and the towers that add them up."""

import numpy as np

from flavtag.records import flat
from flavtag.simulation.detectors import Detector

SHOWERING = (11, 22, 130, 211, 310, 321, 2112, 2212, 3122)
_ELECTROMAGNETIC = (11, 22)
_MIN_TOWER_PT = 0.2  # GeV


def _smeared_energy(
    species: np.ndarray, energy: np.ndarray, detector: Detector, rng: np.random.Generator
) -> np.ndarray:
    is_photon = np.isin(species, _ELECTROMAGNETIC)
    stochastic = np.where(is_photon, detector.photon_resolution, detector.hadron_resolution)
    constant = np.where(is_photon, 0.01, 0.03)
    return rng.normal(energy, np.sqrt(stochastic**2 * energy + (constant * energy) ** 2))


def measure_showers(
    species: np.ndarray, p4: np.ndarray, detector: Detector, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Which showers pass the thresholds, and their massless four-momenta."""
    is_photon = np.isin(species, _ELECTROMAGNETIC)
    energy = _smeared_energy(species, p4[:, 3], detector, rng)
    direction = p4[:, :3] / np.linalg.norm(p4[:, :3], axis=1, keepdims=True)
    direction += (
        rng.standard_normal(direction.shape) * np.where(is_photon, 0.001, 0.01)[:, np.newaxis]
    )
    seen = energy > np.where(is_photon, detector.min_photon_energy, detector.min_hadron_energy)
    momentum = direction[seen] * (energy / np.linalg.norm(direction, axis=1))[seen, np.newaxis]
    px, py, pz = momentum.astype(np.float32).T
    fields = {"px": px, "py": py, "pz": pz, "energy": energy[seen].astype(np.float32)}
    return seen, fields | {"is_photon": is_photon[seen]}


def measure_towers(
    offsets: np.ndarray,
    species: np.ndarray,
    p4: np.ndarray,
    detector: Detector,
    rng: np.random.Generator,
) -> flat.Column:
    """Massless towers on a grid in eta and phi, from all showers, tracked or not."""
    energy = _smeared_energy(species, p4[:, 3], detector, rng)
    n_phi = round(2 * np.pi / detector.tower_size)
    eta = np.arcsinh(p4[:, 2] / np.hypot(p4[:, 0], p4[:, 1]))
    ring = np.floor(eta / detector.tower_size).astype(np.int64)
    wedge = np.floor(np.arctan2(p4[:, 1], p4[:, 0]) * n_phi / (2 * np.pi)).astype(np.int64) % n_phi
    events, rings = flat.parents(offsets), ring - ring.min(initial=0)
    cells = (events * (rings.max(initial=0) + 1) + rings) * n_phi + wedge
    _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
    total = np.bincount(cell, energy)
    eta, phi = (ring[first] + 0.5) * detector.tower_size, (wedge[first] + 0.5) * 2 * np.pi / n_phi
    pt = total / np.cosh(eta)
    lit = pt > _MIN_TOWER_PT
    fields = {
        "px": pt * np.cos(phi),
        "py": pt * np.sin(phi),
        "pz": pt * np.sinh(eta),
        "energy": total,
    }
    towers = {name: values[lit].astype(np.float32) for name, values in fields.items()}
    offsets = np.searchsorted(events[first][lit], np.arange(len(offsets)))
    return flat.nest(offsets, flat.records(towers, "Momentum4D"))
