"""Remake the files in this folder that notebooks 01 to 05 read. See README.md.

python data/remake.py [NAME ...] [--samples FOLDER]
"""

import argparse
import dataclasses
import tempfile
import warnings
from pathlib import Path

import awkward as ak
import numpy as np

import flavtag
from flavtag.simulation import PROCESSES, simulate_chunks
from flavtag.tagging.mva.names import FORESTS, SVT_SETS
from flavtag.truth import FLAVORS

HERE = Path(__file__).parent
# For each final state: its b, c and light process, and the events of each to train and to test on.
FINAL_STATES = {
    91: (("zbb", "zcc", "zuds"), 25_000, 25_000),
    500: (("6b500", "6c500", "6uds500"), 8_000, 6_000),
    1000: (("6b1000", "6c1000", "6uds1000"), 8_000, 6_000),
}
TRAINING_SEED, TEST_SEED = 2000, 3000  # and one more for each next flavour
PLAIN_DURHAM = flavtag.LCFIPlus(n_jets=6).updated({"jets": {"seeds": False}})


@dataclasses.dataclass
class Samples:
    """Simulated events, kept in a folder so that each is made once."""

    folder: Path

    def events(self, process, n_events, seed, data=False):
        path = self.folder / f"{process}_{n_events}_{seed}_{data}.parquet"
        if not path.exists():
            flavtag.write(simulate_chunks(process, n_events, seed=seed, data=data), path)
        return flavtag.iterate(path)

    def reconstructed(self, process, n_events, seed, chain=None, data=False):
        chain = chain or flavtag.LCFIPlus(n_jets=PROCESSES[process].n_jets)
        return (flavtag.reconstruct(e, chain) for e in self.events(process, n_events, seed, data))

    def tagger_for(self, energy, chain=None):
        """Trained as in the LCFIPlus paper: on one final state, labelled by sample."""
        processes, n_events, _ = FINAL_STATES[energy]
        chunks = [
            ak.with_field(reco, flavor, ("jets", "true_flavor"))
            for k, (process, flavor) in enumerate(zip(processes, FLAVORS.values(), strict=True))
            for reco in self.reconstructed(process, n_events, TRAINING_SEED + energy + k, chain)
        ]
        return flavtag.train(chunks)


def column(values):
    return ak.to_numpy(ak.flatten(values, axis=None))


def probability(values):
    """Rounded to 1/64 in its logit, which keeps both tails and packs into about a byte."""
    p = column(values).astype(float).clip(0.0, 1.0)
    with np.errstate(divide="ignore", over="ignore"):
        logit = np.round(64 * np.log(p / (1 - p))) / 64
        return (1 / (1 + np.exp(-logit))).astype(np.float32)


def stepped(values, step):
    """The middle of each value's step, so that cuts at whole steps select the same jets."""
    return ((np.floor(column(values) / step) + 0.5) * step).astype(np.float32)


def write_table(parts, path):
    table = ak.concatenate([ak.Array(part) for part in parts])
    options = {"compression": "zstd", "compression_level": 19, "parquet_dictionary_encoding": True}
    ak.to_parquet(table, path, extensionarray=False, **options)


def z_pole_events(samples, path):
    size, processes = 1000, FINAL_STATES[91][0]
    parts = [next(samples.events(name, size, seed)) for seed, name in enumerate(processes, 101)]
    events = ak.concatenate(parts)[np.arange(3 * size).reshape(3, -1).T.ravel()]
    events.attrs["flavtag"] = {"source": {"format": "simulation", "process": list(processes)}}
    flavtag.write(ak.with_field(events, np.arange(3 * size), "event"), path)


def six_jet_events(samples, path):
    flavtag.write(samples.events("6b500", 400, 111), path)


def lcfiplus_jets(samples, path):
    parts = []
    for energy, (processes, _, n_events) in FINAL_STATES.items():
        own = samples.tagger_for(energy)
        for k, (process, flavor) in enumerate(zip(processes, FLAVORS.values(), strict=True)):
            for reco in samples.reconstructed(process, n_events, TEST_SEED + energy + k):
                jets, retrained = flavtag.tag(reco, "lcfiplus").jets, flavtag.tag(reco, own).jets
                size = ak.sum(ak.num(jets))
                parts.append(
                    {
                        "sqrt_s": np.full(size, energy, np.int16),
                        "sample_flavor": np.full(size, flavor, np.int8),
                        "true_flavor": column(jets.true_flavor),
                        "category": column(jets.category),
                        "energy": stepped(jets.energy, 5.0),
                        "abs_cos_theta": stepped(abs(jets.costheta), 0.05),
                        **{f"prob_{f}": probability(jets[f"prob_{f}"]) for f in "bc"},
                        **{f"retrained_{f}": probability(retrained[f"prob_{f}"]) for f in "bc"},
                    }
                )
    write_table(parts, path)


def seed_gain(samples, path):
    parts = []
    for seeded, chain in ((True, None), (False, PLAIN_DURHAM)):
        tagger = samples.tagger_for(500, chain)
        for process, n_events, seed in (("6b500", 6_000, TEST_SEED + 500), ("ttbar", 15_000, 121)):
            for reco in samples.reconstructed(process, n_events, seed, chain):
                jets = flavtag.tag(reco, tagger).jets
                scores = ak.sort(ak.fill_none(ak.pad_none(jets.prob_b, 6), 0.0), ascending=False)
                parts.append(
                    {
                        "seeded": np.full(len(jets), seeded),
                        "is_six_b": np.full(len(jets), process == "6b500"),
                        "n_b_jets": column(ak.sum(jets.true_flavor == 5, axis=1)).astype(np.int8),
                        **{f"prob_b{k + 1}": probability(scores[:, k]) for k in range(6)},
                    }
                )
    write_table(parts, path)


def z_data_and_simulation(samples, path):
    parts = []
    for is_data, n_events, seed in ((True, 10_000, 131), (False, 40_000, 132)):
        for reco in samples.reconstructed("zqq", n_events, seed, data=is_data):
            jets = flavtag.tag(reco, "lcfiplus").jets
            flavors = column(jets.true_flavor)
            parts.append(
                {
                    "is_data": np.full(len(flavors), is_data),
                    "true_flavor": np.full_like(flavors, -1) if is_data else flavors,
                    "prob_b": probability(jets.prob_b),
                    "trk2d0sig": stepped(jets.features.trk2d0sig, 0.5).clip(-100, 100),
                }
            )
    write_table(parts, path)


def d0_jets(samples, path):
    parts = []
    for reco in samples.reconstructed("ppbar-heavy", 70_000, 141, flavtag.D0()):
        jets = flavtag.tag(reco, "mva-bl").jets
        jets = jets[(jets.pt > 20) & (abs(jets.eta) < 2.5)]
        weights = column(ak.broadcast_arrays(reco.weight, jets.pt)[0])
        scores = ("prob_b", "nn", "jlip", *(f"forest_{name}" for name in FORESTS))
        parts.append(
            {
                "true_flavor": column(jets.true_flavor),
                "taggable": column(jets.taggable),
                "weight": np.exp2(np.round(32 * np.log2(weights)) / 32).astype(np.float32),
                "pt": stepped(jets.pt, 1.0),
                "eta": stepped(jets.eta, 0.05),
                **{name: probability(jets.scores[name]) for name in scores},
                "negative_prob_b": probability(jets.negative.prob_b),
                **{name: column(jets.scores[name]) for name in ("csip", "csip_tagged")},
                **{f"has_{name}": column(jets.scores[name] > 0) for name in SVT_SETS},
            }
        )
    write_table(parts, path)


MAKERS = {
    make.__name__: make
    for make in (
        *(z_pole_events, six_jet_events, z_data_and_simulation),
        *(lcfiplus_jets, seed_gain, d0_jets),
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MAKERS)}")
    parser.add_argument("--samples", type=Path, help="a folder that keeps the simulated events")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(MAKERS):
        parser.error(f"unknown name {', '.join(unknown)}: use {', '.join(MAKERS)}")
    warnings.simplefilter("ignore", flavtag.errors.DataQualityWarning)
    with tempfile.TemporaryDirectory() as scratch:
        kept = Samples(arguments.samples or Path(scratch))
        kept.folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.names or MAKERS:
            MAKERS[name](kept, HERE / f"{name}.parquet")
            print(f"Wrote {name}.parquet", flush=True)
