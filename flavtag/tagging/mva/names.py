"""The variables of MVA_bl, in the order of the paper's section VII.1."""

import dataclasses

import numpy as np

from flavtag._settings import Settings

SVT_SETS = ("svt1", "svt2", "svt3", "svt4", "svt5")
FORESTS = ("ip", *SVT_SETS)

IP_VARIABLES = (
    *("jlip", "csip", "reduced_jlip", "two_track_probability", "max_delta_r", "sum_delta_r"),
    *("width", "sum_pt", "n_tracks"),
)
SV_VARIABLES = (
    *("pt1", "pt2", "pt_fraction", "n_vertex_tracks", "mass", "lxy_significance", "jlip"),
    *("track_chi2", "n_vertices", "widest_d0", "n_tracks", "lifetime", "lxy", "lz"),
    *("jet_pt1_over_vertex", "jet_pt2_over_vertex", "miss_xy", "miss_z", "widest_pt", "ptrel"),
    *("jet_pt1_fraction", "jet_pt2_fraction", "max_delta_phi", "max_delta_theta", "width"),
    *("max_delta_r", "jet_charge", "lz_significance", "radius"),
)
IP_FEATURES = np.dtype([(name, "f4") for name in IP_VARIABLES])
SV_FEATURES = np.dtype([(name, "f4") for name in SV_VARIABLES])


@dataclasses.dataclass(frozen=True, kw_only=True)
class CsipSettings(Settings):
    """Counting signed impact parameters. The thresholds are the paper's; the rest is flavtag's.

    The score adds a weight for each track. A weak track is on the negative side, but so near the
    jet's azimuth that its sign means little.
    """

    low: float = 2.0  # three tracks above this significance tag a jet
    high: float = 3.0  # and so do two above this
    high_weight: float = 6.0
    low_weight: float = 4.0
    weak_high_weight: float = 3.0
    weak_low_weight: float = 2.0
    weak_angle: float = 0.02  # rad
