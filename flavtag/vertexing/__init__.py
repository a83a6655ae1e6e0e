"""The vertex fitter, and the finders built on it."""

from flavtag.vertexing.fitter import fit_vertex
from flavtag.vertexing.primary import PrimarySettings, find_primary
from flavtag.vertexing.refiner import RefinerSettings, refine_vertices
from flavtag.vertexing.secondary import SecondarySettings, find_secondary
from flavtag.vertexing.v0 import LOOSE_V0, TIGHT_V0, V0Cuts, identify_v0s

__all__ = [
    "LOOSE_V0",
    "TIGHT_V0",
    "PrimarySettings",
    "RefinerSettings",
    "SecondarySettings",
    "V0Cuts",
    "find_primary",
    "find_secondary",
    "fit_vertex",
    "identify_v0s",
    "refine_vertices",
]
