"""How the taggers and the example sample that ship with flavtag are made."""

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

from flavtag.chains.d0 import D0
from flavtag.chains.lcfiplus import LCFIPlus
from flavtag.chains.reconstruction import reconstruct
from flavtag.errors import DataQualityWarning
from flavtag.io import iterate, write
from flavtag.records import flat
from flavtag.records.beamspot import UNKNOWN
from flavtag.simulation import DETECTORS, PROCESSES, simulate, simulate_chunks
from flavtag.tagging import Tagger, TrainingSettings, evaluate, tag, train
from flavtag.tagging.api import tagger_class
from flavtag.tagging.base import Progress

# Seeds from here up are kept for training, so that no other sample repeats its events.
_FIRST_SEED = 1_000_000
_Z_DECAYS = ("zbb", "zcc", "zuds")
# Processes, their energy if not the usual one, and their share of the jets.
_LEPTON_MIXTURE = (
    (_Z_DECAYS, None, 0.5),
    (_Z_DECAYS, 240.0, 0.12),
    (("zh",), None, 0.08),
    (("ttbar",), None, 0.06),
    (("6b500", "6c500", "6uds500"), None, 0.15),
    (("6b1000", "6c1000", "6uds1000"), None, 0.09),
)
# Processes, their mean pile-up, and their events.
_HADRON_MIXTURE = (
    ("ppbar-heavy", 3.0, 150_000),
    ("pp-heavy", 1.0, 30_000),
    ("pp-ttbar", 1.0, 15_000),
    ("pp-heavy", 20.0, 9_000),
    ("pp-ttbar", 20.0, 9_000),
)
_LEPTON_JETS, _OPERATING_POINT_EVENTS = 3_000_000, 40_000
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
    pileup: float = 0.0

    def path(self, folder: Path) -> Path:
        return folder / f"{'_'.join(map(str, self))}.parquet"


def _lepton_samples(scale: float) -> list[_Sample]:
    samples: list[_Sample] = []
    for group, (processes, energy, share) in enumerate(_LEPTON_MIXTURE):
        # A Latin square, so that tails go with neither a detector nor an amount of material.
        conditions = [
            (detector, tails, _MATERIAL_SCALES[(group + i + j) % 3])
            for i, detector in enumerate(("ild", "cld", "idea"))
            for j, tails in enumerate(_TAIL_FRACTIONS)
        ]
        jets_each = scale * _LEPTON_JETS * share / len(processes) / len(conditions)
        for condition, process in itertools.product(conditions, processes):
            n_events = max(round(jets_each / (PROCESSES[process].n_jets or 1)), 1)
            seed = _FIRST_SEED + len(samples)
            samples.append(_Sample(process, energy, *condition, n_events, seed))
    return samples


def _hadron_samples(scale: float) -> list[_Sample]:
    samples: list[_Sample] = []
    for group, (process, pileup, n_events) in enumerate(_HADRON_MIXTURE):
        for k, tails in enumerate(_TAIL_FRACTIONS):
            conditions = PROCESSES[process].detector, tails, _MATERIAL_SCALES[(group + k) % 3]
            size, seed = max(round(scale * n_events / 3), 1), 2 * _FIRST_SEED + len(samples)
            samples.append(_Sample(process, None, *conditions, size, seed, pileup))
    return samples


def _simulate(sample: _Sample, folder: Path) -> None:
    if not sample.path(folder).exists():
        preset, scale = DETECTORS[sample.detector], sample.material_scale
        detector = dataclasses.replace(
            preset,
            name=f"{preset.name}, tails {sample.tail_fraction}, material x {scale}",
            tail_fraction=sample.tail_fraction,
            pileup=sample.pileup,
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
            n_jets = PROCESSES[sample.process].n_jets
            chain = LCFIPlus(n_jets=n_jets) if n_jets else D0()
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
    scale: float,
    settings: TrainingSettings,
    workers: int,
    progress: Progress,
) -> Tagger:
    """Simulate a tagger's mixture into `folder`, where a rerun finds it, and train on it."""
    is_hadronic = tagger_class(kind).chain == D0.name
    samples = _hadron_samples(scale) if is_hadronic else _lepton_samples(scale)
    # The named operating points are for D0's detector, so they need a sample of their own.
    size, nominal = max(round(scale * _OPERATING_POINT_EVENTS), 1), DETECTORS["d0"]
    conditions = "d0", nominal.tail_fraction, 1.0
    for_cuts = _Sample("ppbar-dijet", None, *conditions, size, 3 * _FIRST_SEED, nominal.pileup)
    needed = [for_cuts] * is_hadronic + samples
    folder.mkdir(parents=True, exist_ok=True)
    # Processes, because Pythia holds the interpreter's lock.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for done, _ in enumerate(pool.map(_simulate, needed, itertools.repeat(folder)), 1):
            progress("simulating", done, len(needed))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataQualityWarning)  # a few events always lack a primary
        tagger = train(_Reconstructed(samples, folder, progress), kind, settings, progress)
        if is_hadronic:
            chunks = iterate(for_cuts.path(folder))
            evaluation = evaluate(tag(reconstruct(events, D0()), tagger) for events in chunks)
            tagger.info["operating_points"] = evaluation.d0_operating_points()
    return tagger


def remake_dijets_example() -> ak.Array:
    """Proton-antiproton dijets in the D0-like detector, with one other collision on average."""
    return simulate("ppbar-heavy", 500, seed=9004, pileup=1.0)


def remake_zqq_example(n_events_each: int = 400) -> ak.Array:
    """Z to b, c and uds quarks in turn, in the ILD-like detector."""
    parts = [simulate(name, n_events_each, seed=seed) for seed, name in enumerate(_Z_DECAYS, 9001)]
    events = flat.concatenate(parts)[np.arange(3 * n_events_each).reshape(3, -1).T.ravel()]
    source = flat.notes_of(events)["source"] | {
        "process": list(_Z_DECAYS),
        "seed": [9001, 9002, 9003],
    }
    return flat.with_fields(events, {"event": np.arange(len(events))}, source=source)
