"""The simulated `data` and nominal samples of the calibration's closure test.

Like an experiment's, they come in two streams. The jet stream is QCD as Pythia gives it. The muon
stream holds events with a muonic jet, mixed so that about a third of those are b jets, as in the
samples that experiments use. Every event has a weight of 1.
"""

import itertools
import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import awkward as ak
from tqdm import tqdm

import flavtag
from flavtag.simulation import simulate_chunks

JET_ROUNDS, MUON_ROUNDS = 20, 28
# The underlying event and pile-up would triple the cost.
PYTHIA = ("PartonLevel:MPI = off", "PhaseSpace:pTHatMin = 30", "PhaseSpace:bias2Selection = off")
MUON_BOOST = 20.0
# Pythia's settings, and the events of one round in the nominal sample and in the data.
PARTS = {
    "jets": ((), 40_000, 40_000),
    "muon-qcd": ((), 26_000, 24_000),
    "muon-cc": (("HardQCD:all = off", "HardQCD:hardccbar = on"), 12_000, 14_000),
    "muon-bb": (("HardQCD:all = off", "HardQCD:hardbbbar = on"), 10_000, 11_000),
}
JET_FIELDS = ["px", "py", "pz", "energy", "taggable", "true_flavor", "muon_pt", "muon_ptrel"]
SCORES = ["prob_b", "nn", "jlip", "svt1_mass", "svt2_mass", "svt3_mass"]


class Piece(NamedTuple):
    number: int
    is_data: bool
    part: str

    def path(self, folder: Path) -> Path:
        return folder / f"{'data' if self.is_data else 'nominal'}-{self.part}-{self.number}.parquet"


def pieces():
    """Each piece, with its seed."""
    every = itertools.starmap(Piece, itertools.product(range(MUON_ROUNDS), (False, True), PARTS))
    return {
        p: seed for seed, p in enumerate(every, 40_000) if p.part != "jets" or p.number < JET_ROUNDS
    }


def make(piece, seed, folder):
    """Simulate, reconstruct and tag one piece, and keep its jets."""
    if piece.path(folder).exists():
        return
    warnings.simplefilter("ignore", flavtag.errors.FlavtagWarning)  # a few events lack a primary
    settings, *sizes = PARTS[piece.part]
    for_muons, kept = piece.part != "jets", []
    for events in simulate_chunks(
        "ppbar-dijet",
        sizes[piece.is_data],
        seed=seed,
        settings=(*PYTHIA, "Check:event = off", *settings),
        pileup=0,
        data=piece.is_data,
        muon_boost=MUON_BOOST if for_muons else None,
    ):
        if for_muons:
            events = events[ak.any(events.tracks.is_muon & (events.tracks.pt > 4), axis=1)]
        jets = flavtag.tag(flavtag.reconstruct(events, flavtag.D0()), "mva-bl").jets
        fields = {name: jets[name] for name in [*JET_FIELDS, "prob_b"]}
        fields |= {name: jets[name][SCORES] for name in ("scores", "negative")}
        kept.append(ak.zip({"jets": ak.zip(fields, depth_limit=2)}, depth_limit=1))
    unfinished = piece.path(folder).with_suffix(".part")
    ak.to_parquet(ak.concatenate(kept), unfinished)
    unfinished.rename(piece.path(folder))


def simulate(folder, workers=2):
    """Fill `folder`. A rerun makes only what is missing."""
    folder.mkdir(parents=True, exist_ok=True)
    wanted = pieces()
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        jobs = pool.map(make, wanted, wanted.values(), itertools.repeat(folder))
        list(tqdm(jobs, "simulating", len(wanted)))
