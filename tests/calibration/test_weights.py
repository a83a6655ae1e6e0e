import gzip
import json
import pickle
from pathlib import Path

import awkward as ak
import correctionlib
import correctionlib.schemav2
import numpy as np
import pytest
from helpers import reference
from mock_jets import CUTS, mock_events, true_rates

import flavtag
from flavtag import FlavtagError
from flavtag.calibration import ScaleFactors
from flavtag.errors import DataQualityWarning

JETS = mock_events(40_000, seed=3)
CMS = "public/btv/2018_UL_btagging.json.gz"


@pytest.fixture(scope="module")
def factors(exported):
    return pickle.loads(pickle.dumps(ScaleFactors(exported)))


def test_correctionlib_gives_the_values_in_memory(calibration, exported):
    correctionlib.schemav2.CorrectionSet.model_validate_json(gzip.decompress(exported.read_bytes()))
    stored, rng = correctionlib.CorrectionSet.from_file(str(exported)), np.random.default_rng(0)
    pt, eta = rng.uniform(5, 400, 300), rng.uniform(0, 2.5, 300)
    for flavor, code, suffixes in (
        ("b", 5, "comb mujets"),
        ("c", 4, "comb"),
        ("light", 0, "incl light"),
    ):
        measured = calibration.scale_factors[flavor]
        smooth, means = measured.smooth, (measured.bins.pt.ravel(), measured.bins.abseta.ravel())
        for k, point in enumerate(CUTS):
            assert stored["mock_wp_values"].evaluate(point) == CUTS[point]
            for suffix in (*suffixes.split(), "all"):
                evaluate = stored[f"mock_{suffix}"].evaluate
                assert (
                    abs(evaluate("central", point, code, eta, pt) - smooth(pt, eta)[:, k]).max()
                    < 1e-12
                )
                shifts = {
                    "up": smooth.error(*means),
                    "down": -smooth.error(*means),
                    "up_ptrel_cut": 0,
                }
                shifts |= {f"up_{name}": shift for name, shift in smooth.errors(*means).items()}
                for name, shift in shifts.items():
                    expected = (smooth(*means) + shift)[:, k]
                    assert abs(evaluate(name, point, code, *means[::-1]) - expected).max() < 1e-12
    taggability = calibration.taggability.smooth(pt, eta)[:, 0]
    assert stored["mock_taggability"].evaluate("central", eta, pt) == pytest.approx(
        taggability, abs=1e-12
    )
    per_jet = 0.95 * true_rates(False)[0, 1]
    assert stored["mock_efficiency"].evaluate("M", 5, 1.0, 50.0) == pytest.approx(per_jet, rel=0.05)


@pytest.mark.parametrize("points", ["M", ["T", "L", "M"]])
def test_weights_keep_the_number_of_events_and_scale_the_tags(factors, points):
    maps = factors.count_tags(JETS[:15_000]) + factors.count_tags(JETS[15_000:])
    varied = factors.varied_event_weights(JETS, points, maps)
    assert list(varied) == factors.variations
    for weights in (*varied.values(), factors.event_weights(JETS, points)):
        assert abs(weights.mean() - 1) < 3 * weights.std() / np.sqrt(len(weights))
    tagged = JETS.taggable & (JETS.score >= CUTS["M"]) & (JETS.true_flavor == 0)
    for name in ("central", "light_up", "heavy_down"):
        expected = ak.sum(factors.of_jets(JETS, "M", name)[tagged])
        assert varied[name] @ np.asarray(ak.sum(tagged, axis=1)) == pytest.approx(
            expected, rel=0.02
        )


def test_a_variation_leaves_the_other_flavours_at_their_central_factor(factors):
    central, varied = (ak.flatten(factors.of_jets(JETS, "T", v)) for v in ("central", "heavy_up"))
    assert ak.all((varied > central) == ak.flatten(JETS.true_flavor > 0))
    assert ak.all(varied >= central)


def test_masked_sliced_and_empty_jets(factors):
    weights = factors.event_weights(JETS, "M")
    assert np.array_equal(factors.event_weights(JETS[::-3], "M"), weights[::-3])
    masked = ak.mask(JETS[:4], [True, False, True, True])
    assert factors.event_weights(masked, "M").tolist() == [weights[0], 1, *weights[2:4]]
    assert factors.event_weights(JETS[JETS.pt < 0], "M").tolist() == [1] * len(JETS)
    assert len(factors.event_weights(JETS[:0], "M")) == 0


def test_maps_that_are_filled_further_are_read_anew(factors, exported):
    maps = factors.count_tags(JETS[:20_000])
    before = factors.event_weights(JETS, "M", maps)
    maps += factors.count_tags(JETS[20_000:])
    for points in ("M", "T"):
        after = factors.event_weights(JETS, points, maps)
        assert np.array_equal(after, ScaleFactors(exported).event_weights(JETS, points, maps))
        assert not np.array_equal(after, before)


def test_three_points_weigh_each_jet_by_the_interval_of_its_score(factors):
    jets = JETS[:300]
    maps = factors.count_tags(JETS, pt_edges=[20, 200])
    counts = maps.values()[0, 0]
    passing = counts[:, ::-1].cumsum(axis=1)[:, ::-1] / counts.sum(axis=1, keepdims=True)
    flat = ak.flatten(jets)
    simulated = passing[[[5, 4, 0].index(code) for code in flat.true_flavor.tolist()]]
    scales = [np.ones(len(flat)), *(ak.flatten(factors.of_jets(jets, p)).to_numpy() for p in CUTS)]
    interval = np.digitize(flat.score.to_numpy(), [*CUTS.values()]) * flat.taggable.to_numpy()
    in_data, in_simulation = (
        np.diff(rates, append=0)[np.arange(len(flat)), interval]
        for rates in (simulated * np.transpose(scales), simulated)
    )
    expected = ak.prod(ak.unflatten(in_data / in_simulation, ak.num(jets)), axis=1).to_numpy()
    assert factors.event_weights(jets, list(CUTS), maps) == pytest.approx(expected, rel=1e-12)


def test_jets_out_of_range_and_impossible_rates_are_counted(factors):
    with pytest.warns(DataQualityWarning, match="beyond the file's"):
        weights = factors.event_weights(ak.with_field(JETS, 3.0, "eta"), "M")
    assert (weights == 1).all()
    all_tagged = factors.count_tags(JETS[JETS.taggable & (JETS.score > 2.2)])
    with pytest.warns(DataQualityWarning, match="capped"):
        weights = factors.event_weights(JETS, list(CUTS), all_tagged)
    assert np.isfinite(weights).all()
    assert weights.min() >= 0


def test_cms_file_on_cms_jets():
    jets = flavtag.read(reference("public/nanoaod/nano_tt_v15.root")).stored.jets
    jets = jets[(abs(jets.eta) < 2.5) & (jets.pt > 20)]
    factors = ScaleFactors(reference(CMS), "deepJet", score="btagDeepFlavB", flavor="true_flavor")
    probe = ak.Array([[{"pt": 60.0, "eta": -1.0, "true_flavor": code} for code in (5, 0)]])
    assert factors.of_jets(probe, "M")[0].tolist() == pytest.approx([0.95911, 1.37466], abs=1e-5)
    with pytest.raises(FlavtagError, match="count_tags"):
        factors.event_weights(jets, "M")
    maps = factors.count_tags(jets, pt_edges=[20, 1000])
    weights = factors.varied_event_weights(jets, "M", maps)
    assert {"heavy_up_jes", "light_down_correlated"} <= weights.keys()

    stored = correctionlib.CorrectionSet.from_file(str(reference(CMS)))
    rates = maps.values()[0, 0, :, 2:].sum(axis=1) / maps.values()[0, 0].sum(axis=1)
    for event, weight in zip(jets[:30], weights["heavy_up"], strict=False):
        expected = 1.0
        for jet in event:
            code = int(jet.true_flavor)
            name, systematic = ("deepJet_comb", "up") if code else ("deepJet_incl", "central")
            factor = stored[name].evaluate(
                systematic, "M", code, abs(float(jet.eta)), float(jet.pt)
            )
            rate = rates[[5, 4, 0].index(code)]
            is_tagged = jet.btagDeepFlavB >= factors.cuts["M"]
            expected *= factor if is_tagged else (1 - factor * rate) / (1 - rate)
        assert weight == pytest.approx(expected, rel=1e-5)


def test_what_a_file_lacks_is_named(factors, exported, tmp_path):
    with pytest.raises(FlavtagError, match="choose points from"):
        factors.event_weights(JETS, "XT")
    with pytest.raises(FlavtagError, match="unknown variation 'up'"):
        factors.event_weights(JETS, "M", variation="up")
    with pytest.raises(FlavtagError, match="for simulated jets"):
        factors.event_weights(ak.without_field(JETS, "true_flavor"), "M")
    with pytest.raises(FlavtagError, match="each of the 40000 events"):
        factors.count_tags(JETS, ak.flatten(JETS.pt))
    with pytest.raises(FlavtagError, match="choose the tagger"):
        ScaleFactors(exported, "deepJet")
    (tmp_path / "cut.json.gz").write_bytes(exported.read_bytes()[:999])
    with pytest.raises(FlavtagError, match="damaged"):
        ScaleFactors(tmp_path / "cut.json.gz")
    newer = json.loads(gzip.decompress(exported.read_bytes()))
    newer["description"] = newer["description"].replace('"version": 1', '"version": 99')
    (tmp_path / "newer.json").write_text(json.dumps(newer))
    with pytest.raises(FlavtagError, match="upgrade flavtag"):
        ScaleFactors(tmp_path / "newer.json")


def test_a_file_of_format_version_1_opens_whole():
    factors = ScaleFactors(Path(__file__).parents[1] / "data/calibration_v1.json.gz")
    assert factors.cuts == {"L": 1.2, "T": 2.2}
    assert factors.info["settings"]["pt_edges"] == [20, 60, 200]
    jets = ak.zip({"true_flavor": [[5, 4, 0]], "score": [[3.0, 1.5, 0.0]], "pt": 50.0, "eta": 1.0})
    expected = {"central": 0.82578008, "heavy_up": 0.84475791, "light_down_statistic": 0.82720013}
    weights = factors.varied_event_weights(jets, ["L", "T"], variations=list(expected))
    assert {name: each[0] for name, each in weights.items()} == pytest.approx(expected)
