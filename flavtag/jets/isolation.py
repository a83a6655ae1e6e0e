"""Isolated leptons and photons, which belong to no jet."""

import dataclasses
import math
from typing import Any

import awkward as ak
import numpy as np

from flavtag._jit import Array, Row, helper, kernel
from flavtag._maths import dot, momentum, norm, within
from flavtag._settings import Settings, as_row
from flavtag.jets.particles import Particles, select_particles
from flavtag.records import flat
from flavtag.records.status import Status, warn_flags

MAX_COMPARISONS = 10_000_000  # an event's candidates times its particles; past this it is flagged


@dataclasses.dataclass(frozen=True, kw_only=True)
class IsolationSettings(Settings):
    """What counts as isolated. Energies are in GeV, and angles in rad."""

    min_lepton_energy: float = 10.0  # lower also takes leptons from b decays
    min_photon_energy: float = 10.0
    cone: float = 0.25
    max_energy_ratio: float = 0.15  # of all else in the cone to the particle itself
    dressing_cone: float = 0.1  # photons this near count as part of the particle


def find_isolated(
    tracks: ak.Array, neutrals: ak.Array, settings: IsolationSettings | None = None
) -> ak.Array:
    """Masks named `tracks` and `neutrals` of isolated leptons and photons, to pass as `exclude`.

    Where a file has no particle identity, any isolated track or neutral counts.
    """
    particles = select_particles(tracks, neutrals)
    masks, status = isolation_masks(tracks, neutrals, particles, settings or IsolationSettings())
    warn_flags(particles.status() | status)
    return flat.wrap(masks)


def isolation_masks(
    tracks: Any, neutrals: Any, particles: Particles, settings: IsolationSettings
) -> tuple[flat.Column, Array]:
    """The masks, and each event's status."""
    rows = particles.tracks.rows
    no_lepton_id = ~flat.Collection(tracks, "tracks").optional("has_lepton_id", bool, True)
    neutrals = flat.Collection(neutrals, "neutrals")
    no_photon_id = ~neutrals.optional("has_photon_id", bool, "is_photon" in neutrals)
    leptons = (rows["is_muon"] | rows["is_electron"] | no_lepton_id) & particles.use_track
    photons = (neutrals.optional("is_photon", bool, False) | no_photon_id) & particles.use_neutral
    masks = np.zeros_like(leptons), np.zeros_like(photons)
    too_large = np.zeros(len(neutrals.offsets) - 1, bool)
    _isolate_events(particles, leptons, photons, as_row(settings), *masks, too_large)
    fields = {
        "tracks": flat.nest(particles.tracks.offsets, masks[0]),
        "neutrals": flat.nest(particles.neutrals.offsets, masks[1]),
    }
    return flat.records(fields), too_large * np.int16(Status.TOO_LARGE)


@kernel
def _isolate_events(
    particles: Particles,
    leptons: Array,
    photons: Array,
    cuts: Row,
    track_mask: Array,
    neutral_mask: Array,
    too_large: Array,
) -> None:
    tracks, neutrals = particles.tracks, particles.neutrals
    for event in range(len(tracks.offsets) - 1):
        charged, neutral = within(tracks.offsets, event), within(neutrals.offsets, event)
        n_candidates = 0
        for t in range(charged.start, charged.stop):
            n_candidates += leptons[t] and tracks.rows[t].energy > cuts.min_lepton_energy
        for n in range(neutral.start, neutral.stop):
            n_candidates += photons[n] and neutrals.rows[n].energy > cuts.min_photon_energy
        size = charged.stop - charged.start + neutral.stop - neutral.start
        if n_candidates * size > MAX_COMPARISONS:
            too_large[event] = True
            continue
        for t in range(charged.start, charged.stop):
            if leptons[t] and tracks.rows[t].energy > cuts.min_lepton_energy:
                track_mask[t] = _isolate(
                    tracks.rows[t], True, particles, event, photons, cuts, neutral_mask
                )
        for n in range(neutral.start, neutral.stop):
            if photons[n] and neutrals.rows[n].energy > cuts.min_photon_energy:
                _isolate(neutrals.rows[n], False, particles, event, photons, cuts, neutral_mask)


@helper
def _isolate(
    particle: Row,
    is_track: bool,
    particles: Particles,
    event: int,
    photons: Array,
    cuts: Row,
    neutral_mask: Array,
) -> bool:
    """Whether a particle is isolated. If so, mask the photons that dress it, or that it is."""
    tracks, neutrals = particles.tracks, particles.neutrals
    in_cone, dressing = math.cos(cuts.cone), min(math.cos(cuts.dressing_cone), 1.0 - 1e-12)
    own, other = (particle.energy, -particle.energy) if is_track else (0.0, 0.0)
    for t in range(tracks.offsets[event], tracks.offsets[event + 1]):
        if particles.use_track[t] and _cos(particle, tracks.rows[t]) > in_cone:
            other += tracks.rows[t].energy
    for n in range(neutrals.offsets[event], neutrals.offsets[event + 1]):
        cos = _cos(particle, neutrals.rows[n])
        if photons[n] and cos > dressing:
            own += neutrals.rows[n].energy
        elif particles.use_neutral[n] and cos > in_cone:
            other += neutrals.rows[n].energy
    if other >= cuts.max_energy_ratio * own:
        return False
    for n in range(neutrals.offsets[event], neutrals.offsets[event + 1]):
        neutral_mask[n] |= photons[n] and _cos(particle, neutrals.rows[n]) > dressing
    return True


@helper
def _cos(a: Row, b: Row) -> float:
    return dot(momentum(a), momentum(b)) / (norm(momentum(a)) * norm(momentum(b)))
