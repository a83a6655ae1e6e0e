from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow.parquet
import pytest
from helpers import flat

import flavtag
from flavtag.tagging import mistag_comparison, training_arrays


@pytest.fixture(scope="module")
def tagged(reco):
    return flavtag.tag(reco, "lcfiplus")


def test_the_arrays_follow_the_jets_and_their_links(network_tagged):
    events = network_tagged[:200]
    rows, jets = training_arrays(events), ak.flatten(events.jets)
    assert rows.event.tolist() == np.repeat(flat(events.event), 2).tolist()
    assert rows.jet.tolist() == [0, 1] * 200
    for name in ("energy", "pt", "true_flavor", "prob_b"):
        assert ak.array_equal(getattr(rows, name), getattr(jets, name))
    for kind, name in (("tracks", "pt"), ("tracks", "true_origin"), ("neutrals", "energy")):
        linked = ak.flatten(flavtag.take(events[kind], events.jets[kind])[name])
        assert rows[kind][name].tolist() == linked.tolist()
    for row, jet in zip(rows.tolist(), jets.tolist(), strict=True):
        own = {track: k for k, vertex in enumerate(jet["vertices"]) for track in vertex["tracks"]}
        assert [t["vertex"] for t in row["tracks"]] == [own.get(t, -1) for t in jet["tracks"]]
    prompt, heavy = (rows.tracks[rows.tracks.true_origin == origin] for origin in (0, 1))
    assert np.median(abs(flat(prompt.d0_significance))) == pytest.approx(0.67, abs=0.08)
    assert ak.mean(heavy.significance > 3) > 0.6
    assert len(training_arrays(events[:0])) == 0


def test_evaluate_takes_any_field_as_the_score(tagged):
    events = ak.with_field(tagged, -tagged.jets.features.jprobr, ("jets", "mine"))
    expected = flavtag.evaluate(events).with_scores(b=events.jets.mine)
    assert flavtag.evaluate([events[:500], events[500:]], b="mine").mistags() == expected.mistags()
    turned = flavtag.evaluate(events, b="features.jprobr").roc().area()
    assert turned == pytest.approx(1 - expected.roc().area())
    for name, cause in (("gone", "no field 'gone'"), ("tracks", "one number for each jet")):
        with pytest.raises(flavtag.FlavtagError, match=cause):
            flavtag.evaluate(events, b=name)


def test_scores_made_from_the_export_are_compared(run, network_tagged, tagged, capsys):
    assert run("export in.parquet --jets 2 -o jets.parquet --chunk-size 500") == 0
    first = pyarrow.parquet.read_table("jets.parquet").slice(0, 1).to_pylist()[0]
    assert first["tracks"][0]["pt"] == training_arrays(tagged[:1]).tracks.pt[0, 0]

    rows = ak.from_parquet("jets.parquet")
    rows["count"] = ak.sum(rows.tracks.significance > 3, axis=1)
    ak.to_parquet(rows[["event", "jet", "count"]], "scores.parquet")
    command = "evaluate in.parquet --jets 2 --chunk-size 700 --scores scores.parquet"
    assert run(f"{command} --compare lcfiplus --compare counting=count") == 0
    ours = flavtag.evaluate(network_tagged)
    taggers = {"network": ours, "lcfiplus": flavtag.evaluate(tagged)}
    table = mistag_comparison(taggers | {"counting": ours.with_scores(b=rows["count"])})
    assert repr(table) in capsys.readouterr().out
    assert table["50% c: b", "counting"] == "-"
    assert Path("flavtag-roc.png").exists()

    for wrong in (rows[1:], rows[::-1], ak.concatenate([rows, rows[:1]])):
        ak.to_parquet(wrong[["event", "jet", "count"]], "scores.parquet")
        assert run(f"{command} --compare counting=count") == 1
        assert "are not these jets in their order" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--compare mine=gone", "no field 'gone'"),
        ("--compare mine=", "not like NAME="),
        ("--compare a=px --compare a=py", "twice"),
        ("--compare best", "unknown tagger 'best'"),
        ("--compare mva-bl", "d0 chain"),
        ("--scores in.parquet", "add --compare"),
        ("--scores in.parquet --compare mine=gone", "one table with gone"),
    ],
)
def test_a_comparison_that_cannot_work_is_refused(run, capsys, options, cause):
    assert run(f"evaluate in.parquet --jets 2 {options}") == 1
    assert cause in capsys.readouterr().err
