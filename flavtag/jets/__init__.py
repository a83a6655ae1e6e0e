"""Jet clustering, and the matching of particles to jets."""

from flavtag.jets.cone import ConeSettings, midpoint_cone
from flavtag.jets.history import clusters_at, merge_history
from flavtag.jets.isolation import IsolationSettings, find_isolated
from flavtag.jets.matching import match_particles
from flavtag.jets.sequential import cluster_jets, durham, durham_with_seeds, kt, valencia
from flavtag.jets.settings import JetSettings

__all__ = [
    "ConeSettings",
    "IsolationSettings",
    "JetSettings",
    "cluster_jets",
    "clusters_at",
    "durham",
    "durham_with_seeds",
    "find_isolated",
    "kt",
    "match_particles",
    "merge_history",
    "midpoint_cone",
    "valencia",
]
