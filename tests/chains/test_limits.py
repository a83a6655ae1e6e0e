import math
from functools import partial

import awkward as ak
import numpy as np
import pytest
from helpers import (
    PAPER_BEAMSPOT,
    TWO_JETS,
    flat,
    make_events,
    make_track,
    prompt_tracks,
    quietly,
    run_chain,
)

import flavtag
from flavtag import Status
from flavtag.errors import DataQualityWarning
from flavtag.jets.clustering import MAX_CLUSTERED
from flavtag.jets.particles import MAX_PARTICLES
from flavtag.records.tracks import MAX_TRACKS
from flavtag.vertexing.buildup import MAX_DISPLACED, MAX_PAIRS
from flavtag.vertexing.prompt import CROWD
from flavtag.vertexing.svt import SVT1

pytestmark = pytest.mark.filterwarnings("ignore::flavtag.errors.TaggerMismatchWarning")
each_chain = pytest.mark.parametrize("chain", [TWO_JETS, flavtag.D0()], ids=["lcfiplus", "d0"])


def assert_only_the_first_is_flagged(tagged):
    assert (flat(tagged.status) & Status.TOO_LARGE).tolist() == [Status.TOO_LARGE, 0]
    assert not ak.any(tagged.jets.taggable[0])


def overfilled(events, collection, size):
    """Two events, of which the first holds that many of the others' tracks or neutrals."""
    pool = ak.flatten(events[collection])
    lists = ak.unflatten(pool[np.arange(size) % len(pool)], [size])
    return ak.with_field(events[:2], ak.concatenate([lists, events[collection][1:2]]), collection)


@each_chain
@pytest.mark.parametrize(
    ("collection", "limit"), [("tracks", MAX_TRACKS), ("neutrals", MAX_PARTICLES)]
)
def test_too_many_particles_flag_their_event_alone(events, chain, collection, limit):
    tagged = run_chain(overfilled(events, collection, limit + 1), chain)
    assert_only_the_first_is_flagged(tagged)
    assert len(tagged.jets[0]) == 0
    assert tagged.jets[1].tolist() == run_chain(events[1:2], chain).jets[0].tolist()


@pytest.mark.parametrize("step", ["find_primary", "find_collisions"])
def test_the_finders_say_that_there_are_too_many_tracks(events, step):
    with pytest.warns(DataQualityWarning, match="1 TOO_LARGE"):
        getattr(flavtag.vertexing, step)(overfilled(events, "tracks", MAX_TRACKS + 1).tracks)


@pytest.mark.parametrize(
    ("chain", "n_displaced"),
    [(TWO_JETS, MAX_DISPLACED + 1), (flavtag.D0(), MAX_DISPLACED + 1), (TWO_JETS, 400)],
    ids=["lcfiplus", "d0", "too tangled"],
)
def test_too_many_displaced_tracks_flag_their_event_alone(chain, n_displaced):
    momenta = np.random.default_rng(0).normal((5, 0, 0), (0.5, 0.02, 0.02), (n_displaced, 3))
    tracks = [make_track((2, 1, 1), p) for p in momenta] + prompt_tracks()
    events = make_events([tracks, prompt_tracks()], beamspot=PAPER_BEAMSPOT)
    assert_only_the_first_is_flagged(run_chain(events, chain))


def with_neutrals(events, pt, eta, phi):
    """Two events, of which the first holds these massless neutrals."""
    p4 = {"px": np.cos(phi), "py": np.sin(phi), "pz": np.sinh(eta), "energy": np.cosh(eta)}
    lists = ak.unflatten(ak.zip({name: pt * values for name, values in p4.items()}), [len(phi)])
    both = ak.concatenate([lists, events.neutrals[1:2][list(p4)]])
    return ak.with_field(events[:2], both, "neutrals")


@pytest.mark.parametrize(
    ("chain", "size", "pt"),
    [
        (TWO_JETS, MAX_CLUSTERED + 1, 1.0),
        (flavtag.LCFIPlus(n_jets=2, remove_isolated=True), 4000, 20.0),
        (flavtag.D0(), 20_000, 1.0),
    ],
    ids=["recombination", "isolation", "cones"],
)
def test_each_step_flags_more_neutrals_than_it_can_take(events, chain, size, pt):
    eta, phi = np.random.default_rng(0).uniform(-2, 2, (2, size))
    tagged = run_chain(with_neutrals(events, pt, eta, phi), chain)
    assert_only_the_first_is_flagged(tagged)
    assert tagged.jets[1].tolist() == run_chain(events[1:2], chain).jets[0].tolist()


def test_too_many_pairs_in_jets_flag_their_event_alone(events):
    reco = quietly(flavtag.reconstruct, events[:20], TWO_JETS)
    reco = reco[ak.num(reco.vertices) > 0][:2]
    n_tracks = len(reco.tracks[0])
    jet = {"px": 9.0, "py": 0.0, "pz": 0.0, "energy": 9.0, "tracks": list(range(n_tracks))}
    copies = MAX_PAIRS // math.comb(n_tracks, 2) + 1
    own = reco.jets[1][list(jet)].tolist()
    find = partial(flavtag.vertexing.find_jet_vertices, reco.tracks, reco.primary, settings=SVT1)
    within = find(ak.Array([[jet] * (copies - 1), own]))
    with pytest.warns(DataQualityWarning, match="1 TOO_LARGE"):
        past = find(ak.Array([[jet] * copies, own]))
    assert ak.all(ak.num(within[0]) > 0)
    assert ak.all(ak.num(past[0]) == 0)
    assert past[1].tolist() == within[1].tolist()


@pytest.mark.parametrize("beamspot", [None, (0.01, 0.01, 50.0)])
def test_the_tear_down_finds_the_collision_in_a_crowd(beamspot):
    rng = np.random.default_rng(1)
    heights = np.append(np.full(CROWD, 1.0), rng.choice([-1, 1], CROWD) * rng.uniform(3, 15, CROWD))
    momenta = rng.normal(0, (3, 3, 1), (len(heights), 3))
    tracks = [make_track((0, 0, z), p, rng=rng) for z, p in zip(heights, momenta, strict=True)]
    primary = flavtag.vertexing.find_primary(make_events([tracks]).tracks, beamspot)[0]
    assert primary.z == pytest.approx(1.0, abs=0.003)
    assert len(primary.tracks) > 0.9 * CROWD
    assert ak.max(primary.tracks) < CROWD


def test_pileup_200_is_well_within_the_limits():
    pytest.importorskip("pythia8mc")
    events = flavtag.simulate("pp-ttbar", 3, pileup=200, seed=1)
    n_tracks = ak.max(ak.num(events.tracks))
    assert 3000 < n_tracks < MAX_TRACKS / 2
    assert n_tracks + ak.max(ak.num(events.neutrals)) < MAX_PARTICLES / 4
    tagged = run_chain(events, flavtag.D0())
    assert not ak.any(tagged.status)
    assert ak.min(ak.num(tagged.pileup)) > 70
    assert np.median(abs(flat(tagged.primary.z - tagged.true_pv.z))) < 0.1
    assert not ak.any(run_chain(events[:1], flavtag.LCFIPlus(n_jets=6)).status)
