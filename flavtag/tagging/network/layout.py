"""What the network reads: the names and order of its inputs, and how they are compressed.

A stored network is tied to these definitions. To change one, give it a new name.
"""

from typing import NamedTuple

import numpy as np

from flavtag._jit import Array, inline

MAX_TRACKS, MAX_NEUTRALS = 40, 10  # the most energetic of a jet
MICRON = 1e-3  # mm

_PLAIN = 0.0
_DECAY = {
    **{"mass": 1.0, "corrected_mass": 1.0, "distance": 50 * MICRON, "significance": 1.0},
    **{"pointing": 0.005, "share": _PLAIN, "n_tracks": 1.0},
}
# Each input is `squash(value / unit)`, or the plain value. Units are GeV, mm and rad.
UNITS = {
    "jets": {
        **{"energy": 1.0, "pt": 1.0, "mass": 1.0, "n_tracks": _PLAIN, "charged_share": _PLAIN},
        **{"primary_error": 5 * MICRON, "has_hits": _PLAIN},
        **{"n_vertices": _PLAIN, "n_pseudo_vertices": _PLAIN},
        **{"vertex_mass": 1.0, "vertex_corrected_mass": 1.0},
        **{f"{which}_{name}": _DECAY[name] for which in ("first", "last") for name in _DECAY},
        "cascade_significance": 1.0,
    },
    "tracks": {
        **{"share": 0.01, "momentum": 0.25, "angle": 0.005, "pt_to_jet": 0.2, "rapidity": 1.0},
        **{"dip": 1.0, "d0_significance": 1.0, "z0_significance": 1.0, "significance": 1.0},
        **{"promptness": _PLAIN, "toward_jet": 10 * MICRON, "toward_jet_significance": 1.0},
        **{"beside_jet": 10 * MICRON, "beside_jet_significance": 1.0, "jet_crossing": 50 * MICRON},
        **{"flight_crossing": 0.25, "beside_flight_significance": 1.0, "pt_to_flight": 0.2},
        **{"d0_error": 2 * MICRON, "z0_error": 2 * MICRON},
        **dict.fromkeys(("charge", "is_muon", "is_electron", "missing_hits"), _PLAIN),
        **dict.fromkeys(("in_primary", "in_v0", "in_vertex", "in_pseudo_vertex"), _PLAIN),
        **{"vertex_mass": 1.0, "vertex_distance": 50 * MICRON},
        **{"first_vertex_chi2": 1.0, "last_vertex_chi2": 1.0},
    },
    "neutrals": {
        **{"present": _PLAIN, "share": 0.01, "angle": 0.005},
        **{"angle_to_flight": 0.005, "pt_to_flight": 0.2, "added_mass": 0.25},
    },
}


class Pair(NamedTuple):
    """The inputs for two tracks, at the vertex that they would make."""

    chi2: float
    meets: float
    along_jet: float
    off_jet: float
    significance: float
    decay_likeness: float
    radius: float
    mass: float
    opening: float
    is_neutral: float
    pointing: float
    missing_pt: float
    near_k_short: float
    near_lambda: float
    lesser_significance: float
    same_vertex: float


NAMES = {
    **{group: tuple(UNITS[group]) for group in ("jets", "tracks")},
    "pairs": Pair._fields,
    "neutrals": tuple(UNITS["neutrals"]),
}


class Path(NamedTuple):
    """A track near the primary vertex, which is the origin.

    Each variance is least after some path, and grows from there as slope x (path - waist)^2.
    """

    across: float
    z: float
    cos: float
    sin: float
    dip: float
    omega: float
    pt: float
    charge: float
    var_across: float
    slope_across: float
    waist_across: float
    var_z: float
    slope_z: float
    waist_z: float
    significance: float
    vertex: float  # the number of its vertex in the jet, or -1


def row_dtype(names: tuple[str, ...]) -> np.dtype[np.void]:
    return np.dtype([(name, "f4") for name in names], align=True)


PATH = row_dtype(Path._fields)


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
