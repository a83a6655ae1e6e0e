"""The tracks that D0's taggers use (its section IV.1)."""

import dataclasses

import numpy as np

from flavtag._jit import Array, Row, kernel
from flavtag._settings import Settings, as_row
from flavtag.helix import approach
from flavtag.records.tracks import Tracks
from flavtag.records.vertices import Vertices, is_located


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrackSettings(Settings):
    """The paper's cuts. Distances are in mm from the primary vertex."""

    min_pt: float = 0.5  # GeV
    max_d0: float = 2.0
    max_z0: float = 4.0
    min_vertex_hits: int = 1
    min_tracker_hits: int = 8
    min_forward_tracker_hits: int = 6
    forward_eta: float = 1.6  # the paper does not say where forward begins
    drop_pileup: bool = True  # not the paper's: at the LHC other collisions lie within max_z0


def select_tracks(
    tracks: Tracks, tracker_hits: Array, primary: Vertices, settings: TrackSettings
) -> Array:
    selected = np.zeros(len(tracks.rows), bool)
    _select(tracks, tracker_hits, primary.rows, as_row(settings), selected)
    return selected


@kernel
def _select(
    tracks: Tracks, tracker_hits: Array, primaries: Array, cuts: Row, selected: Array
) -> None:
    forward = np.sinh(cuts.forward_eta)
    for event in range(len(primaries)):
        primary = primaries[event]
        for t in range(tracks.offsets[event], tracks.offsets[event + 1]):
            track = tracks.rows[t]
            if track.usable and track.pt > cuts.min_pt and is_located(primary):
                near = approach(track, (primary.x, primary.y, primary.z))
                is_forward = abs(track.tan_lambda) > forward
                min_hits = cuts.min_forward_tracker_hits if is_forward else cuts.min_tracker_hits
                selected[t] = (
                    abs(near.across) < cuts.max_d0
                    and abs(near.along_z) < cuts.max_z0
                    and not 0 <= track.n_vertex_hits < cuts.min_vertex_hits
                    and not 0 <= tracker_hits[t] < min_hits
                )
