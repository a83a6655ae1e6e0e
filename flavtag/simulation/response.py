"""From generated particles to the tracks and neutrals that a detector would give."""

import awkward as ak
import numpy as np

from flavtag.records import as_events, flat
from flavtag.simulation.calorimeter import SHOWERING, measure_showers, measure_towers
from flavtag.simulation.crossing import in_acceptance
from flavtag.simulation.detectors import Detector
from flavtag.simulation.material import break_up_hadrons, convert_photons
from flavtag.simulation.tracker import measure_tracks
from flavtag.truth import GeneratorRecord, Truth

_ELECTRON, _MUON, _PION = 11, 13, 211
_FAKE_ANGLE, _FAKE_MISS = 0.03, 0.2  # rad and mm from the track whose hits a fake shares
_POSITIVE = (-11, -13, 211, 321, 2212)  # the charged particles that live to leave a track
_DECAYS_TO_MUONS = {211: (0.13957, 7804.5), 321: (0.49368, 3712.0 / 0.67)}  # mass, and c tau in mm


def detect(
    record: GeneratorRecord,
    weight: np.ndarray,
    detector: Detector,
    rng: np.random.Generator,
    muon_boost: float = 1.0,
) -> ak.Array:
    """Events with truth, from particles already placed in the beam spot."""
    if detector.interaction_rate:
        record = break_up_hadrons(record, detector, rng)
    record = convert_photons(record, detector, rng)
    final = np.flatnonzero(in_acceptance(record, detector))
    p4 = record.p4[final]
    pdg, vertex = record.pdg[final], record.vertex[final]

    charge = np.isin(pdg, _POSITIVE).astype(int) - np.isin(-pdg, _POSITIVE)
    tracked = np.flatnonzero(
        (charge != 0)
        & (np.hypot(p4[:, 0], p4[:, 1]) > detector.min_pt)
        & (np.hypot(vertex[:, 0], vertex[:, 1]) < detector.max_production_radius)
    )
    tracked, track_p4, starts, is_fake = _with_fakes(tracked, p4, vertex, detector, rng)
    found, tracks = measure_tracks(track_p4, starts, charge[tracked], detector, rng)
    tracked, track_p4, is_fake = tracked[found], track_p4[found], is_fake[found]
    species = np.where(is_fake, _PION, abs(pdg[tracked]))
    tracks |= _identify_leptons(species, track_p4[:, 3], detector, rng) | {"is_fake": is_fake}
    if detector.decay_path:
        decays, factors = _decay_in_flight(species, track_p4, detector, muon_boost, rng)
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
    track_links[tracks.pop("is_fake")] = -1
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
    record: GeneratorRecord,
    sources: np.ndarray,
    hardness: np.ndarray,
    fields: dict[str, np.ndarray],
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Offsets, links and fields, hardest first: the generator's order would give truth away."""
    offsets = np.searchsorted(sources, record.offsets)
    events = flat.parents(offsets)
    order = np.argsort(events + 1.0 / (2.0 + hardness.astype(np.float64)), kind="stable")
    links = (sources - record.offsets[events])[order]
    return offsets, links, {name: values[order] for name, values in fields.items()}


def _with_fakes(
    tracked: np.ndarray,
    p4: np.ndarray,
    vertex: np.ndarray,
    detector: Detector,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each track's particle, momentum and start, and which are fakes made of its hits."""
    is_fake = np.zeros(len(tracked), bool)
    if detector.fake_fraction:
        tracked = np.repeat(tracked, 1 + (rng.random(len(tracked)) < detector.fake_fraction))
        is_fake = np.diff(tracked, prepend=-1) == 0
    p4, vertex, size = p4[tracked], vertex[tracked], (np.count_nonzero(is_fake), 3)
    if size[0]:
        momenta = p4[is_fake, :3] + p4[is_fake, 3:] * rng.normal(0.0, _FAKE_ANGLE, size)
        momenta *= rng.lognormal(-0.3, 0.5, (size[0], 1))
        p4[is_fake] = np.column_stack([momenta, np.linalg.norm(momenta, axis=1)])
        vertex[is_fake] += rng.normal(size=size) * rng.lognormal(np.log(_FAKE_MISS), 1.0, size)
    return tracked, p4, vertex, is_fake


def _identify_leptons(
    species: np.ndarray, energy: np.ndarray, detector: Detector, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    fake = np.where(species > 100, detector.lepton_fake_rate, 0.0)
    as_muon = np.where(species == _MUON, detector.muon_efficiency, fake)
    as_electron = np.where(species == _ELECTRON, detector.electron_efficiency, fake)
    is_muon = (rng.random(len(species)) < as_muon) & (energy > detector.muon_min_momentum)
    is_electron = (rng.random(len(species)) < as_electron) & (
        energy > detector.electron_min_momentum
    )
    return {"is_muon": is_muon, "is_electron": is_electron & ~is_muon}


def _decay_in_flight(
    species: np.ndarray, p4: np.ndarray, detector: Detector, boost: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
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
