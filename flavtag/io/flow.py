"""The event model that LCIO and EDM4hep share: particles, with vertices and jets made of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from flavtag._jit import Array
from flavtag.io.particles import Split, spans, vertex_status
from flavtag.io.source import Chooser, first_of
from flavtag.records import flat
from flavtag.records.jets import Links
from flavtag.records.particles import CARTESIAN, MOMENTUM, Momenta
from flavtag.truth import PILEUP, GeneratorRecord, Truth, flavors_of

VERTEX_ROLES = ("primary", "vertices", "v0s")
STORED_ROLES = (*VERTEX_ROLES, "jets")
NO_PARTICLES = "it has no reconstructed particles with links to tracks: run particle flow first"
_VERTEX_NAMES = {
    "primary": ("PrimaryVertex", "PrimaryVertices", "IPVertex"),
    "vertices": ("BuildUpVertex", "BuildUpVertices", "SecondaryVertices", "ZVRESVertices_2Jets"),
    "v0s": ("BuildUpVertex_V0", "BuildUpVertices_V0", "V0Vertices"),
}
_PACKED_WEIGHT = 10_000  # the track's share per mille, plus this times the cluster's
_OVERLAY = 1 << 23  # in a generated particle's simulator status


def choose_stored(chooser: Chooser, vertices: Sequence[str], particles: Sequence[str]) -> None:
    for role, names in _VERTEX_NAMES.items():
        chooser.choose(role, vertices, first_of(names, vertices))
    jets = sorted(name for name in particles if "jet" in name.lower() and "_RP" not in name)
    refined = [name for name in jets if "Refined" in name]
    chooser.choose("jets", particles, first_of([*refined, *jets], jets))


def best_links(n_particles: int, particles: Array, generated: Array, weights: Array) -> Array:
    """For each particle, the linked generated one with the largest share in its track, or -1."""
    links = np.full(n_particles + 1, -1)  # the last takes the links that lead nowhere
    cluster_share, track_share = np.divmod(weights.astype(np.float64), _PACKED_WEIGHT)
    score = track_share * _PACKED_WEIGHT + cluster_share
    best = np.full(len(links), -np.inf)
    np.fmax.at(best, particles, score)
    wins = score == best[particles]
    links[particles[wins]] = generated[wins]
    return links[:-1]


def mark_overlay(parents: Array, simulator_status: Array) -> Array:
    return np.where(simulator_status & _OVERLAY, PILEUP, parents)


def tag_name(algorithm: str, parameter: str) -> str:
    """The field for one of an algorithm's outputs. Some algorithms copy the truth."""
    is_truth = "truth" in algorithm.lower() or parameter.lower().startswith(("true", "mc"))
    return f"{'true_' * is_truth}{algorithm}_{parameter}"


def take_lists(lists: Links, chosen: Array) -> Links:
    """Some of the lists, with an empty one for an index of -1."""
    starts, counts = lists.offsets[:-1], np.diff(lists.offsets)
    offsets, rows = spans(flat.pick(starts, chosen, 0), flat.pick(counts, chosen, 0))
    return Links(offsets, lists.indices[rows])


class StoredVertices(NamedTuple):
    """The vertices of many events, flat."""

    offsets: Array
    position: Array  # (n, 3)
    fit: dict[str, Array]  # cov, chi2, and ndf or probability
    is_primary: Array
    particles: Links


class StoredJets(NamedTuple):
    """The jets of many events, flat."""

    offsets: Array
    p4: Array  # (n, 4)
    particles: Links
    tags: dict[str, Array]


class Flow(NamedTuple):
    """Reconstructed particles: a charged one gives its first track, and the rest are neutrals."""

    split: Split
    p4: Array  # (n, 4)
    charge: Array
    species: Array  # the size of the PDG code, or 0
    tracks: dict[str, Array] | None  # of the charged particles, unless the file keeps none

    def fields(
        self,
        truth: tuple[GeneratorRecord, Array] | None,
        vertices: Mapping[str, StoredVertices],
        jets: StoredJets | None,
    ) -> dict[str, flat.Column]:
        """An event's fields.

        `truth` is a record with masses, and each particle's index in its event's part of it or -1.
        """
        labels = Truth(truth[0], with_masses=True) if truth else None
        events = labels.event_fields() if labels else {}
        if self.tracks is not None:
            split, tracks, neutrals = self.split, self._tracks(self.tracks), self._neutrals()
            if truth and labels:
                tracks |= labels.track_fields(split.track_offsets, truth[1][split.charged])
                neutrals |= labels.neutral_fields(split.neutral_offsets, truth[1][split.neutral])
            events |= split.columns(tracks, neutrals)
        stored = {
            role: self._primary(found) if role == "primary" else self._secondaries(found)
            for role, found in vertices.items()
        }
        if jets:
            stored["jets"] = self._jets(jets, events.get("true_hadrons"))
        return events | ({"stored": flat.records(stored)} if stored else {})

    def _tracks(self, measured: Mapping[str, Array]) -> dict[str, flat.Column]:
        species, charge = self.species[self.split.charged], self.charge[self.split.charged]
        return {
            **{"is_muon": species == 13, "is_electron": species == 11},
            **{"has_lepton_id": species != 0, "charge": np.sign(charge).astype(np.int8)},
            **measured,
        }

    def _neutrals(self) -> dict[str, flat.Column]:
        species = self.species[self.split.neutral]
        fields = _momentum_fields(self.p4.take(self.split.neutral, axis=0))
        return fields | {"is_photon": species == 22, "has_photon_id": species != 0}

    def _links(self, particles: Links) -> dict[str, flat.Column]:
        return {} if self.tracks is None else self.split.links(particles)

    def _vertices(self, found: StoredVertices, chosen: Array) -> flat.Column:
        """Records for some of the vertices. An index of -1 stands for a missing one."""
        particles = take_lists(found.particles, chosen)
        owners, members = flat.parents(particles.offsets), particles.indices
        each = [*flat.pick(self.p4, members, 0).T, flat.pick(self.charge, members, 0)]
        *p4, charge = (np.bincount(owners, values, len(chosen)).astype(float) for values in each)
        position = flat.pick(found.position, chosen, 0).astype(np.float64)
        fields: dict[str, flat.Column] = {
            **dict(zip("xyz", position.T, strict=True)),
            **{name: flat.pick(values, chosen, 0) for name, values in found.fit.items()},
            "status": vertex_status(chosen),
            "charge": np.rint(charge).astype(np.int16),
            "p4": flat.records(dict(zip(CARTESIAN, p4, strict=True)), "Momentum4D"),
        }
        if links := self._links(particles):
            fields["tracks"] = links["tracks"]
        return flat.records(fields, "Vertex")

    def _primary(self, found: StoredVertices) -> flat.Column:
        return self._vertices(found, np.where(np.diff(found.offsets), found.offsets[:-1], -1))

    def _secondaries(self, found: StoredVertices) -> flat.Column:
        offsets = flat.selected_offsets(found.offsets, ~found.is_primary)
        return flat.nest(offsets, self._vertices(found, np.flatnonzero(~found.is_primary)))

    def _jets(self, jets: StoredJets, hadrons: flat.Column | None) -> flat.Column:
        p4 = jets.p4.astype(np.float64, order="C")
        fields = _momentum_fields(p4) | self._links(jets.particles)
        if hadrons is not None:
            axes = Momenta(jets.offsets, p4.view(MOMENTUM).reshape(-1))
            fields["true_flavor"] = flavors_of(axes, hadrons)
        return flat.nest(jets.offsets, flat.records(fields | jets.tags, "Jet"))


def _momentum_fields(p4: Array) -> dict[str, flat.Column]:
    return dict(zip(CARTESIAN, p4.T, strict=True))
