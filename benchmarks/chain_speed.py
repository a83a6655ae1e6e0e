"""The chains' targets: beside FastJet and ACTS, on one event, and the detector beside Pythia."""

import tempfile
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
import peers
from acts_event import read_acts_event
from samples import PILEUP, SAMPLES, Z, repeated, simulated
from timing import Row, Target, best_times, reference_data

import flavtag
from flavtag.simulation import DETECTORS, PROCESSES
from flavtag.simulation.generator import Generator, generator_record
from flavtag.simulation.response import detect

# The process, its name, and the most that a job may cost in units of FastJet: `reconstruct` alone,
# and with each tagger.
_LCFIPLUS_LIMITS = (
    ("zbb", "Z to bb", {None: 4.0, "lcfiplus": 6.0, "network": 7.0}),
    ("zuds", "Z to uds", {None: 1.0, "lcfiplus": 2.5}),
    ("ttbar", "tt at 500 GeV", {None: 2.5, "lcfiplus": 3.5}),
)


def _chain(events, chain, tagger, **options):
    reco = flavtag.reconstruct(events, chain, **options)
    return flavtag.tag(reco, tagger) if tagger else reco


def _beside(peer, peer_job, jobs, sample, size):
    """A row and a target for each job, which comes with its limit."""
    times = best_times({peer: peer_job} | {name: job for name, (job, _) in jobs.items()}, 3, 8.0)
    for name, (_, limit) in jobs.items():
        yield Row(name, sample, size, times[name], None, peer, times[peer])
        yield Target(f"{name}, {sample}", times[name] / times[peer], limit, f"x {peer}")


def _lcfiplus(plan):
    size, shipped = plan.pick(40, 20_000), (None, *Z.taggers(plan))
    for process, sample, limits in _LCFIPLUS_LIMITS:
        events, n_jets = repeated(simulated(plan, process), size), PROCESSES[process].n_jets
        chain, jobs = flavtag.LCFIPlus(n_jets=n_jets), {}
        for tagger in filter(limits.__contains__, shipped):
            name = f"reconstruct and tag with {tagger}" if tagger else "reconstruct"
            jobs[name] = partial(_chain, events, chain, tagger), limits[tagger]
            _chain(events[:5], chain, tagger)
        durham = peers.fastjet_exclusive(peers.fastjet_particles(events), n_jets)
        yield from _beside("FastJet Durham", durham, jobs, sample, size)


def _network(plan):
    if "network" in Z.taggers(plan):
        reco = flavtag.reconstruct(Z.events(plan, plan.pick(40, 10_000)), Z.chain)
        seconds = best_times({0: partial(flavtag.tag, reco, "network")}, 3)[0]
        per_jet = 1e6 * seconds / ak.sum(ak.num(reco.jets))
        yield Target("network on a Z-pole jet, with its inputs", float(per_jet), 30, "us")


def _d0(plan):
    for process, sample, size in (
        ("ppbar-dijet", "ppbar dijets", 3000),
        ("pp-ttbar", PILEUP.name, 500),
    ):
        events = repeated(simulated(plan, process), plan.pick(10, size))
        anti_kt = peers.fastjet_anti_kt(peers.fastjet_particles(events))
        job = partial(_chain, events, flavtag.D0(), "mva-bl", jets=anti_kt())
        jobs = {"Tracks and given jets to mva-bl": (job, 3.0)}
        yield from _beside("FastJet anti-kt", anti_kt, jobs, sample, len(events))


def _one_event(plan):
    for sample in SAMPLES:
        events = sample.events(plan, 21)

        def job(k, events=events, chain=sample.chain):
            flavtag.tag(flavtag.reconstruct(events[k : k + 1], chain))

        times = best_times({k: partial(job, k) for k in range(len(events))}, 2)
        name = f"One warm event through reconstruct and tag, {sample.name}"
        yield Target(name, 1e3 * np.median(list(times.values())), 30, "ms")


def _simulation(plan):
    for process, size in (("zbb", 1000), ("6b1000", 200)):
        generator, size = Generator(*PROCESSES[process][:2], 1), plan.pick(10, size)
        batch, rng = generator.batch(size), np.random.default_rng(1)

        def job(batch=batch, rng=rng):
            detect(*generator_record(batch), DETECTORS["ild"], rng)

        jobs = {"simulate, the detector": (job, 1.0)}
        yield from _beside("Pythia", partial(generator.batch, size), jobs, process, size)


def measure(plan):
    for part in (_one_event, _lcfiplus, _network, _d0, _simulation):
        yield from part(plan)


def measure_acts(plan):
    folder, size = reference_data() / "public/acts", plan.pick(3, 50)
    event, find = read_acts_event(folder)[0], flavtag.vertexing.find_collisions
    copies = repeated(event, size)
    with tempfile.TemporaryDirectory() as scratch:
        jobs = peers.acts_jobs(folder, Path(scratch), size)
        jobs["in one call"] = lambda: find(copies.tracks, copies.beamspot)
        jobs["in a call each"] = lambda: [find(event.tracks, event.beamspot) for _ in range(size)]
        times = best_times(jobs, 3)
    theirs = times.pop("ACTS") - times.pop("ACTS, reading only")
    for how, ours in times.items():
        name = f"find_collisions, events {how}"
        yield Row(name, "ACTS's test event", size, ours, None, "ACTS", theirs)
        yield Target(name, theirs / ours, 5, "x as fast as ACTS", at_least=True)
