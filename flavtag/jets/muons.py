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
    chosen = best_in_jets(jets, Momenta(*tracks), is_candidate, tracks.rows["pt"], cone)
    index = np.where(chosen < 0, -1, chosen - tracks.offsets[flat.parents(jets.offsets)])
    momenta = muon_momenta(jets, tracks.rows, tracks.rows["pt"], chosen, jets_hold_muons)
    return {"muon": index.astype(np.int32), **momenta}


def best_in_jets(
    jets: Momenta, particles: Momenta, is_candidate: Array, rank: Array, cone: float
) -> Array:
    """The flat index of each jet's candidate of highest rank, or -1. Each has one nearest jet."""
    candidates = np.flatnonzero(is_candidate)
    offsets = np.searchsorted(candidates, particles.offsets)
    jet_of = nearest_in_delta_r(offsets, particles.rows[candidates], jets, cone)
    order = np.argsort(-rank[candidates], kind="stable")
    order = order[jet_of[order] >= 0]
    matched, first = np.unique(jet_of[order], return_index=True)
    chosen = np.full(len(jets.rows), -1)
    chosen[matched] = candidates[order[first]]
    return chosen


def muon_momenta(
    jets: Momenta, muons: Array, pt: Array, chosen: Array, jets_hold_muons: bool
) -> dict[str, Array]:
    """`muon_pt` and `muon_ptrel` of each jet's chosen row of `muons`, and 0 where it has none."""
    muonic = np.flatnonzero(chosen >= 0)
    muon, axis = (
        np.stack([rows[k] for k in ("px", "py", "pz")], axis=1)
        for rows in (muons[chosen[muonic]], jets.rows[muonic])
    )
    if not jets_hold_muons:
        axis += muon
    own_pt, ptrel = np.zeros((2, len(jets.rows)))
    own_pt[muonic] = pt[chosen[muonic]]
    ptrel[muonic] = np.linalg.norm(np.cross(muon, axis), axis=1) / np.linalg.norm(axis, axis=1)
    return {"muon_pt": own_pt, "muon_ptrel": ptrel}
