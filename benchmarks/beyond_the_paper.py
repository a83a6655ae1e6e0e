"""Time each jet distance beside FastJet, and measure beam jets, vertex charge and the beam spot.

python benchmarks/beyond_the_paper.py [--events 4000]
"""

import argparse
import warnings

import awkward as ak
import fastjet
import numpy as np
from peers import fastjet_anti_kt, fastjet_exclusive, fastjet_particles
from timing import best_times

import flavtag
from flavtag.jets import JetSettings, cluster_jets

DISTANCES = {
    "Durham": JetSettings(),
    "Durham, beam jets": JetSettings(beam_jets=True, beam_alpha=1.3),
    "kt": JetSettings(algorithm="kt", radius=1.4),
    "Valencia": JetSettings(algorithm="valencia", radius=1.1),
    "Valencia, beta = gamma = 1.2": JetSettings(algorithm="valencia", beta=1.2, gamma=1.2),
}


def time_distances(label, events, n_jets):
    """FastJet's wheel has no Valencia, so its Durham stands in."""
    events = ak.to_packed(events[ak.num(events.tracks) + ak.num(events.neutrals) >= n_jets])
    particles, reco = (
        fastjet_particles(events),
        flavtag.reconstruct(events, flavtag.LCFIPlus(n_jets=2)),
    )
    kt = fastjet.JetDefinition(fastjet.kt_algorithm, 1.4)
    jobs = {
        "Durham": fastjet_exclusive(particles, n_jets),
        "kt": fastjet_exclusive(particles, n_jets, kt),
    }
    for name, settings in DISTANCES.items():
        inputs = events.tracks, events.neutrals, n_jets, settings
        jobs[name, "plain"] = lambda inputs=inputs: cluster_jets(*inputs)
        jobs[name, "seeds"] = lambda inputs=inputs: cluster_jets(
            *inputs, primary=reco.primary, vertices=reco.vertices
        )
    us = {name: 1e6 * seconds / len(events) for name, seconds in best_times(jobs, 3).items()}
    print(f"\n{label}, {ak.mean(ak.num(particles)):.0f} particles: us an event (x FastJet)")
    print(f"  FastJet: Durham {us['Durham']:.1f}, kt {us['kt']:.1f}")
    for name in DISTANCES:
        plain, peer = us[name, "plain"], us["kt" if name == "kt" else "Durham"]
        print(f"  {name:<30}{plain:8.1f} ({plain / peer:.2f}), seeded {us[name, 'seeds']:.1f}")


def with_forward_background(events, n_particles=30):
    """Add massless neutrals, flat in eta up to 3, with a mean pT of 0.5 GeV."""
    rng, shape = np.random.default_rng(0), (len(events), n_particles)
    pt, eta, phi = (
        rng.gamma(2, 0.25, shape),
        rng.uniform(-3, 3, shape),
        rng.uniform(0, 2 * np.pi, shape),
    )
    p4 = {"px": np.cos(phi), "py": np.sin(phi), "pz": np.sinh(eta), "energy": np.cosh(eta)}
    extra = ak.from_regular(ak.zip({name: pt * values for name, values in p4.items()}))
    own = ak.zip({name: events.neutrals[name] for name in p4})
    return ak.with_field(events, ak.concatenate([own, extra], axis=1), "neutrals")


def beam_jets(events):
    print(
        "\ntt with forward background: median change of the visible energy; light mistag at 80% b"
    )
    clean = ak.sum(fastjet_particles(events).E, axis=1)
    for name, settings in list(DISTANCES.items())[:4]:
        chain = flavtag.LCFIPlus(n_jets=6, jets=settings)
        tagged = flavtag.tag(
            flavtag.reconstruct(with_forward_background(events), chain), "lcfiplus"
        )
        change = np.median(ak.sum(tagged.jets.energy, axis=1) - clean)
        curve = flavtag.evaluate(tagged).rocs()["b", "light"]
        print(f"  {name:<30}{change:+6.1f} GeV  {100 * curve.mistag[curve.index_at(0.8)]:.1f}%")


def vertex_charge(reco):
    hadrons = ak.with_name(reco.true_hadrons[abs(reco.true_hadrons.pdg) == 521], "Momentum4D")
    pairs = ak.flatten(ak.cartesian({"jet": reco.jets, "b": hadrons}))
    pairs = pairs[(pairs.jet.deltaangle(pairs.b) < 0.3) & (ak.num(pairs.jet.vertices) > 0)]
    signs = np.sign(ak.sum(pairs.jet.vertices.charge, axis=1) * pairs.b.pdg)
    shares = ", ".join(f"{100 * ak.mean(signs == sign):.1f}%" for sign in (1, 0, -1))
    print(f"\nVertex charge of {len(signs)} B+- jets with a vertex, right, 0 and wrong: {shares}")


def beamspots(n_events):
    print("\nBeam widths in um, measured (true); us an event")
    for process, detector, n in (
        ("zqq", "ild", n_events),
        ("zqq", "cld", n_events),
        ("pp-dijet", "lhc", n_events // 10),
    ):
        events = flavtag.simulate(process, n, detector=detector, seed=778)
        found = flavtag.vertexing.measure_beamspot(events)
        seconds = best_times({0: lambda e=events: flavtag.vertexing.measure_beamspot(e)}, 2)[0]
        widths = ", ".join(
            f"{1e3 * getattr(found, name):.4g} ({1e3 * events.beamspot[name][0]:.4g})"
            for name in ("sigma_x", "sigma_y", "sigma_z")
        )
        print(f"  {detector}, {n} events: {widths}; {1e6 * seconds / n:.0f}")


def pileup_200(events):
    jets = flavtag.reconstruct(events, flavtag.D0()).jets[["px", "py", "pz", "energy"]]

    def tag(**options):
        flavtag.tag(flavtag.reconstruct(events, flavtag.D0(), **options), "mva-bl")

    jobs = {
        "FastJet anti-kt": fastjet_anti_kt(fastjet_particles(events)),
        "D0 chain and mva-bl": tag,
        "on given jets": lambda: tag(jets=jets),
    }
    print(f"\nPile-up 200, {ak.mean(ak.num(events.tracks)):.0f} tracks: ms an event")
    for name, seconds in best_times(jobs, 2).items():
        print(f"  {name:<30}{1e3 * seconds / len(events):8.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=4000)
    n_events = parser.parse_args().events
    warnings.simplefilter("ignore", flavtag.errors.FlavtagWarning)
    warnings.filterwarnings("ignore", "dcut and exclusive jets")  # FastJet says it of Durham too
    zbb = flavtag.simulate("zbb", n_events, seed=777)
    ttbar = flavtag.simulate("ttbar", n_events // 4, seed=777)
    time_distances("Z to bb", zbb, 2)
    time_distances("tt", ttbar, 6)
    time_distances("tt with background", with_forward_background(ttbar[: n_events // 100], 1000), 6)
    beam_jets(ttbar)
    reco = flavtag.reconstruct(zbb, flavtag.LCFIPlus(n_jets=2))
    vertex_charge(reco)
    refit = best_times({0: lambda: flavtag.vertexing.refit_tracks(reco.tracks, reco.vertices)})[0]
    print(f"refit_tracks on their secondary vertices: {1e6 * refit / len(zbb):.1f} us an event")
    beamspots(n_events)
    pileup_200(flavtag.simulate("pp-ttbar", 4, pileup=200, seed=777))


if __name__ == "__main__":
    main()
