"""The D0 chain: the hard collision, cone jets, and each jet's tracks, muon and vertices."""

import dataclasses
from typing import Any, ClassVar

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag._settings import Settings
from flavtag.chains.common import flag_particles, taggable, without_results
from flavtag.errors import FlavtagError
from flavtag.jets.cone import ConeSettings, cone_jets
from flavtag.jets.matching import matched_fields
from flavtag.jets.muons import muon_fields
from flavtag.jets.particles import Particles, select_particles
from flavtag.records import flat
from flavtag.records.jets import pack_jets
from flavtag.records.particles import CARTESIAN, MOMENTUM, Momenta, momentum_fields, pack_momenta
from flavtag.records.status import Status
from flavtag.records.tracks import Tracks, has_covariance
from flavtag.records.vertices import OK, SINGULAR, VERTEX, Vertices, empty_vertices, tracks_in
from flavtag.tagging.mva.names import SVT_SETS, CsipSettings
from flavtag.truth import flavors_of
from flavtag.vertexing import svt
from flavtag.vertexing.pileup import Crossing, PileupSettings, find_crossing
from flavtag.vertexing.selection import TrackSettings, select_tracks
from flavtag.vertexing.v0 import v0_lists
from flavtag.vertexing.v0_finder import V0Settings, search_v0s


@dataclasses.dataclass(frozen=True, kw_only=True)
class MatchingSettings(Settings):
    """What belongs to a jet."""

    cone: float = 0.5  # delta R, for tracks, muons and true hadrons
    min_tracks: int = 2  # for the jet to be taggable
    muon_min_pt: float = 4.0  # GeV
    own_jets_hold_muons: bool = True  # false for calorimeter jets from outside: pTrel adds the muon


@dataclasses.dataclass(frozen=True, kw_only=True)
class D0(Settings):
    """The chain for hadron collisions, with one settings object for each step."""

    name: ClassVar[str] = "d0"

    stored_jets: bool = False  # take the file's own jets, in place of the cone algorithm's
    primary: PileupSettings = dataclasses.field(default_factory=PileupSettings)
    jets: ConeSettings = dataclasses.field(default_factory=ConeSettings)
    tracks: TrackSettings = dataclasses.field(default_factory=TrackSettings)
    v0: V0Settings = dataclasses.field(default_factory=V0Settings)
    matching: MatchingSettings = dataclasses.field(default_factory=MatchingSettings)
    csip: CsipSettings = dataclasses.field(default_factory=CsipSettings)
    svt1: svt.SvtSettings = svt.SVT1
    svt2: svt.SvtSettings = svt.SVT2
    svt3: svt.SvtSettings = svt.SVT3
    svt4: svt.SvtSettings = svt.SVT4
    svt5: svt.SvtSettings = svt.SVT5

    def run(
        self, events: flat.Columns, own_jets: ak.Array | None, exclude: Any
    ) -> dict[str, flat.Column]:
        """The fields that the chain adds to complete events."""
        particles = select_particles(events["tracks"], events["neutrals"])
        tracks, columns = particles.tracks, flat.Collection(events["tracks"], "tracks")
        status: Array = flag_particles(particles)
        if can_fit := has_covariance(events["tracks"]):
            crossing = find_crossing(tracks, events["beamspot"], self.primary)
            v0s, too_large = search_v0s(tracks, crossing.primary, self.v0)
            status[too_large] |= Status.TOO_LARGE
        else:
            crossing, v0s = _stored_crossing(events), empty_vertices(len(events), 0, 0)
        status |= crossing.status()
        status[_has_lost_links(events)] |= Status.LOST_TRACKS
        if exclude is not None:
            particles = select_particles(tracks, particles.neutrals, exclude)

        if self.stored_jets:
            own_jets = _stored_jets(events, own_jets)
        hold_muons = self.matching.own_jets_hold_muons
        if own_jets is None:
            hold_muons = "towers" not in events
            inputs = cone_inputs(events, particles, crossing.pileup)
            made, cone_status = cone_jets(inputs, self.jets)
            own_jets = flat.nest(made.offsets, flat.records(momentum_fields(made.rows)))
            status |= cone_status

        tracker_hits = columns.optional("n_tracker_hits", np.int16, -1)
        selected = (
            select_tracks(tracks, tracker_hits, crossing.primary, self.tracks) & particles.use_track
        )
        if self.tracks.drop_pileup:
            selected &= ~_is_pileup(events, tracks, crossing.pileup)
        source, cone = flat.Collection(own_jets, "jets"), self.matching.cone
        for_tagging = particles._replace(use_track=selected & ~tracks_in(v0s, tracks))
        fields = without_results(matched_fields(source, for_tagging, cone=cone))
        jets = pack_jets(flat.nest(source.offsets, flat.records(fields)), tracks)
        axes = Momenta(jets.offsets, jets.rows)

        is_muon = (
            selected & tracks.rows["is_muon"] & (tracks.rows["pt"] > self.matching.muon_min_pt)
        )
        fields |= muon_fields(axes, tracks, is_muon, cone, hold_muons)
        configurations = [getattr(self, name) for name in SVT_SETS]
        if can_fit:
            status[svt.has_too_many_pairs(jets)] |= Status.TOO_LARGE
        to_fit = svt.without_tracks(jets, (status & Status.TOO_LARGE != 0) | (not can_fit))
        sets = svt.svt_vertices(
            tracks, svt.fit_quality(columns), crossing.primary, to_fit, configurations
        )
        fields |= {
            name: found.lists(tracks, jets) for name, found in zip(SVT_SETS, sets, strict=True)
        }
        fields["vertices"] = in_jets = sets[2].ahead().lists(tracks, jets)
        fields["taggable"] = taggable(jets, tracks, status, self.matching.min_tracks)
        if "true_hadrons" in events:
            fields["true_flavor"] = flavors_of(axes, events["true_hadrons"], cone)
        return {
            **crossing.fields(tracks),
            "vertices": flat.nest(np.asarray(in_jets.offsets)[jets.offsets], in_jets.content),
            "v0s": v0_lists(v0s, tracks, crossing.primary, self.v0.cuts),
            "jets": flat.nest(jets.offsets, flat.records(fields, "Jet")),
            "excluded": particles.left_out(),
            "status": status,
        }


def _stored(events: flat.Columns, name: str) -> Any:
    return (
        events["stored"][name] if "stored" in events and name in events["stored"].fields else None
    )


def _stored_crossing(events: flat.Columns) -> Crossing:
    """The file's own primary vertex, taken as exact, for tracks that cannot be fitted."""
    if (stored := _stored(events, "primary")) is None:
        raise FlavtagError(
            "these tracks have no covariance, so the primary vertex cannot be fitted: "
            "give its x, y and z in stored.primary"
        )
    source, rows = flat.Columns(stored, "primary vertices"), np.zeros(len(events), VERTEX)
    for axis in "xyz":
        rows[axis] = source.floats(axis)
    is_finite = np.isfinite(rows["x"] + rows["y"] + rows["z"])
    rows["status"] = np.where(is_finite, source.optional("status", np.int64, OK), SINGULAR)
    primary = Vertices(np.arange(len(events) + 1), rows, np.empty(0, np.int64))
    return Crossing(primary, empty_vertices(len(events), 0, 0), np.ones(len(events)), np.empty(0))


def _has_lost_links(events: flat.Columns) -> Array:
    """The events whose stored jets have lost more of their tracks than they have kept."""
    stored = _stored(events, "jets")
    if stored is None or not {"tracks", "n_lost_tracks"} <= set(stored.fields):
        return np.zeros(len(events), bool)
    jets = flat.Collection(stored, "stored jets")
    excess = jets.optional("n_lost_tracks", np.int64, 0) - np.diff(flat.unnest(jets["tracks"])[0])
    return np.diff(flat.offsets_from(excess)[jets.offsets]) > 0


def _stored_jets(events: flat.Columns, own_jets: ak.Array | None) -> Any:
    if own_jets is not None:
        raise FlavtagError("give either stored_jets or your own jets=, not both")
    if (jets := _stored(events, "jets")) is None:
        raise FlavtagError(
            "these events have no stored jets: leave out stored_jets or --stored-jets"
        )
    return jets


def _is_pileup(events: flat.Columns, tracks: Tracks, pileup: Vertices) -> Array:
    """The tracks in the other collisions, and those that the file marks."""
    marked = flat.Collection(events["tracks"], "tracks").optional("is_pileup", bool, False)
    return marked | tracks_in(pileup, tracks)


def cone_inputs(events: flat.Columns, particles: Particles, pileup: Vertices) -> Momenta:
    """The towers if there are any, or else the neutrals and the hard collision's tracks."""
    if "towers" in events:
        return pack_momenta(events["towers"], "towers")
    tracks, neutrals = particles.tracks, particles.neutrals
    use_track = particles.use_track & ~_is_pileup(events, tracks, pileup)
    track_offsets = flat.selected_offsets(tracks.offsets, use_track)
    neutral_offsets = flat.selected_offsets(neutrals.offsets, particles.use_neutral)
    rows = np.empty(track_offsets[-1] + neutral_offsets[-1], MOMENTUM)
    track_slots = np.arange(track_offsets[-1]) + neutral_offsets[flat.parents(track_offsets)]
    neutral_slots = (
        np.arange(neutral_offsets[-1]) + track_offsets[1:][flat.parents(neutral_offsets)]
    )
    for name in CARTESIAN:
        rows[name][track_slots] = tracks.rows[name][use_track]
    rows.put(neutral_slots, neutrals.rows.compress(particles.use_neutral))
    return Momenta(track_offsets + neutral_offsets, rows)
