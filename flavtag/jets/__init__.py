"""Jet clustering, and the matching of particles to jets."""

from flavtag.jets.clustering import JetSettings, durham, durham_with_seeds
from flavtag.jets.cone import ConeSettings, midpoint_cone
from flavtag.jets.isolation import IsolationSettings, find_isolated
from flavtag.jets.matching import match_particles

__all__ = [
    "ConeSettings",
    "IsolationSettings",
    "JetSettings",
    "durham",
    "durham_with_seeds",
    "find_isolated",
    "match_particles",
    "midpoint_cone",
]
