"""Finding V0s before any other secondary vertex, as D0 does (its section V.2)."""

import dataclasses

import awkward as ak
import numpy as np

from flavtag._jit import Array, Row, helper, kernel
from flavtag._maths import AT_REST, fill, mass, plus, sort_by_energy, within
from flavtag._settings import Settings, as_row
from flavtag.helix import impact
from flavtag.records import flat
from flavtag.records.status import Status, warn_flags
from flavtag.records.tracks import MAX_TRACKS, Tracks, pack_for_fits
from flavtag.records.vertices import (
    OK,
    Vertices,
    empty_vertices,
    is_located,
    pack_primary,
    start_list,
)
from flavtag.vertexing.buildup import (
    MAX_DISPLACED,
    MAX_PAIRS,
    UNUSED,
    Workspace,
    keep_v0,
    store_v0s,
    workspace,
)
from flavtag.vertexing.fitter import fit_below, starting_point
from flavtag.vertexing.v0 import V0Cuts, v0_lists, v0_species

D0_V0 = V0Cuts(
    k_short_mass=0.494,
    k_short_window=0.022,
    k_short_min_distance=0.0,
    k_short_min_pointing=0.0,
    lambda_mass=1.115,
    lambda_window=0.007,
    lambda_min_distance=0.0,
    lambda_min_pointing=0.0,
    max_miss=0.2,
    conversion_max_mass=0.025,
    conversion_min_distance=0.0,
    conversion_min_pointing=0.0,
    conversion_max_gap=0.03,
    max_track_chi2=9.0,  # not in the paper
)
# GeV, at the perigees. Bending opens a V0's tracks, but not this far.
_MAX_PAIR_MASS = 1.5


@dataclasses.dataclass(frozen=True, kw_only=True)
class V0Settings(Settings):
    """Which tracks are paired, and the cuts on a pair."""

    max_z0: float = 10.0  # mm from the primary vertex
    min_d0_significance: float = 3.0
    cuts: V0Cuts = D0_V0


def find_v0s(tracks: ak.Array, primary: ak.Array, settings: V0Settings | None = None) -> ak.Array:
    """Each event's K_S, Lambda and conversion candidates. No track is in two."""
    settings, packed = settings or V0Settings(), pack_for_fits(tracks)
    origins = pack_primary(primary, packed)
    v0s, too_large = search_v0s(packed, origins, settings)
    warn_flags(packed.status() | Status.TOO_LARGE * too_large)
    return flat.wrap(v0_lists(v0s, packed, origins, settings.cuts))


def search_v0s(tracks: Tracks, primary: Vertices, settings: V0Settings) -> tuple[Vertices, Array]:
    """The V0s, and which events have too many displaced tracks."""
    n_events = len(tracks.offsets) - 1
    out, too_large = (
        empty_vertices(n_events, len(tracks.rows) // 2, len(tracks.rows)),
        np.zeros(n_events, bool),
    )
    _search_events(tracks, primary.rows, as_row(settings), workspace(), out, too_large)
    return out, too_large


@kernel
def _search_events(
    all_tracks: Tracks,
    primaries: Array,
    cuts: Row,
    work: Workspace,
    out: Vertices,
    too_large: Array,
) -> None:
    displaced, use = np.empty(MAX_TRACKS, np.int64), np.empty(MAX_TRACKS, np.int64)
    for event in range(len(primaries)):
        tracks, primary = all_tracks.rows[within(all_tracks.offsets, event)], primaries[event]
        start_list(out, event)
        size = 0
        for t in range(len(tracks) if is_located(primary) and len(tracks) <= MAX_TRACKS else 0):
            if tracks[t].usable:
                ip = impact(tracks[t], primary)
                if abs(ip.z0) < cuts.max_z0 and abs(ip.d0_significance) > cuts.min_d0_significance:
                    displaced[size], size = t, size + 1
        n_v0s = -1
        if size <= MAX_DISPLACED and len(tracks) <= MAX_TRACKS:
            sort_by_energy(tracks, displaced[:size])
            n_v0s = _pair_up(tracks, displaced[:size], primary, cuts.cuts, work)
        too_large[event] = n_v0s < 0
        if n_v0s > 0:
            fill(use[: len(tracks)], UNUSED)
            store_v0s(tracks, n_v0s, use, work, event, out)


@helper
def _pair_up(tracks: Array, displaced: Array, primary: Row, cuts: Row, work: Workspace) -> int:
    """Return how many V0s are left in the workspace, or -1 if there are too many pairs."""
    n_v0s, n_pairs, trial, pair = 0, 0, work.trial[0], work.pool[:2]
    for j in range(len(displaced)):
        for i in range(j):
            a, b = tracks[displaced[i]], tracks[displaced[j]]
            if a.omega * b.omega < 0.0 and mass(plus(plus(AT_REST, a), b)) < _MAX_PAIR_MASS:
                n_pairs += 1
                if n_pairs > MAX_PAIRS:
                    return -1
                pair[0], pair[1] = displaced[i], displaced[j]
                fit_below(tracks, pair, starting_point(tracks, pair), cuts.max_track_chi2, trial)
                if trial.status == OK and v0_species(tracks, pair, trial, primary, cuts):
                    n_v0s = keep_v0(trial, pair, n_v0s, work)
    return n_v0s
