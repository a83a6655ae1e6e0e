"""What the taggers' inputs mean, and their distributions by flavour."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.tagging.api import load_tagger, tag
from flavtag.tagging.evaluation import Evaluation, evaluate
from flavtag.tagging.histograms import category_hist
from flavtag.tagging.lcfiplus.names import CATEGORIES, VARIABLES
from flavtag.tagging.mva.tagger import MvaTagger
from flavtag.tagging.rates import flat_values
from flavtag.truth import FLAVORS

if TYPE_CHECKING:
    from hist import Hist

_PRODUCT = "{}-likeness of the displaced tracks' {}"
# The variables of the LCFIPlus paper's Tables 5 and 6, as flavtag computes them.
TRACK_MEANINGS = {
    "trk1d0sig": "highest d0 significance",
    "trk2d0sig": "second highest d0 significance",
    "trk1z0sig": "z0 significance of that first track",
    "trk2z0sig": "z0 significance of that second track",
    "trk1pt": "pT of the first track",
    "trk2pt": "pT of the second track",
    "jprobr": "chance that all tracks are prompt, in d0",
    "jprobr5sigma": "the same for tracks under 5 sigma",
    "jprobz": "chance that all tracks are prompt, in z0",
    "jprobz5sigma": "the same for tracks under 5 sigma",
    **{
        f"{axis}{code}prob": _PRODUCT.format(flavor, axis)
        for axis in ("d0", "z0")
        for code, flavor in (("b", "b"), ("c", "c"), ("q", "light"))
    },
    "nmuon": "displaced muons outside vertices",
    "nelectron": "displaced electrons outside vertices",
    "trkmass": "mass of the displaced tracks",
}
VERTEX_MEANINGS = {
    "1vtxprob": "fit probability as one single vertex",
    "vtxlen1": "flight to the first vertex",
    "vtxlen2": "flight to the second vertex",
    "vtxlen12": "flight from the first to the second",
    "vtxsig1": "vtxlen1 over its error",
    "vtxsig2": "vtxlen2 over its error",
    "vtxsig12": "vtxlen12 over its error",
    "vtxdirang1": "angle from flight to momentum, first vertex",
    "vtxdirang2": "the same, second vertex",
    "vtxmult1": "tracks in the first vertex",
    "vtxmult2": "tracks in the second vertex",
    "vtxmult": "tracks in both",
    "vtxmom1": "momentum of the first vertex",
    "vtxmom2": "momentum of the second vertex",
    "vtxmass1": "mass of the first vertex",
    "vtxmass2": "mass of the second vertex",
    "vtxmass": "mass of both together",
    "vtxmasspc": "the same, corrected for missing pT",
    "vtxprob": "combined fit probability",
}
# By the start of a name, for the variables of both taggers. The first match counts.
_UNITS = {
    "": ("pt_fraction", "lxy_significance", "lz_significance"),
    " [GeV]": (
        *("trk1pt", "trk2pt", "trkmass", "vtxmass", "vtxmom", "nearmass", "nearmom", "nearptrel"),
        *("sum_pt", "pt", "mass", "widest_pt"),
    ),
    " [mm]": ("vtxlen", "widest_d0", "lifetime", "lxy", "lz", "miss_"),
    " [rad]": ("vtxdirang", "max_delta_phi", "max_delta_theta"),
}


def variable_label(name: str) -> str:
    """A variable's name with its unit."""
    last = name.rpartition(".")[2]
    return name + next((unit for unit, starts in _UNITS.items() if last.startswith(starts)), "")


def input_values(tagged: ak.Array, names: Iterable[str]) -> dict[str, tuple[Evaluation, Any]]:
    """For each variable, the jets for which the tagger reads it, and their values."""
    evaluation, found = evaluate(tagged), {}
    if evaluation.chain != "d0":
        jets = (tagged if "features" in tagged.jets.fields else tag(tagged, "lcfiplus")).jets
        categories, features = flat_values(jets.category), jets.features
        known: dict[str, Any] = {name: name for name in VARIABLES}
    else:
        features = cast(MvaTagger, load_tagger("mva-bl")).variables(tagged)
        known = {f"{a}.{b}": (a, b) for a in features.fields for b in features[a].fields}
    for name in names:
        if name not in known:
            raise FlavtagError(f"unknown variable {name!r}: use {', '.join(known)}")
        if name in VARIABLES:
            used = np.isin(categories, [CATEGORIES.index(c) for c in VARIABLES[name][1]])
        else:
            group = features[known[name][0]]
            used = group.n_vertices > 0 if "n_vertices" in group.fields else group.n_tracks > 0
        chosen = evaluation.select(used)
        found[name] = chosen, chosen.column(features[known[name]])
    return found


def input_hists(
    tagged: ak.Array, names: Iterable[str], bins: Any = 30, flavors: Iterable[str] = tuple(FLAVORS)
) -> dict[str, "Hist[Any]"]:
    """Histograms by flavour of the inputs to `lcfiplus` or `mva-bl`, for the jets that have each.

    Names are like "vtxmass" after the LCFIPlus chain, and like "ip.jlip" or "svt1.mass" after D0's.
    There the JLIP variables use the shipped resolution functions.
    """
    codes = {name: FLAVORS.get(name, -1) for name in flavors}
    if -1 in codes.values():
        raise FlavtagError(f"the flavors must be among {', '.join(FLAVORS)}")
    return {
        name: category_hist(
            values, jets.flavors, codes, bins, jets.weights, label=variable_label(name)
        )
        for name, (jets, values) in input_values(tagged, names).items()
    }
