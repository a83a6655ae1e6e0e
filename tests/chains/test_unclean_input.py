import json
import re

import awkward as ak
import numpy as np
import pytest
from helpers import (
    PARAMETERS,
    TWO_JETS,
    flat,
    full_matrix,
    make_events,
    make_track,
    prompt_tracks,
    quietly,
    run_chain,
    track_covariance,
    with_track_fields,
)
from steps import CHAINS, EVERY, FIRST_STEPS, LATER_STEPS, assert_equal

import flavtag
from flavtag import Status
from flavtag.errors import DataQualityWarning
from flavtag.jets import JetSettings

lenient = pytest.mark.filterwarnings("ignore::flavtag.errors.FlavtagWarning")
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


def replaced(events, **fields):
    for name, values in fields.items():
        events = ak.with_field(events, values, name)
    return events


def finite_outputs(result):
    return np.isfinite(flat(result).astype(float)).all()


SPARSE = {
    "nothing": lambda e: replaced(e, tracks=e.tracks[:, :0], neutrals=e.neutrals[:, :0]),
    "only neutrals": lambda e: replaced(e, tracks=e.tracks[:, :0]),
    "only tracks": lambda e: replaced(e, neutrals=e.neutrals[:, :0]),
    "one track": lambda e: replaced(e, tracks=e.tracks[:, :1]),
    "one particle": lambda e: replaced(e, tracks=e.tracks[:, :1], neutrals=e.neutrals[:, :0]),
}


@pytest.fixture(scope="module")
def few(events):
    return ak.to_packed(events[:12])


@pytest.fixture(scope="module")
def clean(few):
    return quietly(flavtag.reconstruct, few, TWO_JETS)


@lenient
@pytest.mark.parametrize("kind", SPARSE)
def test_sparse_events_pass_through_every_step(few, clean, kind):
    sparse = flavtag.reconstruct(SPARSE[kind](few), TWO_JETS)
    mixed = ak.concatenate([sparse[:3], clean, sparse[3:]])
    for name, step in EVERY.items():
        alone, expected = step(sparse), step(clean)
        assert alone.type.content == expected.type.content, name
        assert finite_outputs(alone), name
        assert_equal(step(mixed)[3 : 3 + len(clean)], expected, name)


@pytest.mark.parametrize("algorithm", ["durham", "kt", "valencia"])
def test_fewer_particles_than_jets_give_a_jet_each(few, algorithm):
    events = replaced(few, tracks=few.tracks[:, :2], neutrals=few.neutrals[:, :1])
    chain = flavtag.LCFIPlus(n_jets=4, jets=JetSettings(algorithm=algorithm, seeds=False))
    with pytest.warns(DataQualityWarning, match="12 FEW_PARTICLES"):
        assert set(flat(ak.num(flavtag.reconstruct(events, chain).jets))) == {3}
    with pytest.warns(DataQualityWarning, match="12 FEW_PARTICLES"):
        flavtag.jets.cluster_jets(events.tracks, events.neutrals, 4, chain.jets)


@lenient
@pytest.mark.parametrize("chain", [flavtag.LCFIPlus(), flavtag.D0()], ids=["lcfiplus", "d0"])
def test_no_jets_left_keep_the_type(few, clean, chain):
    axes = clean.jets[["px", "py", "pz", "energy"]]
    full = flavtag.reconstruct(few, chain, jets=axes)
    expected = flavtag.tag(full).type
    before = flavtag.tag(flavtag.reconstruct(few, chain, jets=axes[axes.energy < 0]))
    after = flavtag.tag(replaced(full, jets=full.jets[full.jets.energy < 0]))
    for tagged in (before, after):
        assert tagged.type == expected
        assert ak.count(tagged.jets.prob_b) == 0


@lenient
def test_no_jets_left_pass_through_every_step(clean):
    none = replaced(clean, jets=clean.jets[clean.jets.energy < 0])
    for name, step in EVERY.items():
        assert step(none).type == step(clean).type, name


def with_one_more_track(events, **changes):
    """A copy of each event's first track comes last, so that all indices stay as they were."""
    extra = events.tracks[:, :1]
    for name, value in changes.items():
        extra = ak.with_field(extra, value(extra[name]), name)
    return replaced(events, tracks=ak.concatenate([events.tracks, extra], axis=1))


def assert_same_but_for_the_last_track(found, expected, name):
    if name in CHAINS:
        fields = [field for field in expected.fields if field not in ("status", "excluded")]
        found, expected = found[fields], expected[fields]
    elif name in ("find_isolated", "merge_history"):
        found = replaced(found, tracks=found.tracks[:, :-1])
    assert_equal(found, expected, name)


NOT_POSITIVE = np.where(np.arange(15) == 1, 1e3, 1).reshape(1, 1, 15)
DAMAGE = {
    "duplicate": ({}, "DUPLICATE_TRACKS"),
    "NaN covariance": ({"cov": lambda cov: cov * np.nan}, "BAD_TRACKS"),
    "zero covariance": ({"cov": lambda cov: cov * 0}, "BAD_TRACKS"),
    "negative covariance": ({"cov": lambda cov: -cov}, "BAD_TRACKS"),
    "correlation above 1": ({"cov": lambda cov: cov * NOT_POSITIVE}, "BAD_TRACKS"),
    "zero curvature": ({"omega": lambda omega: omega * 0}, "BAD_TRACKS"),
    "NaN direction": ({"phi": lambda phi: phi * np.nan}, "BAD_TRACKS"),
}
FIT_ONLY = [name for name in EVERY if name.startswith(("fi", "ref")) and name != "find_isolated"]


@pytest.mark.filterwarnings("ignore::flavtag.errors.TaggerMismatchWarning")
@pytest.mark.parametrize("kind", DAMAGE)
def test_every_step_leaves_out_a_bad_or_duplicate_track_and_says_so(clean, kind):
    changes, flag = DAMAGE[kind]
    events = with_one_more_track(clean, **changes)
    # A track with a finite momentum still belongs in a jet.
    in_jets = not {"cov", "omega"}.isdisjoint(changes)
    for name, step in (CHAINS | FIRST_STEPS | LATER_STEPS).items():
        if in_jets and name not in (*FIT_ONLY, *CHAINS):
            assert finite_outputs(step(events)), name
            continue
        with pytest.warns(DataQualityWarning, match=f" {flag}") as caught:
            found = step(events)
        assert [w.category for w in caught].count(DataQualityWarning) == 1, name
        assert finite_outputs(found), name
        expected = quietly(step, clean)
        if name in CHAINS:
            assert (flat(found.status) & getattr(Status, flag)).all()
            assert_equal(found.primary, expected.primary, name)
        if not in_jets or name in FIT_ONLY:
            assert_same_but_for_the_last_track(found, expected, name)


def test_every_track_twice_gives_the_scores_of_every_track_once(events, tagged):
    doubled = replaced(events, tracks=ak.concatenate([events.tracks, events.tracks], axis=1))
    result = run_chain(doubled)
    assert_equal(result.jets.prob_b, tagged.jets.prob_b)
    assert_equal(result.excluded.tracks, ak.local_index(events.tracks.pt) + ak.num(events.tracks))


def test_the_same_track_in_two_events_is_no_duplicate(events):
    assert not ak.any(run_chain(events[[2, 2, 2]]).status)


@lenient
@pytest.mark.parametrize("chain", [TWO_JETS, flavtag.D0()], ids=["lcfiplus", "d0"])
@pytest.mark.parametrize("unlinked", ["marked", "missing"])
def test_tracks_with_no_truth_link_change_no_score_or_label(events, chain, unlinked):
    events = events[:150]
    linked = ak.local_index(events.tracks.pt) % 2 == 0
    truth = {name: events.tracks[name] for name in events.tracks.fields if name[:5] == "true_"}
    changed = {
        name: ak.where(linked, values, -1) if unlinked == "marked" else ak.mask(values, linked)
        for name, values in truth.items()
    }
    found, expected = (
        run_chain(with_track_fields(events, **changed), chain),
        run_chain(events, chain),
    )
    assert_equal(found.jets, expected.jets)
    curves = [flavtag.evaluate(tagged).rocs()["b", "light"] for tagged in (found, expected)]
    assert curves[0].efficiency.tolist() == curves[1].efficiency.tolist()


def as_upper_triangle(cov):
    size = {6: 3, 15: 5}[cov.type.content.content.size if cov.ndim == 3 else cov.type.content.size]
    return cov[
        ..., full_matrix(np.arange(size * (size + 1) // 2))[np.triu_indices(size)].astype(int)
    ]


@pytest.mark.parametrize("name", [n for n in EVERY if n not in ("take", "midpoint_cone")])
def test_a_covariance_in_the_upper_triangle_is_refused_by_name(clean, name):
    events = with_track_fields(clean, cov=as_upper_triangle(clean.tracks.cov))
    with pytest.raises(flavtag.FlavtagError, match="tracks is packed as the upper triangle"):
        EVERY[name](events)


def test_the_cure_for_an_upper_triangle_works(few):
    upper = as_upper_triangle(few.tracks.cov)
    with pytest.raises(flavtag.FlavtagError) as error:
        run_chain(with_track_fields(few, cov=upper))
    order = json.loads(re.search(r"cov\[\.\.\., (.*)\]", str(error.value))[1])
    assert_equal(upper[..., order], few.tracks.cov)


def test_a_diagonal_covariance_in_the_upper_triangle_is_refused_too():
    cov = np.diag(np.diag(track_covariance()))[np.triu_indices(5)].tolist()
    with pytest.raises(flavtag.FlavtagError, match="upper triangle"):
        run_chain(make_events([[track | {"cov": cov} for track in prompt_tracks()]]))


def test_a_vertex_covariance_in_the_upper_triangle_is_refused(clean):
    free = flavtag.vertexing.find_primary(clean.tracks)
    primary = ak.with_field(free, as_upper_triangle(free.cov), "cov")
    with pytest.raises(flavtag.FlavtagError, match="primary vertices is packed as the upper"):
        flavtag.vertexing.find_secondary(clean.tracks, primary)
    with pytest.raises(flavtag.FlavtagError, match="constraints is packed as the upper"):
        flavtag.vertexing.fit_vertex(clean.tracks, primary)


def test_covariances_that_are_all_bad_are_not_blamed_on_the_triangle(few):
    tagged = run_chain(with_track_fields(few, cov=-few.tracks.cov))
    assert (flat(tagged.status) & Status.BAD_TRACKS).all()
    assert not ak.any(tagged.jets.taggable)


EXTREMES = (0.0, -0.0, 1e-38, -999.0, 1e6, 3e38, -3e38, np.inf, np.nan)


@lenient
@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("field", [*PARAMETERS, "pt", "mass", "cov", "px", "pz", "energy"])
def test_placeholder_numbers_never_end_a_job_or_give_a_nan(few, chain, field):
    collection = "neutrals" if field in ("px", "pz", "energy") else "tracks"
    events = few[np.repeat(np.arange(len(few)), len(EXTREMES))]
    offsets = np.cumsum(flat(ak.num(events[collection])))
    values = ak.to_numpy(ak.flatten(events[collection][field])).copy()
    if field == "cov":
        values[offsets - 3, 0] = np.tile(EXTREMES, len(few))
    else:
        values[offsets - 3] = np.tile(EXTREMES, len(few))
    events[collection, field] = ak.unflatten(values, ak.num(events[collection]))
    assert finite_outputs(CHAINS[chain](events))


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


@lenient
@pytest.mark.parametrize("chain", CHAINS)
def test_missing_tracks_count_as_bad_and_missing_events_as_empty(few, chain):
    run = CHAINS[chain]
    padded = replaced(few, tracks=ak.pad_none(few.tracks, ak.max(ak.num(few.tracks)) + 1))
    assert (flat(run(padded).status) & Status.BAD_TRACKS).all()
    assert_equal(run(padded).jets, run(few).jets)
    assert_equal(run(ak.mask(few, np.arange(len(few)) > 0)).jets[:1], ak.Array([[]]))
