"""Print the physics figures in docs/performance.md.

FLAVTAG_REFERENCE_DATA=FOLDER python benchmarks/physics.py
"""

import dataclasses
import os
import warnings
from pathlib import Path

import awkward as ak
import numpy as np
from scipy.stats import spearmanr

import flavtag
from flavtag.simulation import DETECTORS, PROCESSES
from flavtag.tagging import decay_residuals, papers, roc
from flavtag.tagging.lcfiplus.names import VARIABLES
from flavtag.truth import FLAVORS

PAPER_BEAMSPOT = (639e-6, 5.7e-6, 91.3e-3)
Z_DECAYS = ("zbb", "zcc", "zuds")
UNKNOWN_BEAMSPOT = (np.inf,) * 3


def tagged(events, n_jets=2, **options):
    reco = flavtag.reconstruct(events, flavtag.LCFIPlus(n_jets=n_jets), **options)
    return flavtag.tag(reco, "lcfiplus")


def as_sets(lists):
    return {frozenset(indices) for indices in lists}


def flat(array):
    return ak.to_numpy(ak.flatten(array, axis=None))


def mistags(label, samples):
    """Rates at 80% efficiency, by sample. Resampling events makes the cut's error count too."""

    def rates(chosen):
        values = []
        for signal, name in ((0, "prob_b"), (1, "prob_c")):
            scores = [flat(each[name]) for each in chosen]
            curves = [roc(scores[signal], scores[k]) for k in range(3) if k != signal]
            values += [100 * curve.mistag[curve.index_at(0.8)] for curve in curves]
        return values

    jets, rng = [events.jets[["prob_b", "prob_c"]] for events in samples], np.random.default_rng(0)
    toys = [rates([j[rng.integers(len(j), size=len(j))] for j in jets]) for _ in range(400)]
    cells = zip(rates(jets), *np.percentile(toys, [2.5, 97.5], axis=0), strict=True)
    print(f"| {label} |", *(f"{rate:.2f} ({low:.2f}-{high:.2f}) |" for rate, low, high in cells))


def agreement(ours, theirs):
    for name in ours:
        a, b = ours[name], theirs[name]
        primary = ak.concatenate([a.primary.tracks, a.primary.recovered], axis=1).tolist()
        same = np.mean(
            [set(x) == set(y) for x, y in zip(primary, b.pv.tracks.tolist(), strict=True)]
        )
        pairs = zip(a.vertices.tracks.tolist(), b.sv.tracks.tolist(), strict=True)
        found, total = sum(len(as_sets(x) & as_sets(y)) for x, y in pairs), ak.sum(ak.num(b.sv))
        print(f"{name}: same primary tracks {same:.1%}; {found} of {total} secondary vertices")
    a = ak.concatenate([ak.flatten(events.jets) for events in ours.values()])
    b = ak.concatenate([ak.flatten(events.refined_jets) for events in theirs.values()])
    keys = [
        zip(
            map(set, jets.tracks.tolist()), map(as_sets, jets.vertices.tracks.tolist()), strict=True
        )
        for jets in (a, b)
    ]
    same = np.array([x == y for x, y in zip(*keys, strict=True)])
    print(f"{same.sum()} of {len(same)} jets have the same tracks and vertices. In those:")
    print("variable, share within 1%; where either is not 0, that share and the rank correlation")
    for name, (power, _) in VARIABLES.items():
        if (theirs_name := name + "_jete" * abs(power)) in b.features.fields:
            x, y = (
                flat(a.features[name] * a.energy**power)[same],
                flat(b.features[theirs_name])[same],
            )
            close, filled = np.isclose(abs(x), abs(y), rtol=0.01, atol=0), (x != 0) | (y != 0)
            rank = spearmanr(x[filled], y[filled])[0] if np.ptp(y[filled]) else np.nan
            print(f"  {name:<14}{close.mean():7.1%}{close[filled].mean():7.1%}{rank:7.3f}")


def pulls():
    detector = dataclasses.replace(DETECTORS["ild"], tail_fraction=0.0)
    samples = {"Gaussian simulation": flavtag.simulate("zbb", 10_000, detector=detector, seed=5)}
    samples["reference"] = flavtag.read(REFERENCE / "lcfiplus/zbb_input.parquet")
    for label, events in samples.items():
        found = decay_residuals(events).pulls
        print(
            f"{label}: {len(found)} true b and c vertices, rms pulls {found.std(axis=0).round(3)}"
        )


def main():
    ours, theirs = {}, {}
    for name, n_jets in (*((name, 2) for name in Z_DECAYS), ("ttbar500", 6)):
        events = flavtag.read(REFERENCE / f"lcfiplus/{name}_input.parquet", beamspot=PAPER_BEAMSPOT)
        ours[name] = tagged(events, n_jets)
        theirs[name] = ak.from_parquet(REFERENCE / f"lcfiplus/{name}_lcfiplus.parquet")
    agreement(ours, theirs)
    z_pole = [ours[name] for name in Z_DECAYS]
    labels = zip(z_pole, FLAVORS.values(), strict=True)
    evaluation = flavtag.evaluate(ak.with_field(e, f, ("jets", "true_flavor")) for e, f in labels)
    print(evaluation, papers.mistag_table({"Reference samples": evaluation}), sep="\n\n")
    pulls()

    print("Mistag rates in %, with 95% intervals. At 80% b: c, light. At 80% c: b, light.")
    mistags("Reference samples", z_pole)
    mistags("The same, no beam spot", [tagged(e, beamspot=UNKNOWN_BEAMSPOT) for e in z_pole])
    delphes = [flavtag.read(REFERENCE / f"delphes/idea_{name}.root") for name in Z_DECAYS]
    mistags("Delphes IDEA, no beam spot", [tagged(events) for events in delphes])
    for detector, processes in (
        *((name, Z_DECAYS) for name in ("ild", "cld", "idea")),
        *(("ild", (f"6b{e}", f"6c{e}", f"6uds{e}")) for e in (500, 1000)),
    ):
        n_jets = PROCESSES[processes[0]].n_jets
        samples = [
            flavtag.simulate(name, 20_000 // n_jets, detector=detector, seed=seed)
            for seed, name in enumerate(processes, 11)
        ]
        mistags(f"{detector}, {processes[0]} and its kin", [tagged(e, n_jets) for e in samples])

    events = flavtag.read(REFERENCE / "public/edm4hep/test_FCC_Winter2023.root")
    chain = flavtag.LCFIPlus(n_jets=2, remove_isolated=True)
    jets = flavtag.tag(flavtag.reconstruct(events, chain), "lcfiplus").jets
    mass, share = np.median(flat((jets[:, 0] + jets[:, 1]).mass)), ak.mean(jets.prob_b > 0.5)
    print(f"mumuH: median dijet mass {mass:.1f} GeV, {share:.1%} of jets with prob_b > 0.5")


if __name__ == "__main__":
    REFERENCE = Path(os.environ["FLAVTAG_REFERENCE_DATA"])
    warnings.simplefilter("ignore", flavtag.errors.DataQualityWarning)
    main()
