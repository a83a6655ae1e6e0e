"""What both chains do alike."""

import numpy as np

from flavtag._jit import Array
from flavtag.jets.particles import Particles
from flavtag.records import flat
from flavtag.records.jets import Jets
from flavtag.records.status import Status
from flavtag.records.tracks import Tracks
from flavtag.tagging.base import TAGGER_FIELDS

_MADE_BY_FLAVTAG = frozenset(
    (
        *TAGGER_FIELDS,
        *("muon", "muon_pt", "muon_ptrel", "svt1", "svt2", "svt3", "svt4", "svt5"),
    )
)


def without_results(jet_fields: dict[str, flat.Column]) -> dict[str, flat.Column]:
    """What flavtag gave these jets before would not describe their new vertices."""
    if "taggable" not in jet_fields:
        return jet_fields
    return {name: column for name, column in jet_fields.items() if name not in _MADE_BY_FLAVTAG}


def flag_particles(particles: Particles) -> Array:
    return particles.status("usable")


def taggable(jets: Jets, tracks: Tracks, status: Array, min_tracks: int) -> Array:
    """A jet needs usable tracks, in an event whose vertices were found."""
    usable = tracks.rows["usable"][jets.track_rows(tracks)]
    counts = np.diff(flat.selected_offsets(jets.tracks.offsets, usable))
    failed = status & (Status.NO_PRIMARY | Status.TOO_LARGE) != 0
    return (counts >= min_tracks) & ~failed[jets.events()]
