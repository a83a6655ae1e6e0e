"""Durham jets, with or without vertices and muons as seeds (LCFIPlus paper, section 3)."""

import dataclasses
import math
import numbers
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import fill, within
from flavtag._settings import Settings, as_row
from flavtag.errors import FlavtagError
from flavtag.jets import engine
from flavtag.jets.particles import Particles, select_particles
from flavtag.jets.seeds import FREE, SEED, combine_seeds, core_in_cone, find_seeds
from flavtag.records import flat
from flavtag.records.jets import Jets, Links
from flavtag.records.particles import MOMENTUM
from flavtag.records.status import Status, warn_flags
from flavtag.records.vertices import (
    Vertices,
    empty_vertices,
    is_located,
    pack_primary,
    pack_vertices,
)

MAX_PARTICLES = 15_000  # past this an event is flagged, and has no jets
N_Y_VALUES = 9
_LEFT_OUT = -2
_FEW_PARTICLES, _TOO_LARGE = Status.FEW_PARTICLES, Status.TOO_LARGE


@dataclasses.dataclass(frozen=True, kw_only=True)
class JetSettings(Settings):
    """How vertices and muons seed jets. Angles are in rad, and lengths in mm."""

    seeds: bool = True  # false gives plain Durham
    min_distance: float = 0.3  # of a vertex from the primary one
    max_distance: float = 30.0
    k_short_window: float = 0.01  # GeV: two-track vertices this near the K_S mass seed nothing
    muon_seeds: bool = True
    muon_min_energy: float = 5.0  # GeV
    muon_min_significance: float = 5.0
    muon_max_impact: float = 5.0
    vertex_angle: float = 0.2  # a vertex this near another seed shares its core
    muon_angle: float = 0.3  # likewise a muon
    cone: float = 0.2  # particles this near a seed join its core at once
    alpha: float = 100.0  # added to the y of two cores; 0 lets them merge freely


class Clustered(NamedTuple):
    """What the clustering gives, as tables."""

    jets: Jets
    neutrals: Links
    y: Array
    status: Array

    def jet_fields(self) -> dict[str, flat.Column]:
        return self.jets.fields() | {"neutrals": self.neutrals.column()}


def durham(tracks: ak.Array, neutrals: ak.Array, n_jets: int, *, exclude: Any = None) -> ak.Array:
    """Cluster each event into `n_jets` plain Durham jets.

    Each event gets `jets`, by falling energy, and `y_merge`, which holds y12 to y(9,10).
    `exclude` has masks named `tracks` and `neutrals` of the particles to leave out.
    """
    particles = select_particles(tracks, neutrals, exclude)
    none = empty_vertices(len(particles.tracks.offsets) - 1, 0, 0)
    return _wrap(cluster(particles, none, none, n_jets, JetSettings(seeds=False)))


def durham_with_seeds(
    tracks: ak.Array,
    neutrals: ak.Array,
    primary: ak.Array,
    vertices: ak.Array,
    n_jets: int,
    settings: JetSettings | None = None,
    *,
    exclude: Any = None,
) -> ak.Array:
    """Like `durham`, but jets grow from vertices and displaced muons, which stay apart."""
    particles = select_particles(tracks, neutrals, exclude)
    packed = pack_primary(primary, particles.tracks), pack_vertices(vertices, particles.tracks)
    return _wrap(cluster(particles, *packed, n_jets, settings or JetSettings()))


def _wrap(found: Clustered) -> ak.Array:
    warn_flags(found.status)
    jets = flat.nest(found.jets.offsets, flat.records(found.jet_fields(), "Jet"))
    return flat.wrap(flat.records({"jets": jets, "y_merge": found.y}))


def cluster(
    particles: Particles, primary: Vertices, vertices: Vertices, n_jets: int, settings: JetSettings
) -> Clustered:
    if not isinstance(n_jets, numbers.Integral) or n_jets < 1:
        raise FlavtagError(f"the number of jets must be a whole number from 1 up, not {n_jets!r}")
    n_events = len(particles.tracks.offsets) - 1
    n_tracks, n_neutrals = len(particles.use_track), len(particles.use_neutral)
    n_jets = min(int(n_jets), MAX_PARTICLES + 1)
    room = min(n_events * n_jets, n_tracks + n_neutrals)
    tracks = Links(np.zeros(room + 1, np.int64), np.empty(n_tracks, np.int64))
    neutrals = Links(np.zeros(room + 1, np.int64), np.empty(n_neutrals, np.int64))
    jets = Jets(np.zeros(n_events + 1, np.int64), np.empty(room, MOMENTUM), tracks)
    out = Clustered(jets, neutrals, np.zeros((n_events, N_Y_VALUES)), np.zeros(n_events, np.int16))
    work = engine.clusters(MAX_PARTICLES)
    _cluster_events(particles, primary.rows, vertices, n_jets, as_row(settings), work, out)
    made = jets.offsets[-1]
    return out._replace(
        jets=Jets(
            jets.offsets, jets.rows[:made], Links(tracks.offsets[: made + 1], tracks.indices)
        ),
        neutrals=Links(neutrals.offsets[: made + 1], neutrals.indices),
    )


@kernel
def _cluster_events(
    particles: Particles,
    primaries: Array,
    vertices: Vertices,
    n_jets: int,
    cuts: Row,
    work: engine.Clusters,
    out: Clustered,
) -> None:
    momenta, all_seeds = np.empty(MAX_PARTICLES, MOMENTUM), np.empty(MAX_PARTICLES, SEED)
    scratch = np.empty((4, MAX_PARTICLES), np.int64)
    for event in range(len(out.status)):
        out.jets.offsets[event + 1] = first_jet = out.jets.offsets[event]
        of_tracks = within(particles.tracks.offsets, event)
        of_neutrals = within(particles.neutrals.offsets, event)
        tracks, neutrals = particles.tracks.rows[of_tracks], particles.neutrals.rows[of_neutrals]
        if len(tracks) + len(neutrals) > MAX_PARTICLES:
            out.status[event] = _TOO_LARGE
            continue
        # Each particle's seed, then its cluster, and at last its jet.
        owner = scratch[0][: len(tracks) + len(neutrals)]
        _gather(tracks, particles.use_track[of_tracks], momenta, owner)
        _gather(
            neutrals,
            particles.use_neutral[of_neutrals],
            momenta[len(tracks) :],
            owner[len(tracks) :],
        )
        n_seeds = 0
        if cuts.seeds and is_located(primaries[event]):
            own = vertices.rows[within(vertices.offsets, event)]
            n_seeds = find_seeds(
                tracks, primaries[event], own, vertices.members, cuts, owner, all_seeds
            )
        seeds = all_seeds[:n_seeds]
        n_cores = combine_seeds(seeds, n_jets, cuts, scratch[1])
        size = _start_clusters(momenta, owner, seeds, n_cores, n_jets, cuts.cone, scratch[1], work)
        if size < n_jets:
            out.status[event] = _FEW_PARTICLES
        made = min(size, n_jets)
        jets = out.jets.rows[first_jet : first_jet + made]
        _recombine(work, size, cuts.alpha, owner, scratch[2], scratch[3], jets, out.y[event])
        out.jets.offsets[event + 1] += made
        _list_members(owner[: len(tracks)], first_jet, made, scratch[1], out.jets.tracks)
        _list_members(owner[len(tracks) :], first_jet, made, scratch[1], out.neutrals)


@inline
def _gather(particles: Array, use: Array, momenta: Array, owner: Array) -> None:
    for k in range(len(particles)):
        source, target = particles[k], momenta[k]
        target.px, target.py, target.pz = source.px, source.py, source.pz
        target.energy = source.energy
        owner[k] = FREE if use[k] else _LEFT_OUT


@helper
def _start_clusters(
    momenta: Array,
    owner: Array,
    seeds: Array,
    n_cores: int,
    n_jets: int,
    cone: float,
    in_cone: Array,
    work: engine.Clusters,
) -> int:
    """Make a cluster of each core with its cones, and of each other particle. Count them."""
    min_cos, n_outside = math.cos(cone), 0
    for k in range(len(owner)):
        in_cone[k] = FREE
        if owner[k] == FREE:
            if len(seeds):
                in_cone[k] = core_in_cone(momenta[k], seeds, min_cos)
            n_outside += in_cone[k] == FREE
    # In a sparse event the cones could leave too few clusters for the jets asked for.
    use_cones = n_cores + n_outside >= n_jets
    for core in range(n_cores):
        total = work.p4[core]
        total.px, total.py, total.pz, total.energy = 0.0, 0.0, 0.0, 0.0
        work.core[core] = 1.0
    size = n_cores
    for k in range(len(owner)):
        if owner[k] >= 0 or (use_cones and in_cone[k] != FREE):
            owner[k] = seeds[owner[k]].core if owner[k] >= 0 else in_cone[k]
            engine.add_momentum(work.p4[owner[k]], momenta[k])
        elif owner[k] == FREE:
            owner[k], work.core[size] = size, 0.0
            work.p4[size] = momenta[k]
            size += 1
    return size


@helper
def _recombine(
    work: engine.Clusters,
    size: int,
    alpha: float,
    owner: Array,
    merged_into: Array,
    jet_of: Array,
    jets: Array,
    y: Array,
) -> None:
    """Fill `jets` by falling energy and all of `y`, and turn each `owner` into a jet's number."""
    visible = 0.0
    for i in range(size):
        visible += work.p4[i].energy
    if size == 0:
        return
    penalty = alpha * visible**2
    engine.start(work, size)
    engine.merge_down(work, size, len(jets), penalty, merged_into, y)
    fill(jet_of[:size], -1)
    for i in range(len(jets)):
        rank = 0
        for j in range(len(jets)):
            own, other = work.p4[i].energy, work.p4[j].energy
            rank += other > own or (other == own and j < i)
        jets[rank] = work.p4[i]
        jet_of[work.label[i]] = rank
    for k in range(len(owner)):
        if owner[k] >= 0:
            label = owner[k]
            while jet_of[label] < 0:
                label = merged_into[label]
            jet_of[owner[k]] = jet_of[label]
            owner[k] = jet_of[label]
    engine.merge_down(work, len(jets), 1, penalty, merged_into, y)
    for n in range(len(y)):
        y[n] = y[n] / visible**2 if y[n] > 0.0 else 0.0


@helper
def _list_members(jet_of: Array, first_jet: int, n_jets: int, next_slot: Array, out: Links) -> None:
    fill(next_slot[:n_jets], 0)
    for k in range(len(jet_of)):
        if jet_of[k] >= 0:
            next_slot[jet_of[k]] += 1
    for j in range(n_jets):
        out.offsets[first_jet + j + 1] = out.offsets[first_jet + j] + next_slot[j]
        next_slot[j] = out.offsets[first_jet + j]
    for k in range(len(jet_of)):
        if jet_of[k] >= 0:
            out.indices[next_slot[jet_of[k]]] = k
            next_slot[jet_of[k]] += 1
