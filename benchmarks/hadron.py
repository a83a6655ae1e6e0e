"""Print the D0 chain's figures in docs/performance.md: `physics`, or `speed` beside its peers.

    FLAVTAG_REFERENCE_DATA=FOLDER python benchmarks/hadron.py physics|speed

The comparison with ACTS needs `pip install pyacts`.
"""

import argparse
import itertools
import os
import tempfile
import warnings
from pathlib import Path

import awkward as ak
import fastjet
import numpy as np
from acts_event import B_FIELD, count_matches, read_acts_event
from speed import best_times, fastjet_particles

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
        jets = ak.flatten(flavtag.tag(flavtag.reconstruct(events, chain)).jets)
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
    tagged = flavtag.tag(
        flavtag.reconstruct(flavtag.simulate("ppbar-heavy", 60_000, seed=23), CHAIN)
    )
    compare_taggers(tagged)


def acts_job(folder, scratch, n_events):
    """ACTS's multi-vertex finder on copies of the event, and the same job without the finder."""
    import acts
    import acts.examples as examples

    for event in range(n_events):
        rows = np.genfromtxt(
            folder / "vertexing_event_mu20_tracks.csv", delimiter=",", skip_header=1
        )
        write_acts_tracks(scratch / f"event{event:09d}-tracks.csv", rows)
    quiet = acts.logging.FATAL

    def job(find):
        sequencer = examples.Sequencer(
            events=n_events, numThreads=1, logLevel=quiet, trackFpes=False
        )
        sequencer.addReader(
            examples.CsvTrackParameterReader(
                level=quiet,
                inputDir=str(scratch),
                inputStem="tracks",
                outputTrackParameters="tracks",
                beamspot=[0.0, 0.0, 0.0],
            )
        )
        if find:
            sequencer.addAlgorithm(
                examples.AdaptiveMultiVertexFinderAlgorithm(
                    level=quiet,
                    inputTrackParameters="tracks",
                    outputProtoVertices="proto",
                    outputVertices="vertices",
                    bField=acts.ConstantBField(acts.Vector3(0, 0, B_FIELD * acts.UnitConstants.T)),
                    seedFinder=examples.VertexSeedFinder.GaussianSeeder,
                )
            )
        sequencer.run()

    return {"ACTS": lambda: job(True), "ACTS, reading only": lambda: job(False)}


def write_acts_tracks(path, rows):
    """In the layout that ACTS's reader takes, with q/p in 1/GeV."""
    names, scale = ("d0", "z0", "phi", "theta", "qop"), np.array([1, 1, 1, 1, 1e3])
    cov = np.zeros((len(rows), 6, 6))
    cov[:, *np.triu_indices(6)] = cov[:, *np.triu_indices(6)[::-1]] = rows[:, 6:]
    cov = cov[:, :5, :5] * np.outer(scale, scale)
    columns = {"trackId": np.arange(len(rows))} | dict(
        zip(names, (rows[:, :5] * scale).T, strict=True)
    )
    columns |= {f"var_{name}": cov[:, i, i] for i, name in enumerate(names)}
    columns |= {
        f"cov_{a}{b}": cov[:, i, j]
        for i, a in enumerate(names)
        for j, b in enumerate(names)
        if i != j
    }
    np.savetxt(
        path,
        np.column_stack(list(columns.values())),
        "%.9g",
        ",",
        header=",".join(columns),
        comments="",
    )


def speed(reference):
    for process, size in (("ppbar-dijet", 10_000), ("ppbar-heavy", 10_000), ("pp-ttbar", 1500)):
        events = flavtag.simulate(process, size, seed=779)
        particles, definition = (
            fastjet_particles(events),
            fastjet.JetDefinition(fastjet.antikt_algorithm, 0.5),
        )

        def anti_kt(particles=particles, definition=definition):
            sequence = fastjet.ClusterSequence(particles, definition)
            sequence.constituent_index(min_pt=15)
            return sequence.inclusive_jets(min_pt=15)

        jets = anti_kt()
        times = best_times(
            {
                "FastJet": anti_kt,
                "given jets to MVA_bl": lambda e=events, j=jets: flavtag.tag(
                    flavtag.reconstruct(e, CHAIN, jets=j)
                ),
                "with the cone algorithm": lambda e=events: flavtag.tag(
                    flavtag.reconstruct(e, CHAIN)
                ),
            },
            3,
        )
        print(
            process, f"{ak.mean(ak.num(particles)):.0f} particles, {ak.mean(ak.num(jets)):.1f} jets"
        )
        for name, seconds in times.items():
            print(
                f"  {name:<26}{1e6 * seconds / size:8.0f} us",
                f"{seconds / times['FastJet']:6.2f} x FastJet",
            )

    event, size = read_acts_event(reference / "public/acts")[0], 100
    copies, find = ak.to_packed(event[np.zeros(size, int)]), flavtag.vertexing.find_collisions
    with tempfile.TemporaryDirectory() as scratch:
        jobs = acts_job(reference / "public/acts", Path(scratch), size)
        jobs["in one call"] = lambda: find(copies.tracks, copies.beamspot)
        jobs["in a call each"] = lambda: [find(event.tracks, event.beamspot) for _ in range(size)]
        times = best_times(jobs, 3)
    theirs = times.pop("ACTS") - times.pop("ACTS, reading only")
    print(f"ACTS's multi-vertex finder: {1e6 * theirs / size:.0f} us an event")
    for name, seconds in times.items():
        print(
            f"  ours, {name:<15}{1e6 * seconds / size:7.0f} us",
            f"{theirs / seconds:6.1f} times as fast",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=("physics", "speed"))
    warnings.simplefilter("ignore", flavtag.errors.DataQualityWarning)
    part = {"physics": physics, "speed": speed}[parser.parse_args().part]
    part(Path(os.environ["FLAVTAG_REFERENCE_DATA"]))
