import numpy as np
import pytest
from mock_jets import SETTINGS, mock_jets

from flavtag import FlavtagError, plot
from flavtag.calibration import calibrate
from flavtag.calibration.toys import MASS_EDGES, SystemNToy
from flavtag.errors import DataQualityWarning
from flavtag.plot.style import Picture


@pytest.fixture(scope="module")
def result():
    """With an empty last bin, and a name that is no formula."""
    changes = {"pt_edges": [20, 60, 200, 300], "operating_points": {r"$\x$": 1.2, "T": 2.2}}
    with pytest.warns(DataQualityWarning):
        return calibrate(
            mock_jets(200_000, True), mock_jets(200_000, False), SETTINGS.updated(changes)
        )


def axes():
    return plot.panels(figure=Picture())[1][0]


def test_the_points_and_the_band_are_the_measurement(result):
    light = result.scale_factors["light"]
    forward, bins = plot.plot_measurement(light, "T", axes())[1], light.bins
    assert np.array(forward.points[0].get_ydata(), float) == pytest.approx(
        light.values[1, :, 1], nan_ok=True
    )
    pt, form = forward.line.get_data()
    assert form[0] == pytest.approx(light.smooth(pt[0], bins.abseta[1, 0])[1])
    top = forward.band.get_paths()[0].vertices
    error = light.smooth.error(pt[0], bins.abseta[1, 0])[1]
    assert top[top[:, 0] == pt[0], 1].max() == pytest.approx(form[0] + error)


def test_the_sources_add_up_to_the_total(result):
    lines = {
        k: v.get_ydata() for k, v in plot.plot_uncertainties(result.rates["b"], "T", axes()).items()
    }
    assert lines.pop("total") ** 2 == pytest.approx(sum(each**2 for each in lines.values()))


@pytest.mark.parametrize("template_jets", [None, 3000])
def test_the_stack_is_the_fit(template_jets):
    fit = SystemNToy(template_jets=template_jets).fit()[0]
    drawn = plot.plot_template_fit(fit, MASS_EDGES, axes())
    assert drawn.simulation["light"].get_data()[0].sum() == pytest.approx(fit.yields.sum())


def test_every_figure_is_drawn(result):
    figures = dict(plot.calibration_figures(result))
    assert {"b_efficiency", "mass_fit", "light_methods", "taggability"} <= figures.keys()
    assert all(ax.get_ylabel() for figure in figures.values() for ax in figure.axes)
    figures["light_rate"].draw_without_rendering()
    with pytest.raises(FlavtagError, match="no figure 'x'"):
        plot.calibration_figure(result, "x")


def test_an_axis_label_may_hold_a_formula(result):
    ax = axes()
    plot.plot_measurements({"data": result.rates["b"]}, "T", ax, ylabel=r"pT $\epsilon$")
    assert ax.get_ylabel() == r"pT $\epsilon$"
