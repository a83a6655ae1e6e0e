import numpy as np
import pytest
from mock_jets import SETTINGS, mock_jets, true_rates

from flavtag import FlavtagError
from flavtag.calibration import Measurement, calibrate, count_jets
from flavtag.calibration.bins import Bins
from flavtag.calibration.templates import SIMULATED_LIGHT
from flavtag.errors import DataQualityWarning

TRUE_B, TRUE_C, TRUE_LIGHT = true_rates(True)


def only(tables, *names):
    return [{k: t[k] for k in ("pt", "eta", "score", "true_flavor", *names)} for t in tables]


def pulls(measurement, truth):
    return (measurement.values - truth) / measurement.error


def test_the_rates_of_the_data_are_found(calibration):
    assert calibration.valid
    for measured, truth, size in (
        (calibration.system8.b, TRUE_B, 0.06),
        (calibration.system8.c, TRUE_C, 0.08),
        (calibration.systemn.light, TRUE_LIGHT, 0.2),
        (calibration.negative_tags.light, TRUE_LIGHT, 0.15),
        (calibration.systemn.fractions, [0.04, 0.08, 0.88], 0.25),
        (calibration.taggability, 0.9 / 0.95, 0.005),
    ):
        assert abs(pulls(measured, truth)).max() < 3, measured
        assert np.median(measured.error / truth) < size, measured
    light = calibration.scale_factors["light"].smooth
    assert np.all(light(50, 1.0) - 1 > 3 * light.error(50, 1.0))


def test_each_uncertainty_is_reported_apart_and_in_total(calibration):
    b, light = calibration.system8.scale_factor, calibration.systemn.scale_factor
    assert {*b.errors} == {
        "statistic",
        "factors",
        "simulation",
        "ptrel_cut",
        "flavor_mix",
        "closure",
    }
    assert {"heavy_template", "light_template", "system8", "closure"} <= {*light.errors}
    for each in (b, light):
        assert all((error > 0).all() for error in each.errors.values())
        assert np.diag(each.covariance) == pytest.approx(each.error.ravel() ** 2)
        assert np.linalg.eigvalsh(each.covariance).min() > 0


def test_the_truth_of_the_data_is_not_read(calibration, mock_tables):
    data, simulation = mock_tables
    blind = calibrate({k: v for k, v in data.items() if k != "true_flavor"}, simulation, SETTINGS)
    assert repr(blind) == repr(calibration)


def test_negative_weights_cancel(calibration, mock_tables):
    data, simulation = mock_tables
    extra = mock_jets(60_000, True, seed=7)
    padded = {k: np.concatenate([v, extra[k], extra[k]]) for k, v in simulation.items()}
    padded["weight"] = 0.01 * np.repeat([1, 1, -1], [600_000, 60_000, 60_000])
    result = calibrate(data, padded, SETTINGS)
    for flavor, factor in calibration.scale_factors.items():
        assert abs(pulls(result.scale_factors[flavor], factor.values)).max() < 0.3


def test_system8_runs_on_its_own_columns(mock_tables):
    tables = only(mock_tables, "muon_pt", "muon_ptrel", "away_score")
    cuts = {"inclusive": [], "heavy": []}
    settings = SETTINGS.updated({"cuts": cuts, "columns": {"negative_score": ""}})
    result = calibrate(*tables, settings)
    assert abs(pulls(result.system8.b, TRUE_B)).max() < 3
    assert result.skipped.keys() == {"systemn", "negative_tags"}
    assert "rates are per jet" in result.notes
    with pytest.raises(FlavtagError, match=r"systemn cannot run.*vertex_mass"):
        calibrate(*tables, settings.updated({"methods": ["systemn"]}))
    eq10 = calibrate(*tables, settings.updated({"factors": "eq10"})).system8.b.values
    assert np.all(eq10 != result.system8.b.values)


def test_systemn_runs_alone_and_says_what_it_took_from_simulation(mock_tables):
    cuts = {"away_tag": [], "heavy": ["away_muon_pt > 8"]}
    settings = SETTINGS.updated({"cuts": cuts, "columns": {"negative_score": ""}})
    result = calibrate(*only(mock_tables, "vertex_mass", "jet_trigger"), settings)
    assert abs(pulls(result.systemn.light, TRUE_LIGHT)).max() < 3
    assert SIMULATED_LIGHT in repr(result)
    assert "efficiencies are the simulation's" in repr(result)


def test_an_empty_bin_is_flagged_and_not_dropped(mock_tables, tmp_path):
    with pytest.warns(DataQualityWarning, match="no value"):
        result = calibrate(*mock_tables, SETTINGS.updated({"pt_edges": [20, 70, 200, 500]}))
    assert not result.valid
    assert "pT 200-500: the data have no muonic jets" in repr(result)
    for each in result.measurements.values():
        assert np.isnan(each.values[:, 2]).all()
        assert np.isfinite(each.values[:, :2]).all()
    assert "200-500" in result.to_correctionlib()["description"]


@pytest.mark.parametrize("size", [0, 30, 300, 3000])
def test_too_few_jets_give_reasons_and_never_raise(size):
    with pytest.warns(DataQualityWarning):
        result = calibrate(mock_jets(size, True), mock_jets(max(size, 30), False), SETTINGS)
    assert result.problems[0] in repr(result)
    for each in result.measurements.values():
        failed = np.isnan(each.values).any(axis=-1)
        assert {*each.reasons} == {*zip(*np.nonzero(failed), strict=True)}
        assert all(each.reasons.values())
        assert "median uncertainty" in repr(each.uncertainties())


def test_swapped_tables_and_stale_counts_are_refused(mock_tables):
    data, simulation = (count_jets(mock_jets(2000, each), SETTINGS) for each in (True, False))
    with pytest.raises(FlavtagError, match="other operating points"):
        calibrate(
            data, simulation, SETTINGS.updated({"operating_points": {"L": 1, "M": 2, "T": 3}})
        )
    blind = {k: v for k, v in mock_jets(2000, True).items() if k != "true_flavor"}
    with pytest.raises(FlavtagError, match="give the data first"):
        calibrate(simulation, blind, SETTINGS)


def test_names_stay_text_in_html(mock_tables):
    points = {"<b>$x$": 1.5}
    result = calibrate(
        *mock_tables, SETTINGS.updated({"operating_points": points, "methods": ["negative_tags"]})
    )
    assert "&lt;b&gt;<span>$</span>x" in result._repr_html_()


def measured(function, error):
    pt_edges, eta_edges = np.geomspace(20, 300, 7), np.array([0, 1, 1.6, 2.5])
    eta, pt = np.meshgrid(eta_edges[1:] - 0.3, 0.8 * pt_edges[1:], indexing="ij")
    bins = Bins(tuple(eta_edges), tuple(pt_edges), eta, pt, np.ones(pt.shape))
    values = function(pt, eta)[..., np.newaxis]
    return Measurement("x", ("a",), bins, values, {"statistic": np.full((3, 6, 1, 1), error**2)})


def test_a_smooth_band_covers_the_true_form():
    def true(pt, eta):
        return 1 + 0.1 * np.log(pt / 50) ** 2 - 0.05 * eta

    rng = np.random.default_rng(0)
    forms = [measured(lambda p, e: rng.normal(true(p, e), 0.01), 0.01).smooth for _ in range(150)]
    found = np.array([(each(60, 1.2) - true(60, 1.2)) / each.error(60, 1.2) for each in forms])
    assert abs(found.mean()) < 0.25
    assert found.std() == pytest.approx(1, abs=0.2)
    assert np.median([each.error(60, 1.2) for each in forms]) < 0.006
    assert forms[0](1e4, 2.4) == forms[0](240, 2.2)


def test_values_that_no_form_fits_widen_the_band():
    smooth = measured(lambda pt, eta: 1 + 0.1 * np.sin(pt), 0.001).smooth
    assert smooth.probability < 0.01
    assert smooth.errors(60, 1)["form"] > 0.03
