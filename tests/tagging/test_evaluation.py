import awkward as ak
import hist
import numpy as np
import pytest
from helpers import flat
from scipy import stats

import flavtag
from flavtag._tables import Table
from flavtag.tagging import roc
from flavtag.tagging.comparison import (
    efficiencies_at,
    efficiency_table,
    fraction_scan,
    mistag_comparison,
)
from flavtag.tagging.evaluation import evaluate_scores
from flavtag.tagging.histograms import choose_edges, data_ratio, flavor_hist, plain_hist, split_hist
from flavtag.tagging.rates import binned_rates, rate_of


def test_any_variable_follows_the_jets_through_chunks_and_selections(d0_tagged):
    jets = d0_tagged.jets
    assert not ak.all(jets.taggable)
    evaluation = flavtag.evaluate([d0_tagged[:200], d0_tagged[200:]]).select(jets.eta > 0)
    evaluation = evaluation.select(evaluation.pt > 30)
    chosen = jets.taggable & (jets.eta > 0) & (jets.pt > 30)
    for values in (jets.energy, flat(jets.energy), flat(jets.energy[chosen])):
        assert evaluation.column(values).tolist() == flat(jets.energy[chosen]).tolist()
    with pytest.raises(flavtag.FlavtagError, match="broadcast_arrays"):
        evaluation.column(d0_tagged.weight)


def test_columns_give_what_events_give(d0_tagged):
    jets = d0_tagged.jets[d0_tagged.jets.taggable]
    ours = evaluate_scores({"b": jets.prob_b}, jets.true_flavor, d0_tagged.weight, pt=jets.pt)
    theirs = flavtag.evaluate(d0_tagged)
    assert repr(theirs).startswith(repr(ours))
    assert np.allclose(*(each.rates(0.5, "b", "pt", [20, 50, 500]) for each in (ours, theirs)))


def test_ties_pass_together_and_nan_or_none_never_does():
    evaluation = evaluate_scores({"b": [0.5, 0.5, np.nan, None, 0.9]}, [5] * 5, [1, 1, 2, 2, 4])
    assert evaluation.passing([-np.inf, 0.5, 0.6, 1], "b").rate.tolist() == [0.6, 0.6, 0.4, 0]
    assert np.isnan(evaluation.passing(0.5, "c").rate)


def test_a_cut_at_a_float32_score_keeps_that_jet(tagged):
    evaluation = flavtag.evaluate(tagged)
    curve = evaluation.roc("c", "b")
    assert evaluation.passing(curve.cut, "c", "c").rate == pytest.approx(curve.efficiency)


@pytest.mark.parametrize(("flavor", "rate"), [("b", 0.7), ("light", 0.05)])
def test_flat_cuts_give_a_flat_rate(tagged, flavor, rate):
    evaluation, edges = flavtag.evaluate(tagged), [0, 0.5, 1, 9, 10]
    cuts = evaluation.flat_cuts(rate, flavor, "abs_eta", edges)
    found = evaluation.rates(cuts, flavor, "abs_eta", edges).rate
    assert found == pytest.approx([rate] * 3 + [np.nan], abs=0.006, nan_ok=True)
    assert ((found >= rate) if flavor == "b" else (found <= rate))[:3].all()


def test_intervals_are_wilsons_for_the_effective_number():
    expected = stats.binomtest(3, 40).proportion_ci(2 * stats.norm.cdf(1) - 1, method="wilson")
    passed = np.arange(40) < 3
    assert rate_of(passed, np.full(40, 0.1))[1:] == pytest.approx(tuple(expected))
    on_the_last_edge = binned_rates(passed, np.ones(40), [0, 1])
    assert np.ravel(on_the_last_edge[1:]) == pytest.approx(tuple(expected))


def test_negative_weights_leave_a_curve_that_can_be_read():
    curve = roc([4, 3, 2, 1], [3.5, 2.5, 0], [1, 1, -1, 1], [1, -1, 4])
    rate, low, high = curve.mistag_at([0.1, 0.5, 0.75])
    assert np.isnan(rate[0])
    assert (low[1:] <= high[1:]).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: binned_rates([1], [1], [1, 0]), "rising"),
        (lambda: binned_rates([1], [1, 2], [0, 1]), "2 values, 1 decisions"),
        (lambda: rate_of([1], [np.nan]), "weights are NaN"),
        (lambda: rate_of(ak.Array([[1], [1]]), [1, 2, 3]), "one weight for each"),
        (lambda: evaluate_scores({"prob_b": [1]}, [5]), "'b', 'c' or both"),
        (lambda: evaluate_scores({"b": [1]}, [5]).roc("c", "b"), "prob_c"),
        (lambda: fraction_scan(evaluate_scores({"b": [1]}, [5])), "prob_c"),
        (lambda: fraction_scan(evaluate_scores({"b": [7], "c": [-2]}, [5])), "probabilities"),
        (lambda: efficiencies_at(evaluate_scores({"b": [1]}, [5]), {"x": [1]}, 0.1), "light jets"),
        (lambda: flavor_hist(ak.Array([{"pt": 1}]), [5]), "records of pt"),
        (lambda: evaluate_scores({"b": [1, 0]}, [5, 21]), "flavour 21"),
        (lambda: flavor_hist([1], ["b"]), "not text"),
        (lambda: flavor_hist([1], [5], [0, np.inf]), "finite edges"),
        (lambda: data_ratio(plain_hist([1], [0, 2]), plain_hist([1], [0, 3])), "same bins"),
        (lambda: data_ratio(plain_hist([], [0, 2]), plain_hist([1], [0, 2])), "normalize=False"),
        (lambda: split_hist(np.zeros(3)), "give a Hist"),
        (lambda: split_hist(hist.Hist.new.Reg(2, 0, 1).Double().fill([0], weight=[2])), "storage"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(flavtag.FlavtagError, match=message):
        call()


def test_outliers_are_folded_in_or_kept_in_the_flow_bins():
    values = [-np.inf, 0.2, 1.0, 7.0, np.nan]
    assert plain_hist(values, [0, 0.5, 1]).values(flow=True).tolist() == [0, 2, 2, 1]
    assert plain_hist(values, [0, 0.5, 1], fold=False).values(flow=True).tolist() == [1, 1, 1, 2]


def test_chosen_bins_suit_counts_and_constants():
    assert choose_edges(np.array([0.0, 1, 2, 2]), 40).tolist()[:4] == [-0.5, 0.5, 1.5, 2.5]
    assert (np.diff(choose_edges(np.full(3, 2.5), 4)) > 0).all()


def test_resampled_errors_match_the_spread_of_new_samples():
    rng, flavors = np.random.default_rng(3), np.repeat([5, 0], 2000)

    def sample():
        first = rng.normal(size=4000) + 2.0 * (flavors == 5)
        return {"a": first, "b": first + 0.4 * rng.normal(size=4000)}

    def efficiency(scores):
        return np.mean(scores[:2000] >= roc(scores[:2000], scores[2000:]).cut_for(mistag=0.1))

    a, b = np.array([[efficiency(s) for s in sample().values()] for _ in range(200)]).T
    scores = sample()
    evaluation = evaluate_scores({"b": scores["a"]}, flavors)
    found = efficiencies_at(evaluation, scores, 0.1)["b"]
    assert found.efficiency == pytest.approx(efficiency(scores["b"]))
    assert (found.error, found.behind_error) == pytest.approx((b.std(), (a - b).std()), rel=0.35)
    cell = efficiency_table(evaluation, scores, 0.1)["b", "behind a"]
    assert cell.startswith(f"{100 * found.behind:.1f} ±")


def test_a_table_shows_users_text_as_text():
    shown = Table("<b>", ["$a$"], [("<script>", ["x & y"])])._repr_html_()
    assert "<script>" not in shown
    assert "$a$" not in shown
    assert "<td>x &amp; y</td>" in shown


def test_the_printed_cuts_give_the_printed_efficiencies(network_tagged):
    evaluation = flavtag.evaluate(network_tagged)
    rows = [line.split() for line in repr(evaluation).split("\n\n")[0].splitlines()[2:]]
    assert float(rows[0][2]) > 0.999  # where four decimals are too few
    for signal, efficiency, cut, *_ in rows:
        reached = 100 * evaluation.passing(float(cut), signal, signal).rate
        assert reached == pytest.approx(float(efficiency), abs=0.3)


def test_a_working_point_that_nan_scores_bar_gets_the_loosest_cut():
    evaluation = evaluate_scores({"b": [0.9, 0.8, 0.3, np.nan, 0.5, 0.1]}, [5, 5, 5, 5, 0, 0])
    assert [row.efficiency for row in evaluation.mistags()] == [0.5, 0.75, 0.75, 0.75]
    assert len(repr(evaluation).splitlines()) == 4


def test_a_comparison_gives_a_limit_where_nothing_passes():
    evaluation = evaluate_scores({"b": np.arange(200)}, np.repeat([0, 5], 100))
    table = mistag_comparison({91: evaluation})
    assert table["80% b: light", "91"] == "< 1.0"
    assert "<th>91</th>" in table._repr_html_()


def test_a_mask_may_be_of_whole_numbers(tagged):
    evaluation = flavtag.evaluate(tagged)
    is_hard = evaluation.pt > 30
    assert evaluation.select(is_hard.astype(int)).pt.tolist() == evaluation.pt[is_hard].tolist()
    with pytest.raises(flavtag.FlavtagError, match="true or false"):
        evaluation.select(evaluation.pt)


def test_tracks_of_other_collisions_are_left_out_of_the_track_table(tagged):
    origins = tagged.tracks.true_origin
    overlaid = ak.with_field(tagged, ak.where(origins == 3, 4, origins), ("tracks", "true_origin"))
    expected = flavtag.evaluate(tagged).track_counts * [1, 1, 1, 0]
    assert flavtag.evaluate(overlaid).track_counts.tolist() == expected.tolist()


def test_what_would_be_miscounted_is_refused(tagged, network_tagged):
    with pytest.raises(flavtag.FlavtagError, match="one kind of tagger"):
        flavtag.evaluate([tagged, network_tagged])
    with pytest.raises(flavtag.FlavtagError, match="flavour 21"):
        flavtag.evaluate(ak.with_field(tagged, 21, ("jets", "true_flavor")))
    with pytest.raises(flavtag.FlavtagError, match=r"flavtag\.evaluate\(tagged\)"):
        fraction_scan(tagged)
    with pytest.raises(flavtag.FlavtagError, match="got one event"):
        flavtag.evaluate(tagged[0])


@pytest.mark.parametrize("mistag", [0.0, 0.02, 0.6, 0.99])
def test_efficiencies_are_those_of_the_curve_with_weights_ties_and_nan(mistag):
    rng, flavors = np.random.default_rng(1), np.repeat([5, 0], 500)
    scores = (rng.normal(size=1000) + (flavors == 5)).round(1)
    scores[::20] = np.nan
    evaluation = evaluate_scores({"b": scores}, flavors, rng.random(1000))
    expected = evaluation.passing(evaluation.roc().cut_for(mistag=mistag), "b").rate
    found = efficiencies_at(evaluation, {"x": scores}, mistag)["x"]
    assert found.efficiency == pytest.approx(expected)
