"""How the tagger and the example sample that ship with flavtag are made."""

import dataclasses
import itertools
import multiprocessing
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import awkward as ak
import numpy as np

from flavtag.chains.lcfiplus import LCFIPlus
from flavtag.chains.reconstruction import reconstruct
from flavtag.errors import DataQualityWarning
from flavtag.io import iterate, write
from flavtag.records import flat
from flavtag.records.beamspot import UNKNOWN
from flavtag.simulation import DETECTORS, PROCESSES, simulate, simulate_chunks
from flavtag.tagging import Tagger, TrainingSettings, train
from flavtag.tagging.base import Progress

TRAINING_JETS = 3_000_000
# Seeds from here up are kept for training, so that no other sample repeats its events.
_FIRST_SEED = 1_000_000
_Z_DECAYS = ("zbb", "zcc", "zuds")
# Processes, their energy if not the usual one, and their share of the jets.
_MIXTURE = (
    (_Z_DECAYS, None, 0.5),
    (_Z_DECAYS, 240.0, 0.12),
    (("zh",), None, 0.08),
    (("ttbar",), None, 0.06),
    (("6b500", "6c500", "6uds500"), None, 0.15),
    (("6b1000", "6c1000", "6uds1000"), None, 0.09),
)
_TAIL_FRACTIONS = (0.0, 0.02, 0.04)
_MATERIAL_SCALES = (1.0, 1.6, 0.7)


class _Sample(NamedTuple):
    process: str
    energy: float | None
    detector: str
    tail_fraction: float
    material_scale: float
    n_events: int
    seed: int

    def path(self, folder: Path) -> Path:
        return folder / f"{'_'.join(map(str, self))}.parquet"


def _samples(n_jets: int) -> list[_Sample]:
    samples: list[_Sample] = []
    for group, (processes, energy, share) in enumerate(_MIXTURE):
        # A Latin square, so that tails go with neither a detector nor an amount of material.
        conditions = [
            (detector, tails, _MATERIAL_SCALES[(group + i + j) % 3])
            for i, detector in enumerate(DETECTORS)
            for j, tails in enumerate(_TAIL_FRACTIONS)
        ]
        jets_each = n_jets * share / len(processes) / len(conditions)
        for condition, process in itertools.product(conditions, processes):
            n_events = max(round(jets_each / (PROCESSES[process].n_jets or 1)), 1)
            seed = _FIRST_SEED + len(samples)
            samples.append(_Sample(process, energy, *condition, n_events, seed))
    return samples


def _simulate(sample: _Sample, folder: Path) -> None:
    if not sample.path(folder).exists():
        preset, scale = DETECTORS[sample.detector], sample.material_scale
        detector = dataclasses.replace(
            preset,
            name=f"{preset.name}, tails {sample.tail_fraction}, material x {scale}",
            tail_fraction=sample.tail_fraction,
            layers=tuple(each._replace(thickness=scale * each.thickness) for each in preset.layers),
        )
        chunks = simulate_chunks(
            sample.process,
            sample.n_events,
            detector=detector,
            seed=sample.seed,
            energy=sample.energy,
        )
        write(chunks, sample.path(folder))


@dataclasses.dataclass
class _Reconstructed:
    """The samples as users' files come: half with no beam spot, and half with no hit counts."""

    samples: list[_Sample]
    folder: Path
    progress: Progress

    def __iter__(self) -> Iterator[ak.Array]:
        for done, sample in enumerate(self.samples, 1):
            chain = LCFIPlus(n_jets=PROCESSES[sample.process].n_jets)
            for chunk in iterate(sample.path(self.folder)):
                edges = np.linspace(0, len(chunk), 5).astype(int)
                for quarter, (start, stop) in enumerate(itertools.pairwise(edges)):
                    events = chunk[start:stop]
                    if quarter % 2:
                        events = ak.without_field(events, ("tracks", "n_vertex_hits"))
                    yield reconstruct(events, chain, beamspot=UNKNOWN if quarter < 2 else None)
            self.progress("reconstructing", done, len(self.samples))


def train_on_mixture(
    kind: str,
    folder: Path,
    n_jets: int,
    settings: TrainingSettings,
    workers: int,
    progress: Progress,
) -> Tagger:
    """Simulate the training mixture into `folder`, where a rerun finds it, and train on it."""
    samples = _samples(n_jets)
    folder.mkdir(parents=True, exist_ok=True)
    # Processes, because Pythia holds the interpreter's lock.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for done, _ in enumerate(pool.map(_simulate, samples, itertools.repeat(folder)), 1):
            progress("simulating", done, len(samples))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataQualityWarning)  # a few events always lack a primary
        return train(_Reconstructed(samples, folder, progress), kind, settings, progress)


def remake_example(n_events_each: int = 400) -> ak.Array:
    """Z to b, c and uds quarks in turn, in the ILD-like detector."""
    parts = [simulate(name, n_events_each, seed=seed) for seed, name in enumerate(_Z_DECAYS, 9001)]
    events = flat.concatenate(parts)[np.arange(3 * n_events_each).reshape(3, -1).T.ravel()]
    source = flat.notes_of(events)["source"] | {
        "process": list(_Z_DECAYS),
        "seed": [9001, 9002, 9003],
    }
    return flat.with_fields(events, {"event": np.arange(len(events))}, source=source)
