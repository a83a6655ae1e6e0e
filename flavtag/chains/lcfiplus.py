"""The LCFIPlus chain: vertices first, then jets round them, then each jet's vertices refined."""

import dataclasses
from typing import Any, ClassVar

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag._settings import Settings
from flavtag.errors import FlavtagError
from flavtag.jets.clustering import N_Y_VALUES, JetSettings, cluster
from flavtag.jets.isolation import IsolationSettings, isolation_masks
from flavtag.jets.matching import matched_fields
from flavtag.jets.particles import Particles, select_particles
from flavtag.records import flat
from flavtag.records.jets import Jets, pack_jets
from flavtag.records.particles import Momenta
from flavtag.records.status import Status, VertexStatus
from flavtag.records.tracks import Tracks
from flavtag.records.vertices import vertex_lists
from flavtag.truth import flavors_of
from flavtag.vertexing.primary import PrimarySettings, tear_down
from flavtag.vertexing.refiner import RefinerSettings, refine
from flavtag.vertexing.secondary import BuildUp, SecondarySettings, build_up


@dataclasses.dataclass(frozen=True, kw_only=True)
class LCFIPlus(Settings):
    """The chain for e+e- collisions, with one settings object for each step.

    >>> chain = LCFIPlus(n_jets=4, secondary=SecondarySettings(min_distance=0.2))
    >>> chain.updated({"jets": {"seeds": False}}).jets.seeds
    False
    """

    name: ClassVar[str] = "lcfiplus"

    n_jets: int | None = None  # leave it out only to bring your own jets
    remove_isolated: bool = False  # leave isolated leptons and photons out of the jets
    primary: PrimarySettings = dataclasses.field(default_factory=PrimarySettings)
    secondary: SecondarySettings = dataclasses.field(default_factory=SecondarySettings)
    isolation: IsolationSettings = dataclasses.field(default_factory=IsolationSettings)
    jets: JetSettings = dataclasses.field(default_factory=JetSettings)
    refiner: RefinerSettings = dataclasses.field(default_factory=RefinerSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_jets == 0:
            raise FlavtagError("the number of jets must be 1 or more")


def run_lcfiplus(
    events: flat.Columns, chain: LCFIPlus, own_jets: ak.Array | None, exclude: Any
) -> dict[str, flat.Column]:
    """The fields that the chain adds to complete events."""
    if (chain.n_jets is None) == (own_jets is None):
        raise FlavtagError(
            "give either the number of jets, as in LCFIPlus(n_jets=2), or your own jets=, not both"
        )
    particles = select_particles(events["tracks"], events["neutrals"])
    tracks = particles.tracks
    status = _flag_particles(particles)
    isolated = None
    if chain.remove_isolated:
        masks = isolation_masks(events["tracks"], events["neutrals"], particles, chain.isolation)
        isolated = flat.wrap(masks)
    if isolated is not None or exclude is not None:
        particles = select_particles(tracks, particles.neutrals, isolated, exclude)

    found = build_up(tracks, tear_down(tracks, events["beamspot"], chain.primary), chain.secondary)
    status |= _flag_vertices(found)

    if chain.n_jets is not None:
        clustered = cluster(particles, found.primary, found.vertices, chain.n_jets, chain.jets)
        jets, jet_fields, y_merge = clustered.jets, clustered.jet_fields(), clustered.y
        status |= clustered.status
    else:
        source = flat.Collection(own_jets, "jets")
        jet_fields = without_tags(matched_fields(source, particles))
        jets = pack_jets(flat.nest(source.offsets, flat.records(jet_fields)), tracks)
        y_merge = np.zeros((len(events), N_Y_VALUES))

    refined = refine(tracks, found.primary, found.vertices, found.v0s, jets, chain.refiner)
    jet_fields["vertices"] = vertex_lists(refined, tracks, jets.events())
    jet_fields["taggable"] = _taggable(jets, tracks, status)
    if "true_hadrons" in events:
        axes = Momenta(jets.offsets, jets.rows)
        jet_fields["true_flavor"] = flavors_of(axes, events["true_hadrons"])
    return {
        **found.fields(tracks, chain.secondary),
        "jets": flat.nest(jets.offsets, flat.records(jet_fields, "Jet")),
        "excluded": particles.left_out(),
        "y_merge": y_merge,
        "status": status,
    }


def without_tags(jet_fields: dict[str, flat.Column]) -> dict[str, flat.Column]:
    """Scores that flavtag gave these jets before would not describe their new vertices."""
    if "features" not in jet_fields:
        return jet_fields
    stale = ("features", "category", "prob_b", "prob_c", "prob_light")
    return {name: column for name, column in jet_fields.items() if name not in stale}


def _any_in(offsets: Array, mask: Array) -> Array:
    return np.diff(np.searchsorted(np.flatnonzero(mask), offsets)) > 0


def _flag_particles(particles: Particles) -> Array:
    tracks, neutrals = particles.tracks, particles.neutrals
    status = np.zeros(len(tracks.offsets) - 1, np.int16)
    status[_any_in(tracks.offsets, ~tracks.rows["usable"])] |= Status.BAD_TRACKS
    status[_any_in(neutrals.offsets, ~particles.use_neutral)] |= Status.BAD_NEUTRALS
    return status


def _flag_vertices(found: BuildUp) -> Array:
    primary = found.primary.rows["status"]
    return np.select(
        [found.too_large, primary == VertexStatus.BEAMSPOT, primary != VertexStatus.OK],
        [Status.TOO_LARGE, Status.PRIMARY_IS_BEAMSPOT, Status.NO_PRIMARY],
    ).astype(np.int16)


def _taggable(jets: Jets, tracks: Tracks, status: Array) -> Array:
    """A jet needs a usable track, in an event whose vertices were found."""
    events, links = jets.events(), jets.tracks
    starts = np.repeat(tracks.offsets[events], np.diff(links.offsets))
    usable = tracks.rows["usable"][starts + links.indices[: links.offsets[-1]]]
    failed = status & (Status.NO_PRIMARY | Status.TOO_LARGE) != 0
    return np.asarray((np.diff(flat.selected_offsets(links.offsets, usable)) > 0) & ~failed[events])
