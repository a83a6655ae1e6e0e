"""Time the LCFIPlus chain beside FastJet's Durham clustering, on one core.

    python benchmarks/speed.py [--events 20000] [--steps]

The events are fresh from the simulation. If FLAVTAG_REFERENCE_DATA is set, the reference samples,
repeated to the same size, are timed too. The exit status is 1 if a target is missed.
"""

import argparse
import os
import time
import warnings
from pathlib import Path

import awkward as ak
import fastjet
import numpy as np

import flavtag

PAPER_BEAMSPOT = (639e-6, 5.7e-6, 91.3e-3)
# Process, reference file, jets, and the most that each row may cost in units of FastJet.
SAMPLES = (
    ("zbb", "zbb", 2, 4.0, 6.0),
    ("zuds", "zuds", 2, 1.0, 2.5),
    ("ttbar", "ttbar500", 6, 2.5, 3.5),
)


def best_times(jobs, repeats=5):
    """The least CPU time of each job. They take turns, so that all meet the same machine."""
    times = dict.fromkeys(jobs, np.inf)
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.process_time()
            job()
            times[name] = min(times[name], time.process_time() - start)
    return times


def fastjet_particles(events):
    """The tracks and neutrals, packed in float64."""
    parts = [
        ak.zip({"px": p.px, "py": p.py, "pz": p.pz, "E": p.energy})
        for p in (events.tracks, events.neutrals)
    ]
    return ak.to_packed(ak.values_astype(ak.concatenate(parts, axis=1), np.float64))


def fastjet_durham(events, n_jets):
    """FastJet's clustering, jets and constituent indices."""
    particles = fastjet_particles(events)
    particles = ak.to_packed(particles[ak.num(particles) >= n_jets])
    definition = fastjet.JetDefinition0Param(fastjet.ee_kt_algorithm)

    def job():
        sequence = fastjet.ClusterSequence(particles, definition)
        sequence.exclusive_jets(n_jets=n_jets)
        sequence.exclusive_jets_constituent_index(njets=n_jets)

    return job


def step_jobs(events, n_jets):
    reco = flavtag.reconstruct(events, flavtag.LCFIPlus(n_jets=n_jets))
    tracks, vertexing, jets = events.tracks, flavtag.vertexing, flavtag.jets
    primary = vertexing.find_primary(tracks, events.beamspot)
    found = tracks, reco.primary, reco.vertices
    return {
        "find_primary": lambda: vertexing.find_primary(tracks, events.beamspot),
        "find_primary, no beam spot": lambda: vertexing.find_primary(tracks),
        "find_secondary": lambda: vertexing.find_secondary(tracks, primary),
        "durham": lambda: jets.durham(tracks, events.neutrals, n_jets),
        "durham_with_seeds": lambda: jets.durham_with_seeds(
            tracks, events.neutrals, *found[1:], n_jets
        ),
        "refine_vertices": lambda: vertexing.refine_vertices(*found, reco.jets, reco.v0s),
        "tag": lambda: flavtag.tag(reco),
    }


def measure(label, events, n_jets, limits, steps):
    chain = flavtag.LCFIPlus(n_jets=n_jets)
    jobs = {
        "FastJet": fastjet_durham(events, n_jets),
        "reconstruct": lambda: flavtag.reconstruct(events, chain),
        "reconstruct and tag": lambda: flavtag.tag(flavtag.reconstruct(events, chain)),
    }
    times = best_times(jobs | (step_jobs(events, n_jets) if steps else {}))
    limit_of = dict(zip(list(jobs)[1:], limits, strict=True))
    print(f"\n{label}, {len(events)} events")
    for name, seconds in times.items():
        target = f"  (at most {limit_of[name]})" if name in limit_of else ""
        ratio = seconds / times["FastJet"]
        print(f"  {name:<28}{1e6 * seconds / len(events):8.1f} us{ratio:7.2f} x FastJet{target}")
    return all(times[name] <= limit * times["FastJet"] for name, limit in limit_of.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=20_000)
    parser.add_argument("--steps", action="store_true", help="also time each public step")
    options = parser.parse_args()
    warnings.simplefilter("ignore", flavtag.errors.DataQualityWarning)
    warnings.filterwarnings("ignore", "dcut and exclusive jets")  # FastJet says it of Durham too
    reference, met = os.environ.get("FLAVTAG_REFERENCE_DATA"), []
    for process, file, n_jets, *limits in SAMPLES:
        events = flavtag.simulate(process, options.events, seed=777)
        met.append(measure(f"{process}, simulated", events, n_jets, limits, options.steps))
        if reference:
            path = Path(reference, "lcfiplus", f"{file}_input.parquet")
            events = flavtag.read(path, beamspot=PAPER_BEAMSPOT)
            events = ak.to_packed(events[np.arange(options.events) % len(events)])
            met.append(measure(f"{file}, reference", events, n_jets, limits, options.steps))
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())
