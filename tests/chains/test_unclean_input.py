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
from flavtag.records.tracks import MAX_TRACKS
from flavtag.vertexing.buildup import MAX_DISPLACED

GOOD = make_track((0, 0, 0), (1, 2, 3))


def assert_finite(tagged):
    for field in ("jets", "primary", "vertices", "v0s", "y_merge"):
        assert np.isfinite(flat(tagged[field])).all(), field


def test_sparse_events_are_flagged_once_with_counts():
    events = make_events([[], [GOOD], prompt_tracks()])
    with pytest.warns(DataQualityWarning, match="2 NO_PRIMARY.*2 FEW_PARTICLES") as caught:
        tagged = flavtag.tag(flavtag.reconstruct(events, TWO_JETS))
    assert len(caught) == 1
    assert tagged.status.tolist() == [Status.NO_PRIMARY | Status.FEW_PARTICLES] * 2 + [0]
    assert tagged.jets.taggable.tolist() == [[], [False], [True, True]]
    assert tagged.jets.prob_light[1, 0] == 1
    assert_finite(tagged)


def test_events_of_neutrals_only_are_light(events):
    tagged = run_chain(ak.with_field(events, events.tracks[:, :0], "tracks")[:20])
    assert set(flat(tagged.jets.prob_light)) == {1}
    assert set(flat(tagged.status)) == {Status.PRIMARY_IS_BEAMSPOT}


def test_no_events_keep_the_type(events, tagged):
    assert run_chain(events[:0]).type.content == tagged.type.content


@pytest.mark.parametrize(
    "damage",
    [
        {"cov": [np.nan] * 15},
        {"cov": [0.0] * 15},
        {"cov": [GOOD["cov"][0], 1.0, *GOOD["cov"][2:]]},
        {"omega": 0.0},
        {"d0": np.inf},
        {"phi": np.nan},
        {"z0": None},
    ],
    ids=str,
)
def test_a_bad_track_is_left_out_and_flagged(damage):
    tagged = run_chain(make_events([[GOOD | damage, *prompt_tracks()]]))
    assert tagged.status.tolist() == [Status.BAD_TRACKS]
    assert sorted(tagged.primary.tracks[0].tolist()) == list(range(1, 9))
    assert_finite(tagged)


def test_a_bad_neutral_is_left_out_and_flagged(events):
    events = events[2:3]
    events["neutrals", "px"] = ak.where(
        ak.local_index(events.neutrals) == 1, np.nan, events.neutrals.px
    )
    tagged = run_chain(events)
    assert tagged.status.tolist() == [Status.BAD_NEUTRALS]
    assert tagged.excluded.neutrals.tolist() == [[1]]
    assert_finite(tagged)


def test_duplicate_tracks_are_survived(events):
    doubled = ak.concatenate([events.tracks, events.tracks[:, :4]], axis=1)
    assert_finite(run_chain(ak.with_field(events, doubled, "tracks")))


@pytest.mark.parametrize(
    ("n_prompt", "n_displaced"), [(MAX_TRACKS + 1, 0), (8, MAX_DISPLACED + 1), (8, MAX_DISPLACED)]
)
def test_events_past_the_limits_are_flagged(n_prompt, n_displaced):
    rng = np.random.default_rng(0)
    momenta = rng.normal((5, 0, 0), (0.5, 0.02, 0.02), (n_displaced, 3))
    tracks = [make_track((2, 1, 1), p) for p in momenta] + prompt_tracks(n_prompt)
    tagged = run_chain(make_events([tracks, prompt_tracks()], beamspot=PAPER_BEAMSPOT))
    assert tagged.status.tolist() == [Status.TOO_LARGE, 0]
    assert not ak.any(tagged.jets.taggable[0])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda e: flavtag.reconstruct(e, flavtag.LCFIPlus()), "number of jets"),
        (lambda e: flavtag.reconstruct(e, flavtag.LCFIPlus), "chain must be"),
        (lambda e: flavtag.reconstruct(e[0], TWO_JETS), "one event"),
        (lambda e: flavtag.reconstruct(e.tracks, TWO_JETS), "list of `tracks`"),
        (lambda e: flavtag.reconstruct(ak.without_field(e, ("tracks", "cov")), TWO_JETS), "'cov'"),
        (flavtag.tag, "reconstruct first"),
    ],
)
def test_wrong_calls_name_the_cause(events, call, cause):
    with pytest.raises(flavtag.FlavtagError, match=cause):
        call(events[:3])


def test_links_into_filtered_tracks_are_refused(reco):
    with pytest.raises(flavtag.FlavtagError, match="unfiltered"):
        flavtag.tag(ak.with_field(reco, reco.tracks[reco.tracks.pt > 1], "tracks"))
