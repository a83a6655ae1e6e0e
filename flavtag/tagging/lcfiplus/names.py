"""The variables of the paper's Tables 5 and 6, and which category uses which."""

import numpy as np

from flavtag._jit import Array

CATEGORIES = "ABCD"

# Each name's power of the jet energy in the classifier's input, and the categories that use it.
VARIABLES: dict[str, tuple[int, str]] = {
    **dict.fromkeys(("trk1d0sig", "trk2d0sig", "trk1z0sig", "trk2z0sig"), (0, "ABCD")),
    **dict.fromkeys(("trk1pt", "trk2pt"), (-1, "ABCD")),
    **dict.fromkeys(("jprobr", "jprobr5sigma", "jprobz", "jprobz5sigma"), (0, "ABCD")),
    **dict.fromkeys(
        ("d0bprob", "d0cprob", "d0qprob", "z0bprob", "z0cprob", "z0qprob"), (0, "ABCD")
    ),
    **dict.fromkeys(("nmuon", "nelectron", "trkmass"), (0, "ABCD")),
    **dict.fromkeys(("1vtxprob", "vtxmult1", "vtxmass1", "vtxmass"), (0, "BCD")),
    **dict.fromkeys(("vtxmasspc", "vtxprob"), (0, "BCD")),
    **dict.fromkeys(("vtxlen1", "vtxsig1", "vtxmom1"), (-1, "BCD")),
    "vtxdirang1": (1, "BCD"),
    **dict.fromkeys(("vtxlen2", "vtxlen12", "vtxsig2", "vtxsig12", "vtxmom2"), (-1, "D")),
    **dict.fromkeys(("vtxmult2", "vtxmult", "vtxmass2"), (0, "D")),
    "vtxdirang2": (1, "D"),
    # Not in the paper's tables; the LCFIPlus program has them too.
    **dict.fromkeys(("ntrk", "nmuonall", "nelectronall"), (0, "ABCD")),
    "vtxmassall": (0, "AC"),
    "vtxlen12all": (-1, "C"),
    "vtxmom": (-1, "D"),
    "vtxdirang12": (1, "D"),
    # flavtag's own, from tracks near the primary vertex and in no V0. Strange decays far out in a
    # tracker have the largest significances of all, and would otherwise hide the heavy flavour.
    **dict.fromkeys(("near1sig", "near2sig", "near3sig"), (0, "ABCD")),
    **dict.fromkeys(("nearmult", "nearmass", "nearptrel"), (0, "ABCD")),
    "nearmom": (-1, "ABCD"),
}
FEATURES = np.dtype([(name, "f4") for name in VARIABLES])
INPUTS = {c: [name for name, (_, used) in VARIABLES.items() if c in used] for c in CATEGORIES}
_POWERS = np.array([power for power, _ in VARIABLES.values()])
_COLUMNS = {c: np.array([list(VARIABLES).index(n) for n in INPUTS[c]]) for c in CATEGORIES}


def classifier_inputs(features: Array, jet_energy: Array, category: str) -> Array:
    """The matrix of one category's variables, scaled by the jet energy as the tables say."""
    columns = _COLUMNS[category]
    energy = jet_energy.astype(np.float32)
    scales = np.stack([np.ones_like(energy), energy, 1.0 / energy], axis=1)
    matrix = features.view(np.float32).reshape(-1, len(VARIABLES)).take(columns, axis=1)
    return matrix * scales.take(_POWERS[columns], axis=1)
