"""The network's `prob_b` must never be taken for that of mva-bl."""

import json

import awkward as ak
import pytest
from mock_jets import SETTINGS, mock_events

from flavtag import FlavtagError
from flavtag.calibration import CalibrationSettings, ScaleFactors, calibrate, count_jets

CURE = 'tagger="mva-bl" or --tagger mva-bl'


def jets_with(*fields):
    jets = mock_events(200)
    for name in ("prob_b", "svt1", *fields):
        jets = ak.with_field(jets, jets.score, name)
    return jets


def file_for_prob_b(calibration, path, has_negative_tags):
    stored = calibration.to_correctionlib()
    info = json.loads(stored["description"])
    info["settings"]["columns"]["score"] = "prob_b"
    assert info.pop("has_negative_tags") is True
    if has_negative_tags is not None:
        info["has_negative_tags"] = has_negative_tags
    path.write_text(json.dumps(stored | {"description": json.dumps(info)}))
    return path


@pytest.mark.parametrize("has_negative_tags", [True, None])
def test_scale_factors_of_mva_bl_refuse_the_networks_jets(calibration, tmp_path, has_negative_tags):
    path = file_for_prob_b(calibration, tmp_path / "mva.json", has_negative_tags)
    factors, network = ScaleFactors(path), jets_with("prob_c")
    for method in (factors.event_weights, factors.of_jets):
        with pytest.raises(FlavtagError, match=CURE):
            method(network, "T")
    expected = factors.event_weights(jets_with("negative"), "T")
    assert (ScaleFactors(path, score="prob_b").event_weights(network, "T") == expected).all()


def test_the_networks_own_scale_factors_take_its_jets(calibration, tmp_path):
    factors = ScaleFactors(file_for_prob_b(calibration, tmp_path / "network.json", False))
    assert factors.event_weights(jets_with("prob_c"), "T").std() > 0


@pytest.mark.parametrize("changes", [{"tagger": "mva-bl"}, {"cuts": {"away_tag": "away_nn > 0.9"}}])
def test_counting_the_networks_jets_with_settings_for_mva_bl_fails(changes):
    settings = CalibrationSettings(operating_points=SETTINGS.operating_points).updated(changes)
    with pytest.raises(FlavtagError, match=CURE):
        count_jets(ak.flatten(jets_with("prob_c")), settings)


def test_a_calibration_that_lacks_the_columns_of_mva_bl_names_it():
    table = ak.flatten(jets_with("prob_c"))
    with pytest.raises(FlavtagError, match=CURE):
        calibrate(table, table, CalibrationSettings(operating_points=SETTINGS.operating_points))
