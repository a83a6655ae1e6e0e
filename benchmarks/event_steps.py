"""Every public step, tagger, reader and writer from Python, on one sample at each size."""

import tempfile
from functools import partial
from pathlib import Path

import awkward as ak
import peers
import uproot
from fastjet import JetDefinition, kt_algorithm
from samples import PILEUP, SIX_JETS, Z
from timing import costs_of, timed_row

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
    """A job and its peer, by name."""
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
    kinds, patience = sample.taggers(plan), float("inf") if plan.full else _PATIENCE
    with tempfile.TemporaryDirectory() as folder:
        for job, _ in _steps(sample, sample.events(plan, 5), kinds, Path(folder)).values():
            job()  # loads its kernels
        for size in plan.sizes:
            events = sample.events(plan, min(size, sample.chunk))
            steps, n_chunks = _steps(sample, events, kinds, Path(folder)), size // len(events)
            # Whoever goes first pays for new memory, so large jobs take the better of two turns.
            turns = {"repeats": 2, "patience": float("inf")} if size > 1000 else {}
            for name, (job, peer) in steps.items():
                row = timed_row(name, sample.name, len(events), job, peer, **turns)
                yield _streamed(row, job, n_chunks, patience) if n_chunks > 1 else row


measure_z = partial(_measure, Z)
measure_six_jets = partial(_measure, SIX_JETS)
measure_pileup = partial(_measure, PILEUP)
