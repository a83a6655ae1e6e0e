"""How the taggers and the example samples that ship with flavtag are made."""

import dataclasses
import itertools
import multiprocessing
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import awkward as ak
import numpy as np

from flavtag.chains import mixtures
from flavtag.chains.d0 import D0
from flavtag.chains.lcfiplus import LCFIPlus
from flavtag.chains.mixtures import Sample
from flavtag.chains.reconstruction import reconstruct
from flavtag.errors import DataQualityWarning, FlavtagError
from flavtag.io import iterate
from flavtag.records import flat
from flavtag.records.beamspot import UNKNOWN
from flavtag.simulation import PROCESSES, simulate
from flavtag.tagging import Tagger, TrainingSettings, evaluate, load_tagger, tag, train
from flavtag.tagging.api import check_settings, tagger_class
from flavtag.tagging.base import Progress
from flavtag.tagging.network.tagger import NetworkTagger, check_trainable

_MIXTURES = {
    ("lcfiplus", "lcfiplus"): mixtures.lcfiplus_mixture,
    ("mva-bl", "d0"): mixtures.mva_mixture,
    ("network", "lcfiplus"): mixtures.lepton_network_mixture,
    ("network", "d0"): mixtures.hadron_network_mixture,
}
# Hadron collisions are slow to simulate, so their network starts from the one for e+e-.
_HADRON_RATE = 3e-3


@dataclasses.dataclass
class Reconstructed:
    """The samples as users' files come: half with no beam spot, and half with no hit counts."""

    samples: list[Sample]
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
                    # A few events always lack a primary.
                    with warnings.catch_warnings(action="ignore", category=DataQualityWarning):
                        reco = reconstruct(events, chain, beamspot=UNKNOWN if quarter < 2 else None)
                    yield reco
            self.progress("reconstructing", done, len(self.samples))


def simulate_all(samples: list[Sample], folder: Path, workers: int, progress: Progress) -> None:
    """Write the samples that `folder` does not hold yet."""
    folder.mkdir(parents=True, exist_ok=True)
    # Processes, because Pythia holds the interpreter's lock.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for done, _ in enumerate(pool.map(Sample.simulate, samples, itertools.repeat(folder)), 1):
            progress("simulating", done, len(samples))


def train_on_mixture(
    kind: str,
    chain: str | None,
    folder: Path,
    scale: float,
    settings: TrainingSettings,
    workers: int,
    progress: Progress,
    checkpoint: Path | None = None,
) -> Tagger:
    """Simulate a tagger's mixture into `folder`, where a rerun finds it, and train on it."""
    chain, start = chain or tagger_class(kind).chains[0], None
    check_settings(tagger_class(kind), settings)
    if (kind, chain) not in _MIXTURES:
        raise FlavtagError(f"the {kind} tagger is not for the {chain} chain")
    if kind == NetworkTagger.kind:
        check_trainable()
        if chain == D0.name:
            start = load_tagger(kind, LCFIPlus.name)
            settings = settings.updated({"learning_rate": settings.learning_rate or _HADRON_RATE})
    samples, for_cuts = _MIXTURES[kind, chain](scale), mixtures.operating_point_sample(scale)
    simulate_all([for_cuts] * (chain == D0.name) + samples, folder, workers, progress)
    chunks = Reconstructed(samples, folder, progress)
    tagger = train(chunks, kind, settings, progress, fine_tune=start, checkpoint=checkpoint)
    if chain == D0.name:
        with warnings.catch_warnings(action="ignore", category=DataQualityWarning):
            reco = (reconstruct(events, D0()) for events in iterate(for_cuts.path(folder)))
            evaluation = evaluate(tag(events, tagger) for events in reco)
        tagger.info["operating_points"] = evaluation.d0_operating_points()
    return tagger


def remake_dijets_example() -> ak.Array:
    """Proton-antiproton dijets in the D0-like detector, with one other collision on average."""
    return simulate("ppbar-heavy", 500, seed=9004, pileup=1.0)


def remake_zqq_example(n_events_each: int = 400) -> ak.Array:
    """Z to b, c and uds quarks in turn, in the ILD-like detector."""
    decays = ["zbb", "zcc", "zuds"]
    parts = [simulate(name, n_events_each, seed=seed) for seed, name in enumerate(decays, 9001)]
    events = flat.concatenate(parts)[np.arange(3 * n_events_each).reshape(3, -1).T.ravel()]
    source = flat.notes_of(events)["source"] | {
        "process": decays,
        "seed": [9001, 9002, 9003],
    }
    return flat.with_fields(events, {"event": np.arange(len(events))}, source=source)
