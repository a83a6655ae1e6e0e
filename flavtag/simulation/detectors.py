"""Parametric detectors. The presets resemble their namesakes; they are not official models."""

import dataclasses
from typing import NamedTuple

from flavtag._settings import Settings
from flavtag.errors import FlavtagError
from flavtag.records import BeamSpot


class Layer(NamedTuple):
    """A cylinder of material, which measures a point unless its resolutions are 0. All in mm."""

    radius: float
    thickness: float  # in radiation lengths
    sigma_rphi: float = 0.0
    sigma_z: float = 0.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Detector(Settings):
    """A tracker and calorimeters. Vary a preset with `dataclasses.replace`."""

    name: str
    b_field: float
    beamspot: BeamSpot
    layers: tuple  # type: ignore[type-arg]  # of Layer, from the inside out
    half_length: float = 2200.0  # mm
    vertex_detector_radius: float = 100.0  # hits inside it are `n_vertex_hits`
    max_production_radius: float = 1200.0  # of a track that can be found
    max_cos_theta: float = 0.985
    min_pt: float = 0.1  # GeV
    min_hits: int = 4
    lost_fraction: float = 0.01  # of prompt, hard tracks; soft and displaced ones fare worse
    tail_fraction: float = 0.02  # of tracks, smeared wider than their covariance says
    tail_width: float = 2.5
    far_tail_share: float = 0.1  # of those, smeared wider by that factor again
    error_scale: float = 1.0  # the true resolution over the one that the covariance claims
    muon_efficiency: float = 0.96
    muon_min_momentum: float = 3.0
    electron_efficiency: float = 0.92
    electron_min_momentum: float = 1.0
    lepton_fake_rate: float = 0.006  # of hadrons, for each of the two flags
    photon_resolution: float = 0.17  # over sqrt(E / GeV)
    hadron_resolution: float = 0.55

    def __post_init__(self) -> None:
        super().__post_init__()
        radii = [layer[0] for layer in self.layers]
        if self.b_field == 0 or not radii or radii != sorted(radii):
            raise FlavtagError("a detector needs a field, and layers ordered from the inside out")


def _gas(inner: float, outer: float, thickness: float, rphi: float, z: float) -> list[Layer]:
    """A gaseous tracker as eight layers, each worth an eighth of its points."""
    return [Layer(inner + (outer - inner) * k / 7, thickness / 8, rphi, z) for k in range(8)]


_CIRCULAR_COLLIDER = BeamSpot(6e-3, 25e-6, 0.4)

DETECTORS = {
    "ild": Detector(
        name="ild",
        b_field=3.5,
        beamspot=BeamSpot(639e-6, 5.7e-6, 91.3e-3),
        layers=(
            Layer(14.5, 0.0015),
            Layer(16.0, 0.0015, 0.0028, 0.0028),
            Layer(18.0, 0.0015, 0.006, 0.006),
            *(Layer(radius, 0.0015, 0.004, 0.004) for radius in (37.0, 39.0, 58.0, 60.0)),
            *(Layer(radius, 0.0065, 0.007, 0.05) for radius in (153.0, 300.0)),
            Layer(330.0, 0.009),
            *_gas(380.0, 1750.0, 0.012, 0.02, 0.15),
            Layer(1810.0, 0.0065, 0.007, 0.05),
        ),
    ),
    "cld": Detector(
        name="cld",
        b_field=2.0,
        beamspot=_CIRCULAR_COLLIDER,
        layers=(
            Layer(10.0, 0.006),
            *(Layer(r, 0.003, 0.003, 0.003) for r in (13.0, 14.0, 35.0, 36.0, 57.0, 58.0)),
            *(Layer(r, 0.011, 0.007, 0.09) for r in (127.0, 400.0, 670.0, 1000.0, 1568.0, 2136.0)),
        ),
        photon_resolution=0.15,
        hadron_resolution=0.5,
    ),
    "idea": Detector(
        name="idea",
        b_field=2.0,
        beamspot=_CIRCULAR_COLLIDER,
        layers=(
            Layer(10.0, 0.005),
            *(Layer(radius, 0.003, 0.003, 0.003) for radius in (12.0, 20.0, 31.5)),
            *(Layer(radius, 0.005, 0.007, 0.007) for radius in (150.0, 320.0)),
            *_gas(360.0, 2000.0, 0.016, 0.03, 0.3),
            Layer(2040.0, 0.005, 0.007, 0.09),
        ),
        half_length=2000.0,
        vertex_detector_radius=330.0,
        photon_resolution=0.11,
        hadron_resolution=0.3,
    ),
}
