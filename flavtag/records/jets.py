"""Jets as kernels read and write them, and as users see them."""

from typing import Any, NamedTuple

import numpy as np

from flavtag._jit import Array
from flavtag.records import flat
from flavtag.records.particles import momentum_fields, momentum_rows
from flavtag.records.tracks import Tracks


class Links(NamedTuple):
    """Lists of indices into an event's collection."""

    offsets: Array
    indices: Array

    def column(self) -> flat.Column:
        return flat.nest(self.offsets, self.indices[: self.offsets[-1]].astype(np.int32))

    def flat_indices(self, starts: Array) -> Array:
        """Indices into the flat collection, in which each list's event begins at `starts`."""
        return np.repeat(starts, np.diff(self.offsets)) + self.indices[: self.offsets[-1]]


class Jets(NamedTuple):
    """The jets of many events."""

    offsets: Array
    rows: Array  # of MOMENTUM
    tracks: Links  # one list for each jet

    def events(self) -> Array:
        """The event of each jet."""
        return flat.parents(self.offsets)

    def track_rows(self, tracks: Tracks) -> Array:
        """The flat index of each track of each jet."""
        return self.tracks.flat_indices(tracks.offsets[self.events()])

    def fields(self) -> dict[str, flat.Column]:
        return momentum_fields(self.rows) | {"tracks": self.tracks.column()}


def pack_jets(jets: Any, tracks: Tracks) -> Jets:
    if isinstance(jets, Jets):
        return jets
    source = jets if isinstance(jets, flat.Collection) else flat.Collection(jets, "jets")
    flat.check_same_events(tracks=tracks.offsets, jets=source.offsets)
    n_tracks = np.diff(tracks.offsets)[flat.parents(source.offsets)]
    return Jets(source.offsets, momentum_rows(source), Links(*source.links("tracks", n_tracks)))
