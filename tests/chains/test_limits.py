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
    run_chain,
)

import flavtag
from flavtag import Status
from flavtag.errors import DataQualityWarning
from flavtag.jets.particles import MAX_PARTICLES
from flavtag.records.tracks import MAX_TRACKS
from flavtag.vertexing.buildup import MAX_DISPLACED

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


def test_pileup_200_is_far_within_the_limits():
    pytest.importorskip("pythia8mc")
    events = flavtag.simulate("pp-ttbar", 3, pileup=200, seed=1)
    n_tracks = ak.max(ak.num(events.tracks))
    assert 3000 < n_tracks < MAX_TRACKS / 4
    assert n_tracks + ak.max(ak.num(events.neutrals)) < MAX_PARTICLES / 4
    tagged = run_chain(events, flavtag.D0())
    assert not ak.any(tagged.status)
    assert ak.min(ak.num(tagged.pileup)) > 70
    assert np.median(abs(flat(tagged.primary.z - tagged.true_pv.z))) < 0.1
    assert not ak.any(run_chain(events[:1], flavtag.LCFIPlus(n_jets=6)).status)
