"""From generated particles to the tracks and neutrals that a detector would give."""

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag.records import as_events, flat
from flavtag.simulation.calorimeter import SHOWERING, measure_showers, measure_towers
from flavtag.simulation.crossing import in_acceptance
from flavtag.simulation.detectors import Detector
from flavtag.simulation.records import append_particles
from flavtag.simulation.tracker import measure_tracks
from flavtag.truth import GeneratorRecord, Truth

_ELECTRON, _MUON, _PHOTON = 11, 13, 22
_POSITIVE = (-11, -13, 211, 321, 2212)  # the charged particles that live to leave a track
_DECAYS_TO_MUONS = {211: (0.13957, 7804.5), 321: (0.49368, 3712.0 / 0.67)}  # mass, and c tau in mm


def detect(
    record: GeneratorRecord,
    weight: Array,
    detector: Detector,
    rng: np.random.Generator,
    muon_boost: float = 1.0,
) -> ak.Array:
    """Events with truth, from particles already placed in the beam spot."""
    record = _convert_photons(record, detector, rng)
    final = np.flatnonzero(in_acceptance(record, detector))
    p4 = record.p4[final]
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
    if detector.decay_path:
        decays, factors = _decay_in_flight(
            abs(pdg[tracked]), p4[tracked], detector, muon_boost, rng
        )
        tracks["is_muon"] |= decays & ~tracks["is_electron"]
        of_tracks = flat.parents(np.searchsorted(final[tracked], record.offsets))
        weight = weight * np.exp(np.bincount(of_tracks, np.log(factors), len(weight)))
    stiffness = np.hypot(1.0, tracks["tan_lambda"]) / abs(tracks["omega"])

    showers = np.isin(abs(pdg), SHOWERING)
    columns: dict[str, flat.Column] = {"weight": weight}
    if detector.tower_size:
        offsets = np.searchsorted(final[showers], record.offsets)
        columns["towers"] = measure_towers(offsets, abs(pdg[showers]), p4[showers], detector, rng)
    showers[tracked] = False  # a charged particle that leaves no track is a neutral
    seen, neutrals = measure_showers(abs(pdg[showers]), p4[showers], detector, rng)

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
    pairs = GeneratorRecord(
        2 * np.searchsorted(photons, record.offsets),
        np.tile([_ELECTRON, -_ELECTRON], len(photons)),
        np.repeat(photons - record.offsets[events], 2),
        np.ones(2 * len(photons), bool),
        np.repeat(p4, 2, axis=0) * shares,
        np.repeat(point, 2, axis=0),
    )
    # A converted photon stays final, as Geant4 leaves it, but no longer reaches a calorimeter.
    p4_after = record.p4.copy()
    p4_after[photons] = 0.0
    return append_particles(record._replace(p4=p4_after), pairs)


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


def _decay_in_flight(
    species: Array, p4: Array, detector: Detector, boost: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Which tracks end in an identified muon, and the weights that undo the boost."""
    chance, pt = np.zeros(len(species)), np.hypot(p4[:, 0], p4[:, 1])
    for code, (mass, c_tau) in _DECAYS_TO_MUONS.items():
        chosen = (species == code) & (pt > detector.muon_min_momentum)
        chance[chosen] = (
            detector.muon_efficiency * detector.decay_path * mass / (c_tau * pt[chosen])
        )
    boosted = boost * chance / (1.0 + (boost - 1.0) * chance)
    decays = rng.random(len(species)) < boosted
    return decays, (1.0 + (boost - 1.0) * chance) / np.where(decays, boost, 1.0)
