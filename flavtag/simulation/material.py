"""What the tracker's material does to particles: photons convert, and hadrons break up nuclei."""

import numpy as np

from flavtag.records import flat
from flavtag.records.masses import PION_MASS
from flavtag.simulation.detectors import Detector
from flavtag.simulation.records import append_particles
from flavtag.truth import GeneratorRecord

_ELECTRON, _PHOTON, _PION = 11, 22, 211
_HADRONS = (130, 211, 321, 2112, 2212)
_MIN_INTERACTION_PT, _FRAGMENT_KICK = 0.5, 0.25  # GeV


def convert_photons(
    record: GeneratorRecord, detector: Detector, rng: np.random.Generator
) -> GeneratorRecord:
    """Append a collinear pair, with a flat energy split, for each photon that converts."""
    photons = np.flatnonzero(record.is_final & (record.pdg == _PHOTON))
    photons, points = _stopped(record, photons, 7 / 9, detector.min_pt, detector, rng)
    share = rng.random(len(photons))
    shares = np.stack([share, 1.0 - share], axis=1).reshape(-1, 1)
    return _replaced(
        record,
        np.repeat(photons, 2),
        np.tile([_ELECTRON, -_ELECTRON], len(photons)),
        np.repeat(record.p4[photons], 2, axis=0) * shares,
        np.repeat(points, 2, axis=0),
    )


def break_up_hadrons(
    record: GeneratorRecord, detector: Detector, rng: np.random.Generator
) -> GeneratorRecord:
    """Append a few charged pions for each hadron that interacts. It is a sketch, not a model."""
    hadrons = np.flatnonzero(record.is_final & np.isin(abs(record.pdg), _HADRONS))
    rate = detector.interaction_rate
    hadrons, points = _stopped(record, hadrons, rate, _MIN_INTERACTION_PT, detector, rng)
    counts = 1 + rng.poisson(np.log1p(record.p4[hadrons, 3]))
    owners = flat.parents(flat.offsets_from(counts))
    shares = rng.exponential(size=len(owners))
    # Neutral fragments take one more share.
    shares /= (np.bincount(owners, shares) + rng.exponential(size=len(hadrons)))[owners]
    momenta = record.p4[hadrons[owners], :3] * shares[:, np.newaxis]
    momenta += rng.normal(0.0, _FRAGMENT_KICK, momenta.shape)
    energies = np.hypot(np.linalg.norm(momenta, axis=1), PION_MASS)
    pdg = rng.choice([_PION, -_PION], len(owners))
    p4 = np.column_stack([momenta, energies])
    return _replaced(record, hadrons[owners], pdg, p4, points[owners])


def _stopped(
    record: GeneratorRecord,
    particles: np.ndarray,
    rate: float,
    min_pt: float,
    detector: Detector,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Those that react, at `rate` per radiation length along a straight line, and where."""
    radii, thickness = np.array([layer[:2] for layer in detector.layers]).T
    trackable = radii < detector.max_production_radius
    radii, depth = radii[trackable], np.append(0.0, np.cumsum(rate * thickness[trackable]))
    p4, start = record.p4[particles], record.vertex[particles]
    pt, born_at = np.hypot(p4[:, 0], p4[:, 1]), np.hypot(start[:, 0], start[:, 1])
    survives = rng.exponential(size=len(particles)) * pt / p4[:, 3]
    layer = np.searchsorted(depth, depth[np.searchsorted(radii, born_at)] + survives) - 1
    reacts = (layer < len(radii)) & (pt > min_pt)
    p4, start, pt, born_at = (values[reacts] for values in (p4, start, pt, born_at))
    ahead = (start[:, :2] * p4[:, :2]).sum(axis=1) / pt
    path = np.sqrt(ahead**2 + radii[layer[reacts]] ** 2 - born_at**2) - ahead
    return particles[reacts], start + p4[:, :3] * (path / pt)[:, np.newaxis]


def _replaced(
    record: GeneratorRecord,
    parents: np.ndarray,
    pdg: np.ndarray,
    p4: np.ndarray,
    points: np.ndarray,
) -> GeneratorRecord:
    """The parents stay final, as Geant4 leaves them, but no longer reach a detector."""
    events = np.searchsorted(record.offsets, parents, side="right") - 1
    offsets, local = np.searchsorted(parents, record.offsets), parents - record.offsets[events]
    products = GeneratorRecord(offsets, pdg, local, np.ones(len(parents), bool), p4, points)
    p4_after = record.p4.copy()
    p4_after[parents] = 0.0
    return append_particles(record._replace(p4=p4_after), products)
