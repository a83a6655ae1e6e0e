"""Placing collisions in the beam spot, with the others of the same bunch crossing."""

import numpy as np

from flavtag.records import flat
from flavtag.simulation.detectors import Detector
from flavtag.simulation.generator import Generator
from flavtag.simulation.records import append_particles, take_events, take_particles
from flavtag.truth import PILEUP, GeneratorRecord

_POOL_SIZE, _OVERLAY_SIZE = 3000, 300
_TWO_PHOTONS = ("Beams:idA = 22", "Beams:idB = 22", "Beams:eCM = 15", "SoftQCD:nonDiffractive = on")


def place_in_beamspot(
    record: GeneratorRecord, detector: Detector, rng: np.random.Generator
) -> GeneratorRecord:
    spot = detector.beamspot
    centre, widths = (spot.x, spot.y, spot.z), (spot.sigma_x, spot.sigma_y, spot.sigma_z)
    points = rng.normal(centre, widths, (len(record.offsets) - 1, 3))
    return record._replace(vertex=record.vertex + points[flat.parents(record.offsets)])


def in_acceptance(record: GeneratorRecord, detector: Detector) -> np.ndarray:
    px, py, pz = record.p4[:, :3].T
    return record.is_final & (pz * pz < detector.max_cos_theta**2 * (px * px + py * py + pz * pz))


class Pileup:
    """A pool of minimum-bias collisions. Each is turned and placed anew every time it is used."""

    def __init__(self, hard: Generator, detector: Detector, n_events: int, seed: int) -> None:
        self._mean = detector.pileup or detector.overlay
        settings = (*hard.beams(), "SoftQCD:inelastic = on") if detector.pileup else _TWO_PHOTONS
        size = min(_POOL_SIZE if detector.pileup else _OVERLAY_SIZE, int(n_events * self._mean) + 1)
        pool, _ = Generator(settings, 0.0, seed).generate(size)
        softest = min(detector.min_pt, detector.min_photon_energy)
        pool = take_particles(pool, in_acceptance(pool, detector) & (pool.p4[:, 3] > softest))
        self._pool, self._detector = pool._replace(parent=np.full(len(pool.pdg), PILEUP)), detector

    def add_to(self, record: GeneratorRecord, rng: np.random.Generator) -> GeneratorRecord:
        counts = rng.poisson(self._mean, len(record.offsets) - 1)
        others = take_events(
            self._pool, rng.integers(len(self._pool.offsets) - 1, size=counts.sum())
        )
        angles, collisions = rng.uniform(0, 2 * np.pi, counts.sum()), flat.parents(others.offsets)
        cos, sin = np.cos(angles)[collisions], np.sin(angles)[collisions]
        for vectors in (others.p4, others.vertex):
            x, y = vectors[:, 0], vectors[:, 1]
            vectors[:, 0], vectors[:, 1] = x * cos - y * sin, x * sin + y * cos
        others = place_in_beamspot(others, self._detector, rng)
        return append_particles(
            record, others._replace(offsets=others.offsets[flat.offsets_from(counts)])
        )
