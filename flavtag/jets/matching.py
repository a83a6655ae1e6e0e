"""Giving tracks and neutrals to jets that were made elsewhere."""

import math
from typing import Any

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.jets.particles import Particles, select_particles
from flavtag.records import flat
from flavtag.records.jets import Links
from flavtag.records.particles import (
    MOMENTUM_NAMES,
    Momenta,
    momentum_fields,
    momentum_rows,
    nearest_in_angle,
    nearest_in_delta_r,
)
from flavtag.records.status import warn_flags

DEFAULT_MAX_ANGLE = 1.0


def match_particles(
    jets: ak.Array,
    tracks: ak.Array,
    neutrals: ak.Array,
    *,
    max_angle: float = DEFAULT_MAX_ANGLE,
    cone: float | None = None,
    exclude: Any = None,
) -> ak.Array:
    """Complete jets from outside with indices of their `tracks` and `neutrals`.

    Lists that the jets already have are kept, less what `exclude` masks. Otherwise each particle
    goes to the nearest jet within `max_angle`, in rad, or within a delta R of `cone` if given.
    """
    source = flat.Collection(jets, "jets")
    particles = select_particles(tracks, neutrals, exclude)
    fields = matched_fields(source, particles, max_angle, cone)
    warn_flags(particles.status())
    return flat.wrap(flat.nest(source.offsets, flat.records(fields, "Jet")))


def matched_fields(
    jets: flat.Collection,
    particles: Particles,
    max_angle: float = DEFAULT_MAX_ANGLE,
    cone: float | None = None,
) -> dict[str, flat.Column]:
    flat.check_same_events(tracks=particles.tracks.offsets, jets=jets.offsets)
    axes = Momenta(jets.offsets, momentum_rows(jets))
    if not axes.valid().all():
        raise FlavtagError("some jets have no finite momentum or no energy: remove them first")
    fields = momentum_fields(axes.rows)
    for name, collection, use in (
        ("tracks", particles.tracks, particles.use_track),
        ("neutrals", particles.neutrals, particles.use_neutral),
    ):
        offsets = collection.offsets
        if name in jets:
            events = flat.parents(jets.offsets)
            list_offsets, indices = jets.links(name, np.diff(offsets)[events])
            keep = use[offsets[events[flat.parents(list_offsets)]] + indices]
            links = Links(flat.selected_offsets(list_offsets, keep), indices[keep])
        else:
            nearest = np.full(len(use), -1)
            used = flat.selected_offsets(offsets, use), collection.rows.compress(use), axes
            if cone is None:
                nearest[use] = nearest_in_angle(*used, math.cos(max_angle))
            else:
                nearest[use] = nearest_in_delta_r(*used, cone)
            links = _group(nearest, offsets, len(jets))
        fields[name] = links.column()
    return fields | {n: jets[n] for n in jets.names if n not in fields and n not in MOMENTUM_NAMES}


def _group(jet_of: Array, offsets: Array, n_jets: int) -> Links:
    matched = np.flatnonzero(jet_of >= 0)
    order = matched[np.argsort(jet_of[matched], kind="stable")]
    counts = np.bincount(jet_of[matched], minlength=n_jets)
    return Links(flat.offsets_from(counts), order - offsets[flat.parents(offsets)[order]])
