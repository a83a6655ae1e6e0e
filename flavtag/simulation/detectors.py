"""Parametric detectors. The presets resemble their namesakes; they are not official models."""

import dataclasses
from typing import NamedTuple, Self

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
    extra_lost_fraction: float = 0.0  # of all tracks alike
    fake_fraction: float = 0.0  # of tracks, whose hits also give a false one nearby
    interaction_rate: float = 0.0  # of hadrons, per radiation length: about 0.2 in silicon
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
    min_photon_energy: float = 0.1
    min_hadron_energy: float = 0.5
    pileup: float = 0.0  # the mean number of other collisions in a crossing
    overlay: float = 0.0  # the same for two photons making hadrons, at an e+e- collider
    decay_path: float = 0.0  # mm in which pions and kaons can decay to muons
    tower_size: float = 0.0  # in eta and phi; above 0, events get the calorimeter's `towers`

    def as_data(self) -> Self:
        """This detector with the faults that collision data have and a simulation lacks."""
        return dataclasses.replace(
            self,
            name=f"{self.name}, data",
            error_scale=1.15 * self.error_scale,
            tail_fraction=2.0 * self.tail_fraction,
            extra_lost_fraction=self.extra_lost_fraction + 0.03,
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "layers", tuple(Layer(*layer) for layer in self.layers))
        radii = [layer.radius for layer in self.layers]
        if self.b_field == 0 or not radii or radii != sorted(radii):
            raise FlavtagError("a detector needs a field, and layers ordered from the inside out")
        if odd := [each for each in self.layers if (each.sigma_rphi > 0) != (each.sigma_z > 0)]:
            raise FlavtagError(
                f"the layer at {odd[0].radius:g} mm needs both resolutions or neither: "
                "give a strip a large one along its length"
            )
        if self.pileup and self.overlay:
            raise FlavtagError("a detector cannot have both pileup and overlay: set one to 0")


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
    "d0": Detector(
        name="d0",
        b_field=1.9,
        beamspot=BeamSpot(0.03, 0.03, 250.0),
        layers=(
            Layer(15.0, 0.0015),
            Layer(17.0, 0.015, 0.012, 0.3),
            Layer(27.0, 0.015, 0.012, 0.04),
            Layer(45.0, 0.015, 0.012, 0.45),
            Layer(66.0, 0.015, 0.012, 0.04),
            Layer(94.0, 0.015, 0.012, 0.45),
            *(Layer(200.0 + 320.0 * k / 15, 0.003, 0.1, 2.0) for k in range(16)),
        ),
        half_length=1260.0,
        max_production_radius=300.0,
        max_cos_theta=0.995,
        min_pt=0.3,
        lost_fraction=0.04,
        muon_efficiency=0.85,
        lepton_fake_rate=0.001,
        photon_resolution=0.2,
        hadron_resolution=0.8,
        min_photon_energy=0.3,
        pileup=3.0,
        decay_path=800.0,
        tower_size=0.1,
    ),
    "lhc": Detector(
        name="lhc",
        b_field=2.0,
        beamspot=BeamSpot(0.012, 0.012, 42.0),
        layers=(
            Layer(25.0, 0.003),
            Layer(33.0, 0.015, 0.01, 0.06),
            *(Layer(radius, 0.025, 0.012, 0.1) for radius in (50.0, 88.0, 122.0)),
            *(Layer(300.0 + 215.0 * k / 7, 0.012, 0.025, 0.8) for k in range(8)),
            *_gas(560.0, 1070.0, 0.1, 0.065, 100.0),
        ),
        half_length=2750.0,
        vertex_detector_radius=150.0,
        max_production_radius=400.0,
        max_cos_theta=0.987,
        min_pt=0.4,
        lost_fraction=0.04,
        lepton_fake_rate=0.001,
        photon_resolution=0.1,
        hadron_resolution=0.6,
        min_photon_energy=0.5,
        min_hadron_energy=1.0,
        pileup=20.0,
        decay_path=1200.0,
    ),
}
