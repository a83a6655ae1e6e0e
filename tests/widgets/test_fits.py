import numpy as np
import pytest

import flavtag
from flavtag import FlavtagError
from flavtag.calibration import CorrelationFactors, system8
from flavtag.calibration.toys import System8Toy, SystemNToy
from flavtag.widgets import system8_explorer, systemn_explorer
from flavtag.widgets.tiles import with_error


def in_percent(value, error):
    return with_error(100 * value, 100 * error, "%")


@pytest.mark.parametrize("correlations", ["simulated", "ignored"])
def test_system8_shows_the_fit_of_the_toy_that_it_hands_back(correlations, texts):
    values = {"jets": 1e6, "kappa_b": 0.9, "eff_ptrel_b": 0.7, "seed": 4, "point": 2}
    explorer = system8_explorer(correlations=correlations, **values)
    assert explorer.settings == System8Toy(jets=1e6, kappa_b=0.9, eff_ptrel=(0.7, 0.4, 0.4))
    fit = eval(explorer._code(), {"flavtag": flavtag})
    assert in_percent(fit.eff_b[1], fit.eff_b_error[1]) in texts(explorer)
    assert any(text.startswith("true 51.6%") for text in texts(explorer))
    pull = (fit.eff_b[1] - 0.516) / fit.eff_b_error[1]
    assert (abs(pull) > 5) == (correlations == "ignored")


def test_system8_takes_a_users_cells(texts):
    cells = np.array([[[17094, 1446], [15735, 2324]], [[3718, 705], [6804, 1880]]])
    explorer = system8_explorer(cells, CorrelationFactors.eq10(kappa_b=0.95), kappa_b=1.02)
    assert explorer.settings.values == pytest.approx(CorrelationFactors.eq10(0.95 * 1.02).values)
    fit = system8(cells, explorer.settings)
    assert in_percent(fit.eff_b, fit.eff_b_error) in texts(explorer)
    explorer.set(size=100)
    assert explorer.result.eff_b_error == pytest.approx(fit.eff_b_error / 10, rel=1e-3)


@pytest.mark.parametrize("cells", [np.zeros((2, 2, 2)), np.full((2, 2, 2), 100)])
def test_a_failed_fit_says_why(cells, texts):
    assert any(text.startswith("Not valid: ") for text in texts(system8_explorer(cells)))


def test_systemn_shows_the_fit_of_the_toy_that_it_hands_back(texts):
    explorer = systemn_explorer(template_jets=1000, mean_mass_c=1.5, fraction_c=0.1, seed=2)
    toy = SystemNToy(template_jets=1000, mean_mass=(2.2, 1.5, 0.6), fractions=(0.03, 0.1))
    assert explorer.settings == toy
    composition, fit = eval(explorer._code(), {"flavtag": flavtag})
    assert set(map(in_percent, fit.eff_light, fit.eff_light_error, strict=True)) <= set(
        texts(explorer)
    )
    shown = texts(explorer)
    share = composition.yields[:, 0].sum() / composition.data.values.sum()
    assert float(shown[shown.index("b jets") + 1].split()[0]) == pytest.approx(100 * share, abs=0.5)
    explorer.set(template_jets=np.inf)
    assert explorer.settings.template_jets is None


def test_systemn_takes_a_users_counts(texts):
    counts, templates, efficiencies = SystemNToy().draw(1)
    explorer = systemn_explorer(counts, templates, efficiencies)
    assert explorer.result.eff_light == pytest.approx(SystemNToy().fit(1)[1].eff_light)
    before = texts(explorer)
    explorer.set(scale_c=1.2)
    assert explorer.settings.c == pytest.approx(1.2 * efficiencies.c)
    assert texts(explorer) != before
    empty = systemn_explorer(0 * counts.values, templates, efficiencies)
    assert any(text.startswith("Not valid: ") for text in texts(empty))
    with pytest.raises(FlavtagError, match="with templates and efficiencies"):
        systemn_explorer(counts)


@pytest.mark.parametrize("make", [system8_explorer, systemn_explorer])
def test_each_slider_changes_the_picture_at_both_ends(make, texts):
    explorer = make()
    start = explorer.svg
    for name, control in explorer.controls.items():
        value = control.value
        if hasattr(control, "options"):
            ends = (control.options[0], control.options[-1])
            ends = [end[1] if isinstance(end, tuple) else end for end in ends]
        else:
            ends = (control.min, control.max)
        for end in set(ends) - {value}:
            control.value = end
            assert texts(explorer)
            assert explorer.svg != start, name
        control.value = value
    assert explorer.svg == start
