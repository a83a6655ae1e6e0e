"""Print the D0 chain's physics figures in docs/performance.md.

FLAVTAG_REFERENCE_DATA=FOLDER python benchmarks/hadron.py
"""

import itertools
import os
import warnings
from pathlib import Path

import awkward as ak
import numpy as np
from acts_event import count_matches, read_acts_event

import flavtag
from flavtag.tagging import efficiency_table, fit_resolution_functions, papers, roc

CHAIN = flavtag.D0()


def flat(array):
    return ak.to_numpy(ak.flatten(array, axis=None))


def jlip_uniformity(events):
    """Functions are fitted to one half of the events, and tried on the other."""
    origin, shipped = events.tracks.true_origin, flavtag.load_tagger("mva-bl")
    prompt = ak.with_field(events, events.tracks[(origin == 0) | (origin == 4)], "tracks")
    samples = {"prompt tracks": prompt, "all tracks": events}
    samples = {name: flavtag.reconstruct(each, CHAIN) for name, each in samples.items()}
    taggers = {"shipped": shipped}
    for name, reco in samples.items():
        taggers[f"fitted to {name}"] = shipped.with_resolution(fit_resolution_functions(reco[::2]))
    print("Light jets with JLIP below 0.1 and 0.01, by resolution functions and the jets' tracks")
    for (label, tagger), (name, reco) in itertools.product(taggers.items(), samples.items()):
        jets = flavtag.tag(reco[1::2], tagger).jets
        jlip = flat(jets.scores.jlip[jets.taggable & (jets.true_flavor == 0)])
        shares = [np.mean(jlip < cut) for cut in (0.1, 0.01)]
        cells = [f"{share:.4f} +- {np.sqrt(share / len(jlip)):.4f} |" for share in shares]
        print(f"| {label} | {name} |", *cells)


def compare_taggers(tagged):
    evaluation, scores = flavtag.evaluate(tagged), tagged.jets.scores
    jets = evaluation.select((evaluation.pt > 30) & (evaluation.abs_eta < 1.1)).unweighted()
    print(
        f"{jets.of_flavor('b').sum()} b and {jets.of_flavor('light').sum()} light jets, unweighted"
    )
    names = ("prob_b", "nn", *(name for name in scores.fields if name.startswith("forest")))
    print(efficiency_table(jets, {n: scores[n] for n in names} | {"jlip": -scores.jlip}, 0.01))
    print(papers.operating_point_table(evaluation))


def delphes(reference):
    events = flavtag.read(reference / "delphes/cms_ttbar.root", b_field=3.8)
    for chain in (CHAIN, flavtag.D0(stored_jets=True)):
        jets = ak.flatten(flavtag.tag(flavtag.reconstruct(events, chain), "mva-bl").jets)
        jets, rng = jets[(jets.pt > 30) & (abs(jets.eta) < 2.4)], np.random.default_rng(0)
        for name, scores in (("MVA_bl", flat(jets.prob_b)), ("JLIP", -flat(jets.scores.jlip))):
            b, light = (scores[flat(jets.true_flavor) == flavor] for flavor in (5, 0))
            toys = [
                roc(rng.choice(b, len(b)), rng.choice(light, len(light))).area() for _ in range(500)
            ]
            print(
                f"cms_ttbar, stored_jets={chain.stored_jets}, {len(b)} b, {len(light)} light:"
                f" {name} AUC {roc(b, light).area():.3f} +- {np.std(toys):.3f}"
            )


def physics(reference):
    delphes(reference)
    events, stored = read_acts_event(reference / "public/acts")
    (found,) = flavtag.vertexing.find_collisions(events.tracks, events.beamspot)
    heights = np.array([found.primary.z, *found.pileup.z])
    print(f"ACTS: {len(heights)} found, {count_matches(heights, stored)} of {len(stored)} matched")

    events = flavtag.simulate("pp-ttbar", 4000, seed=21)
    for label, beamspot in (("with", events.beamspot), ("without", None)):
        primary = flavtag.vertexing.find_collisions(events.tracks, beamspot).primary
        right = ak.mean(abs(primary.z - events.true_pv.z) < 0.3)
        print(f"ttbar at pile-up 20, {label} the beam spot: the hard vertex in {right:.2%}")

    events = flavtag.simulate("ppbar-dijet", 40_000, seed=22)
    jlip_uniformity(events)
    reco = flavtag.reconstruct(flavtag.simulate("ppbar-heavy", 60_000, seed=23), CHAIN)
    compare_taggers(flavtag.tag(reco, "mva-bl"))


if __name__ == "__main__":
    warnings.simplefilter("ignore", flavtag.errors.DataQualityWarning)
    physics(Path(os.environ["FLAVTAG_REFERENCE_DATA"]))
