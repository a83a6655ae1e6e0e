"""flavtag's events from LCIO's collections."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import BinaryIO

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.helix import PARAMETERS
from flavtag.io import flow
from flavtag.io.lcio import walk
from flavtag.io.lcio.objects import Cursor, Headers, Objects
from flavtag.io.lcio.records import RecordFile
from flavtag.io.particles import Split, about_origin, fit_quality, local_indices
from flavtag.io.source import PROBE_EVENTS, Chooser, Source, chunk_ranges, first_of
from flavtag.records import flat
from flavtag.records.events import field_from_tracks
from flavtag.records.jets import Links
from flavtag.truth import GeneratorRecord

_ROLES = ("particles", "mc_particles", "truth_links", *flow.STORED_ROLES)
_PARTICLES = ("PandoraPFOs", "PandoraPFOCollection", "ArborPFOs", "ReconstructedParticles")
_GENERATED = ("MCParticle", "MCParticles", "MCParticlesSkimmed")


class LcioSource(Source):
    """Reconstructed particles with their tracks and truth, and the file's vertices and jets."""

    format = "LCIO"

    def __init__(self, file: BinaryIO, overrides: Mapping[str, str]) -> None:
        self._file = RecordFile(file)
        self.n_events = len(self._file)
        probe = next(self._file.batches(0, min(self.n_events, PROBE_EVENTS)))
        self.probe_events = probe.size
        headers = Headers(probe)
        self._kinds = headers.collections()
        objects = Objects(probe, self._kinds)
        self.collections = self._choose(Chooser(overrides, _ROLES), objects)
        self._tags: dict[str, None] = {}
        self.b_field = None
        if self.n_events:
            self._inspect(objects)
        self._first = self._convert(headers, objects)

    def _named(self, kind: int) -> list[str]:
        return [name for name, own in self._kinds.items() if own == kind]

    def _choose(self, chooser: Chooser, probe: Objects) -> dict[str, str]:
        particles, generated, links, vertices = map(
            self._named, (walk.PARTICLE, walk.MC_PARTICLE, walk.RELATION, walk.VERTEX)
        )
        if not particles and self.n_events:
            raise FlavtagError(flow.NO_PARTICLES)
        default = first_of(_PARTICLES, particles) or max(
            particles,
            key=lambda n: probe.pool(walk.PARTICLE).blocks(n)["count"].sum(),
            default=None,
        )
        chooser.choose("particles", particles, default)
        if chooser.choose(
            "mc_particles", generated, first_of((*_GENERATED, *generated), generated)
        ):
            named = [name for name in links if re.match("RecoMC", name)]
            chooser.choose("truth_links", links, first_of(("RecoMCTruthLink", *named), links))
        flow.choose_stored(chooser, vertices, particles)
        return chooser.chosen

    def _inspect(self, probe: Objects) -> None:
        """Learn whether there are tracks, the field that they imply, and the jets' tags."""
        found = self._flow(probe, self._particles(probe))
        charged = found.split.charged
        assert found.tracks is not None
        self.has_tracks = bool(len(charged) or (self._named(walk.TRACK) and not found.charge.any()))
        if not self.has_tracks and not self.collections.keys() & set(flow.STORED_ROLES):
            raise FlavtagError(
                f"the particles in {self.collections['particles']} have no tracks, and it stores "
                "no jets or vertices: use a file that keeps its tracks"
            )
        pt = np.hypot(*found.p4[charged, :2].T)
        self.b_field = field_from_tracks(pt, found.tracks["omega"], np.sign(found.charge[charged]))
        if "jets" in self.collections:
            layouts, _ = _tag_layouts(probe, self.collections["jets"])
            self._tags = {name: None for layout in layouts for name in layout}

    def chunks(self, start: int, stop: int, size: int, b_field: float | None) -> Iterator[ak.Array]:
        for first, last in chunk_ranges(start, stop, size):
            parts = []
            if first < self.probe_events or first == last:
                parts.append(
                    self._first
                    if (first, last) == (0, len(self._first))
                    else self._first[first:last]
                )
                first = max(first, self.probe_events)
            if first < last:
                batches = self._file.batches(first, last)
                parts += (self._convert(Headers(b), Objects(b, self._kinds)) for b in batches)
            yield flat.concatenate(parts)

    def close(self) -> None:
        self._file.close()

    def _convert(self, headers: Headers, objects: Objects) -> ak.Array:
        names, particles = self.collections, self._particles(objects)
        places = objects.pool(walk.PARTICLE).places_in(particles)
        fields = self._flow(objects, particles).fields(
            self._truth(objects, particles, places) if "mc_particles" in names else None,
            {r: _vertices(objects, names[r], places) for r in flow.VERTEX_ROLES if r in names},
            self._jets(objects, places) if "jets" in names else None,
        )
        return flat.wrap(flat.records(headers.fields() | fields))

    def _particles(self, objects: Objects) -> Links:
        if "particles" not in self.collections:  # a file with no events
            return Links(np.zeros(1, np.int64), np.empty(0, np.int64))
        return objects.pool(walk.PARTICLE).members(self.collections["particles"])

    def _flow(self, objects: Objects, particles: Links) -> flow.Flow:
        words, pool = objects.words, objects.pool(walk.TRACK)
        rows = objects.pool(walk.PARTICLE).rows[particles.indices]
        charge = words.floats(rows["first"] + 16)
        track = pool.follow_first(rows["third"], flat.parents(particles.offsets))
        charged = np.flatnonzero((charge != 0) & (flat.pick(pool.rows["first"], track) >= 0))
        tracks = pool.rows[track[charged]]
        quality = fit_quality(words.floats(tracks["second"]), words.integers(tracks["second"] + 1))
        return flow.Flow(
            Split(particles.offsets, charged),
            words.floats(rows["first"] + 1, 4),
            charge,
            abs(words.integers(rows["first"])),
            _helices(words.floats(tracks["first"], 23)) | quality if self.has_tracks else None,
        )

    def _truth(
        self, objects: Objects, particles: Links, particle_places: Array
    ) -> tuple[GeneratorRecord, Array]:
        words, pool = objects.words, objects.pool(walk.MC_PARTICLE)
        members = pool.members(self.collections["mc_particles"])
        rows, events = pool.rows[members.indices], flat.parents(members.offsets)
        local = flat.pick(local_indices(members.offsets), pool.places_in(members))
        pdg, status, simulator_status = words.integers(rows["second"], 3).T
        record = GeneratorRecord(
            members.offsets,
            pdg,
            flow.mark_overlay(local[pool.follow_first(rows["first"], events)], simulator_status),
            status == 1,
            words.floats(rows["second"] + 10, 4),
            words.doubles(rows["second"] + 3, 3),
        )
        if "truth_links" not in self.collections:
            return record, np.full(len(particles.indices), -1)
        relations = objects.pool(walk.RELATION)
        offsets, chosen = relations.members(self.collections["truth_links"])
        links, events = relations.rows[chosen], flat.parents(offsets)
        reconstructed = objects.pool(walk.PARTICLE).follow(links["first"], events)
        return record, flow.best_links(
            len(particles.indices),
            particle_places[reconstructed],
            local[pool.follow(links["first"] + 1, events)],
            words.floats_or(links["second"], 1.0),
        )

    def _jets(self, objects: Objects, places: Array) -> flow.StoredJets:
        words, pool = objects.words, objects.pool(walk.PARTICLE)
        members = pool.members(self.collections["jets"])
        rows, events = pool.rows[members.indices], flat.parents(members.offsets)
        layouts, layout_of_event = _tag_layouts(objects, self.collections["jets"])
        tags, lists = {}, np.empty(len(rows), np.int64)
        for name in self._tags:
            table = np.array([layout.get(name, (-1, 0)) for layout in layouts], np.int64)
            algorithm, place = table.reshape(-1, 2)[layout_of_event[events]].T
            walk.find_pids(words.bytes, rows, algorithm.copy(), lists)
            counts = np.where(lists < 0, 0, words.integers(lists.clip(min=0)))
            tags[name] = words.floats_or(np.where(place < counts, lists + 1 + place, -1), np.nan)
        offsets, particles = pool.follow_all(rows["second"], events)
        p4 = words.floats(rows["first"] + 1, 4)
        return flow.StoredJets(members.offsets, p4, Links(offsets, places[particles]), tags)


def _helices(states: Array) -> dict[str, Array]:
    helix = dict(zip(PARAMETERS, states[:, :5].T.copy(), strict=True))
    d0, phi, reference = helix["d0"], helix["phi"], states[:, 20:]
    # Older programs give the helix about the origin, and its perigee in place of the reference.
    perigee = np.stack([-d0 * np.sin(phi), d0 * np.cos(phi), helix["z0"]], axis=1)
    is_perigee = abs(reference - perigee).sum(axis=1) <= 1e-3 * abs(perigee).sum(axis=1)
    helix["cov"] = states[:, 5:20].astype(np.float64)
    return about_origin(helix, np.where(is_perigee[:, np.newaxis], 0, reference))


def _vertices(objects: Objects, name: str, places: Array) -> flow.StoredVertices:
    words, pool, particles = objects.words, objects.pool(walk.VERTEX), objects.pool(walk.PARTICLE)
    members = pool.members(name)
    rows, events = pool.rows[members.indices], flat.parents(members.offsets)
    # A vertex points to the particle that decayed there, and that to its daughters.
    lists = flat.pick(particles.rows["second"], particles.follow(rows["second"], events))
    offsets, daughters = particles.follow_all(lists, events)
    values = words.floats(rows["first"] + 2, 11).astype(np.float64)
    return flow.StoredVertices(
        members.offsets,
        values[:, 2:5],
        {"cov": values[:, 5:], "chi2": values[:, 0], "probability": values[:, 1]},
        words.integers(rows["first"]) != 0,
        Links(offsets, places[daughters]),
    )


def _tag_layouts(objects: Objects, jets: str) -> tuple[list[dict[str, tuple[int, int]]], Array]:
    """The distinct ways in which the events number their tags, and which one each event has."""
    blocks, data = objects.pool(walk.PARTICLE).blocks(jets), objects.words.data
    extents = (4 * np.stack([blocks[n] for n in ("integers", "floats", "strings", "objects")])).T
    seen: dict[tuple[bytes, bytes], int] = {}
    numbers = [
        seen.setdefault((bytes(data[a:b]), bytes(data[c:d])), len(seen))
        for a, b, c, d in extents.tolist()
    ]
    return [_tag_layout(*maps) for maps in seen], np.array(numbers, np.int64)


@lru_cache(maxsize=16)
def _tag_layout(integers: bytes, strings: bytes) -> dict[str, tuple[int, int]]:
    """Each tag's algorithm, and its place among that algorithm's values."""
    if not integers:  # the event lacks the collection
        return {}
    numbers = dict(Cursor(integers).parameters(of_strings=False)).get("PIDAlgorithmTypeID", [])
    names = dict(Cursor(strings).parameters(of_strings=True))
    return {
        flow.tag_name(str(algorithm), str(parameter)): (int(number), place)
        for algorithm, number in zip(names.get("PIDAlgorithmTypeName", []), numbers, strict=False)
        for place, parameter in enumerate(names.get(f"ParameterNames_{algorithm}", []))
    }
