"""The `events` tree or RNTuple of EDM4hep, from Spring2021 on."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.io import flow, podio
from flavtag.io.particles import Split, about_origin, fit_quality
from flavtag.io.podio_stored import StoredReader
from flavtag.io.root import Entries, RootSource, Tree
from flavtag.io.source import Chooser, first_of
from flavtag.records import flat
from flavtag.records.events import field_from_tracks
from flavtag.truth import GeneratorRecord

_ROLES = ("particles", "tracks", "muons", "electrons", "mc_particles", "truth_links")
_HELIX = {"d0": "D0", "phi": "phi", "omega": "omega", "z0": "Z0", "tan_lambda": "tanLambda"}
_COVARIANCES = (
    "covMatrix.values[21]",
    "covMatrix.values",
    "covMatrix[21]",
    "covMatrix[15]",
    "covMatrix",
)
_LINK_ENDS = (("_{}_from", "_{}_to"), ("_{}_rec", "_{}_sim"), ("{}#0", "{}#1"))
_LEPTONS = (("muons", "Muon", "is_muon"), ("electrons", "Electron", "is_electron"))
_AT_IP = 1


class Edm4hepSource(RootSource):
    """Reconstructed particles with their tracks and truth, and the file's vertices and jets."""

    format = "EDM4hep"
    tree_names = ("events",)
    signature = r"\.(trackStates_begin|tracks_begin|generatorStatus)$"

    def __init__(self, tree: Tree, overrides: Mapping[str, str]) -> None:
        super().__init__(tree, overrides)
        self._ids = podio.collection_ids(tree.file)
        chooser = Chooser(overrides, (*_ROLES, *flow.STORED_ROLES))
        self._choose_particles_and_tracks(chooser)
        subsets = [re.sub("(_objIdx|#0)$", "", name) for name in self.having("index")]
        for role, name, _ in _LEPTONS:
            chooser.choose(role, subsets, first_of([name], subsets))
        self._choose_truth(chooser)
        self._stored = StoredReader(self, chooser, self._ids)
        self.collections = chooser.chosen
        stored = self.probe.first("magFieldBz", 0.0, np.float64)
        if stored.any():
            self.b_field = round(float(stored[stored != 0][0]), 6)
        else:
            charged, _, states = self._charged_states(self.probe, self._tracks)
            p = self.probe.stack(f"{self._particles}.momentum.", "xy")[charged]
            omega = self.probe.values(f"{self._states(self._tracks)}.omega")[states]
            charge = np.sign(self.probe.values(f"{self._particles}.charge")[charged])
            self.b_field = field_from_tracks(np.hypot(*p.T), omega, charge)

    def _track_links(self, particles: str) -> Any:
        return podio.side_branch(self.probe, "index", f"_{particles}_tracks", f"{particles}#1")

    def _states(self, tracks: str) -> Any:
        return podio.side_branch(self.probe, "D0", f"_{tracks}_trackStates", f"{tracks}_1")

    def _choose_particles_and_tracks(self, chooser: Chooser) -> None:
        tracks = [name for name in self.having("trackStates_begin") if self._states(name)]
        if not tracks:
            raise FlavtagError("it has no collection of tracks: use a file that keeps its tracks")
        candidates = self.having("tracks_begin", "energy", "momentum.x", "charge")
        particles = [name for name in candidates if self._track_links(name)]
        if not particles:
            raise FlavtagError(flow.NO_PARTICLES)
        default = first_of(("PandoraPFOs", "ReconstructedParticles"), particles) or max(
            particles, key=lambda name: self.probe.offsets(f"{self._track_links(name)}.index")[-1]
        )
        self._particles = chooser.choose("particles", particles, default)
        used = self.probe.values(f"{self._track_links(self._particles)}.collectionID")
        identifiers, counts = np.unique(used, return_counts=True)
        self._track_id = int(identifiers[counts.argmax()]) if len(used) else None
        if not self._ids and self._track_id in {podio.hashed_id(name) for name in tracks}:
            self._ids = {n: podio.hashed_id(n) for n in {b.split(".")[0] for b in self.branches}}
        linked = [name for name in tracks if self._ids.get(name, -1) == self._track_id]
        default = linked[0] if linked else min(tracks, key=self._mismatch)
        self._tracks = chooser.choose("tracks", tracks, default)
        if self._tracks not in linked and len(used) and self._mismatch(self._tracks) > 0.1:
            raise FlavtagError(
                f"the tracks in {self._tracks} do not match the particles in {self._particles}: "
                "name a pair that belongs together, with collections= or --collection"
            )

    def _mismatch(self, tracks: str) -> float:
        """The typical angle between the particles and the tracks that their links would give."""
        charged, _, states = self._charged_states(self.probe, tracks)
        if not len(charged):
            return np.inf
        px, py, pz = self.probe.stack(f"{self._particles}.momentum.", "xyz")[charged].T
        dip = np.arctan(self.probe.values(f"{self._states(tracks)}.tanLambda")[states])
        return float(np.median(abs(dip - np.arctan2(pz, np.hypot(px, py)))))

    def _choose_truth(self, chooser: Chooser) -> None:
        generated = self.having("generatorStatus", "PDG", "parents_begin")
        default = first_of(("MCParticles", "Particle", "MCParticle", *generated), generated)
        self._generated = chooser.choose("mc_particles", generated, default)
        links = [name for name in self.having("weight") if self._link_ends(name)]
        named = [name for name in links if re.search("RecoMC|MCReco", name)]
        default = first_of(("RecoMCTruthLink", "MCRecoAssociations", *named), links)
        self._truth_links = chooser.choose("truth_links", links, default if generated else None)

    def _link_ends(self, links: str) -> Any:
        spellings = [[end.format(links) for end in ends] for ends in _LINK_ENDS]
        return next((e for e in spellings if all(f"{n}.index" in self.probe for n in e)), None)

    def _charged_states(self, entries: Entries, tracks: str) -> tuple[Array, Array, Array]:
        """The flat indices of the charged particles with a track, of those, and of their states."""
        links, states = self._track_links(self._particles), self._states(tracks)
        track_offsets = entries.offsets(f"{tracks}.trackStates_begin")
        first_link, _ = podio.ranges(
            entries, self._particles, "tracks", entries.offsets(f"{links}.index")
        )
        track = flat.pick(podio.targets(entries, links, track_offsets, self._track_id), first_link)
        state, count = podio.ranges(entries, tracks, "trackStates", entries.offsets(f"{states}.D0"))
        # The state at the interaction point is preferred to the first.
        at_ip = np.append(np.flatnonzero(entries.values(f"{states}.location") == _AT_IP), 2**62)
        preferred = at_ip[np.searchsorted(at_ip, state)]
        state = np.where(preferred < state + count, preferred, state)
        state = flat.pick(np.where(count > 0, state, -1), track)
        charged = np.flatnonzero((state >= 0) & (entries.values(f"{self._particles}.charge") != 0))
        return charged, track[charged], state[charged]

    def convert(self, entries: Entries, b_field: float | None) -> dict[str, flat.Column]:
        prefix = f"{self._particles}."
        offsets = entries.offsets(f"{prefix}energy")
        charged, track, states = self._charged_states(entries, self._tracks)
        tracks = self._helices(entries, states) | self._listed_leptons(entries, offsets, charged)
        if f"{self._tracks}.ndf" in entries:
            chi2, ndf = (entries.values(f"{self._tracks}.{m}")[track] for m in ("chi2", "ndf"))
            tracks |= fit_quality(chi2, ndf)
        particles = flow.Flow(
            Split(offsets, charged),
            podio.four_momenta(entries, self._particles),
            entries.values(f"{prefix}charge"),
            abs(entries.values(prefix + ("PDG" if f"{prefix}PDG" in entries else "type"))),
            tracks,
        )
        truth = None
        if self._generated:
            truth = self._generator_record(entries), self._true_index(entries, offsets)
        stored = self._stored.vertices(entries, offsets), self._stored.jets(entries, offsets)
        return {
            "run": entries.first("EventHeader.runNumber", 0, np.int64),
            "event": entries.first("EventHeader.eventNumber", entries.numbers(), np.int64),
            "weight": entries.first("EventHeader.weight", 1.0, np.float64),
            **particles.fields(truth, *stored),
        }

    def _helices(self, entries: Entries, states: Array) -> dict[str, Array]:
        prefix = f"{self._states(self._tracks)}."
        helix = {name: entries.values(prefix + member)[states] for name, member in _HELIX.items()}
        member = first_of([prefix + name for name in _COVARIANCES], entries) or f"{prefix}covMatrix"
        # The last row of a 6 x 6 matrix is time.
        helix["cov"] = np.empty((len(states), 15))
        _gather_rows(entries.values(member), states, helix["cov"])
        return about_origin(
            helix, entries.stack(f"{prefix}referencePoint.", "xyz").take(states, axis=0)
        )

    def _listed_leptons(self, entries: Entries, offsets: Array, charged: Array) -> dict[str, Array]:
        """Files from Delphes list identified leptons, and any species in them is truth."""
        flags: dict[str, Array] = {}
        for role, _, flag in _LEPTONS:
            if name := self.collections.get(role):
                subset: Any = podio.side_branch(entries, "index", f"{name}_objIdx", f"{name}#0")
                listed = podio.targets(entries, subset, offsets, self._ids.get(self._particles))
                is_lepton = np.zeros(offsets[-1], bool)
                is_lepton[listed[listed >= 0]] = True
                flags |= {flag: is_lepton[charged], "has_lepton_id": np.ones(len(charged), bool)}
        return flags

    def _generator_record(self, entries: Entries) -> GeneratorRecord:
        name = self._generated
        links: Any = podio.side_branch(entries, "index", f"_{name}_parents", f"{name}#0")
        first, _ = podio.ranges(entries, name, "parents", entries.offsets(f"{links}.index"))
        # podio marks a link to a particle that was not stored with -2, which here means pile-up.
        parents = flat.pick(entries.values(f"{links}.index"), first).clip(min=-1)
        if f"{name}.simulatorStatus" in entries:
            parents = flow.mark_overlay(parents, entries.values(f"{name}.simulatorStatus"))
        return GeneratorRecord(
            entries.offsets(f"{name}.PDG"),
            entries.values(f"{name}.PDG"),
            parents,
            entries.values(f"{name}.generatorStatus") == 1,
            entries.columns(f"{name}.", ("momentum.x", "momentum.y", "momentum.z", "mass")),
            entries.columns(f"{name}.vertex.", "xyz"),
        )

    def _true_index(self, entries: Entries, offsets: Array) -> Array:
        if not self._truth_links:
            return np.full(offsets[-1], -1)
        reconstructed, generated = self._link_ends(self._truth_links)
        return flow.best_links(
            offsets[-1],
            podio.targets(entries, reconstructed, offsets, self._ids.get(self._particles)),
            entries.values(f"{generated}.index"),
            entries.values(f"{self._truth_links}.weight"),
        )


def _gather_rows(table: Array, index: Array, out: Array) -> None:
    """The first columns of some rows, converted a block at a time to spare a copy of them all."""
    for start in range(0, len(index), 4096):
        rows = slice(start, start + 4096)
        out[rows] = table.take(index[rows], axis=0)[:, : out.shape[1]]
