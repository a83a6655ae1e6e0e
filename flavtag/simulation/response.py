"""From generated particles to the tracks and neutrals that a detector would give."""

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag.records import as_events, flat
from flavtag.simulation.detectors import Detector
from flavtag.simulation.tracker import measure_tracks
from flavtag.truth import GeneratorRecord, Truth

_ELECTRON, _MUON, _PHOTON = 11, 13, 22
_POSITIVE = (-11, -13, 211, 321, 2212)  # the charged particles that live to leave a track
_SEEN_IN_CALORIMETERS = (11, 22, 130, 211, 310, 321, 2112, 2212, 3122)
_MIN_PHOTON_ENERGY, _MIN_HADRON_ENERGY = 0.1, 0.5


def detect(
    record: GeneratorRecord, detector: Detector, rng: np.random.Generator, **columns: Array
) -> ak.Array:
    """Events with truth, from particles generated at the origin. `columns` are added as given."""
    record = _convert_photons(_place_in_beamspot(record, detector, rng), detector, rng)
    final = np.flatnonzero(record.is_final)
    p4 = record.p4[final]
    inside = abs(p4[:, 2]) < detector.max_cos_theta * np.linalg.norm(p4[:, :3], axis=1)
    final, p4 = final[inside], p4[inside]
    pdg, vertex = record.pdg[final], record.vertex[final]

    charge = np.isin(pdg, _POSITIVE).astype(int) - np.isin(-pdg, _POSITIVE)
    tracked = np.flatnonzero(
        (charge != 0)
        & (np.hypot(p4[:, 0], p4[:, 1]) > detector.min_pt)
        & (np.hypot(vertex[:, 0], vertex[:, 1]) < detector.max_production_radius)
    )
    found, tracks = measure_tracks(p4[tracked], vertex[tracked], charge[tracked], detector, rng)
    tracked = tracked[found]
    tracks |= _identify_leptons(abs(pdg[tracked]), p4[tracked, 3], detector, rng)
    stiffness = np.hypot(1.0, tracks["tan_lambda"]) / abs(tracks["omega"])

    # A charged particle that leaves no track still leaves its energy.
    showers = np.isin(abs(pdg), _SEEN_IN_CALORIMETERS)
    showers[tracked] = False
    seen, neutrals = _measure_showers(abs(pdg[showers]), p4[showers], detector, rng)

    truth = Truth(record)
    track_offsets, track_links, tracks = _by_event(record, final[tracked], stiffness, tracks)
    offsets, links, neutrals = _by_event(record, final[showers][seen], neutrals["energy"], neutrals)
    events = {
        **columns,
        "tracks": flat.nest(
            track_offsets, flat.records(tracks | truth.track_fields(track_offsets, track_links))
        ),
        "neutrals": flat.nest(
            offsets, flat.records(neutrals | truth.neutral_fields(offsets, links))
        ),
        **truth.event_fields(),
    }
    return as_events(flat.records(events), b_field=detector.b_field, beamspot=detector.beamspot)


def _by_event(
    record: GeneratorRecord, sources: Array, hardness: Array, fields: dict[str, Array]
) -> tuple[Array, Array, dict[str, Array]]:
    """Offsets, links and fields, hardest first: the generator's order would give truth away."""
    offsets = np.searchsorted(sources, record.offsets)
    events = flat.parents(offsets)
    order = np.argsort(events + 1.0 / (2.0 + hardness.astype(np.float64)), kind="stable")
    links = (sources - record.offsets[events])[order]
    return offsets, links, {name: values[order] for name, values in fields.items()}


def _place_in_beamspot(
    record: GeneratorRecord, detector: Detector, rng: np.random.Generator
) -> GeneratorRecord:
    spot = detector.beamspot
    centre, widths = (spot.x, spot.y, spot.z), (spot.sigma_x, spot.sigma_y, spot.sigma_z)
    points = rng.normal(centre, widths, (len(record.offsets) - 1, 3))
    return record._replace(
        vertex=record.vertex + np.repeat(points, np.diff(record.offsets), axis=0)
    )


def _convert_photons(
    record: GeneratorRecord, detector: Detector, rng: np.random.Generator
) -> GeneratorRecord:
    """Append a collinear pair, with a flat energy split, for each photon that converts."""
    radii, thickness = np.array([layer[:2] for layer in detector.layers]).T
    trackable = radii < detector.max_production_radius
    radii, depth = radii[trackable], np.append(0.0, np.cumsum(7 / 9 * thickness[trackable]))
    photons = np.flatnonzero(record.is_final & (record.pdg == _PHOTON))
    p4, start = record.p4[photons], record.vertex[photons]
    pt, born_at = np.hypot(p4[:, 0], p4[:, 1]), np.hypot(start[:, 0], start[:, 1])
    survives = rng.exponential(size=len(photons)) * pt / p4[:, 3]
    layer = np.searchsorted(depth, depth[np.searchsorted(radii, born_at)] + survives) - 1
    converts = (layer < len(radii)) & (pt > detector.min_pt)
    photons, p4, start, pt, born_at = (a[converts] for a in (photons, p4, start, pt, born_at))

    ahead = (start[:, :2] * p4[:, :2]).sum(axis=1) / pt
    path = np.sqrt(ahead**2 + radii[layer[converts]] ** 2 - born_at**2) - ahead
    point = start + p4[:, :3] * (path / pt)[:, np.newaxis]
    share = rng.random(len(photons))
    shares = np.stack([share, 1.0 - share], axis=1).reshape(-1, 1)
    events = np.searchsorted(record.offsets, photons, side="right") - 1
    ends = np.repeat(record.offsets[events + 1], 2)
    added = np.bincount(events, minlength=len(record.offsets) - 1)
    # A converted photon stays final, as Geant4 leaves it, but no longer reaches a calorimeter.
    p4_after = record.p4.copy()
    p4_after[photons] = 0.0
    return GeneratorRecord(
        record.offsets + 2 * flat.offsets_from(added),
        np.insert(record.pdg, ends, np.tile([_ELECTRON, -_ELECTRON], len(photons))),
        np.insert(record.parent, ends, np.repeat(photons - record.offsets[events], 2)),
        np.insert(record.is_final, ends, True),
        np.insert(p4_after, ends, np.repeat(p4, 2, axis=0) * shares, axis=0),
        np.insert(record.vertex, ends, np.repeat(point, 2, axis=0), axis=0),
    )


def _identify_leptons(
    species: Array, energy: Array, detector: Detector, rng: np.random.Generator
) -> dict[str, Array]:
    fake = np.where(species > 100, detector.lepton_fake_rate, 0.0)
    as_muon = np.where(species == _MUON, detector.muon_efficiency, fake)
    as_electron = np.where(species == _ELECTRON, detector.electron_efficiency, fake)
    is_muon = (rng.random(len(species)) < as_muon) & (energy > detector.muon_min_momentum)
    is_electron = (rng.random(len(species)) < as_electron) & (
        energy > detector.electron_min_momentum
    )
    return {"is_muon": is_muon, "is_electron": is_electron & ~is_muon}


def _measure_showers(
    species: Array, p4: Array, detector: Detector, rng: np.random.Generator
) -> tuple[Array, dict[str, Array]]:
    """Which showers pass the thresholds, and their massless four-momenta."""
    is_photon = (species == _PHOTON) | (species == _ELECTRON)
    stochastic = np.where(is_photon, detector.photon_resolution, detector.hadron_resolution)
    constant, angular = np.where(is_photon, 0.01, 0.03), np.where(is_photon, 0.001, 0.01)
    true_energy = p4[:, 3]
    energy = rng.normal(
        true_energy, np.sqrt(stochastic**2 * true_energy + (constant * true_energy) ** 2)
    )
    direction = p4[:, :3] / np.linalg.norm(p4[:, :3], axis=1, keepdims=True)
    direction += rng.standard_normal(direction.shape) * angular[:, np.newaxis]
    seen = energy > np.where(is_photon, _MIN_PHOTON_ENERGY, _MIN_HADRON_ENERGY)
    momentum = direction[seen] * (energy / np.linalg.norm(direction, axis=1))[seen, np.newaxis]
    px, py, pz = momentum.astype(np.float32).T
    fields = {"px": px, "py": py, "pz": pz, "energy": energy[seen].astype(np.float32)}
    return seen, fields | {"is_photon": is_photon[seen]}
