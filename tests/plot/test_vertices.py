import awkward as ak
import numpy as np
import pytest

from flavtag.plot import plot_confusion, plot_pulls, plot_residuals, plot_v0_mass, plot_vertex_mass
from flavtag.tagging.vertex_matching import match_vertices
from flavtag.tagging.vertex_quality import Residuals, track_destinations, v0_peak


def test_the_mass_stack_holds_every_vertex(reco):
    top = plot_vertex_mass(match_vertices(reco))["fake"]
    assert top.get_data().values.sum() == ak.sum(ak.num(reco.vertices))
    assert top.axes.get_ylabel() == "Vertices / 0.2 GeV"


def test_the_k_short_peaks_inside_its_windows(reco):
    drawn = plot_v0_mass(v0_peak(reco))
    values, edges, _ = drawn.stack["true decays"].get_data()
    low, high = (segment[0, 0] for segment in drawn.windows["tight"].get_segments())
    assert low < edges[values.argmax()] < high
    assert high - low == pytest.approx(0.01)


def test_widths_are_in_the_legend_and_the_gaussian_has_the_same_area():
    pulls = np.random.default_rng(0).normal(size=(200_000, 3))
    residuals = Residuals(pulls * [0.01, 0.01, 0.03], pulls)
    label = plot_residuals(residuals)["z"].steps.get_label()
    assert label.startswith("z: ")
    assert float(label.split()[1]) == pytest.approx(30, abs=0.3)
    drawn = plot_pulls(residuals)
    peak = drawn.pulls["x"].steps.get_data().values.max()
    assert drawn.gaussian.get_ydata().max() == pytest.approx(peak, rel=0.03)


def test_no_vertices_draw_empty_axes():
    nothing = Residuals(np.zeros((0, 3)), np.zeros((0, 3)))
    assert plot_residuals(nothing) == plot_pulls(nothing).pulls == {}


def test_each_row_of_the_confusion_matrix_is_whole(d0_tagged):
    image, texts = plot_confusion(track_destinations(d0_tagged))
    assert np.asarray(image.get_array().sum(axis=1)) == pytest.approx(100)
    assert len(texts) == 25
