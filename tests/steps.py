"""Both chains and every public step as functions of reconstructed events, with tools for them."""

import awkward as ak
import numpy as np
from helpers import PARAMETERS, TWO_JETS, flat, with_track_fields

import flavtag
from flavtag import jets, vertexing
from flavtag.records.reference import move_to_origin

VALENCIA = flavtag.LCFIPlus(
    n_jets=2, y_cut=0.01, refit_tracks=True, jets=jets.JetSettings(algorithm="valencia")
)
_RESULTS = ("primary", "vertices", "v0s", "jets", "excluded", "status", "y_merge", "beam", "pileup")


def _chain(chain):
    def run(events):
        tagged = flavtag.tag(flavtag.reconstruct(events, chain))
        return tagged[[name for name in _RESULTS if name in tagged.fields]]

    return run


def _seeded(function, events):
    seeds = {"primary": events.primary, "vertices": events.vertices}
    return function(events.tracks, events.neutrals, 2, **seeds)


CHAINS = {"lcfiplus": _chain(TWO_JETS), "valencia": _chain(VALENCIA), "d0": _chain(flavtag.D0())}
# Those that need nothing but tracks and neutrals come first.
FIRST_STEPS = {
    "fit_vertex": lambda e: vertexing.fit_vertex(e.tracks, e.beamspot),
    "find_primary": lambda e: vertexing.find_primary(e.tracks, e.beamspot),
    "find_collisions": lambda e: vertexing.find_collisions(e.tracks, e.beamspot),
    "durham": lambda e: jets.durham(e.tracks, e.neutrals, 2),
    "kt": lambda e: jets.kt(e.tracks, e.neutrals, y_cut=0.001),
    "valencia_jets": lambda e: jets.valencia(e.tracks, e.neutrals, 2),
    "find_isolated": lambda e: jets.find_isolated(e.tracks, e.neutrals),
}
LATER_STEPS = {
    "find_secondary": lambda e: vertexing.find_secondary(e.tracks, e.primary),
    "find_v0s": lambda e: vertexing.find_v0s(e.tracks, e.primary),
    "find_jet_vertices": lambda e: vertexing.find_jet_vertices(e.tracks, e.primary, e.jets),
    "refine_vertices": lambda e: vertexing.refine_vertices(
        e.tracks, e.primary, e.vertices, e.jets, e.v0s
    ),
    "refit_tracks": lambda e: vertexing.refit_tracks(e.tracks, e.jets.vertices).refit_track_p4,
    "cluster_jets": lambda e: _seeded(jets.cluster_jets, e),
    "merge_history": lambda e: jets.clusters_at(_seeded(jets.merge_history, e), 3),
    "match_particles": lambda e: jets.match_particles(
        e.jets[["px", "py", "pz", "energy"]], e.tracks, e.neutrals
    ),
}
# These leave no track out, so they give no warning about one.
OTHER_STEPS = {
    "identify_v0s": lambda e: vertexing.identify_v0s(e.tracks, e.primary, e.v0s),
    "midpoint_cone": lambda e: jets.midpoint_cone(e.neutrals, jets.ConeSettings(min_pt=3)),
    "take": lambda e: ak.fill_none(flavtag.take(e.tracks, e.jets.vertices.tracks).d0, 0),
    "tag": lambda e: flavtag.tag(e).jets[["prob_b", "prob_c"]],
    "tag with lcfiplus": lambda e: flavtag.tag(e, "lcfiplus").jets[["prob_b", "features"]],
}
EVERY = CHAINS | FIRST_STEPS | LATER_STEPS | OTHER_STEPS


def assert_equal(found, expected, label=""):
    assert found.tolist() == expected.tolist(), label


def moved(events, shifts):
    """The same events, each displaced by its row of `shifts`."""
    counts = flat(ak.num(events.tracks))
    helix = {name: flat(events.tracks[name]).astype(float) for name in PARAMETERS}
    helix["cov"] = ak.to_numpy(ak.flatten(events.tracks.cov)).astype(float)
    about_origin = move_to_origin(helix, np.repeat(shifts, counts, axis=0))
    fields = {name: ak.unflatten(values, counts) for name, values in about_origin.items()}
    return with_track_fields(events, **fields)
