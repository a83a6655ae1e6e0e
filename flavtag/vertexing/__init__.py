"""The vertex fitter, and the finders built on it."""

from flavtag.vertexing.fitter import fit_vertex
from flavtag.vertexing.luminous_region import measure_beamspot
from flavtag.vertexing.pileup import PileupSettings, find_collisions
from flavtag.vertexing.primary import PrimarySettings, find_primary
from flavtag.vertexing.refiner import RefinerSettings, refine_vertices
from flavtag.vertexing.refit import refit_tracks
from flavtag.vertexing.secondary import SecondarySettings, find_secondary
from flavtag.vertexing.svt import SvtSettings, find_jet_vertices
from flavtag.vertexing.v0 import LOOSE_V0, TIGHT_V0, V0Cuts, identify_v0s
from flavtag.vertexing.v0_finder import D0_V0, V0Settings, find_v0s

__all__ = [
    "D0_V0",
    "LOOSE_V0",
    "TIGHT_V0",
    "PileupSettings",
    "PrimarySettings",
    "RefinerSettings",
    "SecondarySettings",
    "SvtSettings",
    "V0Cuts",
    "V0Settings",
    "find_collisions",
    "find_jet_vertices",
    "find_primary",
    "find_secondary",
    "find_v0s",
    "fit_vertex",
    "identify_v0s",
    "measure_beamspot",
    "refine_vertices",
    "refit_tracks",
]
