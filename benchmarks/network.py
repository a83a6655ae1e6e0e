"""Print the figures in docs/network.md: the network beside the papers' taggers, on the same jets.

FLAVTAG_REFERENCE_DATA=FOLDER python benchmarks/network.py [SECTION ...]

`--rival FILE` joins the shipped `lcfiplus`. If the file is missing, it is trained on every second
detector of the network's mixture. That and `deciles` simulate what the folder `--mixture` lacks.
"""

import argparse
import dataclasses
import warnings
from pathlib import Path

import awkward as ak
import numpy as np
from timing import reference_data

import flavtag
from flavtag.chains import mixtures, recipes
from flavtag.simulation import DETECTORS, PROCESSES
from flavtag.tagging import roc
from flavtag.tagging.samples import N_FOLDS
from flavtag.truth import FLAVORS, GLUON, TAU

Z_DECAYS = ("zbb", "zcc", "zuds")
PAPER_BEAMSPOT = (639e-6, 5.7e-6, 91.3e-3)
# Signal, efficiency and background, with b, c and light as 0, 1 and 2.
POINTS = [
    (s, e, b) for s, e in ((0, 0.8), (0, 0.9), (1, 0.5), (1, 0.8)) for b in range(3) if b != s
]
# Of the C++ LCFIPlus's 49 variables in xgboost, on 31,000 jets of the reference detector.
CPP_RATES = np.array([4.65, 0.63, 18.3, 2.38, 4.97, 0.93, 20.7, 16.2]) / 100
CPP_JETS_EACH = 31_000 / 3
N_TOYS = 200


def flat(array):
    return ak.to_numpy(ak.flatten(array, axis=None))


@dataclasses.dataclass
class Scored:
    """Jets with the scores of several taggers."""

    classes: np.ndarray
    samples: np.ndarray
    events: np.ndarray
    scores: dict

    @classmethod
    def of(cls, samples, taggers, select=None):
        classes, events, scores = [], [], {name: [] for name in taggers}
        for number, reco in enumerate(samples):
            chosen = flat(select(reco.jets)) if select else slice(None)
            flavors = flat(reco.jets.true_flavor)[chosen]
            classes.append(np.select([flavors == 5, flavors == 4], [0, 1], 2))
            events.append(number * 10**7 + np.repeat(range(len(reco)), ak.num(reco.jets))[chosen])
            for name, tagger in taggers.items():
                jets = flavtag.tag(reco, tagger).jets
                fields = [f"prob_{f}" for f in FLAVORS if f"prob_{f}" in jets.fields]
                scores[name].append(np.stack([flat(jets[f])[chosen] for f in fields], axis=1))
        samples = np.repeat(range(len(events)), list(map(len, events)))
        events = np.unique(np.concatenate(events), return_inverse=True)[1]
        return cls(
            np.concatenate(classes),
            samples,
            events,
            {k: np.concatenate(v) for k, v in scores.items()},
        )

    def by_sample(self):
        """The same jets, labelled by their process. The samples are b, c and light in turn."""
        return dataclasses.replace(self, classes=self.samples % 3)

    def toys(self, measure):
        """A figure, and its values with whole events resampled, so that the cuts vary too."""
        rng, n_events = np.random.default_rng(0), self.events.max() + 1
        toys = [measure(rng.exponential(size=n_events)[self.events]) for _ in range(N_TOYS)]
        return np.array(measure(np.ones(len(self.events)))), np.array(toys)

    def mistags(self, name, points=POINTS):
        """A function of the weights. A rate counts as at least one jet, which understates gains."""
        orders = [np.argsort(-column) for column in self.scores[name].T[:2]]

        def measure(weights):
            rates = []
            for signal, efficiency, background in points:
                classes, ordered = self.classes[orders[signal]], weights[orders[signal]]
                passed = np.cumsum(ordered * (classes == signal))
                last = np.searchsorted(passed, efficiency * passed[-1])
                others = ordered * (classes == background)
                rates.append((others[: last + 1].sum() or weights[0]) / others.sum())
            return rates

        return measure

    def area(self, name, backgrounds=(1, 2)):
        score, is_b = self.scores[name][:, 0], self.classes == 0
        others = np.isin(self.classes, backgrounds)
        return lambda w: roc(score[is_b], score[others], w[is_b], w[others]).area()


def row(label, values, toys, last=""):
    errors = values * np.log(toys).std(axis=0)
    cells = (f"{v:.3g} ± {e:.2g}" for v, e in zip(values, errors, strict=True))
    print(f"| {label} |", " | ".join(cells), f"| {last} |" if last else "|")


def print_gain(label, theirs, ours):
    ratios, toys = theirs[0] / ours[0], theirs[1] / ours[1]
    gain, error = np.exp(np.log(ratios).mean()), np.log(toys).mean(axis=1).std()
    row(f"ratio, {label}", ratios, toys, last=f"gain {gain:.2f} ± {gain * error:.2f}")


def compare(label, scored):
    print(f"\n{label}: {np.bincount(scored.classes)} b, c and light jets; mistags in %")
    found = {name: scored.toys(scored.mistags(name)) for name in scored.scores}
    for name, (rates, toys) in found.items():
        row(name, 100 * rates, 100 * toys)
    for name in list(found)[1:]:
        print_gain(name, found[name], found["network"])
    return found["network"]


def compare_both_ways(label, scored):
    compare(f"{label}, labelled by hadrons", scored)
    compare(f"{label}, labelled by sample", scored.by_sample())


def compare_areas(label, scored, backgrounds=(1, 2)):
    found = {name: scored.toys(scored.area(name, backgrounds)) for name in scored.scores}
    print(f"\n{label}: {np.bincount(scored.classes)} b, c and light jets")
    for name, (area, toys) in found.items():
        lead, spread = found["network"][0] - area, (found["network"][1] - toys).std()
        print(f"  {name}: AUC {area:.4f} ± {toys.std():.4f}, behind by {lead:.4f} ± {spread:.4f}")


def simulated(processes, n_jets, first_seed, **options):
    for seed, process in enumerate(processes, first_seed):
        count = PROCESSES[process].n_jets
        size = -(-n_jets // len(processes) // count)
        events = flavtag.simulate(process, size, seed=seed, **options)
        yield flavtag.reconstruct(events, flavtag.LCFIPlus(n_jets=count))


def reference(taggers, _):
    chain, folder = flavtag.LCFIPlus(n_jets=2), reference_data() / "lcfiplus"
    files = [flavtag.read(folder / f"{n}_input.parquet", beamspot=PAPER_BEAMSPOT) for n in Z_DECAYS]
    scored = Scored.of(
        [flavtag.reconstruct(events, chain) for events in files], taggers
    ).by_sample()
    ours = compare("Reference samples, labelled by sample", scored)
    toys = np.random.default_rng(1).poisson(CPP_RATES * CPP_JETS_EACH, (N_TOYS, 8)) / CPP_JETS_EACH
    print_gain("the C++ variables", (CPP_RATES, toys), ours)


def simulation(taggers, options):
    size = round(200_000 * options.scale)
    compare_both_ways("Z, ild", Scored.of(simulated(Z_DECAYS, size, 7100), taggers))
    six_jets = [f"6{flavor}{energy}" for energy in (500, 1000) for flavor in ("b", "c", "uds")]
    compare_both_ways("Six jets, ild", Scored.of(simulated(six_jets, size, 7200), taggers))


def robustness(taggers, options):
    tails = {"tail_fraction": 0.02, "tail_width": 5.0, "far_tail_share": 0.0}
    real = {"fake_fraction": 0.005, "interaction_rate": 0.25, "overlay": 1.0}
    for number, (label, changes) in enumerate(
        (
            ("2% of tracks five times wider", tails),
            ("errors understated by 20%", {"error_scale": 1 / 0.8}),
            ("fake tracks, interactions and overlay", real),
        )
    ):
        detector = dataclasses.replace(DETECTORS["ild"], **changes)
        samples = simulated(
            Z_DECAYS, round(60_000 * options.scale), 7300 + 10 * number, detector=detector
        )
        compare_both_ways(f"Z, {label}", Scored.of(samples, taggers))


def outside(taggers, _):
    folder, chain = reference_data(), flavtag.LCFIPlus(n_jets=2)
    files = [flavtag.read(folder / f"delphes/idea_{name}.root") for name in Z_DECAYS]
    idea = Scored.of([flavtag.reconstruct(events, chain) for events in files], taggers).by_sample()
    compare("Delphes IDEA, labelled by sample", idea)
    compare_areas("Delphes IDEA, b against the rest", idea)

    events = flavtag.read(folder / "public/edm4hep/test_FCC_Winter2023.root")
    reco = flavtag.reconstruct(events, flavtag.LCFIPlus(n_jets=2, remove_isolated=True))
    higgs = Scored.of([reco], taggers)
    print(f"\nFCC Winter2023: {np.bincount(higgs.classes)} jets. It has hardly any but b jets.")
    for name, scores in higgs.scores.items():
        b, of_c = scores[higgs.classes == 0, 0], idea.scores[name][idea.classes == 1, 0]
        for label, cut in (("0.5", 0.5), ("that of 5% c in Delphes IDEA", np.quantile(of_c, 0.95))):
            share = np.mean(b > cut)
            error = np.sqrt(share * (1 - share) / len(b))
            print(f"  {name}: {100 * share:.1f} ± {100 * error:.1f}% of b jets above {label}")

    path = folder / "public/lcio/DST01-06_first10.slcio"
    events = flavtag.read(path, collections={"jets": "Durham_6Jets"})
    reco = flavtag.reconstruct(events, flavtag.LCFIPlus(n_jets=6))
    compare_areas("ILD full simulation, our jets", Scored.of([reco], taggers))
    reco = flavtag.reconstruct(events, flavtag.LCFIPlus(), jets=events.stored.jets)
    scored = Scored.of([reco], taggers)
    scored.scores["LCFIVertex"] = flat(events.stored.jets.LCFIFlavourTag_BTag)[:, np.newaxis]
    compare_areas("ILD full simulation, the file's jets", scored)


def partons(taggers, options):
    jets = [
        ak.flatten(flavtag.tag(reco, taggers["network"]).jets)
        for reco in simulated(("hss", "hgg", "htautau"), round(24_000 * options.scale), 7400)
    ]
    quarks, gluons, taus = (each[each.true_flavor == 0] for each in jets)
    print("\nHiggs decays at 240 GeV, ild; light jets only")
    for name, signal, code in (("gluon", gluons, GLUON), ("tau", taus, TAU)):
        curve = roc(signal[signal.true_parton == code][f"prob_{name}"], quarks[f"prob_{name}"])
        rate, low, high = (100 * float(value) for value in curve.mistag_at(0.8))
        print(f"  {name} against s: AUC {curve.area():.4f}")
        print(f"    mistag at 80%: {rate:.2f}% ({low:.2f}-{high:.2f})")


def hadron(taggers, options):
    taggers = {"network": taggers["network, d0"], "mva-bl": "mva-bl"}
    tight = flavtag.load_tagger("mva-bl").operating_points["Tight"]
    for process, size, max_eta in (("ppbar-heavy", 30_000, 1.1), ("pp-ttbar", 3_000, 2.4)):
        chunks = flavtag.simulation.simulate_chunks(process, round(size * options.scale), seed=7500)
        scored = Scored.of(
            (flavtag.reconstruct(events, flavtag.D0()) for events in chunks),
            taggers,
            select=lambda j, eta=max_eta: j.taggable & (j.pt > 20) & (abs(j.eta) < eta),
        )
        efficiency = np.mean(scored.scores["mva-bl"][scored.classes == 0, 0] >= tight)
        print(f"\n{process}: {np.bincount(scored.classes)} jets; Tight keeps {efficiency:.1%} of b")
        points = [(0, efficiency, 2), (0, efficiency, 1)]
        found = {name: scored.toys(scored.mistags(name, points)) for name in taggers}
        for name, (rates, toys) in found.items():
            row(f"{name}: light and c, %", 100 * rates, 100 * toys)
        row("ratio", *(a / b for a, b in zip(found["mva-bl"], found["network"], strict=True)))


def cms(taggers, _):
    taggers = {"network": taggers["network, d0"], "mva-bl": "mva-bl"}
    events = flavtag.read(reference_data() / "delphes/cms_ttbar.root", b_field=3.8)
    for stored in (False, True):
        reco = flavtag.reconstruct(events, flavtag.D0(stored_jets=stored))
        scored = Scored.of([reco], taggers, select=lambda j: (j.pt > 30) & (abs(j.eta) < 2.4))
        compare_areas(f"Delphes CMS, stored_jets={stored}, b against light", scored, (2,))


def mixture_chunks(samples, folder):
    recipes.simulate_all(samples, folder, 2, lambda *_: None)
    return recipes.Reconstructed(samples, folder, lambda *_: None)


def held_out(chunks):
    """The events that a training on these chunks did not learn from."""
    n_events = 0
    for events in chunks:
        yield events[(N_FOLDS - 1 - n_events) % N_FOLDS :: N_FOLDS]
        n_events += len(events)


def deciles(taggers, options):
    """With the flavours counting equally, as in the training."""
    for name, mixture in (
        ("network, d0", mixtures.hadron_network_mixture),
        ("network", mixtures.lepton_network_mixture),
    ):
        chunks = held_out(mixture_chunks(mixture(1.0), options.mixture))
        scored = Scored.of(chunks, {name: taggers[name]}, select=lambda jets: jets.taggable)
        weights = 1 / np.bincount(scored.classes)[scored.classes]
        print(f"\n{name}: {len(weights)} jets; the largest gap between probability and true share")
        for number, (flavor, score) in enumerate(zip(FLAVORS, scored.scores[name].T, strict=True)):
            for label, edges in (
                ("tenths of the range", np.linspace(0, 1, 11)),
                ("tenths of the jets", np.quantile(score, np.linspace(0, 1, 11))),
            ):
                bins = np.searchsorted(edges[1:-1], score)
                misses, totals = (
                    weights * (score - (scored.classes == number)),
                    np.bincount(bins, weights),
                )
                gaps, errors = np.bincount(bins, misses), np.sqrt(np.bincount(bins, misses**2))
                worst = np.argmax(abs(gaps / totals))
                gap, error = gaps[worst] / totals[worst], errors[worst] / totals[worst]
                print(f"  {flavor}, {label}: {gap:+.4f} ± {error:.4f}")


def rival(path, mixture):
    if not path.exists():
        samples = mixtures.lepton_network_mixture(1.0)
        chosen = list(dict.fromkeys(sample.detector for sample in samples))[::2]
        chunks = mixture_chunks([each for each in samples if each.detector in chosen], mixture)
        flavtag.train(chunks, "lcfiplus").save(path)
    return flavtag.load_tagger(path)


FOR_LEPTONS = (reference, simulation, robustness, outside, partons)
SECTIONS = {section.__name__: section for section in (*FOR_LEPTONS, hadron, cms, deciles)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--network", default="network", help="a file, in place of the shipped one")
    parser.add_argument("--d0-network", default="network", help="the same for the D0 chain")
    parser.add_argument("--rival", type=Path)
    parser.add_argument("--mixture", type=Path, default="mixture")
    parser.add_argument("--scale", type=float, default=1.0, help="of the simulated samples")
    arguments = parser.parse_args()
    leptons = {"network": arguments.network, "lcfiplus": "lcfiplus"}
    if arguments.rival:
        leptons["lcfiplus, same mixture"] = rival(arguments.rival, arguments.mixture)
    both = {"network": arguments.network, "network, d0": arguments.d0_network}
    print("Points: 80% b: c, light; 90% b: c, light; 50% c: b, light; 80% c: b, light")
    for section in map(SECTIONS.get, arguments.sections or SECTIONS):
        section(leptons if section in FOR_LEPTONS else both, arguments)


if __name__ == "__main__":
    warnings.simplefilter("ignore", flavtag.errors.DataQualityWarning)
    main()
