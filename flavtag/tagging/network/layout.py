"""What the network reads: the names and order of its inputs, and how they are compressed.

A stored network is tied to these definitions. To change one, give it a new name.
"""

from typing import NamedTuple

import numpy as np

from flavtag._jit import Array, inline

MAX_TRACKS, MAX_NEUTRALS = 40, 10  # the most energetic of a jet
MICRON = 1e-3  # mm

_FLIGHT = ("mass", "corrected_mass", "distance", "significance", "pointing", "share", "n_tracks")
NAMES = {
    "jets": (
        *("energy", "pt", "mass", "n_tracks", "charged_share", "primary_error", "has_hits"),
        *("n_vertices", "n_pseudo_vertices", "vertex_mass", "vertex_corrected_mass"),
        *(f"{which}_{name}" for which in ("first", "last") for name in _FLIGHT),
        "cascade_significance",
    ),
    "tracks": (
        *("share", "momentum", "angle", "pt_to_jet", "rapidity", "dip"),
        *("d0_significance", "z0_significance", "significance", "promptness"),
        *("toward_jet", "toward_jet_significance", "beside_jet", "beside_jet_significance"),
        *("jet_crossing", "flight_crossing", "beside_flight_significance", "pt_to_flight"),
        *("d0_error", "z0_error", "charge", "is_muon", "is_electron", "missing_hits"),
        *("in_primary", "in_v0", "in_vertex", "in_pseudo_vertex", "vertex_mass", "vertex_distance"),
        *("first_vertex_chi2", "last_vertex_chi2"),
    ),
    "pairs": (
        *("chi2", "meets", "along_jet", "off_jet", "significance", "decay_likeness", "radius"),
        *("mass", "opening", "is_neutral", "pointing", "missing_pt", "near_k_short"),
        *("near_lambda", "lesser_significance", "same_vertex"),
    ),
    "neutrals": ("present", "share", "angle", "angle_to_flight", "pt_to_flight", "added_mass"),
}

# A track near the primary vertex, which is the origin. Each variance is least after some path, and
# grows from there as `slope * (path - waist) ** 2`.
PATH = np.dtype(
    [
        (name, "f4")
        for name in (
            *("across", "z", "cos", "sin", "dip", "omega", "pt", "charge"),
            *("var_across", "slope_across", "waist_across", "var_z", "slope_z", "waist_z"),
            *("significance", "vertex"),  # the number of its vertex in the jet, or -1
        )
    ]
)


class Batch(NamedTuple):
    """Jets with equally many tracks. The first axis of each array is the jet."""

    jets: Array
    tracks: Array
    neutrals: Array  # padded with zeros
    paths: Array  # of PATH, one for each track: pairs are made from these
    axes: Array  # the jet's direction, and the primary vertex's variance along it


def batch_dtype(n_tracks: int, floats: str = "f4") -> np.dtype[np.void]:
    """The shapes of one jet in a `Batch`."""
    return np.dtype(
        [
            ("jets", floats, (len(NAMES["jets"]),)),
            ("tracks", floats, (n_tracks, len(NAMES["tracks"]))),
            ("neutrals", floats, (MAX_NEUTRALS, len(NAMES["neutrals"]))),
            ("paths", PATH, (n_tracks,)),
            ("axes", "f4", (4,)),
        ]
    )


@inline
def squash(x: float) -> float:
    """About sign(x) log2(1 + |x|) / 4, at most 6, and 0 for NaN.

    It reads the logarithm from the float's bits, so that loops which use it run in vector units.
    """
    size = abs(x) if abs(x) < 1.6e7 else (1.6e7 if abs(x) > 0.0 else 0.0)
    bits = np.float32(1.0 + size).view(np.int32)
    fraction = float(np.int32(bits & 0x7FFFFF)) / 0x800000
    log = (float(bits) / 0x800000 - 127.0 + 0.346 * fraction * (1.0 - fraction)) * 0.25
    return log if x > 0.0 else -log
