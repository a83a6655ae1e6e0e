"""The variables of Table 5, and the tables learnt for them from a training sample."""

import math
from typing import NamedTuple

import numpy as np

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import (
    AT_REST,
    Vector,
    mass,
    momentum,
    norm,
    perpendicular,
    plus,
    spatial,
)
from flavtag.helix import is_displaced
from flavtag.records.vertices import span
from flavtag.tagging.resolution import (
    MAX_SIGNIFICANCE,
    count_significances,
    fit_resolution,
    joint_probability,
    log_track_probability,
)

DISPLACED = 5.0  # significance
# The templates' bins, in log10 of the impact parameter in mm.
_FIRST_EDGE, _BIN_WIDTH, N_TEMPLATE_BINS = -1.8, 0.1, 38
_MAX_LEPTON_IMPACT, _MIN_ELECTRON_ENERGY = 5.0, 5.0
_NEAR_D0, _NEAR_Z0 = 2.0, 3.0  # mm: heavy-flavour tracks seldom pass further off
_NEAR_SIGNIFICANCE = 3.0
_SIGNIFICANCES = ("d0_significance", "z0_significance")


class ImpactTables(NamedTuple):
    """The first axis of each is d0, then z0."""

    resolution: Array  # (2, knots), for the joint probabilities
    shares: Array  # (2, bins, 3): the b, c and light share of displaced tracks


class ImpactCounts:
    """Histograms of a training sample's tracks, from which the tables are made."""

    def __init__(self) -> None:
        self._negative = np.zeros((2, len(count_significances(np.empty(0)))))
        self._displaced = np.zeros((2, N_TEMPLATE_BINS, 3))

    def fill(self, impacts: Array, classes: Array) -> None:
        """`classes` holds 0, 1 or 2 for each track in a b, c or light jet."""
        well_measured, bins = np.empty(len(impacts), bool), np.empty((2, len(impacts)), np.int64)
        _classify_tracks(impacts, well_measured, bins)
        for axis, name in enumerate(_SIGNIFICANCES):
            negative = well_measured & (classes == 2) & (impacts[name] < 0)
            self._negative[axis] += count_significances(impacts[name][negative])
            np.add.at(
                self._displaced[axis], (bins[axis][bins[axis] >= 0], classes[bins[axis] >= 0]), 1
            )

    def tables(self, jets_per_class: Array) -> ImpactTables:
        # As if the three samples were of equal size, with one count added to each bin.
        displaced = self._displaced * (jets_per_class.min() / jets_per_class) + 1.0
        resolution = np.array([fit_resolution(counts) for counts in self._negative])
        return ImpactTables(resolution, displaced / displaced.sum(axis=2, keepdims=True))


@kernel
def _classify_tracks(impacts: Array, well_measured: Array, bins: Array) -> None:
    for k in range(len(impacts)):
        ip = impacts[k]
        well_measured[k] = _is_well_measured(ip)
        bins[0, k] = _template_bin(ip.d0, ip.d0_significance)
        bins[1, k] = _template_bin(ip.z0, ip.z0_significance)


@inline
def _is_well_measured(ip: Row) -> bool:
    """Whether a track enters the joint probabilities. An unknown hit count passes."""
    hits = ip.n_vertex_hits
    return ip.usable and ip.momentum >= (2.0 if hits == 3 else 1.0) and not 0 <= hits < 3


@inline
def _template_bin(distance: float, significance: float) -> int:
    """-1 for a track that is not displaced, or is outside the bins."""
    if not abs(significance) > DISPLACED:
        return -1
    place = (math.log10(abs(distance)) - _FIRST_EDGE) / _BIN_WIDTH
    return int(place) if 0.0 <= place < N_TEMPLATE_BINS else -1


@helper
def _probabilities(
    impacts: Array, axis: int, tables: ImpactTables
) -> tuple[float, float, float, float, float]:
    """The joint probability of all tracks and of those within 5 sigma; the b, c and q products."""
    all_logs, n_all, core_logs, n_core = 0.0, 0, 0.0, 0
    b, c, light = 1.0, 1.0, 1.0
    resolution, shares = tables.resolution[axis], tables.shares[axis]
    for k in range(len(impacts)):
        ip = impacts[k]
        significance = abs(ip.z0_significance if axis else ip.d0_significance)
        if _is_well_measured(ip) and significance <= MAX_SIGNIFICANCE:
            log_probability = log_track_probability(resolution, significance)
            all_logs, n_all = all_logs + log_probability, n_all + 1
            if significance < DISPLACED:
                core_logs, n_core = core_logs + log_probability, n_core + 1
        slot = _template_bin(ip.z0 if axis else ip.d0, significance)
        if slot >= 0:
            # The caps keep the products of very many tracks within float32.
            b = min(3.0 * shares[slot, 0] * b, 1e30)
            c = min(3.0 * shares[slot, 1] * c, 1e30)
            light = min(3.0 * shares[slot, 2] * light, 1e30)
    return joint_probability(all_logs, n_all), joint_probability(core_logs, n_core), b, c, light


@helper
def fill_track_variables(
    tracks: Array,
    own: Array,
    impacts: Array,
    vertices: Array,
    members: Array,
    tables: ImpactTables,
    out: Row,
) -> None:
    """`own` lists the jet's tracks, and `impacts` holds one row for each."""
    out.jprobr, out.jprobr5sigma, out.d0bprob, out.d0cprob, out.d0qprob = _probabilities(
        impacts, 0, tables
    )
    out.jprobz, out.jprobz5sigma, out.z0bprob, out.z0cprob, out.z0qprob = _probabilities(
        impacts, 1, tables
    )
    first, second, displaced, n_displaced = -1, -1, AT_REST, 0
    for k in range(len(own)):
        ip, track = impacts[k], tracks[own[k]]
        if not ip.usable:
            continue
        out.ntrk += 1
        if first < 0 or ip.d0_significance > impacts[first].d0_significance:
            first, second = k, first
        elif second < 0 or ip.d0_significance > impacts[second].d0_significance:
            second = k
        if (
            DISPLACED * ip.d0_error <= abs(ip.d0) <= _NEAR_D0
            and DISPLACED * ip.z0_error <= abs(ip.z0) <= _NEAR_Z0
        ):
            displaced, n_displaced = plus(displaced, track), n_displaced + 1
        is_electron = track.is_electron and track.energy > _MIN_ELECTRON_ENERGY
        if (
            (track.is_muon or is_electron)
            and is_displaced(ip, DISPLACED)
            and math.hypot(ip.d0, ip.z0) < _MAX_LEPTON_IMPACT
        ):
            is_free = not _is_in_a_vertex(own[k], vertices, members)
            out.nmuonall += track.is_muon
            out.nelectronall += is_electron
            out.nmuon += track.is_muon and is_free
            out.nelectron += is_electron and is_free
    if n_displaced >= 2:
        out.trkmass = mass(displaced)
    if first >= 0:
        ip, out.trk1pt = impacts[first], tracks[own[first]].pt
        out.trk1d0sig, out.trk1z0sig = ip.d0_significance, ip.z0_significance
    if second >= 0:
        ip, out.trk2pt = impacts[second], tracks[own[second]].pt
        out.trk2d0sig, out.trk2z0sig = ip.d0_significance, ip.z0_significance


@helper
def fill_near_variables(tracks: Array, own: Array, impacts: Array, axis: Vector, out: Row) -> None:
    """The three largest signed significances; the sum and the largest pTrel of those above 3."""
    first, second, third, total = 0.0, 0.0, 0.0, AT_REST
    for k in range(len(own)):
        ip, track = impacts[k], tracks[own[k]]
        if ip.usable and not ip.in_v0 and abs(ip.d0) <= _NEAR_D0 and abs(ip.z0) <= _NEAR_Z0:
            third = max(third, min(second, ip.significance))
            second = max(second, min(first, ip.significance))
            first = max(first, ip.significance)
            if ip.significance > _NEAR_SIGNIFICANCE:
                total = plus(total, track)
                sideways = perpendicular(momentum(track), axis)
                out.nearptrel = max(out.nearptrel, norm(sideways))
                out.nearmult += 1
    out.near1sig, out.near2sig, out.near3sig = first, second, third
    out.nearmom = norm(spatial(total))
    if out.nearmult >= 2:
        out.nearmass = mass(total)


@helper
def _is_in_a_vertex(track: int, vertices: Array, members: Array) -> bool:
    for v in range(len(vertices)):
        own = members[span(vertices[v])]
        for k in range(len(own)):
            if own[k] == track:
                return True
    return False
