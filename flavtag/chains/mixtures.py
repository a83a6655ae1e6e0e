"""The simulated samples that the shipped taggers learn from."""

import dataclasses
import hashlib
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flavtag.io import write
from flavtag.simulation import DETECTORS, PROCESSES, Detector, simulate_chunks
from flavtag.simulation.detectors import Layer

# Seeds from here up are kept for training, so that no other sample repeats its events.
_SEEDS = 1_000_000


class Sample(NamedTuple):
    """The arguments of one simulation."""

    process: str
    n_events: int
    detector: Detector
    seed: int
    energy: float | None = None
    settings: tuple[str, ...] = ()

    def path(self, folder: Path) -> Path:
        digest = hashlib.sha256(repr(self).encode()).hexdigest()[:8]
        return folder / f"{self.seed}_{self.process}_{digest}.parquet"

    def simulate(self, folder: Path) -> None:
        """Write the sample, unless an earlier run did."""
        if not self.path(folder).exists():
            write(simulate_chunks(**self._asdict()), self.path(folder))


def _events(process: str, n_jets: float) -> int:
    return max(round(n_jets / (PROCESSES[process].n_jets or 1)), 1)


_Z_DECAYS = ("zbb", "zcc", "zuds")
_SIX_JETS_500, _SIX_JETS_1000 = ((f"6b{e}", f"6c{e}", f"6uds{e}") for e in (500, 1000))
_LEPTON_DETECTORS = ("ild", "cld", "idea")
_TAIL_FRACTIONS = (0.0, 0.02, 0.04)
_MATERIAL_SCALES = (1.0, 1.6, 0.7)


def _on_grid(name: str, tail_fraction: float, material: float, pileup: float = 0.0) -> Detector:
    preset = DETECTORS[name]
    return dataclasses.replace(
        preset,
        name=f"{name}, tails {tail_fraction}, material x {material}",
        tail_fraction=tail_fraction,
        pileup=pileup,
        layers=tuple(each._replace(thickness=material * each.thickness) for each in preset.layers),
    )


def lcfiplus_mixture(scale: float) -> list[Sample]:
    groups = (  # processes, their energy if not the usual one, and their jets
        (_Z_DECAYS, None, 1_500_000),
        (_Z_DECAYS, 240.0, 360_000),
        (("zh",), None, 240_000),
        (("ttbar",), None, 180_000),
        (_SIX_JETS_500, None, 450_000),
        (_SIX_JETS_1000, None, 270_000),
    )
    samples: list[Sample] = []
    for group, (processes, energy, n_jets) in enumerate(groups):
        # A Latin square, so that tails go with neither a detector nor an amount of material.
        detectors = [
            _on_grid(name, tails, _MATERIAL_SCALES[(group + i + j) % 3])
            for i, name in enumerate(_LEPTON_DETECTORS)
            for j, tails in enumerate(_TAIL_FRACTIONS)
        ]
        for detector, process in itertools.product(detectors, processes):
            size = _events(process, scale * n_jets / len(processes) / len(detectors))
            samples.append(Sample(process, size, detector, _SEEDS + len(samples), energy))
    return samples


def mva_mixture(scale: float) -> list[Sample]:
    groups = (  # processes, their mean pile-up, and their events
        ("ppbar-heavy", 3.0, 150_000),
        ("pp-heavy", 1.0, 30_000),
        ("pp-ttbar", 1.0, 15_000),
        ("pp-heavy", 20.0, 9_000),
        ("pp-ttbar", 20.0, 9_000),
    )
    samples: list[Sample] = []
    for group, (process, pileup, n_events) in enumerate(groups):
        for k, tails in enumerate(_TAIL_FRACTIONS):
            material = _MATERIAL_SCALES[(group + k) % 3]
            detector = _on_grid(PROCESSES[process].detector, tails, material, pileup)
            size = _events(process, scale * n_events / 3)
            samples.append(Sample(process, size, detector, 2 * _SEEDS + len(samples)))
    return samples


def operating_point_sample(scale: float) -> Sample:
    """The named operating points are for D0's detector, so they need a sample of their own."""
    return Sample("ppbar-dijet", max(round(scale * 40_000), 1), DETECTORS["d0"], 3 * _SEEDS)


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    """Evenly spread in its logarithm, and rounded, so that all platforms draw the same."""
    return float(f"{low * (high / low) ** rng.random():.3g}")


def _at_random(name: str, rng: np.random.Generator, **fixed: Any) -> Detector:
    """A preset with another field, geometry and resolution, and some of the faults of real ones."""
    preset = DETECTORS[name]
    material, blur, inner = (_between(rng, *span) for span in ((0.5, 2), (0.7, 2), (0.85, 1.2)))
    layers = tuple(
        Layer(radius * (inner if radius < 100 else 1), depth * material, rphi * blur, z * blur)
        for radius, depth, rphi, z in preset.layers
    )
    changes: dict[str, Any] = {
        "b_field": preset.b_field * _between(rng, 0.8, 1.9 if name == "lhc" else 1.4),
        "max_production_radius": min(preset.max_production_radius, _between(rng, 100, 5000)),
        "tail_fraction": float(rng.choice([0.0, 0.01, 0.02, 0.04])),
        "tail_width": _between(rng, 2.0, 5.0),
        "far_tail_share": _between(rng, 0.02, 0.15),
    }
    no_leptons = dict.fromkeys(("muon_efficiency", "electron_efficiency", "lepton_fake_rate"), 0.0)
    faults = (  # how often each is there
        (0.4, {"error_scale": _between(rng, 0.85, 1.4)}),
        (0.4, {"extra_lost_fraction": _between(rng, 0.005, 0.08)}),
        (0.3, {"fake_fraction": _between(rng, 0.0005, 0.01)}),
        (0.4, {"interaction_rate": _between(rng, 0.1, 0.35)}),
        (0.2, {"min_pt": 2 * preset.min_pt}),
        (0.15, no_leptons),
        (0.15 * (name in _LEPTON_DETECTORS), {"overlay": _between(rng, 0.2, 1.5)}),
    )
    for chance, fault in faults:
        if rng.random() < chance:
            changes |= fault
    return dataclasses.replace(preset, name=f"{name}, varied", layers=layers, **changes | fixed)


_HIGGS_SHARES = {"hbb": 1.0, "hcc": 1.0, "hss": 0.35, "hgg": 0.45, "htautau": 0.2}
_JETS_A_DETECTOR = 36_000


def lepton_network_mixture(scale: float) -> list[Sample]:
    """Each detector and energy serves all flavours, so that neither hints at one."""
    z_decays = dict.fromkeys(_Z_DECAYS, 1.0)
    groups = (  # processes with their shares, the span of their boson's mass if varied, and jets
        (z_decays, None, 2_700_000),
        (z_decays, (40, 365), 540_000),
        (_HIGGS_SHARES, (70, 200), 1_080_000),
        ({"zh": 1.0, "ttbar": 1.0}, None, 420_000),
        (dict.fromkeys(_SIX_JETS_500, 1.0), None, 780_000),
        (dict.fromkeys(_SIX_JETS_1000, 1.0), None, 480_000),
    )
    rng = np.random.default_rng(4 * _SEEDS)
    samples: list[Sample] = []
    for shares, masses, n_jets in groups:
        n_detectors = max(round(scale * n_jets / _JETS_A_DETECTOR), 1)
        for k in range(n_detectors):
            detector = _at_random(_LEPTON_DETECTORS[k % 3], rng)
            energy = _between(rng, *masses) if masses else None
            settings: tuple[str, ...] = ()
            if energy and shares is _HIGGS_SHARES:
                energy, settings = energy + 115.0, (f"25:m0 = {energy}",)
            for process, share in shares.items():
                size = _events(process, scale * n_jets / n_detectors * share / sum(shares.values()))
                seed = 4 * _SEEDS + len(samples)
                samples.append(Sample(process, size, detector, seed, energy, settings))
    return samples


def hadron_network_mixture(scale: float) -> list[Sample]:
    no_mpi = ("PartonLevel:MPI = off",)  # three times as fast, and pile-up stands in for it
    groups = (  # processes, Pythia's settings, the mean pile-up, events, and detectors
        ("ppbar-heavy", no_mpi, 0.0, 150_000, 10),
        ("ppbar-heavy", no_mpi, 2.0, 120_000, 8),
        ("ppbar-heavy", (), 3.0, 50_000, 4),
        ("pp-heavy", no_mpi, 0.0, 70_000, 7),
        ("pp-ttbar", no_mpi, 0.0, 40_000, 8),
        ("pp-heavy", (), 25.0, 8_000, 2),
        ("pp-ttbar", (), 25.0, 8_000, 2),
    )
    rng = np.random.default_rng(5 * _SEEDS)
    samples: list[Sample] = []
    for process, settings, pileup, n_events, most_detectors in groups:
        n_detectors = max(round(min(scale, 1.0) * most_detectors), 1)
        for _ in range(n_detectors):
            detector = _at_random(PROCESSES[process].detector, rng, pileup=pileup)
            size, seed = _events(process, scale * n_events / n_detectors), 5 * _SEEDS + len(samples)
            samples.append(Sample(process, size, detector, seed, None, settings))
    return samples
