"""The settings of sequential recombination."""

import dataclasses
import math
from typing import Literal

from flavtag._settings import Settings
from flavtag.errors import FlavtagError
from flavtag.jets.distances import ALGORITHMS, Metric

_MAX_EXPONENT = 10.0  # higher powers of an energy soon overflow
_USED_BY = {
    "beam_alpha": ("durham",),
    "radius": ("kt", "valencia"),
    "beta": ("valencia",),
    "gamma": ("valencia",),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class JetSettings(Settings):
    """The distance, and how vertices and muons seed jets. Angles are in rad, and lengths in mm."""

    algorithm: Literal["durham", "kt", "valencia"] = "durham"
    # Discard a cluster that is nearest to the beam. Left out, it is on for all but Durham.
    beam_jets: bool | None = None
    beam_alpha: float = 1.0  # Durham: higher gives less to the beam
    radius: float = 1.0  # kt and Valencia: likewise
    beta: float = 1.0  # Valencia: the power of the squared energy
    gamma: float = 1.0  # Valencia: higher makes forward jets narrower
    seeds: bool = True  # false gives the plain algorithm
    min_distance: float = 0.3  # of a vertex from the primary one
    max_distance: float = 30.0
    k_short_window: float = 0.01  # GeV: two-track vertices this near the K_S mass seed nothing
    muon_seeds: bool = True
    muon_min_energy: float = 5.0  # GeV
    muon_min_significance: float = 5.0
    muon_max_impact: float = 5.0
    vertex_angle: float = 0.2  # a vertex this near another seed shares its core
    muon_angle: float = 0.3  # likewise a muon
    cone: float = 0.2  # particles this near a seed join its core at once
    alpha: float = 100.0  # added to the y of two cores; 0 lets them merge freely

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, algorithms in _USED_BY.items():
            if getattr(self, name) != 1.0 and self.algorithm not in algorithms:
                raise FlavtagError(
                    f"setting {name} is for the {' or '.join(algorithms)} algorithm, "
                    f"not for {self.algorithm}"
                )
        if self.beam_alpha != 1.0 and not self.beam_jets:
            raise FlavtagError("setting beam_alpha does nothing unless beam_jets is true")
        for name in ("beam_alpha", "radius"):
            if not 0.0 < getattr(self, name) < math.inf:
                raise FlavtagError(f"setting {name} must be finite and above 0")
        for name in ("beta", "gamma"):
            if getattr(self, name) > _MAX_EXPONENT:
                raise FlavtagError(f"setting {name} must be at most {_MAX_EXPONENT:g}")

    def metric(self) -> Metric:
        """The distance, as kernels read it."""
        has_beam = self.algorithm != "durham" if self.beam_jets is None else self.beam_jets
        parameters = self.beam_alpha, self.radius, self.beta, self.gamma
        return Metric(ALGORITHMS.index(self.algorithm), has_beam, *parameters)
