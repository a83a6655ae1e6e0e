"""The LCFIPlus chain: vertices first, then jets round them, then each jet's vertices refined."""

import dataclasses
from typing import Any, ClassVar

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag._settings import Settings
from flavtag.chains.common import flag_particles, taggable, without_results
from flavtag.errors import FlavtagError
from flavtag.jets.clustering import N_Y_VALUES, Stop, cluster
from flavtag.jets.isolation import IsolationSettings, isolation_masks
from flavtag.jets.matching import matched_fields
from flavtag.jets.particles import select_particles
from flavtag.jets.settings import JetSettings
from flavtag.records import flat
from flavtag.records.jets import pack_jets
from flavtag.records.particles import Momenta
from flavtag.records.status import Status, VertexStatus
from flavtag.records.tracks import pack_for_fits
from flavtag.records.vertices import vertex_lists
from flavtag.truth import flavors_of, partons_of
from flavtag.vertexing.primary import PrimarySettings, tear_down
from flavtag.vertexing.refiner import RefinerSettings, refine
from flavtag.vertexing.refit import with_refits
from flavtag.vertexing.secondary import BuildUp, SecondarySettings, build_up


@dataclasses.dataclass(frozen=True, kw_only=True)
class LCFIPlus(Settings):
    """The chain for e+e- collisions, with one settings object for each step.

    >>> chain = LCFIPlus(n_jets=4, secondary=SecondarySettings(min_distance=0.2))
    >>> chain.updated({"jets": {"seeds": False}}).jets.seeds
    False
    """

    name: ClassVar[str] = "lcfiplus"

    n_jets: int | None = None  # leave out both this and y_cut only to bring your own jets
    y_cut: float | None = None  # stop merging once every y exceeds it; n_jets is then a minimum
    remove_isolated: bool = False  # leave isolated leptons and photons out of the jets
    refit_tracks: bool = False  # give every vertex its tracks' momenta, refitted to it
    primary: PrimarySettings = dataclasses.field(default_factory=PrimarySettings)
    secondary: SecondarySettings = dataclasses.field(default_factory=SecondarySettings)
    isolation: IsolationSettings = dataclasses.field(default_factory=IsolationSettings)
    jets: JetSettings = dataclasses.field(default_factory=JetSettings)
    refiner: RefinerSettings = dataclasses.field(default_factory=RefinerSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clusters:
            Stop.checked(self.n_jets, self.y_cut)

    @property
    def clusters(self) -> bool:
        """Whether the chain makes its own jets."""
        return self.n_jets is not None or self.y_cut is not None

    def run(
        self, events: flat.Columns, own_jets: ak.Array | None, exclude: Any
    ) -> dict[str, flat.Column]:
        """The fields that the chain adds to complete events."""
        if self.clusters != (own_jets is None):
            raise FlavtagError(
                "give either the number of jets or a y_cut, as in LCFIPlus(n_jets=2), "
                "or jets=, not both"
            )
        particles = select_particles(pack_for_fits(events["tracks"]), events["neutrals"])
        tracks = particles.tracks
        status = flag_particles(particles)
        isolated = None
        if self.remove_isolated:
            masks, flags = isolation_masks(
                events["tracks"], events["neutrals"], particles, self.isolation
            )
            isolated, status = flat.wrap(masks), status | flags
        if isolated is not None or exclude is not None:
            particles = select_particles(tracks, particles.neutrals, isolated, exclude)

        found = build_up(
            tracks, tear_down(tracks, events["beamspot"], self.primary), self.secondary
        )
        status |= _flag_vertices(found)

        if self.clusters:
            stop = Stop.checked(self.n_jets, self.y_cut)
            clustered = cluster(particles, found.primary, found.vertices, stop, self.jets)
            jets, jet_fields = clustered.jets, clustered.jet_fields()
            event_fields = clustered.event_fields
            status |= clustered.status
        else:
            source = flat.Collection(own_jets, "jets")
            jet_fields = without_results(matched_fields(source, particles))
            jets = pack_jets(flat.nest(source.offsets, flat.records(jet_fields)), tracks)
            event_fields = {"y_merge": np.zeros((len(events), N_Y_VALUES))}

        refined = refine(tracks, found.primary, found.vertices, found.v0s, jets, self.refiner)
        vertex_fields = found.fields(tracks, self.secondary)
        in_jets = flat.nest(jets.offsets, vertex_lists(refined, tracks, jets.events()))
        if self.refit_tracks:
            vertex_fields = {name: with_refits(tracks, v) for name, v in vertex_fields.items()}
            in_jets = with_refits(tracks, in_jets)
        jet_fields["vertices"] = in_jets.content
        jet_fields["taggable"] = taggable(jets, tracks, status, 1)
        axes = Momenta(jets.offsets, jets.rows)
        if "true_hadrons" in events:
            jet_fields["true_flavor"] = flavors_of(axes, events["true_hadrons"])
        if "true_partons" in events:
            jet_fields["true_parton"] = partons_of(axes, events["true_partons"])
        return {
            **vertex_fields,
            "jets": flat.nest(jets.offsets, flat.records(jet_fields, "Jet")),
            "excluded": particles.left_out(),
            **event_fields,
            "status": status,
        }


def _flag_vertices(found: BuildUp) -> Array:
    primary = found.primary.rows["status"]
    return np.select(
        [found.too_large, primary == VertexStatus.BEAMSPOT, primary != VertexStatus.OK],
        [Status.TOO_LARGE, Status.PRIMARY_IS_BEAMSPOT, Status.NO_PRIMARY],
    ).astype(np.int16)
