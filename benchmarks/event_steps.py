"""Every public step, tagger, reader and writer from Python, on one sample at each size."""

import tempfile
from functools import partial
from pathlib import Path

import awkward as ak
import peers
import uproot
from fastjet import JetDefinition, kt_algorithm
from samples import PILEUP, SIX_JETS, Z
from timing import Target, costs_of, timed_row

import flavtag
from flavtag import calibration, jets, tagging, vertexing

_PATIENCE = 0.5  # seconds, after which a step gets no further chunk


def _lcfiplus_steps(reco, n_jets):
    tracks, neutrals, particles = reco.tracks, reco.neutrals, peers.fastjet_particles(reco)
    found, both = (tracks, reco.primary, reco.vertices), (tracks, neutrals, n_jets)
    durham = "FastJet Durham", peers.fastjet_exclusive(particles, n_jets)
    kt = "FastJet kt", peers.fastjet_exclusive(particles, n_jets, JetDefinition(kt_algorithm, 1))
    history = jets.merge_history(*both)
    return durham, {
        "find_primary": (partial(vertexing.find_primary, tracks, reco.beamspot), None),
        "find_primary, no beam spot": (partial(vertexing.find_primary, tracks), None),
        "find_secondary": (partial(vertexing.find_secondary, tracks, reco.primary), None),
        "identify_v0s": (partial(vertexing.identify_v0s, *found), None),
        "refine_vertices": (partial(vertexing.refine_vertices, *found, reco.jets, reco.v0s), None),
        "find_isolated": (partial(jets.find_isolated, tracks, neutrals), None),
        "durham": (partial(jets.durham, *both), durham),
        "durham_with_seeds": (
            partial(jets.durham_with_seeds, tracks, neutrals, *found[1:], n_jets),
            None,
        ),
        "kt": (partial(jets.kt, *both), kt),
        "valencia": (partial(jets.valencia, *both), None),
        "cluster_jets, to a y cut": (partial(jets.cluster_jets, *both, y_cut=0.01), None),
        "merge_history": (partial(jets.merge_history, *both), None),
        "clusters_at": (partial(jets.clusters_at, history, n_jets), None),
    }


def _d0_steps(events, reco):
    tracks, particles = reco.tracks, peers.fastjet_particles(reco)
    anti_kt = "FastJet anti-kt", peers.fastjet_anti_kt(particles)
    axes = reco.jets[["px", "py", "pz", "energy"]]
    return anti_kt, {
        "reconstruct, given jets": (
            partial(flavtag.reconstruct, events, flavtag.D0(), jets=axes),
            None,
        ),
        "find_collisions": (partial(vertexing.find_collisions, tracks, reco.beamspot), None),
        "find_v0s": (partial(vertexing.find_v0s, tracks, reco.primary), None),
        "find_jet_vertices": (
            partial(vertexing.find_jet_vertices, tracks, reco.primary, reco.jets),
            None,
        ),
        "midpoint_cone": (partial(jets.midpoint_cone, particles), anti_kt),
    }


def _common_steps(events, tagged):
    tracks, axes = tagged.tracks, tagged.jets[["px", "py", "pz", "energy"]]
    in_jets = flavtag.take(tracks, tagged.jets.tracks)
    bare = ak.zip({"tracks": tracks[["d0", "phi", "omega", "z0", "tan_lambda", "cov"]]}, 1)
    steps = {
        "as_events": partial(flavtag.as_events, bare, b_field=events.b_field[0]),
        "take": lambda: flavtag.take(tracks, tagged.jets.tracks).d0,
        "fit_vertex, on each jet": partial(vertexing.fit_vertex, in_jets),
        "refit_tracks": partial(vertexing.refit_tracks, tracks, tagged.vertices),
        "match_particles": partial(jets.match_particles, axes, tracks, tagged.neutrals),
        "jet_flavors": partial(flavtag.truth.jet_flavors, axes, events.true_hadrons),
        "evaluate": partial(flavtag.evaluate, tagged),
        "training_arrays": partial(tagging.training_arrays, tagged),
        "jet_table": partial(calibration.jet_table, tagged),
        "match_vertices": partial(tagging.match_vertices, tagged),
        "track_destinations": partial(tagging.track_destinations, tagged),
        "decay_residuals": partial(tagging.decay_residuals, tagged),
        "primary_residuals": partial(tagging.primary_residuals, tagged),
        "v0_peak": partial(tagging.v0_peak, tagged),
    }
    if len(events) >= 1000:  # fewer give no widths
        steps["measure_beamspot"] = partial(flavtag.measure_beamspot, events)
    return {name: (job, None) for name, job in steps.items()}


def _file_steps(tagged, folder):
    """In this order, since each reader takes its writer's file."""
    parquet, root = folder / "events.parquet", folder / "events.root"
    plain = partial(ak.to_parquet, tagged, folder / "peer.parquet", compression_level=1)

    def by_uproot():
        with uproot.open(root) as file:
            file["Events"].arrays()

    return {
        "write, Parquet": (partial(flavtag.write, tagged, parquet), ("ak.to_parquet", plain)),
        "read, Parquet": (
            partial(flavtag.read, parquet),
            ("ak.from_parquet", partial(ak.from_parquet, parquet)),
        ),
        "iterate, Parquet": (lambda: sum(map(len, flavtag.iterate(parquet))), None),
        "write, ROOT": (partial(flavtag.write, tagged, root), None),
        "read, ROOT": (partial(flavtag.read, root), ("uproot", by_uproot)),
    }


def _steps(sample, events, kinds, folder):
    """A job and its peer, by name. The first two are the chain and its default tagger."""
    reco = flavtag.reconstruct(events, sample.chain)
    if isinstance(sample.chain, flavtag.D0):
        fastjet, own = _d0_steps(events, reco)
    else:
        fastjet, own = _lcfiplus_steps(reco, sample.chain.n_jets)
    steps = {"reconstruct": (partial(flavtag.reconstruct, events, sample.chain), fastjet)}
    for kind in kinds:
        job = partial(flavtag.tag, reco, kind)
        steps[f"tag, {kind}"] = job, peers.library_calls(job)
    tagged = flavtag.tag(reco, kinds[0])
    return steps | own | _common_steps(events, tagged) | _file_steps(tagged, folder)


def _streamed(row, job, n_chunks, patience):
    """Extend a row of one chunk. The peer's time is scaled from that chunk."""
    rest = costs_of({0: job}, n_chunks - 1, patience)[0] if row.seconds < patience else []
    return row._replace(
        size=row.size * (1 + len(rest)),
        seconds=row.seconds + sum(cost.seconds for cost in rest),
        peer_seconds=row.peer_seconds and row.peer_seconds * (1 + len(rest)),
    )


def _measure(sample, plan):
    kinds, per_event = sample.taggers(plan), dict.fromkeys(plan.sizes, 0.0)
    with tempfile.TemporaryDirectory() as folder:
        for job, _ in _steps(sample, sample.events(plan, 5), kinds, Path(folder)).values():
            job()  # loads its kernels
        for size in plan.sizes:
            events = sample.events(plan, min(size, sample.chunk))
            steps, n_chunks = _steps(sample, events, kinds, Path(folder)), size // len(events)
            for number, (name, (job, peer)) in enumerate(steps.items()):
                is_chain, is_large = number < 2, size > 1000
                turns = {"repeats": 1} if is_large else {"patience": 3.0} if is_chain else {}
                row = timed_row(name, sample.name, len(events), job, peer, **turns)
                if n_chunks > 1:
                    patience = float("inf") if is_chain or plan.full else _PATIENCE
                    row = _streamed(row, job, n_chunks, patience)
                per_event[size] += is_chain * row.seconds / row.size
                yield row
    if {1000, 100_000} <= set(per_event):
        name = f"Time an event at 100,000 events over that at 1,000, {sample.name}"
        yield Target(name, per_event[100_000] / per_event[1000], 1.0, "x")


measure_z = partial(_measure, Z)
measure_six_jets = partial(_measure, SIX_JETS)
measure_pileup = partial(_measure, PILEUP)
