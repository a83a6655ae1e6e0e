"""The tracks and neutrals that go into jets."""

from typing import Any, NamedTuple

import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.records.jets import Jets, Links
from flavtag.records.particles import Momenta, pack_momenta
from flavtag.records.status import Status
from flavtag.records.tracks import MAX_TRACKS, Tracks, pack_tracks

MAX_PARTICLES = 40_000  # past this an event is flagged, and has no jets


class Particles(NamedTuple):
    """Both collections, with flat masks of those to use."""

    tracks: Tracks
    neutrals: Momenta
    use_track: Array
    use_neutral: Array

    def status(self, needed: str = "has_momentum") -> Array:
        """Each event's flags for its size, its neutrals, and tracks that lack what is `needed`."""
        too_large = _too_large(self.tracks, self.neutrals) * np.int16(Status.TOO_LARGE)
        return self.tracks.status(needed) | self.neutrals.status() | too_large

    def left_out(self) -> flat.Column:
        """The indices of the particles not to use."""
        return self._listed(~self.use_track, ~self.use_neutral)

    def outside(self, jets: Jets, neutrals: Links) -> flat.Column:
        """The indices of the particles to use that are in no jet."""
        masks = []
        for offsets, use, links in (
            (self.tracks.offsets, self.use_track, jets.tracks),
            (self.neutrals.offsets, self.use_neutral, neutrals),
        ):
            masks.append(use.copy())
            masks[-1][links.flat_indices(offsets[jets.events()])] = False
        return self._listed(*masks)

    def _listed(self, tracks: Array, neutrals: Array) -> flat.Column:
        return flat.records(
            {
                "tracks": _indices(self.tracks.offsets, tracks).column(),
                "neutrals": _indices(self.neutrals.offsets, neutrals).column(),
            }
        )


def _too_large(tracks: Tracks, neutrals: Momenta) -> Array:
    n_tracks = np.diff(tracks.offsets)
    return (n_tracks > MAX_TRACKS) | (n_tracks + np.diff(neutrals.offsets) > MAX_PARTICLES)


def _indices(offsets: Array, mask: Array) -> Links:
    chosen = np.flatnonzero(mask)
    new_offsets = np.searchsorted(chosen, offsets)
    return Links(new_offsets, chosen - offsets[flat.parents(new_offsets)])


def select_particles(tracks: Any, neutrals: Any, *masks: Any) -> Particles:
    """Particles with a valid momentum that none of the masks, which may be None, leaves out.

    None of an event that is too large is used, so that it costs no time.
    """
    tracks, neutrals = pack_tracks(tracks), pack_momenta(neutrals, "neutrals")
    flat.check_same_events(tracks=tracks.offsets, neutrals=neutrals.offsets)
    use = {"tracks": tracks.rows["has_momentum"].copy(), "neutrals": neutrals.valid()}
    offsets = {"tracks": tracks.offsets, "neutrals": neutrals.offsets}
    if (too_large := _too_large(tracks, neutrals)).any():
        for name in use:
            use[name] &= ~np.repeat(too_large, np.diff(offsets[name]))
    for mask in masks:
        if mask is None:
            continue
        names = list(mask) if isinstance(mask, dict) else mask.fields
        if not names or not set(names) <= set(use):
            raise FlavtagError('exclude must hold masks named "tracks", "neutrals" or both')
        for name in names:
            mask_offsets, flags = flat.unnest(flat.layout_of(mask[name]), f"the mask of {name}")
            values = flat.numbers(flags, None, False)
            if not np.array_equal(mask_offsets, offsets[name]) or (
                len(values) and values.dtype != bool
            ):
                raise FlavtagError(f"exclude needs one true or false for each of the {name}")
            use[name] &= ~values.astype(bool)
    return Particles(tracks, neutrals, use["tracks"], use["neutrals"])
