"""The build-up secondary vertex finder (LCFIPlus paper, section 2.3)."""

import dataclasses
from typing import NamedTuple

import awkward as ak
import numpy as np
from awkward.contents import Content

from flavtag._jit import Array, Row, helper, kernel
from flavtag._maths import (
    copy,
    dot,
    fill,
    flight,
    momentum,
    position,
    sort_by_energy,
    summed,
    within,
)
from flavtag._settings import Settings, as_row
from flavtag.helix import impact, track_chi2
from flavtag.records import flat
from flavtag.records.status import Status, warn_flags
from flavtag.records.tracks import MAX_TRACKS, Tracks, pack_for_fits
from flavtag.records.vertices import (
    OK,
    VERTEX,
    Vertices,
    adopt_fit,
    append_vertex,
    empty_vertices,
    is_located,
    pack_primary,
    span,
    start_list,
    vertex_fields,
    vertex_lists,
)
from flavtag.vertexing.buildup import (
    IN_VERTEX,
    MAX_DISPLACED,
    MAX_EFFORT,
    TOO_MUCH,
    UNUSED,
    Workspace,
    claim_best,
    find_pairs,
    grow_seeds,
    mass_allows,
    rank_candidates,
    store_v0s,
    workspace,
)
from flavtag.vertexing.fitter import FREE, TOLERANCE, fit
from flavtag.vertexing.v0 import LOOSE_V0, TIGHT_V0, V0Cuts, v0_lists

_IN_PRIMARY = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class SecondarySettings(Settings):
    """Cuts of the build-up finder. Lengths are in mm from the primary vertex."""

    max_d0: float = 10.0
    max_z0: float = 20.0
    max_d0_error: float = 0.1
    max_z0_error: float = 0.1
    min_pt: float = 0.1  # GeV
    min_vertex_hits: int = 0
    max_track_chi2: float = 9.0  # higher merges more b and c decays into one vertex
    max_mass: float = 10.0  # GeV
    min_distance: float = 0.3  # of a seed pair; lower finds more charm, and more fakes
    max_distance: float = 1000.0  # circles also cross far beyond any vertex detector
    reject_v0s: bool = True
    tight_v0: V0Cuts = TIGHT_V0  # their tracks join no other vertex
    loose_v0: V0Cuts = LOOSE_V0  # these pairs are no seeds, but their tracks stay free
    recover_primary_tracks: bool = True
    recovery_chi2_ratio: float = 2.0  # how many times better a primary track must fit to move


class BuildUp(NamedTuple):
    """What the finder gives, as tables."""

    primary: Vertices  # without the tracks that were recovered
    recovered: Vertices  # only its members count
    vertices: Vertices
    v0s: Vertices
    too_large: Array

    def fields(self, tracks: Tracks, settings: SecondarySettings) -> dict[str, Content]:
        offsets = flat.offsets_from(self.recovered.rows["size"])
        recovered = flat.nest(offsets, self.recovered.members[: offsets[-1]].astype(np.int32))
        primary = vertex_fields(self.primary, tracks) | {"recovered": recovered}
        return {
            "primary": flat.records(primary, "Vertex"),
            "vertices": vertex_lists(self.vertices, tracks),
            "v0s": v0_lists(self.v0s, tracks, self.primary, settings.tight_v0),
        }


def find_secondary(
    tracks: ak.Array, primary: ak.Array, settings: SecondarySettings | None = None
) -> ak.Array:
    """Find vertices among the tracks outside `primary`, with no help from jets.

    Each event gets `vertices`, tight `v0s`, and `primary` again. Tracks that moved from the
    primary vertex to a secondary one are in `primary.recovered`, no longer in `primary.tracks`.
    """
    settings = settings or SecondarySettings()
    packed = pack_for_fits(tracks)
    found = build_up(packed, pack_primary(primary, packed), settings)
    warn_flags(packed.status() | Status.TOO_LARGE * found.too_large)
    return flat.wrap(flat.records(found.fields(packed, settings)))


def build_up(tracks: Tracks, primary: Vertices, settings: SecondarySettings) -> BuildUp:
    n_events, n_tracks = len(tracks.offsets) - 1, len(tracks.rows)
    out = BuildUp(
        empty_vertices(n_events, n_events, len(primary.members)),
        empty_vertices(n_events, n_events, len(primary.members)),
        empty_vertices(n_events, n_tracks // 2, n_tracks),
        empty_vertices(n_events, n_tracks // 2, n_tracks),
        np.zeros(n_events, bool),
    )
    _build_up_events(tracks, primary, as_row(settings), workspace(), out)
    return out


@kernel
def _build_up_events(
    all_tracks: Tracks, primaries: Vertices, cuts: Row, work: Workspace, out: BuildUp
) -> None:
    scratch = np.empty((4, MAX_TRACKS), np.int64)
    prompt_chi2, trial = np.empty(MAX_TRACKS), np.empty(1, VERTEX)
    for event in range(len(all_tracks.offsets) - 1):
        tracks, primary = all_tracks.rows[within(all_tracks.offsets, event)], primaries.rows[event]
        prompt = primaries.members[span(primary)]
        start_list(out.primary, event)
        start_list(out.recovered, event)
        start_list(out.vertices, event)
        start_list(out.v0s, event)
        use, listed = scratch[0][: len(tracks)], scratch[1]
        n_kept, n_moved = len(prompt), 0
        if max(len(tracks), len(prompt)) > MAX_TRACKS:
            out.too_large[event] = True
        elif is_located(primary):
            fill(use, UNUSED)
            for k in range(len(prompt)):
                use[prompt[k]] = _IN_PRIMARY
            displaced = listed[: _preselect(tracks, use, primary, cuts, listed)]
            n_candidates, effort = _find_candidates(
                tracks, displaced, use, primary, cuts, event, work, out.v0s
            )
            if n_candidates > 0 and effort <= MAX_EFFORT:
                ordered = scratch[2][: len(prompt)]
                copy(prompt, ordered)
                sort_by_energy(tracks, ordered)
                for k in range(len(ordered)):
                    prompt_chi2[k] = track_chi2(tracks[ordered[k]], position(primary))
                candidates = work.candidates[:n_candidates]
                rank_candidates(candidates, work.ranks)
                while effort <= MAX_EFFORT:
                    best = claim_best(tracks, candidates, work.pool, work.ranks, use, IN_VERTEX)
                    if best < 0:
                        break
                    vertex, members = candidates[best], scratch[3]
                    copy(work.pool[span(vertex)], members)
                    if cuts.recover_primary_tracks:
                        effort += _recover(
                            tracks, ordered, prompt_chi2, use, members, vertex, primary, cuts, trial
                        )
                    sort_by_energy(tracks, members[: vertex.size])
                    append_vertex(out.vertices, event, vertex, members[: vertex.size])
                n_kept = 0
                for k in range(len(prompt)):
                    if use[prompt[k]] == _IN_PRIMARY:
                        ordered[n_kept] = prompt[k]
                        n_kept += 1
                    else:
                        listed[n_moved] = prompt[k]
                        n_moved += 1
                prompt = ordered
            if effort > MAX_EFFORT:
                out.too_large[event] = True
                start_list(out.vertices, event)
                prompt, n_kept, n_moved = primaries.members[span(primary)], primary.size, 0
        append_vertex(out.primary, event, primary, prompt[:n_kept])
        append_vertex(out.recovered, event, primary, listed[:n_moved])


@helper
def _preselect(tracks: Array, use: Array, primary: Row, cuts: Row, displaced: Array) -> int:
    size = 0
    for t in range(len(tracks)):
        track = tracks[t]
        if use[t] != UNUSED or not track.usable or track.pt <= cuts.min_pt:
            continue
        ip = impact(track, primary)
        if (
            abs(ip.d0) < cuts.max_d0
            and abs(ip.z0) < cuts.max_z0
            and ip.d0_error < cuts.max_d0_error
            and ip.z0_error < cuts.max_z0_error
            and not 0 <= track.n_vertex_hits < cuts.min_vertex_hits
        ):
            displaced[size] = t
            size += 1
    return size


@helper
def _find_candidates(
    tracks: Array,
    displaced: Array,
    use: Array,
    primary: Row,
    cuts: Row,
    event: int,
    work: Workspace,
    v0s: Vertices,
) -> tuple[int, int]:
    """Store the event's V0s, and grow the other pairs. Return their number, and the effort."""
    if len(displaced) > MAX_DISPLACED:
        return 0, TOO_MUCH
    sort_by_energy(tracks, displaced)
    n_seeds, n_v0s, effort = find_pairs(tracks, displaced, primary, cuts, work)
    store_v0s(tracks, n_v0s, use, work, event, v0s)
    return n_seeds, grow_seeds(tracks, displaced, use, n_seeds, effort, primary, cuts, event, work)


@helper
def _recover(
    tracks: Array,
    prompt: Array,
    prompt_chi2: Array,
    use: Array,
    members: Array,
    vertex: Row,
    primary: Row,
    cuts: Row,
    trial: Array,
) -> int:
    """Move into a vertex the primary tracks that fit it much better. Return the effort."""
    effort = len(prompt)
    for k in range(len(prompt)):
        track = tracks[prompt[k]]
        if (
            use[prompt[k]] == _IN_PRIMARY
            and dot(momentum(track), flight(vertex, primary)) > 0.0
            and cuts.recovery_chi2_ratio * track_chi2(track, position(vertex)) < prompt_chi2[k]
            and mass_allows(summed(tracks, members[: vertex.size]), track)
        ):
            if effort > MAX_EFFORT:
                break
            members[vertex.size] = prompt[k]
            grown = members[: vertex.size + 1]
            effort += fit(tracks, grown, position(vertex), FREE, TOLERANCE, trial[0])
            if trial[0].status == OK:
                adopt_fit(vertex, trial[0])
                vertex.size += 1
                use[prompt[k]] = IN_VERTEX
    return effort
