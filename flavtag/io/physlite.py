"""ATLAS's DAOD_PHYSLITE: the `CollectionTree` tree, or the `EventData` RNTuple."""

import math
import re
from collections.abc import Mapping

import numpy as np
from awkward.contents import Content

from flavtag._jit import Array, helper, kernel
from flavtag.errors import FlavtagError
from flavtag.helix import CURVATURE_PER_TESLA
from flavtag.io.particles import (
    about_origin,
    cartesian,
    fit_quality,
    momenta,
    or_nan,
    vertex_status,
)
from flavtag.io.root import Entries, RootSource, Tree
from flavtag.io.source import Chooser, first_of
from flavtag.jets.muons import best_in_jets, muon_momenta
from flavtag.records import flat
from flavtag.records.events import NO_FIELD
from flavtag.records.particles import Momenta
from flavtag.truth import to_flat

_ROLES = ("tracks", "jets", "tags", "muons")
_PERIGEE = ("d0", "z0", "phi", "theta", "qOverP")  # also the order of the covariance
_AUXILIARY = re.compile(r"Aux(Dyn)?[.:]+")
_SHORTENED = re.compile(r"^(?=(Jets|LargeRJets|Muons)\.)")  # by coffea's schema
_SCORE = re.compile(r"\w+_p(b|c|u|tau)$")
_COVARIANCE = "definingParametersCovMatrix"
# Of the ten correlations, by rows, a file may keep six: d0-phi, z0-theta, and each with q/p.
_PLACE_AMONG_SIX = (-1, 0, -1, -1, 1, -1, 2, 3, 4, 5)
_MEV = 1e-3  # GeV
_HARD_SCATTER = 1
_CONE = 0.4


class PhysliteSource(RootSource):
    """Jets with their tags, and the few tracks that thinning has left."""

    format = "PHYSLITE"
    tree_names = ("CollectionTree", "EventData")
    signature = r"^(InDetTrackParticles\.d0|AnalysisJets\.pt)$"

    def __init__(self, tree: Tree, overrides: Mapping[str, str]) -> None:
        super().__init__(tree, overrides)
        chooser = Chooser(overrides, _ROLES)
        jets = [name for name in self.having("pt", "eta", "phi", "m") if name.endswith("Jets")]
        tags = sorted({n.split(".")[0] for n in self.branches if n.startswith("BTagging_")})
        for role, preferred, candidates in (
            ("tracks", ("InDetTrackParticles",), self.having(*_PERIGEE)),
            ("jets", ("AnalysisJets", "AntiKt4EMPFlowJets"), jets),
            ("tags", ("BTagging_AntiKt4EMPFlow", *tags), tags),
            ("muons", ("AnalysisMuons",), [n for n in self.having("pt", "eta") if "Muons" in n]),
        ):
            chooser.choose(role, candidates, first_of(preferred, candidates))
        self.collections, self.b_field = chooser.chosen, None
        self.has_tracks = "tracks" in self.collections
        if not self.has_tracks and "jets" not in self.collections:
            raise FlavtagError("it has neither InDetTrackParticles nor AnalysisJets: keep one")
        self._scores = {
            role: [member for member in self.members(name) if _SCORE.match(member)]
            for role, name in self.collections.items()
        }
        if self.has_tracks and self._has_links("jets", "GhostTrack"):
            lists, kept, _ = self._jet_tracks(self.probe)
            if 2 * kept[-1] < lists[-1]:
                lost = 1 - kept[-1] / lists[-1]
                self.shortfall = (
                    f"its jets have lost {lost:.0%} of their links to tracks, which "
                    "thinning dropped, so new tags would lean to light: use those in stored.jets"
                )

    @staticmethod
    def spelling(name: str) -> str:
        return _SHORTENED.sub("Analysis", _AUXILIARY.sub(".", name, count=1))

    def _has_links(self, role: str, member: str) -> bool:
        name = f"{self.collections.get(role)}.{member}"
        return name in self.branches or f"{name}.m_persKey" in self.branches

    def convert(self, entries: Entries, b_field: float | None) -> dict[str, flat.Column]:
        events: dict[str, flat.Column] = {
            "run": entries.first("EventInfo.runNumber", 0, np.int64),
            "luminosity_block": entries.first("EventInfo.lumiBlock", 0, np.int64),
            "event": entries.first("EventInfo.eventNumber", entries.numbers(), np.int64),
            "weight": entries.first("EventInfo.mcEventWeights", 1.0, np.float64),
        }
        if self.has_tracks:
            if b_field is None:
                raise FlavtagError(NO_FIELD)
            events |= {"beamspot": _beamspot(entries), "tracks": self._tracks(entries, b_field)}
        stored = {}
        if "PrimaryVertices" in self.having("vertexType", *"xyz"):
            stored["primary"] = _primary(entries)
        if "jets" in self.collections:
            stored["jets"] = self._jets(entries)
        return events | ({"stored": flat.records(stored)} if stored else {})

    def _tracks(self, entries: Entries, b_field: float) -> flat.Column:
        prefix = f"{self.collections['tracks']}."
        offsets = entries.offsets(f"{prefix}d0")
        # Copies, since the tracks are moved in place.
        d0, z0, phi, theta, q_over_p = (
            each.astype(float) for each in entries.columns(prefix, _PERIGEE)
        )
        bend, dip = CURVATURE_PER_TESLA * b_field / _MEV / np.sin(theta), 1.0 / np.tan(theta)
        helix = {"d0": d0, "phi": phi, "omega": bend * q_over_p, "z0": z0}
        cov = np.full((len(dip), 15), np.nan)
        _convert_covariances(*_stored_covariances(entries, prefix), helix["omega"], bend, dip, cov)
        # The perigee is about the beam line, so a file that lacks its position is refused.
        reference = entries.stack("EventInfo.beamPos", "XYZ").repeat(np.diff(offsets), axis=0)
        if f"{prefix}vz" in entries:
            reference[:, 2] = entries.values(f"{prefix}vz")
        fields = about_origin(helix | {"tan_lambda": dip, "cov": cov}, reference)
        if f"{prefix}chiSquared" in entries and f"{prefix}numberDoF" in entries:
            fields |= fit_quality(
                *(entries.values(prefix + m) for m in ("chiSquared", "numberDoF"))
            )
        for name, detectors in (("n_vertex_hits", ("Pixel",)), ("n_tracker_hits", ("SCT", "TRT"))):
            branches = [f"{prefix}numberOf{detector}Hits" for detector in detectors]
            if all(branch in entries for branch in branches):
                fields[name] = np.stack(entries.columns("", branches)).sum(0).astype(np.int16)
        if self._has_links("muons", "inDetTrackParticleLink"):
            muons = _targets(
                entries, f"{self.collections['muons']}.inDetTrackParticleLink", offsets
            )
            fields["is_muon"] = np.zeros(len(d0), bool)
            fields["is_muon"][muons[muons >= 0]] = True
        return flat.nest(offsets, flat.records(fields))

    def _jet_tracks(self, entries: Entries) -> tuple[Array, Array, Array]:
        """The offsets of each jet's links to tracks and of those left, and where those lead."""
        offsets, keys, indices = _links(entries, f"{self.collections['jets']}.GhostTrack")
        (lists, keys), (_, indices) = flat.unnest(keys), flat.unnest(indices)
        n_tracks = np.diff(entries.offsets(f"{self.collections['tracks']}.d0"))
        linked = np.flatnonzero(flat.numbers(keys, None) != 0)
        index = flat.numbers(indices, None)[linked]
        limits = np.repeat(n_tracks, np.diff(np.searchsorted(linked, lists[offsets])))
        is_kept = (index >= 0) & (index < limits)
        return lists, np.searchsorted(linked[is_kept], lists), index[is_kept].astype(np.int32)

    def _jets(self, entries: Entries) -> flat.Column:
        prefix = f"{self.collections['jets']}."
        offsets = entries.offsets(f"{prefix}pt")
        fields: dict[str, flat.Column] = {**_p4(entries, prefix)}
        axes = momenta(offsets, fields)
        if self.has_tracks and self._has_links("jets", "GhostTrack"):
            lists, kept, links = self._jet_tracks(entries)
            fields["tracks"] = flat.nest(kept, links)
            fields["n_lost_tracks"] = np.diff(lists - kept).astype(np.int16)
        if f"{prefix}HadronConeExclTruthLabelID" in entries:
            label = entries.values(f"{prefix}HadronConeExclTruthLabelID", np.int8)
            fields["true_flavor"] = np.where((label == 4) | (label == 5), label, np.int8(0))
            fields["true_label"] = label
        if "muons" in self.collections:
            fields |= self._muons(entries, axes)
        fields |= {name: entries.values(prefix + name) for name in self._scores["jets"]}
        if self._scores.get("tags") and self._has_links("jets", "btaggingLink"):
            scores = {name: f"{self.collections['tags']}.{name}" for name in self._scores["tags"]}
            own = entries.offsets(next(iter(scores.values())))
            rows = _targets(entries, f"{prefix}btaggingLink", own)
            fields |= {
                name: or_nan(entries.values(branch), rows) for name, branch in scores.items()
            }
        return flat.nest(offsets, flat.records(fields, "Jet"))

    def _muons(self, entries: Entries, jets: Momenta) -> dict[str, Array]:
        prefix = f"{self.collections['muons']}."
        muons = momenta(entries.offsets(f"{prefix}pt"), _p4(entries, prefix))
        pt = _MEV * entries.values(f"{prefix}pt", float)
        chosen = best_in_jets(jets, muons, pt > 0, pt, _CONE)
        return muon_momenta(jets, muons.rows, pt, chosen, jets_hold_muons=False)


def _p4(entries: Entries, prefix: str) -> dict[str, Array]:
    pt, eta, phi = (entries.values(prefix + name, float) for name in ("pt", "eta", "phi"))
    mass = entries.values(f"{prefix}m", float) if prefix.endswith("Jets.") else np.zeros(len(pt))
    return cartesian(_MEV * pt, eta, phi, _MEV * mass)


def _links(entries: Entries, name: str) -> tuple[Array, Content, Content]:
    """A branch's offsets, keys and indices, whether or not ROOT split it."""
    if f"{name}.m_persKey" in entries:
        return *entries.lists(f"{name}.m_persKey"), entries.lists(f"{name}.m_persIndex")[1]
    offsets, links = entries.lists(name)
    return offsets, links["m_persKey"], links["m_persIndex"]


def _targets(entries: Entries, name: str, offsets: Array) -> Array:
    """The flat index that each object's one link leads to, or -1. A key of 0 means thinned away."""
    own, keys, indices = _links(entries, name)
    local = np.where(flat.numbers(keys, None) != 0, flat.numbers(indices, np.int64), -1)
    return to_flat(local, own, offsets)


def _stored_covariances(entries: Entries, prefix: str) -> tuple[Array, Array, Array, Array]:
    """The offsets and values of each track's variances or whole matrix, and of its correlations."""
    whole, parts = prefix + _COVARIANCE, []
    for name in (whole, whole) if whole in entries else (f"{whole}Diag", f"{whole}OffDiag"):
        offsets, content = flat.unnest(entries.lists(name)[1], name)
        if len(offsets) - 1 != entries.offsets(f"{prefix}theta")[-1]:
            raise FlavtagError(f"{name} does not have one list for each track, so it is damaged")
        parts += [offsets, flat.numbers(content, None)]
    return parts[0], parts[1], parts[2], parts[3]


@kernel
def _convert_covariances(
    offsets: Array,
    values: Array,
    pair_offsets: Array,
    correlations: Array,
    omega: Array,
    bend: Array,
    dip: Array,
    cov: Array,
) -> None:
    """Into the helix's parameters. A track whose lists have no known length is left alone."""
    given = np.empty((5, 5))
    for t in range(len(cov)):
        pairs = correlations[pair_offsets[t] : pair_offsets[t + 1]]
        if not _fill_matrix(values[offsets[t] : offsets[t + 1]], pairs, given):
            continue
        # Each of ours depends on one of ATLAS's parameters, and omega on theta too.
        own, scales = (0, 2, 4, 1, 3), (1.0, 1.0, bend[t], 1.0, -1.0 - dip[t] * dip[t])
        by_theta = (0.0, 0.0, -omega[t] * dip[t], 0.0, 0.0)
        for i in range(5):
            for j in range(i + 1):
                with_own = scales[i] * given[own[i], own[j]] + by_theta[i] * given[3, own[j]]
                with_theta = scales[i] * given[own[i], 3] + by_theta[i] * given[3, 3]
                cov[t, i * (i + 1) // 2 + j] = scales[j] * with_own + by_theta[j] * with_theta


@helper
def _fill_matrix(values: Array, pairs: Array, matrix: Array) -> bool:
    if len(values) != 15 and (len(values) != 5 or (len(pairs) != 10 and len(pairs) != 6)):
        return False
    for i in range(5):
        for j in range(i + 1):
            if len(values) == 15:
                element = values[i * (i + 1) // 2 + j]
            elif i == j:
                element = values[i]
            else:
                place = i * (i - 1) // 2 + j
                place = place if len(pairs) == 10 else _PLACE_AMONG_SIX[place]
                element = (
                    pairs[place] * math.sqrt(np.float64(values[i]) * values[j])
                    if place >= 0
                    else 0.0
                )
            matrix[i, j] = matrix[j, i] = element
    return True


def _beamspot(entries: Entries) -> flat.Column:
    fields = {}
    for axis in "XYZ":
        width = entries.first(f"EventInfo.beamPosSigma{axis}", 0.0, float)
        fields[f"sigma_{axis.lower()}"] = np.where(width > 0, width, np.inf)
        fields[axis.lower()] = entries.values(f"EventInfo.beamPos{axis}", float)
    return flat.records(fields)


def _primary(entries: Entries) -> flat.Column:
    offsets = entries.offsets("PrimaryVertices.vertexType")
    hard = np.flatnonzero(entries.values("PrimaryVertices.vertexType") == _HARD_SCATTER)
    chosen = np.full(len(offsets) - 1, -1)
    chosen[flat.parents(offsets)[hard]] = hard
    fields = {a: flat.pick(entries.values(f"PrimaryVertices.{a}", float), chosen, 0) for a in "xyz"}
    return flat.records(fields | {"status": vertex_status(chosen)}, "Vertex")
