"""The `Events` tree or RNTuple of CMS's NanoAOD, and of PFNano."""

import re
from collections.abc import Mapping

import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.helix import CURVATURE_PER_TESLA
from flavtag.io.particles import Split, about_origin, cartesian, momenta
from flavtag.io.root import Entries, RootSource, Tree
from flavtag.io.source import Chooser, first_of
from flavtag.jets.muons import best_in_jets, muon_momenta
from flavtag.records import flat
from flavtag.records.events import NO_FIELD
from flavtag.records.jets import Links
from flavtag.records.particles import Momenta
from flavtag.truth import to_flat

_P4 = ("pt", "eta", "phi", "mass")
_KEPT = re.compile("btag|Proba|Bprob|particleNet|deepTag|jetId$")
_MM_PER_CM = 10.0
# PFNano stores no errors on the direction or curvature. These keep the matrix positive definite,
# and add nothing to the errors at the primary vertex.
_STAND_IN_ERROR = 1e-3


class NanoAodSource(RootSource):
    """Jets with their muon, vertex and scores; from PFNano also the particle-flow candidates."""

    tree_names = ("Events",)
    signature = r"(Fat)?Jet\.pt$"
    probe_events = 20  # one of PFNano's has hundreds of tracks

    def __init__(self, tree: Tree, overrides: Mapping[str, str]) -> None:
        super().__init__(tree, overrides)
        chooser = Chooser(overrides, ("jets", "particles"))
        jets = [name for name in self.having(*_P4) if "Jet" in name]
        self._jets = chooser.choose("jets", jets, first_of(("Jet", "FatJet"), jets))
        if self._jets is None:
            raise FlavtagError("it has no jets with pt, eta, phi and mass: keep the Jet_ branches")
        self._cone = 0.8 if self._jets.startswith("Fat") else 0.4
        particles = self.having("d0", "d0Err", "dz", "dzErr", "charge", "pdgId", *_P4)
        default = first_of(("PFCands", "JetPFCands", "PFCand"), particles)
        self._particles = chooser.choose("particles", particles, default)
        self._has_primary = "PV" in self.having(*"xyz")
        if self._particles and not self._has_primary:
            raise FlavtagError(
                f"its {self._particles} are measured from the primary vertex, which it lacks: "
                "keep PV_x, PV_y and PV_z"
            )
        self._kept = [name for name in self.members(self._jets) if _KEPT.match(name)]
        self.collections, self.b_field = chooser.chosen, None
        self.has_tracks = self._particles is not None
        self.format = "PFNano" if self.has_tracks else "NanoAOD"

    @staticmethod
    def spelling(name: str) -> str:
        return name if "." in name else name.replace("_", ".", 1)

    def convert(self, entries: Entries, b_field: float | None) -> dict[str, flat.Column]:
        events: dict[str, flat.Column] = {
            "run": entries.first("run", 0, np.int64),
            "luminosity_block": entries.first("luminosityBlock", 0, np.int64),
            "event": entries.first("event", entries.numbers(), np.int64),
            "weight": entries.first("genWeight", 1.0, np.float64),
        }
        jets: dict[str, flat.Column] = {**_p4(entries, self._jets)}
        axes = momenta(entries.offsets(f"{self._jets}.pt"), jets)
        if f"{self._jets}.hadronFlavour" in entries:
            jets["true_flavor"] = entries.values(f"{self._jets}.hadronFlavour", np.int8)
        if "Muon" in self.having("mediumId", *_P4):
            jets |= self._muons(entries, axes)
        stored: dict[str, flat.Column] = {}
        if self._has_primary:
            stored["primary"] = flat.records(_position(entries, "PV"), "Vertex")
        if "SV" in self.having("dlenSig", *_P4):
            jets["vertex_mass"], vertices = self._vertices(entries, axes)
            stored |= vertices
        jets |= {name: entries.values(f"{self._jets}.{name}") for name in self._kept}
        if self._particles:
            split, particles = self._candidates(entries, b_field)
            events |= particles
            jets |= self._constituents(entries, split, axes.offsets)
        stored["jets"] = flat.nest(axes.offsets, flat.records(jets, "Jet"))
        return events | {"stored": flat.records(stored)}

    def _muons(self, entries: Entries, jets: Momenta) -> dict[str, Array]:
        # Matching by angle stays right where a skim or a processor has dropped jets or muons.
        muons = momenta(entries.offsets("Muon.pt"), _p4(entries, "Muon"))
        identified = entries.values("Muon.mediumId", bool)
        if "Muon.jetIdx" in entries:
            identified = identified & (entries.values("Muon.jetIdx") >= 0)
        pt = entries.values("Muon.pt")
        chosen = best_in_jets(jets, muons, identified, pt, self._cone)
        return muon_momenta(jets, muons.rows, pt, chosen, jets_hold_muons=True)

    def _vertices(self, entries: Entries, jets: Momenta) -> tuple[Array, dict[str, flat.Column]]:
        """Each jet's vertex mass, and the event's vertices if their positions were kept."""
        p4, significance = _p4(entries, "SV"), entries.values("SV.dlenSig")
        vertices = momenta(entries.offsets("SV.pt"), p4)
        chosen = best_in_jets(jets, vertices, significance > 0, significance, self._cone)
        masses = flat.pick(entries.values("SV.mass", np.float64), chosen, 0)
        if "SV" not in self.having(*"xyz"):
            return masses, {}
        fields = _position(entries, "SV") | {"significance": significance}
        records = flat.records({**fields, "p4": flat.records(p4, "Momentum4D")}, "Vertex")
        return masses, {"vertices": flat.nest(vertices.offsets, records)}

    def _candidates(
        self, entries: Entries, b_field: float | None
    ) -> tuple[Split, dict[str, flat.Column]]:
        if b_field is None:
            raise FlavtagError(NO_FIELD)

        def member(name: str) -> Array:
            return entries.values(f"{self._particles}.{name}")

        # The softest charged candidates have no track details, which -1 marks.
        charged = np.flatnonzero((member("charge") != 0) & (member("d0Err") > 0))
        split = Split(entries.offsets(f"{self._particles}.pt"), charged)
        pt, eta, phi, charge = (
            member(name)[charged].astype(np.float64) for name in ("pt", "eta", "phi", "charge")
        )
        d0, d0_error, z0, z0_error = (
            _MM_PER_CM * member(name)[charged].astype(np.float64)
            for name in ("d0", "d0Err", "dz", "dzErr")
        )
        with np.errstate(divide="ignore"):
            omega = charge * CURVATURE_PER_TESLA * b_field / pt
        cov = np.zeros((len(charged), 15))
        cov[:, 0], cov[:, 9], cov[:, [2, 14]] = d0_error**2, z0_error**2, _STAND_IN_ERROR**2
        cov[:, 5] = (_STAND_IN_ERROR * omega) ** 2
        helix = {"d0": d0, "phi": phi, "omega": omega, "z0": z0, "tan_lambda": np.sinh(eta)}
        primary = _MM_PER_CM * entries.stack("PV.", "xyz").astype(np.float64)
        species = abs(member("pdgId"))
        tracks: dict[str, flat.Column] = {
            **about_origin(helix | {"cov": cov}, primary[flat.parents(split.track_offsets)]),
            "charge": np.sign(charge).astype(np.int8),
            **{"is_muon": species[charged] == 13, "is_electron": species[charged] == 11},
            "has_covariance": np.zeros(len(charged), bool),
        }
        if f"{self._particles}.puppiWeight" in entries:
            tracks["is_pileup"] = member("puppiWeight")[charged] == 0
        neutrals = cartesian(*(member(name)[split.neutral] for name in _P4))
        return split, split.columns(tracks, {**neutrals, "is_photon": species[split.neutral] == 22})

    def _constituents(
        self, entries: Entries, split: Split, offsets: Array
    ) -> dict[str, flat.Column]:
        table = f"{self._jets}PFCands"
        index = first_of(("pFCandsIdx", "pfCandIdx", "candIdx"), self.members(table))
        if f"{table}.jetIdx" not in entries or not (index or table == self._particles):
            return {}
        lists = entries.offsets(f"{table}.jetIdx")
        local = entries.values(f"{table}.jetIdx", np.int64)
        jet, particle = to_flat(local, lists, offsets), np.arange(len(local))
        if index:
            particle = to_flat(entries.values(f"{table}.{index}", np.int64), lists, split.offsets)
        if (jet[local >= 0] < 0).any():
            raise FlavtagError(
                f"{table} links to jets that the event does not have: "
                "select jets after tagging, not before"
            )
        order = np.argsort(jet, kind="stable")[np.count_nonzero(jet < 0) :]
        counts = np.bincount(jet[order], minlength=offsets[-1])
        return split.links(Links(flat.offsets_from(counts), particle[order]))


def _p4(entries: Entries, name: str) -> dict[str, Array]:
    return cartesian(*(entries.values(f"{name}.{member}") for member in _P4))


def _position(entries: Entries, name: str) -> dict[str, Array]:
    return {axis: _MM_PER_CM * entries.values(f"{name}.{axis}", np.float64) for axis in "xyz"}
