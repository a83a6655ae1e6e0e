"""Time the worst events that the limits let in, and real ones with more and more pile-up.

Each bad event aims at one step, and is tried in several sizes on both sides of that step's limit.
A row gives the slowest of them, through `reconstruct` and `tag`.
"""

from functools import partial

import awkward as ak
import numpy as np
from timing import Row, Target, best_times

import flavtag
from flavtag.helix import CURVATURE_PER_TESLA
from flavtag.jets import JetSettings
from flavtag.jets.clustering import MAX_CLUSTERED
from flavtag.jets.particles import MAX_PARTICLES
from flavtag.records.tracks import MAX_TRACKS

B_FIELD, BEAMSPOT = 3.5, (0.01, 0.01, 50.0)
ERRORS = np.array([0.01, 6e-4, 3e-7, 0.012, 7e-4])
rng = np.random.default_rng(8)


def momenta(pt, eta, phi):
    return np.stack(np.broadcast_arrays(pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)), 1)


def spray(n, pt=1.0, eta=2.5):
    """Momenta all over the detector."""
    return momenta(pt * rng.uniform(0.6, 3, n), rng.uniform(-eta, eta, n), rng.uniform(-3, 3, n))


def bundles(n, n_bundles, width, pt=5.0):
    """Momenta in equal narrow jets, and their jets' directions."""
    place = np.arange(n) % n_bundles
    eta, phi = np.divmod(place, 6) if n_bundles > 1 else (0 * place, 0 * place)
    eta, phi = (eta - eta.mean()) * min(1.05, 40 / n_bundles), phi * np.pi / 3
    axes = momenta(1.0, eta, phi)
    p = momenta(pt * rng.uniform(0.8, 1.2, n), *rng.normal((eta, phi), width))
    return p, axes / np.linalg.norm(axes, axis=1, keepdims=True)


def tracks(points, p, errors=1.0, is_muon=False):
    """The measured helices of particles that were made at these points."""
    x, y, z = np.broadcast_to(points, p.shape).T
    charge = rng.choice([-1, 1], len(p))
    pt, direction = np.hypot(p[:, 0], p[:, 1]), np.arctan2(p[:, 1], p[:, 0])
    omega, dip = charge * CURVATURE_PER_TESLA * B_FIELD / pt, p[:, 2] / pt
    centre = x + np.sin(direction) / omega, y - np.cos(direction) / omega
    phi = np.arctan2(centre[0] * charge, -centre[1] * charge)
    turn = (phi - direction + np.pi) % (2 * np.pi) - np.pi
    helix = np.stack(
        [1 / omega - charge * np.hypot(*centre), phi, omega, z - dip * turn / omega, dip]
    )
    sigma = ERRORS * [errors, 1, 1, errors, 1]
    helix += rng.normal(0, sigma, (len(p), 5)).T
    fields = dict(zip(("d0", "phi", "omega", "z0", "tan_lambda"), helix, strict=True))
    cov = np.tile(np.diag(sigma**2)[np.tril_indices(5)], (len(p), 1))
    return ak.Array(fields | {"cov": cov, "is_muon": np.full(len(p), is_muon)})


def event(*parts, neutrals=None, beamspot=BEAMSPOT):
    """One event, with a few prompt tracks besides, so that it has a primary vertex."""
    fields = {"tracks": ak.concatenate([*parts, tracks(0.0, spray(20, pt=20.0))])}
    if neutrals is not None:
        p4 = [*neutrals.T, np.linalg.norm(neutrals, axis=1)]
        fields["neutrals"] = ak.Array(dict(zip(("px", "py", "pz", "energy"), p4, strict=True)))
    lists = ak.Array({name: ak.unflatten(rows, [len(rows)]) for name, rows in fields.items()})
    return flavtag.as_events(lists, b_field=B_FIELD, beamspot=beamspot)


def on_the_beam(z):
    return np.outer(z, (0, 0, 1))


def one_collision(n, **options):
    return event(tracks(0.0, spray(n - 20)), **options)


def no_two_agree(n, length=40.0, errors=1.0, **options):
    z = on_the_beam(rng.uniform(-length, length, n - 20))
    return event(tracks(z, spray(n - 20), errors), **options)


def collisions_of_two(n):
    z = on_the_beam(np.repeat(rng.uniform(-19, 19, n // 2 - 10), 2))
    return event(tracks(z, spray(len(z), eta=0.3), errors=0.01))


def decays(n, each, n_jets=1, width=0.02, pt=5.0, errors=1.0):
    """Tracks from vertices of `each`, which lie in some jets."""
    p, axes = bundles(n, n_jets, width, pt)
    vertex = np.arange(n) // (each * n_jets) * n_jets + np.arange(n) % n_jets
    flights, aside = rng.uniform(2, 20, (n + n_jets, 1)), rng.normal(0, 0.3, (n + n_jets, 3))
    return tracks(flights[vertex] * axes + aside[vertex], p, errors)


def displaced(n, **options):
    return event(decays(n, **options))


def along_the_flight(n, **options):
    """Prompt tracks that all fit a secondary vertex too."""
    prompt = tracks((3, 0, 0), bundles(n - 30, 1, 0.003, pt=50.0)[0])
    return event(tracks((3, 0, 0), bundles(10, 1, 0.05, pt=20.0)[0]), prompt, **options)


def full_jets(n):
    return event(tracks(0.0, bundles(n, max(n // 60, 1), 0.03)[0]))


def muons(n):
    p = spray(n - 20, pt=10.0)
    return event(tracks(rng.normal(0, 1, p.shape), p, errors=12.0, is_muon=True))


def neutrals(make, n):
    return event(neutrals=make(n - 20))


def on_one_line(n):
    return momenta(rng.uniform(0.6, 3, n), 0.3, 1.0)


def on_a_ring(n):
    return momenta(1.0, 0.0, rng.uniform(-np.pi, np.pi, n))


def on_a_grid(n):
    eta, phi = np.divmod(np.arange(n), 64)
    return momenta(1.0, (eta - eta.mean()) * min(0.1, 640 / n), phi * np.pi / 32)


def everything(n, n_particles):
    """Nearly all tracks and particles that there may be, with `n` of the tracks from decays."""
    prompt = tracks(0.0, spray(MAX_TRACKS - n - 20), errors=12.0)
    return event(decays(n, 4, 6), prompt, neutrals=bundles(n_particles - MAX_TRACKS, 1, 0.4)[0])


def cases():
    """Each one's name, chain, builder and sizes."""
    six, d0 = partial(flavtag.LCFIPlus, n_jets=6), flavtag.D0()
    most, some = (MAX_TRACKS // 4, MAX_TRACKS), (40, 250, 400, 950)
    for chain, particles in ((six(), MAX_CLUSTERED), (d0, MAX_PARTICLES)):
        many = (6000, MAX_PARTICLES) if chain is d0 else (particles,)
        for name, build, sizes in (
            ("tracks from one point", one_collision, most),
            ("tracks from one point, no beam spot", partial(one_collision, beamspot=None), most),
            ("tracks from all along the beam", no_two_agree, most),
            ("imprecise tracks all along the beam", partial(no_two_agree, errors=12.0), most),
            (
                "precise tracks all along the beam",
                partial(no_two_agree, errors=0.01, length=10.0),
                most,
            ),
            ("collisions of two tracks", collisions_of_two, (900, *most)),
            ("one decay", partial(displaced, each=1000), some),
            ("decays to 2, one jet", partial(displaced, each=2), some),
            ("decays to 2, nearly parallel", partial(displaced, each=2, width=0.002, pt=1.0), some),
            ("decays to 6, one jet", partial(displaced, each=6), some),
            ("decays to 3, 24 jets", partial(displaced, each=3, n_jets=24), some),
            ("decays to 20, 24 jets", partial(displaced, each=20, n_jets=24), some),
            ("prompt tracks along a flight", along_the_flight, (500, 1500, *most)),
            ("jets of 60 tracks", full_jets, (1200, *most)),
            ("displaced muons", muons, most),
            ("neutrals everywhere", partial(neutrals, spray), many),
            ("neutrals in one cone", partial(neutrals, lambda n: bundles(n, 1, 0.4)[0]), many),
            ("neutrals on one line", partial(neutrals, on_one_line), many),
            ("neutrals on a ring", partial(neutrals, on_a_ring), many),
            ("equal neutrals on a grid", partial(neutrals, on_a_grid), many),
            ("all at once", partial(everything, n_particles=particles), (400, 950)),
        ):
            yield name, chain, build, sizes
    full, hard = (MAX_CLUSTERED,), partial(spray, pt=20.0)
    for name, settings in (
        ("Durham with beam jets", JetSettings(beam_jets=True)),
        ("kt", JetSettings(algorithm="kt")),
        ("Valencia", JetSettings(algorithm="valencia", beta=1.2, gamma=1.2)),
    ):
        yield f"{name}, everywhere", six(jets=settings), partial(neutrals, spray), full
        yield f"{name}, on a grid", six(jets=settings), partial(neutrals, on_a_grid), full
    line = on_one_line(MAX_CLUSTERED - MAX_TRACKS)
    yield "a flight and a line", six(), partial(along_the_flight, neutrals=line), (MAX_TRACKS,)
    yield "a jet for each particle", flavtag.LCFIPlus(y_cut=0.0), one_collision, most
    yield "hard photons", six(remove_isolated=True), partial(neutrals, hard), (3000, *full)


def process(events, chain):
    return flavtag.tag(flavtag.reconstruct(events, chain))


def worst_events(plan):
    slowest = {}
    for name, chain, build, sizes in plan.pick(list(cases())[::12], cases()):
        jobs = {size: partial(process, build(size), chain) for size in plan.pick(sizes[:1], sizes)}
        size, seconds = max(best_times(jobs, plan.pick(1, 1, 3)).items(), key=lambda t: t[1])
        yield Row(f"{chain.name} chain", f"{name}: {size:,}", 1, seconds)
        slowest[chain.name] = max(slowest.get(chain.name, 0.0), seconds)
    for name, seconds in slowest.items():
        yield Target(f"The slowest event in the {name} chain", seconds, 1.0, "s")


def growth(plan):
    n_flagged = 0
    for pileup, size in plan.pick([(0, 4)], [(0, 100), (20, 15), (60, 6), (200, 4)]):
        events = flavtag.simulate("pp-ttbar", size, pileup=pileup, seed=808)
        reco = flavtag.reconstruct(events, flavtag.D0())
        n_flagged += ak.sum(reco.status & flavtag.Status.TOO_LARGE > 0)
        jets = ak.Array({"jets": reco.jets[["px", "py", "pz", "energy"]]})
        given = ak.with_field(events, jets, "stored")
        jobs = {
            "d0 chain": partial(process, events, flavtag.D0()),
            "d0 chain, given jets": partial(process, given, flavtag.D0(stored_jets=True)),
        }
        sample = f"tt at pile-up {pileup}, {ak.mean(ak.num(events.tracks)):,.0f} tracks"
        for name, seconds in best_times(jobs, 3).items():
            yield Row(name, sample, size, seconds)
    yield Target("Events up to pile-up 200 past a limit", int(n_flagged), 0, "events")


def measure(plan):
    for chain in (flavtag.LCFIPlus(n_jets=2, remove_isolated=True), flavtag.D0()):
        process(one_collision(50), chain)  # compiles, or loads what was compiled
    yield from worst_events(plan)
    yield from growth(plan)
