"""The 9 impact-parameter and 29 vertex variables of section VII.1.

`sign` is +1, or -1 for the negative tag: it mirrors every signed input, and nothing else changes.
"""

import math
from typing import NamedTuple

import awkward as ak
import numpy as np

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import (
    dot,
    flight,
    mass,
    momentum,
    norm,
    perpendicular,
    position,
    shifted,
    unit,
    within,
)
from flavtag._settings import as_row
from flavtag.helix import track_chi2
from flavtag.records import flat
from flavtag.records.masses import PION_MASS
from flavtag.records.particles import delta_r2, eta_phi
from flavtag.records.vertices import Vertices, pack_vertices, span
from flavtag.tagging.inputs import JetInputs
from flavtag.tagging.mva.jlip import ResolutionFunctions
from flavtag.tagging.mva.names import IP_FEATURES, SV_FEATURES, SVT_SETS, CsipSettings
from flavtag.tagging.resolution import joint_probability

# One track of one jet.
_LINK = np.dtype([(name, "f8") for name in ("pt", "eta", "phi", "delta_r", "log_probability")])


class Variables(NamedTuple):
    """Those of flat jets, for one sign. A set with no vertex of that sign has zeros."""

    ip: Array  # of IP_FEATURES
    sv: Array  # of SV_FEATURES, with one row for each SVT set
    csip_tagged: Array

    def matrix(self, forest: str) -> Array:
        rows = self.ip if forest == "ip" else self.sv[SVT_SETS.index(forest)]
        return rows.view(np.float32).reshape(len(rows), rows.itemsize // 4)

    def has_inputs(self, forest: str) -> Array:
        return (
            self.ip["n_tracks"] > 0
            if forest == "ip"
            else self.sv["n_vertices"][SVT_SETS.index(forest)] > 0
        )

    def take(self, rows: Array) -> Variables:
        return Variables(self.ip[rows], self.sv.compress(rows, axis=1), self.csip_tagged[rows])


class VariableMaker:
    """Holds what both signs share."""

    def __init__(
        self,
        events: ak.Array,
        jets: flat.Collection,
        inputs: JetInputs,
        resolution: ResolutionFunctions,
        csip: CsipSettings,
    ) -> None:
        self._inputs, self._csip, self._axes = inputs, as_row(csip), eta_phi(inputs.jets.rows)
        self._links = np.zeros(len(inputs.impacts), _LINK)
        self._links["log_probability"] = resolution.log_probabilities(events, inputs)
        _place_tracks(inputs, self._axes, self._links)
        self._sets = []
        for name in SVT_SETS:
            lists = flat.Collection(jets[name], "vertices")
            vertices = pack_vertices(lists, inputs.tracks, inputs.jets.events())
            self._sets.append((vertices, lists.floats("lxy_significance")))

    def variables(self, sign: float) -> Variables:
        n_jets = len(self._inputs.taggable)
        out = Variables(
            np.zeros(n_jets, IP_FEATURES),
            np.zeros((len(SVT_SETS), n_jets), SV_FEATURES),
            np.zeros(n_jets, bool),
        )
        _fill_ip(self._inputs, self._axes, self._links, self._csip, sign, out.ip, out.csip_tagged)
        for (vertices, significances), rows in zip(self._sets, out.sv, strict=True):
            _fill_sv(self._inputs, self._links, vertices, significances, sign, rows)
        return out


@kernel
def _place_tracks(inputs: JetInputs, axes: Array, links: Array) -> None:
    jets = inputs.jets
    for event in range(len(jets.offsets) - 1):
        tracks = inputs.tracks.rows[within(inputs.tracks.offsets, event)]
        for jet in range(jets.offsets[event], jets.offsets[event + 1]):
            for k in range(jets.tracks.offsets[jet], jets.tracks.offsets[jet + 1]):
                track, link = tracks[jets.tracks.indices[k]], links[k]
                link.pt, link.eta = track.pt, math.asinh(track.tan_lambda)
                link.phi = math.atan2(track.sin_phi, track.cos_phi)
                link.delta_r = math.sqrt(delta_r2(link.eta, link.phi, axes[0, jet], axes[1, jet]))


@inline
def _apart2(a: Row, b: Row) -> float:
    return delta_r2(a.eta, a.phi, b.eta, b.phi)


@kernel
def _fill_ip(
    inputs: JetInputs,
    axes: Array,
    all_links: Array,
    csip: Row,
    sign: float,
    rows: Array,
    tagged: Array,
) -> None:
    for jet in range(len(rows)):
        own, out = within(inputs.jets.tracks.offsets, jet), rows[jet]
        links, impacts = all_links[own], inputs.impacts[own]
        if not inputs.taggable[jet]:
            links, impacts = links[:0], impacts[:0]
        _fill_jlip(links, impacts, sign, out)
        out.csip, tagged[jet] = _csip(links, impacts, axes[1, jet], csip, sign)
        widest, weighted = 0.0, 0.0
        for k in range(len(links)):
            if impacts[k].usable:
                out.n_tracks += 1
                out.sum_delta_r += links[k].delta_r
                out.sum_pt += links[k].pt
                weighted += links[k].pt * links[k].delta_r
                for j in range(k):
                    widest = max(widest, _apart2(links[j], links[k]) if impacts[j].usable else 0.0)
        out.max_delta_r, out.width = math.sqrt(widest), weighted / out.sum_pt if weighted else 0.0


@helper
def _fill_jlip(links: Array, impacts: Array, sign: float, out: Row) -> None:
    total, n, lowest, second = 0.0, 0, 0.0, 0.0
    for k in range(len(links)):
        if impacts[k].usable and sign * impacts[k].d0_significance > 0.0:
            value = links[k].log_probability
            total, n = total + value, n + 1
            lowest, second = min(lowest, value), min(second, max(lowest, value))
    out.jlip = joint_probability(total, n)
    out.reduced_jlip = joint_probability(total - lowest, n - 1)
    out.two_track_probability = joint_probability(lowest + second, min(n, 2))


@helper
def _csip(
    links: Array, impacts: Array, jet_phi: float, cuts: Row, sign: float
) -> tuple[float, bool]:
    score, n_high, n_low = 0.0, 0, 0
    for k in range(len(links)):
        significance = sign * impacts[k].d0_significance
        if not impacts[k].usable or abs(significance) <= cuts.low:
            continue
        is_high = abs(significance) > cuts.high
        if significance > 0.0:
            score += cuts.high_weight if is_high else cuts.low_weight
            n_high, n_low = n_high + is_high, n_low + 1
        elif delta_r2(0.0, links[k].phi, 0.0, jet_phi) < cuts.weak_angle**2:
            score += cuts.weak_high_weight if is_high else cuts.weak_low_weight
    return score, n_high >= 2 or n_low >= 3


@kernel
def _fill_sv(
    inputs: JetInputs,
    links: Array,
    vertices: Vertices,
    significances: Array,
    sign: float,
    rows: Array,
) -> None:
    jets, slots = inputs.jets, np.empty(len(links), np.int64)
    for event in range(len(jets.offsets) - 1):
        tracks, primary = (
            inputs.tracks.rows[within(inputs.tracks.offsets, event)],
            inputs.primary.rows[event],
        )
        for jet in range(jets.offsets[event], jets.offsets[event + 1]):
            best, n_vertices, out = -1, 0, rows[jet]
            for v in range(vertices.offsets[jet], vertices.offsets[jet + 1]):
                if sign * significances[v] > 0.0:
                    n_vertices += 1
                    if best < 0 or sign * significances[v] > sign * significances[best]:
                        best = v
            if best < 0 or not inputs.taggable[jet]:
                continue
            vertex, own = vertices.rows[best], within(jets.tracks.offsets, jet)
            members, indices, size = vertices.members[span(vertex)], jets.tracks.indices[own], 0
            for k in range(len(indices)):
                for m in range(len(members)):
                    if members[m] == indices[k]:
                        slots[size], size = k, size + 1
                        break
            if size:
                out.n_vertices, out.lxy_significance = n_vertices, sign * significances[best]
                axis, impacts = jets.rows[jet], inputs.impacts[own]
                vertex_pt = _fill_flight(tracks, members, vertex, primary, axis, sign, out)
                _fill_members(
                    tracks, indices, links[own], impacts, slots[:size], vertex, primary, sign, out
                )
                _fill_jet(tracks, indices, impacts, math.hypot(axis.px, axis.py), vertex_pt, out)


@helper
def _fill_flight(
    tracks: Array, members: Array, vertex: Row, primary: Row, jet: Row, sign: float, out: Row
) -> float:
    """What follows from the vertex's position and summed momentum. Return its pT."""
    total, energy = (0.0, 0.0, 0.0), 0.0
    for m in range(len(members)):
        p = momentum(tracks[members[m]])
        total, energy = shifted(total, 1.0, p), energy + math.sqrt(dot(p, p) + PION_MASS**2)
    (px, py, pz), (x, y, z) = total, flight(vertex, primary)
    pt, axis = math.hypot(px, py), unit(momentum(jet))
    out.mass, out.n_vertex_tracks = mass((px, py, pz, energy)), len(members)
    out.pt_fraction, out.ptrel = (
        pt / math.hypot(jet.px, jet.py),
        norm(perpendicular(total, axis)),
    )
    out.lxy, out.lz = math.hypot(x, y), abs(z)
    out.lifetime = out.lxy * out.mass / pt
    out.lz_significance = (
        sign * math.copysign(1.0, pz) * z / math.sqrt(vertex.cov[5] + primary.cov[5])
    )
    out.miss_xy, out.miss_z = abs(x * py - y * px) / pt, abs(z - (x * px + y * py) * pz / pt**2)
    eta, phi = math.asinh(pz / pt), math.atan2(py, px)
    for m in range(len(members)):
        track = tracks[members[m]]
        own_eta, own_phi = math.asinh(track.tan_lambda), math.atan2(track.sin_phi, track.cos_phi)
        out.radius = max(out.radius, math.sqrt(delta_r2(own_eta, own_phi, eta, phi)))
    return pt


@helper
def _fill_members(
    tracks: Array,
    indices: Array,
    links: Array,
    impacts: Array,
    slots: Array,
    vertex: Row,
    primary: Row,
    sign: float,
    out: Row,
) -> None:
    """What follows from the vertex's tracks one by one. `slots` are their places in the jet."""
    line = unit(flight(vertex, primary))
    logs, n_signed, widest, sum_pt, weighted = 0.0, 0, -1.0, 0.0, 0.0
    for s in range(len(slots)):
        track, link, ip = tracks[indices[slots[s]]], links[slots[s]], impacts[slots[s]]
        out.pt1, out.pt2 = max(out.pt1, link.pt), max(out.pt2, min(out.pt1, link.pt))
        out.track_chi2 += 0.5 * track_chi2(track, position(vertex))
        sum_pt, weighted = sum_pt + link.pt, weighted + link.pt * link.delta_r
        if sign * ip.d0_significance > 0.0:
            logs, n_signed = logs + link.log_probability, n_signed + 1
        across = norm(perpendicular(momentum(track), line))
        if across > widest:
            widest, out.widest_pt = across, link.pt
            out.widest_d0 = math.copysign(ip.d0, sign * ip.d0_significance)
        for j in range(s):
            other = links[slots[j]]
            dips = math.atan(track.tan_lambda) - math.atan(tracks[indices[slots[j]]].tan_lambda)
            out.max_delta_theta = max(out.max_delta_theta, abs(dips))
            out.max_delta_phi = max(
                out.max_delta_phi, math.sqrt(delta_r2(0.0, link.phi, 0.0, other.phi))
            )
            out.max_delta_r = max(out.max_delta_r, math.sqrt(_apart2(link, other)))
    out.jlip, out.width = joint_probability(logs, n_signed), weighted / sum_pt


@helper
def _fill_jet(
    tracks: Array, indices: Array, impacts: Array, jet_pt: float, vertex_pt: float, out: Row
) -> None:
    first, second = 0.0, 0.0
    for k in range(len(indices)):
        track = tracks[indices[k]]
        if impacts[k].usable:
            first, second = max(first, track.pt), max(second, min(first, track.pt))
            out.n_tracks += 1
            out.jet_charge += track.pt * track.charge / jet_pt
    out.jet_pt1_over_vertex, out.jet_pt2_over_vertex = first / vertex_pt, second / vertex_pt
    out.jet_pt1_fraction, out.jet_pt2_fraction = first / jet_pt, second / jet_pt
