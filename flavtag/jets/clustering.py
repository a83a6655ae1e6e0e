"""Sequential recombination, with or without vertices and muons as seeds (LCFIPlus, section 3)."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import fill, order_by, within
from flavtag._settings import as_row
from flavtag.errors import FlavtagError
from flavtag.jets import engine
from flavtag.jets.distances import Metric, energy_scale
from flavtag.jets.particles import Particles, select_particles
from flavtag.jets.seeds import FREE, SEED, combine_seeds, core_in_cone, find_seeds
from flavtag.jets.settings import JetSettings
from flavtag.records import flat
from flavtag.records.jets import Jets, Links
from flavtag.records.particles import MOMENTUM
from flavtag.records.status import Status
from flavtag.records.tracks import MAX_TRACKS
from flavtag.records.vertices import (
    Vertices,
    empty_vertices,
    is_located,
    pack_primary,
    pack_vertices,
)

N_Y_VALUES = 9
# Past this an event is flagged, and has no jets. The engine's indices have 16 bits.
MAX_CLUSTERED = 16_000
_LEFT_OUT = -2
_FEW_PARTICLES, _TOO_LARGE = Status.FEW_PARTICLES, Status.TOO_LARGE


class Stop(NamedTuple):
    """Merging ends at whichever comes first."""

    n_jets: int  # 0 if none was asked for
    y_cut: float  # infinite likewise

    @classmethod
    def checked(cls, n_jets: Any, y_cut: Any) -> Stop:
        if n_jets is None and y_cut is None:
            raise FlavtagError("give the number of jets, or a y_cut at which to stop merging")
        if n_jets is not None and not (isinstance(n_jets, numbers.Integral) and int(n_jets) >= 1):
            raise FlavtagError(
                f"the number of jets must be a whole number from 1 up, not {n_jets!r}"
            )
        if y_cut is not None and not (
            isinstance(y_cut, numbers.Real) and 0 <= float(y_cut) < math.inf
        ):
            raise FlavtagError(f"y_cut must be a finite number from 0 up, not {y_cut!r}")
        return cls(
            min(int(n_jets or 0), MAX_CLUSTERED + 1), math.inf if y_cut is None else float(y_cut)
        )


class Clustered(NamedTuple):
    """What the clustering gives."""

    jets: Jets
    neutrals: Links
    status: Array
    event_fields: dict[str, flat.Column]

    def jet_fields(self) -> dict[str, flat.Column]:
        return self.jets.fields() | {"neutrals": self.neutrals.column()}


class History(NamedTuple):
    """Each particle's starting cluster, and each event's steps with their y as `distance`."""

    tracks: Array
    neutrals: Array
    n_clusters: Array
    n_cores: Array
    offsets: Array
    steps: Array


def empty_history(particles: Particles | None) -> History:
    """Room for the history of these particles. With none, the kernel keeps no history."""
    n_tracks, n_neutrals, n_events = (
        (len(particles.use_track), len(particles.use_neutral), len(particles.tracks.offsets) - 1)
        if particles
        else (0, 0, 0)
    )
    return History(
        np.full(n_tracks, -1, np.int32),
        np.full(n_neutrals, -1, np.int32),
        np.zeros(n_events, np.int32),
        np.zeros(n_events, np.int32),
        np.zeros(n_events + 1, np.int64),
        np.empty(n_tracks + n_neutrals, engine.STEP),
    )


class _Output(NamedTuple):
    jets: Jets
    neutrals: Links
    y: Array
    status: Array
    history: History


def pack_inputs(
    tracks: Any, neutrals: Any, primary: Any, vertices: Any, exclude: Any
) -> tuple[Particles, Vertices, Vertices]:
    particles = select_particles(tracks, neutrals, exclude)
    if (primary is None) != (vertices is None):
        raise FlavtagError("seeds need both primary and vertices")
    if primary is None:
        none = empty_vertices(0, 0, 0)
        return particles, none, none
    tracks = particles.tracks
    return particles, pack_primary(primary, tracks), pack_vertices(vertices, tracks)


def cluster(
    particles: Particles,
    primary: Vertices,
    vertices: Vertices,
    stop: Stop,
    settings: JetSettings,
    history: History | None = None,
) -> Clustered:
    n_tracks, n_neutrals = len(particles.use_track), len(particles.use_neutral)
    sizes = np.diff(particles.tracks.offsets + particles.neutrals.offsets)
    room = int((np.minimum(sizes, stop.n_jets) if stop.y_cut == math.inf else sizes).sum())
    tracks = Links(np.zeros(room + 1, np.int64), np.empty(n_tracks, np.int64))
    neutrals = Links(np.zeros(room + 1, np.int64), np.empty(n_neutrals, np.int64))
    jets = Jets(np.zeros(len(sizes) + 1, np.int64), np.empty(room, MOMENTUM), tracks)
    y, status = np.zeros((len(sizes), N_Y_VALUES)), np.zeros(len(sizes), np.int16)
    out, metric = (
        _Output(jets, neutrals, y, status, history or empty_history(None)),
        settings.metric(),
    )
    work = engine.clusters(min(int(sizes.max(initial=0)), MAX_CLUSTERED))
    _cluster_events(particles, primary.rows, vertices, stop, metric, as_row(settings), work, out)
    made = jets.offsets[-1]
    jets = Jets(jets.offsets, jets.rows[:made], Links(tracks.offsets[: made + 1], tracks.indices))
    neutrals = Links(neutrals.offsets[: made + 1], neutrals.indices)
    fields: dict[str, flat.Column] = {"y_merge": y}
    if metric.has_beam:
        fields["beam"] = particles.outside(jets, neutrals)
    return Clustered(jets, neutrals, status, fields)


@kernel
def _cluster_events(
    particles: Particles,
    primaries: Array,
    vertices: Vertices,
    stop: Stop,
    metric: Metric,
    cuts: Row,
    work: engine.Clusters,
    out: _Output,
) -> None:
    most, history = len(work.p4), out.history
    momenta, all_seeds = np.empty(most, MOMENTUM), np.empty(most, SEED)
    scratch = np.empty((3, most), np.int64)
    max_cores = stop.n_jets if stop.y_cut == math.inf else most
    for event in range(len(out.status)):
        out.jets.offsets[event + 1] = first_jet = out.jets.offsets[event]
        if len(history.n_cores):
            history.offsets[event + 1] = history.offsets[event]
        of_tracks = within(particles.tracks.offsets, event)
        of_neutrals = within(particles.neutrals.offsets, event)
        tracks, neutrals = particles.tracks.rows[of_tracks], particles.neutrals.rows[of_neutrals]
        if len(tracks) > MAX_TRACKS or len(tracks) + len(neutrals) > most:
            out.status[event] = _TOO_LARGE
            continue
        # Each particle's seed, then its cluster, and at last its jet.
        owner = scratch[0][: len(tracks) + len(neutrals)]
        track_owner, neutral_owner = owner[: len(tracks)], owner[len(tracks) :]
        _gather(tracks, particles.use_track[of_tracks], momenta, track_owner)
        _gather(neutrals, particles.use_neutral[of_neutrals], momenta[len(tracks) :], neutral_owner)
        n_seeds = 0
        if cuts.seeds and len(primaries) and is_located(primaries[event]):
            own = vertices.rows[within(vertices.offsets, event)]
            n_seeds = find_seeds(
                tracks, primaries[event], own, vertices.members, cuts, owner, all_seeds
            )
        seeds = all_seeds[:n_seeds]
        n_cores = combine_seeds(seeds, max_cores, cuts, scratch[1])
        size = _start_clusters(
            momenta, owner, seeds, n_cores, stop.n_jets, cuts.cone, scratch[1], work
        )
        if size < stop.n_jets:
            out.status[event] = _FEW_PARTICLES
        jet_of, jets = scratch[1], out.jets.rows[first_jet:]
        made = _recombine(
            work, metric, size, stop, cuts.alpha, scratch[2], jet_of, jets, out.y[event]
        )
        out.jets.offsets[event + 1] += made
        if len(history.n_cores):
            _keep_labels(track_owner, history.tracks[of_tracks])
            _keep_labels(neutral_owner, history.neutrals[of_neutrals])
            _keep_steps(work.steps[:size], n_cores, event, history)
        for k in range(len(owner)):
            if owner[k] >= 0:
                owner[k] = jet_of[owner[k]]
        _list_members(track_owner, first_jet, made, scratch[1], out.jets.tracks)
        _list_members(neutral_owner, first_jet, made, scratch[1], out.neutrals)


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
    metric: Metric,
    size: int,
    stop: Stop,
    alpha: float,
    order: Array,
    jet_of: Array,
    jets: Array,
    y: Array,
) -> int:
    """Fill `jets` by falling energy, all of `y`, and each starting cluster's jet. Count jets."""
    visible = 0.0
    for i in range(size):
        visible += work.p4[i].energy
    scale = energy_scale(metric, visible)
    fewest = stop.n_jets if metric.has_beam else max(stop.n_jets, 1)
    engine.start(work, metric, size)
    made = engine.merge_down(work, metric, size, fewest, stop.y_cut * scale, alpha * scale)
    for i in range(made):
        work.scratch[i] = -work.p4[i].energy
    order_by(work.scratch, order[:made])
    for rank in range(made):
        jets[rank] = work.p4[order[rank]]
        jet_of[work.label[order[rank]]] = rank
    for n in range(made, size):  # from the last step back to the first
        step = work.steps[n]
        jet_of[step.absorbed] = engine.BEAM if step.kept == engine.BEAM else jet_of[step.kept]
    engine.merge_down(work, metric, made, 1, math.inf, alpha * scale)
    for n in range(1, size):
        step = work.steps[n]
        step.distance = step.distance / scale if step.distance > 0.0 else 0.0
        if n <= len(y):
            y[n - 1] = step.distance
    return made


@inline
def _keep_labels(owner: Array, labels: Array) -> None:
    for k in range(len(owner)):
        labels[k] = max(owner[k], -1)


@inline
def _keep_steps(steps: Array, n_cores: int, event: int, history: History) -> None:
    history.n_clusters[event], history.n_cores[event] = len(steps), n_cores
    for n in range(len(steps) - 1, 0, -1):
        history.steps[history.offsets[event + 1]] = steps[n]
        history.offsets[event + 1] += 1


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
