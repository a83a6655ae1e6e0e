"""What the formats with reconstructed particles share: each becomes a track or a neutral."""

from collections.abc import Mapping

import numpy as np

from flavtag._jit import Array
from flavtag.records import flat
from flavtag.records.jets import Links
from flavtag.records.particles import Momenta, momentum_rows
from flavtag.records.reference import move_in_place
from flavtag.records.status import VertexStatus


class Split:
    """A file's particles, parted into tracks and neutrals. Indices into them are flat."""

    def __init__(self, offsets: Array, charged: Array) -> None:
        self.offsets, self.charged = offsets, charged
        self._is_track = np.zeros(offsets[-1], bool)
        self._is_track[charged] = True
        self.neutral = np.flatnonzero(~self._is_track)
        self.track_offsets = np.searchsorted(charged, offsets)
        self.neutral_offsets = offsets - self.track_offsets
        self._local = local_indices(offsets)
        self._slots = np.empty(offsets[-1], np.int32)
        self._slots[charged] = local_indices(self.track_offsets)
        self._slots[self.neutral] = local_indices(self.neutral_offsets)

    def columns(
        self, tracks: dict[str, flat.Column], neutrals: dict[str, flat.Column]
    ) -> dict[str, flat.Column]:
        """The two fields of an event, where `particle` is the index in the file's collection."""
        tracks = tracks | {"particle": self._local[self.charged]}
        neutrals = neutrals | {"particle": self._local[self.neutral]}
        return {
            "tracks": flat.nest(self.track_offsets, flat.records(tracks)),
            "neutrals": flat.nest(self.neutral_offsets, flat.records(neutrals)),
        }

    def links(self, members: Links) -> dict[str, flat.Column]:
        """Lists of particles, with -1 for one that is lost, as lists of tracks and of neutrals."""
        found = members.indices >= 0
        is_track = flat.pick(self._is_track, members.indices, False)
        return {
            name: flat.nest(
                flat.selected_offsets(members.offsets, keep), self._slots[members.indices[keep]]
            )
            for name, keep in (("tracks", is_track), ("neutrals", found & ~is_track))
        }


def local_indices(offsets: Array) -> Array:
    """Each element's place in its list."""
    return (np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))).astype(np.int32)


def spans(starts: Array, counts: Array) -> tuple[Array, Array]:
    """The offsets and values of lists that each count up from a start."""
    offsets = flat.offsets_from(counts)
    return offsets, np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)


def cartesian(pt: Array, eta: Array, phi: Array, mass: Array) -> dict[str, Array]:
    pt, eta, phi, mass = (values.astype(np.float64) for values in (pt, eta, phi, mass))
    pz = pt * np.sinh(eta)
    energy = np.sqrt(pt * pt + pz * pz + mass * mass)
    return {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pz, "energy": energy}


def momenta(offsets: Array, p4: Mapping[str, flat.Column]) -> Momenta:
    return Momenta(offsets, momentum_rows(flat.Columns(flat.records(p4), "particles")))


def or_nan(scores: Array, index: Array) -> Array:
    """`scores[index]`, with NaN where the index is -1."""
    return np.where(index < 0, np.float32(np.nan), flat.pick(scores, index, 0).astype(np.float32))


def vertex_status(index: Array) -> Array:
    """The status of stored vertices, where an index of -1 stands for a missing one."""
    return np.where(index < 0, VertexStatus.TOO_FEW_TRACKS, VertexStatus.OK).astype(np.int8)


def about_origin(helix: dict[str, Array], reference: Array) -> dict[str, Array]:
    """Move, in place, the helices whose (n, 3) reference points lie elsewhere."""
    x, y, z = reference.T
    if len(elsewhere := np.flatnonzero((x != 0) | (y != 0) | (z != 0))):
        move_in_place(helix, reference, elsewhere)
    return helix


def fit_quality(chi2: Array, ndf: Array) -> dict[str, Array]:
    """Fast simulations leave both at 0, which means unknown."""
    chi2, ndf = chi2.astype(np.float32), ndf.astype(np.int16)
    return {"chi2": np.where(ndf > 0, chi2, -1), "ndf": np.where(ndf > 0, ndf, -1)}
