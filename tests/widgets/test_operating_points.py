import awkward as ak
import numpy as np
import pytest

import flavtag
from flavtag import FlavtagError
from flavtag.tagging.evaluation import evaluate_scores
from flavtag.widgets import operating_point_explorer
from flavtag.widgets.tiles import percent


def weighted_sum(events, jets):
    return ak.sum(events.weight * jets)


@pytest.mark.parametrize(
    ("sample", "values"),
    [
        ("tagged", {"cut": 0.8}),
        ("tagged", {"tag": "c", "efficiency": 0.5, "max_abs_eta": 1.0}),
        ("d0_tagged", {"point": "Tight", "min_pt": 25}),
    ],
)
def test_its_rates_are_those_of_the_cut_that_it_hands_back(sample, values, request, texts):
    events = request.getfixturevalue(sample)
    explorer = operating_point_explorer(events, weighted=True, **values)
    point, jets = explorer.settings, events.jets
    counted = point._replace(cut=0.0).passes(jets) & (jets.taggable | (sample == "tagged"))
    passed = point.passes(jets)
    for name, code in (("b", 5), ("c", 4), ("light", 0)):
        own = jets.true_flavor == code
        rate = weighted_sum(events, passed & own) / weighted_sum(events, counted & own)
        assert explorer.rates[name].rate == pytest.approx(rate)
        assert percent(explorer.rates[name]) in texts(explorer)
        if point.score == f"prob_{name}":
            purity = weighted_sum(events, passed & own) / weighted_sum(events, passed)
            assert explorer.purity.rate == pytest.approx(purity)
    assert eval(explorer._code()).pt.tolist() == jets[passed].pt.tolist()


def test_cut_efficiency_and_named_point_follow_each_other(d0_tagged):
    explorer = operating_point_explorer(d0_tagged, point="Loose")
    loose = flavtag.load_tagger("mva-bl").operating_points["Loose"]
    assert np.float32(explorer.settings.cut) == np.float32(loose)
    assert explorer.controls["efficiency"].value == pytest.approx(
        explorer.rates["b"].rate, abs=5e-3
    )
    explorer.set(efficiency=0.6)
    assert 0.6 <= explorer.rates["b"].rate < 0.605
    assert explorer.controls["point"].value == "none"


def test_purity_in_another_mix_of_flavours(tagged):
    explorer = operating_point_explorer(flavtag.evaluate(tagged), cut=0.3, mix="Z decays")
    b, c, light = np.array([rate.rate for rate in explorer.rates.values()]) * (0.216, 0.172, 0.612)
    assert explorer.purity.rate == pytest.approx(b / (b + c + light))


def test_weights_count_unless_a_few_would_be_all_that_showed(tagged, texts):
    for heavy, note in ((2.0, ", weighted"), (1e4, ", unweighted")):
        weights = np.where(np.arange(len(tagged)) < 6, heavy, 1.0)
        explorer = operating_point_explorer(ak.with_field(tagged, weights, "weight"))
        assert texts(explorer)[1].endswith(note)


def test_without_truth_it_shows_what_passes_and_the_negative_tags(d0_tagged, without_truth):
    explorer = operating_point_explorer(without_truth(d0_tagged), cut=0.4, weighted=False)
    jets = d0_tagged.jets[d0_tagged.jets.taggable]
    assert explorer.rates["all"].rate == pytest.approx(ak.mean(jets.prob_b >= 0.4))
    assert explorer.rates["negative"].rate == pytest.approx(ak.mean(jets.negative.prob_b >= 0.4))


def test_it_draws_with_nothing_passing_one_flavour_or_no_jet_in_range(tagged, texts):
    explorer = operating_point_explorer(tagged, cut=1.0)
    assert percent(explorer.rates["light"]).startswith("< 0.1")
    for efficiency in (0.0, 1.0):
        explorer.set(efficiency=efficiency)
        assert "Mistag rate" in texts(explorer)
    explorer.set(min_pt=explorer.controls["min_pt"].max)
    assert "Jets in range" in texts(explorer)
    only_b = tagged[ak.all(tagged.jets.true_flavor == 5, axis=1)]
    assert "Share that passes" in texts(operating_point_explorer(only_b))


def test_it_takes_any_taggers_scores_on_any_scale(texts):
    scores, flavors = [7.3, 2 / 3, 2 / 3, -4.0, np.nan, 1.0, -2.0, 9.0], [5] * 5 + [0, 0, 15]
    explorer = operating_point_explorer(evaluate_scores({"b": scores}, flavors), efficiency=0.6)
    assert explorer.settings.cut == 2 / 3
    assert [rate.rate for rate in explorer.rates.values()] == [0.6, 0.5]
    assert "b tag at score ≥ 0.667" in texts(explorer)


def test_bad_input_is_refused(reco, tagged):
    with pytest.raises(FlavtagError, match=r"call flavtag\.tag"):
        operating_point_explorer(reco)
    with pytest.raises(FlavtagError, match="only one of"):
        operating_point_explorer(tagged, cut=0.5, efficiency=0.5)


def test_switching_the_tagger_keeps_the_efficiency(network_tagged, tagged):
    counting = flavtag.evaluate(tagged).with_scores(b=tagged.jets.features.trk2d0sig)
    taggers = {"network": network_tagged, "lcfiplus": tagged, "<b>": counting}
    explorer = flavtag.widgets.operating_point_explorer(taggers, efficiency=0.9)
    rates = []
    for name in (*taggers, "network"):
        explorer.controls["tagger"].value = name
        assert explorer.rates["b"].rate == pytest.approx(0.9, abs=0.005)
        assert "<b>" not in explorer.svg
        rates.append(explorer.rates["c"].rate)
    assert rates[3] == rates[0] < rates[1] < rates[2]
    with pytest.raises(flavtag.FlavtagError, match="the same jets"):
        flavtag.widgets.operating_point_explorer({"all": tagged, "few": tagged[:9]})


def test_switching_the_tagger_keeps_a_named_point(d0_tagged):
    taggers = {"mva-bl": d0_tagged, "network": flavtag.tag(d0_tagged)}
    explorer = flavtag.widgets.operating_point_explorer(taggers, point="Tight")
    explorer.set(tagger="network")
    expected = flavtag.load_tagger("network", "d0").operating_points["Tight"]
    assert explorer.settings.cut == pytest.approx(expected)
    explorer.set(tag="c")
    explorer.set(tagger="mva-bl")
    assert explorer.settings.score == "prob_b"


def test_a_named_point_is_never_taken_for_a_c_tag(d0_tagged):
    events = flavtag.tag(d0_tagged)
    explorer = operating_point_explorer(events, tag="c")
    explorer.controls["point"].value = "Tight"
    assert explorer.settings == operating_point_explorer(events, point="Tight").settings
    assert explorer.settings.score == "prob_b"
    with pytest.raises(FlavtagError, match="a named point is a b tag"):
        operating_point_explorer(events, tag="c", point="Tight")


def test_a_cut_on_another_score_is_not_handed_back_as_one_on_prob_b(tagged):
    jets, scores = tagged.jets, tagged.jets.features.trk2d0sig
    expected = (scores >= 3).tolist()
    by_name = operating_point_explorer(flavtag.evaluate(tagged, b="features.trk2d0sig"), cut=3)
    given = operating_point_explorer(flavtag.evaluate(tagged).with_scores(b=scores), cut=3)
    assert by_name.settings.passes(jets).tolist() == expected
    assert given.settings.passes(jets, scores).tolist() == expected
    for explorer in (by_name, given):
        assert eval(explorer._code()).pt.tolist() == jets[scores >= 3].pt.tolist()
    with pytest.raises(FlavtagError, match="scores of your own"):
        given.settings.passes(jets)


def test_the_heading_tells_a_tight_cut_from_one(network_tagged, texts):
    assert "b tag at Pb ≥ 0.999861" in texts(operating_point_explorer(network_tagged, cut=0.999861))
