"""The muon in a jet, and its momentum across the jet (D0 paper, section VIII.1)."""

import numpy as np

from flavtag._jit import Array
from flavtag.records import flat
from flavtag.records.particles import Momenta, nearest_in_delta_r
from flavtag.records.tracks import Tracks


def muon_fields(
    jets: Momenta, tracks: Tracks, is_candidate: Array, cone: float, jets_hold_muons: bool
) -> dict[str, flat.Column]:
    """Each jet's hardest muon or -1, its pT, and its pT relative to the jet with the muon in it."""
    candidates = np.flatnonzero(is_candidate)
    muons = tracks.rows[candidates]
    jet_of = nearest_in_delta_r(np.searchsorted(candidates, tracks.offsets), muons, jets, cone)
    order = np.argsort(-muons["pt"], kind="stable")
    order = order[jet_of[order] >= 0]
    muonic, first = np.unique(jet_of[order], return_index=True)
    chosen = order[first]
    muon, axis = (
        np.stack([r[k] for k in ("px", "py", "pz")], axis=1)
        for r in (muons[chosen], jets.rows[muonic])
    )
    if not jets_hold_muons:
        axis += muon
    index, (pt, ptrel) = np.full(len(jets.rows), -1, np.int32), np.zeros((2, len(jets.rows)))
    index[muonic] = candidates[chosen] - tracks.offsets[flat.parents(jets.offsets)[muonic]]
    pt[muonic] = muons["pt"][chosen]
    ptrel[muonic] = np.linalg.norm(np.cross(muon, axis), axis=1) / np.linalg.norm(axis, axis=1)
    return {"muon": index, "muon_pt": pt, "muon_ptrel": ptrel}
