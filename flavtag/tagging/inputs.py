"""Reconstructed events as taggers read them. No truth is in here."""

import math
from typing import NamedTuple

import awkward as ak
import numpy as np

from flavtag._jit import Array, kernel
from flavtag._maths import momentum, within
from flavtag.errors import FlavtagError
from flavtag.helix import impact, lifetime_signed
from flavtag.records import flat
from flavtag.records.beamspot import beamspot_rows
from flavtag.records.jets import Jets, pack_jets
from flavtag.records.tracks import Tracks, pack_tracks
from flavtag.records.vertices import Vertices, is_located, pack_primary, pack_vertices, tracks_in

_NARROW_BEAM = 1e-3  # mm

# One for each track of each jet, about the primary vertex.
IMPACT = np.dtype(
    [
        *((name, "f8") for name in ("d0", "z0", "d0_error", "z0_error")),  # the track's own errors
        *(
            (name, "f8") for name in ("d0_significance", "z0_significance", "significance")
        ),  # signed
        ("momentum", "f8"),
        ("n_vertex_hits", "i2"),
        ("usable", "?"),
        ("in_v0", "?"),
    ],
    align=True,
)


class JetInputs(NamedTuple):
    """What all taggers start from."""

    tracks: Tracks
    primary: Vertices
    jets: Jets
    impacts: Array  # of IMPACT, in the order of `jets.tracks`
    taggable: Array


def jets_of(events: ak.Array) -> flat.Collection:
    columns = flat.Columns(events, "events")
    if "jets" not in columns or "primary" not in columns:
        raise FlavtagError("these events have no jets and vertices: call flavtag.reconstruct first")
    return flat.Collection(columns["jets"], "jets")


def chain_of(jets: flat.Collection) -> str:
    """From the fields, which last through operations that drop an array's attrs."""
    return "d0" if "svt1" in jets else "lcfiplus"


def check_chain(jets: flat.Collection, kind: str, chain: str) -> None:
    if chain_of(jets) != chain:
        raise FlavtagError(
            f"the {kind} tagger needs events from the {chain} chain, not from {chain_of(jets)}"
        )


def jet_inputs(events: ak.Array, jets: flat.Collection) -> JetInputs:
    columns = flat.Columns(events, "events")
    tracks = pack_tracks(columns["tracks"])
    primary, packed = pack_primary(columns["primary"], tracks), pack_jets(jets, tracks)
    impacts = np.zeros(len(packed.tracks.indices), IMPACT)
    origins, in_v0 = _z0_origins(primary, columns), _v0_tracks(tracks, columns)
    _measure_impacts(tracks, in_v0, primary.rows, origins, packed, impacts)
    return JetInputs(tracks, primary, packed, impacts, jets.optional("taggable", bool, True))


def _v0_tracks(tracks: Tracks, events: flat.Columns) -> Array:
    if "v0s" not in events:
        return np.zeros(len(tracks.rows), bool)
    return tracks_in(pack_vertices(events["v0s"], tracks), tracks)


def _z0_origins(primary: Vertices, events: flat.Columns) -> Array:
    """The primary vertices, put on the beam line if the beam is too narrow for a fit to add to it.

    LCFIPlus takes z0 on the beam line, and this keeps small values comparable with its own.
    """
    origins = primary.rows.copy()
    beam = beamspot_rows(events.get("beamspot"), len(events))
    narrow = (beam[:, :2] < _NARROW_BEAM).all(axis=1)
    origins["x"][narrow], origins["y"][narrow] = beam[narrow, 3:5].T
    return origins


@kernel
def _measure_impacts(
    all_tracks: Tracks,
    in_v0: Array,
    primaries: Array,
    z0_origins: Array,
    jets: Jets,
    impacts: Array,
) -> None:
    for event in range(len(primaries)):
        tracks, primary = all_tracks.rows[within(all_tracks.offsets, event)], primaries[event]
        for jet in range(jets.offsets[event], jets.offsets[event + 1]):
            for k in range(jets.tracks.offsets[jet], jets.tracks.offsets[jet + 1]):
                track, row = tracks[jets.tracks.indices[k]], impacts[k]
                if track.usable and is_located(primary):
                    axis = momentum(jets.rows[jet])
                    ip = impact(track, primary)
                    row.d0, row.d0_error = ip.d0, ip.d0_error
                    row.d0_significance, _, row.significance = lifetime_signed(track, ip, axis)
                    ip = impact(track, z0_origins[event])
                    row.z0, row.z0_error = ip.z0, ip.z0_error
                    row.z0_significance = lifetime_signed(track, ip, axis)[1]
                    row.momentum = math.sqrt(track.pt**2 + track.pz**2)
                    row.in_v0 = in_v0[all_tracks.offsets[event] + jets.tracks.indices[k]]
                    row.n_vertex_hits = track.n_vertex_hits
                    row.usable = math.isfinite(row.d0_significance + row.z0_significance)
