import json

import awkward as ak
import numpy as np
import pyarrow as pa
import pytest
from helpers import TWO_JETS, as_sets, flat, quietly, reference, run_chain
from jet_helpers import as_neutrals, constituents, particles_of

import flavtag
from flavtag.jets import (
    JetSettings,
    cluster_jets,
    clusters_at,
    durham,
    kt,
    merge_history,
    valencia,
)

pytestmark = pytest.mark.filterwarnings("ignore:dcut and exclusive jets")

SETTINGS = {
    "durham": JetSettings(),
    "durham with beam": JetSettings(beam_jets=True, beam_alpha=1.3),
    "kt": JetSettings(algorithm="kt", radius=1.4),
    "kt without beam": JetSettings(algorithm="kt", beam_jets=False),
    "valencia": JetSettings(algorithm="valencia", radius=1.1, beta=1.2, gamma=0.7),
}
each_algorithm = pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)


@pytest.fixture(scope="module")
def busy(events):
    return events[ak.num(events.tracks) + ak.num(events.neutrals) > 10]


def unpacked(name):
    with pa.input_stream(reference(f"public/hepmc3/{name}.zst"), compression="zstd") as stream:
        return stream.read().decode()


@pytest.fixture(scope="module")
def final_states():
    events = []
    for kind, *values in map(str.split, unpacked("events.eeH.hepmc3").strip().splitlines()):
        if kind == "E":
            events.append([])
        elif kind == "P" and values[8] == "1":
            events[-1].append([float(value) for value in values[3:7]])
    return as_neutrals(events)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("njets3-Durham", lambda *particles: durham(*particles, 3)),
        (
            "valencia-exclusive4-beta1.2-gamma1.2-R0.8",
            lambda *particles: valencia(*particles, 4, radius=0.8, beta=1.2, gamma=1.2),
        ),
    ],
)
def test_jets_equal_fastjets_references(final_states, name, make):
    stored = ak.Array(json.loads(unpacked(f"jet-collections-fastjet-{name}-eeH.json"))).jets
    ours = make(*final_states).jets
    assert len(ours) == 100
    ours, stored = ours[ak.argsort(ours.pt)], stored[ak.argsort(stored.pt)]
    assert flat(ours.pt) == pytest.approx(flat(stored.pt), abs=1e-9)
    assert flat(ours.rapidity) == pytest.approx(flat(stored.rap), abs=1e-9)
    assert flat(ours.phi) % (2 * np.pi) == pytest.approx(flat(stored.phi), abs=1e-9)


def sets_of(events, jets):
    return list(map(as_sets, constituents(events, jets).tolist()))


@pytest.mark.parametrize(("n_jets", "radius"), [(2, 1.4), (4, 0.7)])
def test_kt_is_fastjets(busy, n_jets, radius):
    fastjet = pytest.importorskip("fastjet")
    ours, particles = kt(busy.tracks, busy.neutrals, n_jets, radius=radius), particles_of(busy)
    theirs = fastjet.ClusterSequence(particles, fastjet.JetDefinition(fastjet.kt_algorithm, radius))
    indices = theirs.exclusive_jets_constituent_index(njets=n_jets).tolist()
    assert sets_of(busy, ours.jets) == list(map(as_sets, indices))
    distance = ours.y_merge[:, n_jets - 1] * ak.sum(particles.E, axis=1) ** 2
    assert flat(distance) == pytest.approx(flat(theirs.exclusive_dmerge(n_jets)), rel=1e-4)


@pytest.mark.parametrize("y_cut", [1e-4, 0.01])
def test_a_y_cut_stops_where_fastjet_does(busy, y_cut):
    fastjet = pytest.importorskip("fastjet")
    definition = fastjet.JetDefinition0Param(fastjet.ee_kt_algorithm)
    theirs = fastjet.ClusterSequence(particles_of(busy), definition).exclusive_jets_ycut(y_cut)
    ours = durham(busy.tracks, busy.neutrals, y_cut=y_cut).jets
    assert ak.num(ours).tolist() == ak.num(theirs).tolist()
    assert flat(ours.energy) == pytest.approx(flat(ak.sort(theirs.E, ascending=False)), rel=1e-6)


def distances(p4, settings):
    """All pairs' distances, with the beam's on the diagonal, from the textbook formulas."""
    px, py, pz, energy = p4.T
    pt, p = np.hypot(px, py), np.linalg.norm(p4[:, :3], axis=1)
    one_minus_cos = 1 - (p4[:, :3] @ p4[:, :3].T) / np.outer(p, p)
    if settings.algorithm == "kt":
        y, phi = 0.5 * np.log((energy + pz) / (energy - pz)), np.arctan2(py, px)
        turn = (phi[:, None] - phi + np.pi) % (2 * np.pi) - np.pi
        pairs = np.minimum.outer(pt, pt) ** 2 * ((y[:, None] - y) ** 2 + turn**2)
        beam = pt**2
    else:
        pairs = 2 * np.minimum.outer(energy, energy) ** (2 * settings.beta) * one_minus_cos
        beam = energy ** (2 * settings.beta) * (pt / p) ** (2 * settings.gamma)
        if settings.algorithm == "durham":
            beam = 2 * energy**2 * (1 - abs(pz / p)) * settings.beam_alpha**2
    pairs /= settings.radius**2
    np.fill_diagonal(pairs, beam if settings.metric().has_beam else np.inf)
    return pairs


@each_algorithm
@pytest.mark.parametrize("alpha", [100.0, 0.001])
def test_every_step_takes_the_least_distance(reco, settings, alpha):
    reco, settings = reco[ak.num(reco.vertices) > 1][:6], settings.updated({"alpha": alpha})
    seeds = {"primary": reco.primary, "vertices": reco.vertices}
    histories = merge_history(reco.tracks, reco.neutrals, None, settings, **seeds)
    assert ak.max(histories.n_cores) > 1
    for history, particles in zip(histories.tolist(), particles_of(reco).tolist(), strict=True):
        p4 = np.zeros((history["n_clusters"], 4))
        labels = history["tracks"] + history["neutrals"]
        np.add.at(p4, labels, [list(particle.values()) for particle in particles])
        alive, is_core = list(range(len(p4))), np.arange(len(p4)) < history["n_cores"]
        scale = p4[:, 3].sum() ** (2 * settings.beta)
        for merge in history["merges"]:
            both = np.outer(is_core[alive], is_core[alive]) & ~np.eye(len(alive), dtype=bool)
            y = distances(p4[alive], settings) / scale + alpha * both
            absorbed = merge["absorbed"]
            kept = absorbed if merge["kept"] < 0 else merge["kept"]
            assert y[alive.index(kept), alive.index(absorbed)] <= y.min() * (1 + 1e-9)
            assert merge["y"] == pytest.approx(y.min(), rel=1e-3, abs=1e-12)
            p4[kept] += p4[absorbed]
            is_core[kept] |= is_core[absorbed]
            alive.remove(absorbed)
            assert merge["n_clusters"] == len(alive)
        assert len(alive) == 1


@each_algorithm
@pytest.mark.parametrize("seeds", [True, False])
def test_the_chain_the_step_and_the_history_agree(busy, settings, seeds):
    settings = settings.updated({"seeds": seeds})
    reco = quietly(flavtag.reconstruct, busy[:100], flavtag.LCFIPlus(n_jets=3, jets=settings))
    inputs = reco.tracks, reco.neutrals, 3, settings
    found = {"primary": reco.primary, "vertices": reco.vertices}
    step = cluster_jets(*inputs, **found)
    assert sets_of(reco, step.jets) == sets_of(reco, reco.jets)
    state = clusters_at(merge_history(*inputs, **found), 3)
    labels = list(map(np.array, ak.concatenate([state.tracks, state.neutrals], axis=1).tolist()))
    groups = [as_sets(np.flatnonzero(own == k) for k in set(own) - {-1}) for own in labels]
    assert groups == sets_of(reco, reco.jets)
    assert ("beam" in reco.fields) == settings.metric().has_beam
    for name in ("tracks", "neutrals") if "beam" in reco.fields else ():
        assert reco.beam[name].tolist() == ak.local_index(state[name])[state[name] < 0].tolist()
        assert ak.sum(ak.num(reco.beam[name])) > 0


def test_seeds_change_jets_with_every_distance(reco):
    for settings in SETTINGS.values():
        inputs = reco.tracks, reco.neutrals, 2, settings
        seeded = cluster_jets(*inputs, primary=reco.primary, vertices=reco.vertices)
        assert seeded.jets.tracks.tolist() != cluster_jets(*inputs).jets.tracks.tolist()


@pytest.mark.parametrize("name", ["durham with beam", "kt", "valencia"])
def test_forward_background_goes_to_the_beam(name):
    hard = [(40, 0, 1, 41), (5, 1, 0, 6), (-40, 0, 1, 41), (-5, -1, 0, 6)]
    forward = [(0.5, 0, 8, 8.1), (0, 0.4, -9, 9.1), (0, 0, 3, 3)]
    particles = as_neutrals([hard + forward])
    found = cluster_jets(*particles, 2, SETTINGS[name])[0]
    assert as_sets(found.jets.neutrals.tolist()) == as_sets([[0, 1], [2, 3]])
    assert found.beam.neutrals.tolist() == [4, 5, 6]
    assert ak.count(durham(*particles, 2).jets.neutrals) == 7


def test_a_y_cut_in_the_chain(events):
    free = run_chain(events, flavtag.LCFIPlus(y_cut=0.02))
    counts = flat(ak.num(free.jets))
    assert {2, 3} <= set(counts)
    y = ak.to_numpy(free.y_merge)
    assert (y[counts == 3, 1] > 0.02).all()
    assert (y[counts == 3, 2:] <= 0.02).all()
    at_least = run_chain(events, flavtag.LCFIPlus(n_jets=3, y_cut=0.02))
    enough = flat(at_least.status) & flavtag.Status.FEW_PARTICLES == 0
    assert flat(ak.num(at_least.jets))[enough].tolist() == np.maximum(counts, 3)[enough].tolist()


def test_a_high_y_cut_can_give_everything_to_the_beam(busy):
    found = kt(busy.tracks, busy.neutrals, y_cut=10)
    assert ak.count(found.jets.energy) == 0
    assert ak.num(found.beam.tracks).tolist() == ak.num(busy.tracks).tolist()
    assert set(flat(ak.num(durham(busy.tracks, busy.neutrals, y_cut=10).jets))) == {1}


def test_another_run_drops_the_beam_of_an_earlier_one(events):
    first = run_chain(events[:5], TWO_JETS.updated({"jets": {"algorithm": "kt"}}))
    assert "beam" not in quietly(flavtag.reconstruct, first, TWO_JETS).fields


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda e: JetSettings(algorithm="antikt"), "one of durham, kt, valencia"),
        (lambda e: JetSettings(radius=1.2), "radius is for the kt or valencia"),
        (lambda e: JetSettings(algorithm="kt", beta=2), "beta is for the valencia"),
        (lambda e: JetSettings(beam_alpha=1.3), "unless beam_jets"),
        (lambda e: kt(e.tracks, e.neutrals, 2, radius=0), "above 0"),
        (lambda e: valencia(e.tracks, e.neutrals, 2, beta=500), "at most 10"),
        (lambda e: durham(e.tracks, e.neutrals), "number of jets, or a y_cut"),
        (lambda e: durham(e.tracks, e.neutrals, 0.01), "whole number"),
        (lambda e: durham(e.tracks, e.neutrals, y_cut=np.nan), "y_cut must be"),
        (lambda e: flavtag.LCFIPlus(y_cut=np.inf), "y_cut must be"),
        (lambda e: cluster_jets(e.tracks, e.neutrals, 2, primary=e.primary), "both primary and"),
    ],
)
def test_wrong_settings_name_the_cause(reco, call, cause):
    with pytest.raises(flavtag.FlavtagError, match=cause):
        call(reco[:2])


@each_algorithm
def test_thousands_of_particles_in_three_directions_make_three_jets(settings):
    directions = np.array([[1, 0, 0, 1], [0, 0.6, 0.8, 1], [-0.6, -0.8, 0, 1]])
    energies = np.random.default_rng(0).uniform(1, 2, (3000, 1))
    particles = as_neutrals([energies * directions[np.arange(3000) % 3]])
    jets = cluster_jets(*particles, 3, settings).jets[0]
    assert as_sets(jets.neutrals.tolist()) == as_sets(range(k, 3000, 3) for k in range(3))
