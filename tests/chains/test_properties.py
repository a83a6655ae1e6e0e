"""Invariants, on inputs that hypothesis draws from a fixed seed."""

import awkward as ak
import numpy as np
import pytest
from helpers import TWO_JETS, as_sets, flat, make_events, make_track, run_chain, with_track_fields
from hypothesis import given, settings
from hypothesis import strategies as st
from jet_helpers import as_neutrals, particles_of
from scipy.spatial.transform import Rotation
from steps import VALENCIA, moved

import flavtag
from flavtag.jets import JetSettings, cluster_jets
from flavtag.vertexing import fit_vertex, refit_tracks

pytestmark = pytest.mark.filterwarnings("ignore::flavtag.errors.FlavtagWarning")
many = settings(derandomize=True, database=None, deadline=None, max_examples=60)
some = settings(many, max_examples=8)

seeds, angles = st.integers(0, 2**32 - 1), st.floats(-np.pi, np.pi)
shifts = st.tuples(st.floats(-2, 2), st.floats(-2, 2), st.floats(-200, 200))
radii, exponents = st.floats(0.3, 2), st.floats(0.3, 2)
algorithms = st.one_of(
    st.just(JetSettings()),
    st.builds(JetSettings, beam_jets=st.just(True), beam_alpha=radii),
    st.builds(JetSettings, algorithm=st.just("kt"), radius=radii, beam_jets=st.booleans()),
    st.builds(
        JetSettings, algorithm=st.just("valencia"), radius=radii, beta=exponents, gamma=exponents
    ),
)
stops = st.one_of(
    st.fixed_dictionaries({"n_jets": st.integers(1, 8)}),
    st.fixed_dictionaries({"y_cut": st.floats(1e-6, 0.1)}),
)


@st.composite
def momenta(draw):
    """Rows of px, py, pz and energy. They are random, so that no two distances tie."""
    rng, size = np.random.default_rng(draw(seeds)), draw(st.integers(0, 80))
    p = rng.normal(size=(size, 3)) * rng.lognormal(size=(size, 1))
    return np.column_stack([p, np.hypot(np.linalg.norm(p, axis=1), rng.uniform(0, 1, size))])


def cluster(p4, algorithm, stop):
    return cluster_jets(*as_neutrals([p4]), settings=algorithm, **stop)[0]


def assert_same_jets(a, b, order=None):
    members = [np.array(jet) if order is None else order[jet] for jet in a.jets.neutrals.tolist()]
    assert as_sets(members) == as_sets(b.jets.neutrals.tolist())
    assert flat(a.y_merge) == pytest.approx(flat(b.y_merge), rel=1e-6)


@many
@given(momenta(), algorithms, stops, seeds)
def test_jets_ignore_the_order_of_particles(p4, algorithm, stop, seed):
    order = np.random.default_rng(seed).permutation(len(p4))
    assert_same_jets(cluster(p4[order], algorithm, stop), cluster(p4, algorithm, stop), order)


@many
@given(momenta(), algorithms, stops, angles, angles)
def test_jets_turn_with_their_particles(p4, algorithm, stop, azimuth, tilt):
    if algorithm != JetSettings():  # the beam is special to all others, which may only flip it
        tilt = np.pi * (tilt > 0)
    matrix = Rotation.from_euler("zx", (azimuth, tilt)).as_matrix()
    turned = np.column_stack([p4[:, :3] @ matrix.T, p4[:, 3]])
    assert_same_jets(cluster(turned, algorithm, stop), cluster(p4, algorithm, stop))


@many
@given(momenta(), st.integers(1, 8), radii, st.floats(-2, 2))
def test_kt_jets_ignore_a_boost_along_the_beam(p4, n_jets, radius, rapidity):
    boost = [[np.cosh(rapidity), np.sinh(rapidity)], [np.sinh(rapidity), np.cosh(rapidity)]]
    boosted = np.column_stack([p4[:, :2], p4[:, 2:] @ boost])
    algorithm = JetSettings(algorithm="kt", radius=radius)
    a, b = (cluster(rows, algorithm, {"n_jets": n_jets}).jets.neutrals for rows in (p4, boosted))
    assert as_sets(a.tolist()) == as_sets(b.tolist())


@many
@given(momenta(), algorithms, stops, st.integers(0, 20))
def test_jets_and_the_beam_share_out_every_particle(p4, algorithm, stop, n_copies):
    p4 = np.concatenate([p4, p4[:n_copies], np.tile((0, 0, 1, 1), (n_copies // 5, 1))])  # ties
    found = cluster(p4, algorithm, stop)
    jets = found.jets.tolist()
    beam = found.beam.neutrals.tolist() if "beam" in found.fields else []
    assert sorted(beam + [k for jet in jets for k in jet["neutrals"]]) == list(range(len(p4)))
    for jet in jets:
        total = [jet[name] for name in ("px", "py", "pz", "energy")]
        assert total == pytest.approx(p4[jet["neutrals"]].sum(axis=0), abs=1e-9)
    assert len(jets) == min(stop.get("n_jets", len(jets)), len(p4))


def turned(events, angle):
    events = with_track_fields(events, phi=ak.values_astype(events.tracks.phi, float) + angle)
    px, py = (ak.values_astype(events.neutrals[name], float) for name in ("px", "py"))
    events["neutrals", "px"] = px * np.cos(angle) - py * np.sin(angle)
    events["neutrals", "py"] = px * np.sin(angle) + py * np.cos(angle)
    return events


def positions(vertices):
    return np.stack([flat(vertices[name]) for name in "xyz"], axis=-1)


@settings(many, max_examples=30)
@given(seeds, st.integers(2, 8), angles, shifts)
def test_a_fit_turns_and_moves_with_its_tracks_in_any_order(seed, n_tracks, angle, shift):
    rng = np.random.default_rng(seed)
    point, charges = rng.normal(0, 3, 3), rng.choice((-1, 1), n_tracks).tolist()
    events = make_events([[make_track(point, rng.normal(0, 3, 3), q, rng) for q in charges]])
    other = moved(turned(events, angle), np.array([shift])).tracks[:, rng.permutation(n_tracks)]
    before, after = (refit_tracks(t, fit_vertex(t)) for t in (events.tracks, other))
    expected = Rotation.from_euler("z", angle).apply(positions(before)) + shift
    error = np.sqrt(flat(before.cov)[[0, 2, 5]].sum())
    assert positions(after) == pytest.approx(expected, abs=0.01 * error)
    assert after.chi2[0] == pytest.approx(before.chi2[0], abs=1e-3)
    assert after.refit_p4.mass[0] == pytest.approx(before.refit_p4.mass[0], rel=1e-5)


ROUND = (0.03, 0.03, 250.0)
N_EVENTS = 40
CHAINS = {"lcfiplus": TWO_JETS, "valencia": VALENCIA, "d0": flavtag.D0()}


@pytest.fixture(scope="module", params=CHAINS)
def case(request, events, dijets):
    sample, widths = (dijets, ROUND) if request.param == "d0" else (events, (0.001, 0.001, 0.1))
    return flavtag.as_events(sample, beamspot=widths), CHAINS[request.param]


def drawn(events, seed):
    return events[np.random.default_rng(seed).choice(len(events), N_EVENTS, replace=False)]


def track_sets(events, vertices):
    """Vertices as sets of their tracks' curvatures, which no turn, move or reordering changes."""
    return list(map(as_sets, flavtag.take(events.tracks, vertices.tracks).omega.tolist()))


def assert_same_physics(a, b):
    assert track_sets(a, a.primary[:, None]) == track_sets(b, b.primary[:, None])
    for name in ("vertices", "v0s", "jets"):
        assert track_sets(a, a[name]) == track_sets(b, b[name]), name
    # Fits stop within a tolerance, which now and then crosses the cut of a tree.
    differences = abs(flat(a.jets.prob_b) - flat(b.jets.prob_b))
    assert np.quantile(differences, 0.9) < 1e-5
    assert differences.max() < 0.05


@some
@given(seed=seeds, angle=angles)
def test_the_chains_ignore_a_turn_about_the_beam(case, seed, angle):
    events, chain = drawn(case[0], seed), case[1]
    other = turned(events, angle)
    if "towers" in events.fields:
        other["towers"] = turned(ak.with_field(events, events.towers, "neutrals"), angle).neutrals
    assert_same_physics(run_chain(other, chain), run_chain(events, chain))


@some
@given(seed=seeds, z=st.floats(-200, 200))
def test_the_chains_ignore_a_move_along_the_beam(case, seed, z):
    events, chain = drawn(case[0], seed), case[1]
    other = with_track_fields(events, z0=ak.values_astype(events.tracks.z0, float) + z)
    other["beamspot", "z"] = z
    assert_same_physics(run_chain(other, chain), run_chain(events, chain))


@some
@given(seed=seeds, shift=shifts)
def test_primary_vertices_follow_the_beam_in_any_direction(case, seed, shift):
    events, chain = drawn(case[0], seed), case[1]
    other = moved(events, np.tile(shift, (N_EVENTS, 1)))
    for name, value in zip("xyz", shift, strict=True):
        other["beamspot", name] = value
    a, b = (flavtag.reconstruct(sample, chain).primary for sample in (other, events))
    assert positions(a) == pytest.approx(positions(b) + shift, abs=1e-3)


@some
@given(seed=seeds)
def test_the_chains_ignore_the_order_of_tracks_and_neutrals(case, seed):
    events, chain, rng = drawn(case[0], seed), case[1], np.random.default_rng(seed)
    other = events
    for name in ("tracks", "neutrals"):
        counts = ak.num(events[name])
        order = ak.argsort(ak.unflatten(rng.random(ak.sum(counts)), counts))
        other = ak.with_field(other, events[name][order], name)
    assert_same_physics(run_chain(other, chain), run_chain(events, chain))


@some
@given(seed=seeds, algorithm=algorithms, stop=stops, remove_isolated=st.booleans())
def test_the_chain_conserves_momentum(events, seed, algorithm, stop, remove_isolated):
    chain = flavtag.LCFIPlus(jets=algorithm, remove_isolated=remove_isolated, **stop)
    reco = flavtag.reconstruct(drawn(events, seed), chain)
    for name, spelling in (("px", "px"), ("py", "py"), ("pz", "pz"), ("energy", "E")):
        total = ak.sum(reco.jets[name], axis=1)
        for aside in {"beam", "excluded"} & set(reco.fields):
            for kind in ("tracks", "neutrals"):
                particles = flavtag.take(reco[kind], reco[aside][kind])
                total = total + ak.sum(getattr(particles, name), axis=1)
        expected = ak.sum(particles_of(reco)[spelling], axis=1)
        assert flat(total) == pytest.approx(flat(expected), abs=1e-4)
