"""The vertices, jets and tags that an EDM4hep file holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from flavtag._jit import Array
from flavtag.io import flow, podio
from flavtag.io.particles import or_nan
from flavtag.io.root import Entries, RootSource
from flavtag.io.source import Chooser, first_of
from flavtag.records import flat
from flavtag.records.jets import Links

_COVARIANCES = ("covMatrix.values[6]", "covMatrix.values", "covMatrix[6]", "covMatrix")
_PRIMARY_BIT = 2  # of a vertex's type


class StoredReader:
    """Chooses the collections once, and reads them from any entries."""

    def __init__(self, source: RootSource, chooser: Chooser, ids: Mapping[str, int]) -> None:
        self._ids, self._names = ids, chooser.chosen
        self._composites = source.having("particles_begin", "energy", "momentum.x")
        vertices = source.having("position.x", "chi2", "algorithmType")
        flow.choose_stored(chooser, vertices, self._composites)
        self._tags: dict[str, list[str]] = {}
        if "jets" in self._names:
            known = podio.parameter_names(source.file)
            for name in source.having("likelihood", "parameters_begin"):
                if (n_values := self._count_values(source.probe, name)) is not None:
                    self._tags[name] = known.get(name) or list(map(str, range(n_values)))

    def _tag_rows(self, entries: Entries, tags: str) -> Array | None:
        """For each jet, its row in a collection of particle IDs or -1, if links join the two."""
        jets = self._names["jets"]
        offsets, own = entries.offsets(f"{jets}.energy"), entries.offsets(f"{tags}.likelihood")
        if f"_{tags}_particle.index" in entries and jets in self._ids:
            jet = podio.targets(entries, f"_{tags}_particle", offsets, self._ids[jets])
            rows = np.full(offsets[-1] + 1, -1)  # the last takes the links that lead elsewhere
            rows[jet[::-1]] = np.arange(len(jet))[::-1]
            return rows[:-1]
        # Before 0.99 the links ran the other way. Delphes's one collection needs no ID.
        links = podio.side_branch(entries, "index", f"_{jets}_particleIDs", f"{jets}#3")
        if links is None or (tags not in self._ids and tags != "ParticleIDs"):
            return None
        lists = podio.related(entries, jets, "particleIDs", links, own, self._ids.get(tags))
        rows = np.full(offsets[-1], -1)
        found = np.flatnonzero(lists.indices >= 0)[::-1]
        rows[flat.parents(lists.offsets)[found]] = lists.indices[found]
        return rows

    def _count_values(self, probe: Entries, tags: str) -> int | None:
        """How many values a collection gives a jet, if it is about the jets at all."""
        rows = self._tag_rows(probe, tags)
        if rows is None or not (rows >= 0).any():
            return None
        begin, end = (probe.values(f"{tags}.parameters_{e}", np.int64) for e in ("begin", "end"))
        return int((end - begin)[rows[rows >= 0]].max())

    def _tag_fields(self, entries: Entries, tags: str, names: list[str]) -> dict[str, Array]:
        rows: Any = self._tag_rows(entries, tags)
        side = first_of((f"_{tags}_parameters", f"{tags}_0"), entries)
        if not names or side is None:
            return {tags: or_nan(entries.values(f"{tags}.likelihood"), rows)}
        starts, counts = podio.ranges(entries, tags, "parameters", entries.offsets(side))
        starts, counts = flat.pick(starts, rows, 0), flat.pick(counts, rows, 0)
        algorithm = tags.removeprefix(f"{self._names['jets']}_PID_")
        return {
            flow.tag_name(algorithm, name): or_nan(
                entries.values(side), np.where(place < counts, starts + place, -1)
            )
            for place, name in enumerate(names)
        }

    def _particles(self, entries: Entries, name: str, offsets: Array) -> Links:
        """The particles that each object of a collection is made of."""
        links = podio.side_branch(entries, "index", f"_{name}_particles", f"{name}#2")
        if links is None:
            counts = np.zeros(entries.offsets(f"{name}.particles_begin")[-1], np.int64)
            return Links(flat.offsets_from(counts), counts[:0])
        identifier = self._ids.get(self._names["particles"])
        return podio.related(entries, name, "particles", links, offsets, identifier)

    def jets(self, entries: Entries, offsets: Array) -> flow.StoredJets | None:
        """`offsets` are those of the particles."""
        if (name := self._names.get("jets")) is None:
            return None
        tags: dict[str, Array] = {}
        for collection, names in self._tags.items():
            tags |= self._tag_fields(entries, collection, names)
        p4, particles = podio.four_momenta(entries, name), self._particles(entries, name, offsets)
        return flow.StoredJets(entries.offsets(f"{name}.energy"), p4, particles, tags)

    def vertices(self, entries: Entries, offsets: Array) -> dict[str, flow.StoredVertices]:
        roles = [role for role in flow.VERTEX_ROLES if role in self._names]
        return {role: self._vertices(entries, self._names[role], offsets) for role in roles}

    def _vertices(self, entries: Entries, name: str, offsets: Array) -> flow.StoredVertices:
        prefix = f"{name}."
        cov = next(prefix + member for member in _COVARIANCES if prefix + member in entries)
        fit = {"cov": entries.values(cov, float), "chi2": entries.values(f"{prefix}chi2", float)}
        if f"{prefix}ndf" in entries:
            fit["ndf"] = entries.values(f"{prefix}ndf", np.int32)
        else:
            fit["probability"] = entries.values(f"{prefix}probability", float)
        if f"{prefix}primary" in entries:
            is_primary = entries.values(f"{prefix}primary") != 0
        else:
            is_primary = entries.values(f"{prefix}type") & _PRIMARY_BIT != 0
        if f"{prefix}particles_begin" in entries:
            particles = self._particles(entries, name, offsets)
        else:
            particles = self._daughters(entries, name, offsets)
        position = entries.stack(f"{prefix}position.", "xyz")
        own = entries.offsets(f"{prefix}chi2")
        return flow.StoredVertices(own, position, fit, is_primary, particles)

    def _daughters(self, entries: Entries, name: str, offsets: Array) -> Links:
        """Before 0.99 a vertex points to the particle that decayed there, as in LCIO."""
        links = podio.side_branch(entries, "index", f"_{name}_associatedParticle", f"{name}#0")
        mothers = f"{name}_RP"
        if links is None or mothers not in self._composites:
            nothing = np.zeros(entries.offsets(f"{name}.chi2")[-1] + 1, np.int64)
            return Links(nothing, nothing[:0])
        own = entries.offsets(f"{mothers}.energy")
        mother = podio.targets(entries, links, own, self._ids.get(mothers))
        return flow.take_lists(self._particles(entries, mothers, offsets), mother)
