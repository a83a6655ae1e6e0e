"""Growing the API is a decision: change this list, and run `python docs/make_api.py`."""

import importlib
import inspect
import runpy
from pathlib import Path

import pytest

import flavtag

API = runpy.run_path(str(Path(__file__).parents[1] / "docs/make_api.py"))
PUBLIC = {
    "flavtag": """
        as_events BeamSpot behavior calibration D0 errors evaluate example FlavtagError io iterate
        jets LCFIPlus load_tagger measure_beamspot plot processor read reconstruct simulate
        simulation Status tag Tagger tagging take train truth vertexing VertexStatus widgets write
    """,
    "flavtag.io": """
        check_destination example from_branches iterate open_events read write
    """,
    "flavtag.vertexing": """
        D0_V0 find_collisions find_jet_vertices find_primary find_secondary find_v0s fit_vertex
        identify_v0s LOOSE_V0 measure_beamspot PileupSettings PrimarySettings refine_vertices
        RefinerSettings refit_tracks SecondarySettings SvtSettings TIGHT_V0 V0Cuts V0Settings
    """,
    "flavtag.jets": """
        cluster_jets clusters_at ConeSettings durham durham_with_seeds find_isolated
        IsolationSettings JetSettings kt match_particles merge_history midpoint_cone valencia
    """,
    "flavtag.truth": """
        jet_flavors
    """,
    "flavtag.tagging": """
        binned_rates category_hist CsipSettings data_ratio decay_residuals efficiencies_at
        efficiency_table evaluate evaluate_scores Evaluation fit_resolution_functions flavor_hist
        fraction_scan input_hists load_tagger match_vertices mistag_comparison papers plain_hist
        primary_residuals rate_of Roc roc Table tag Tagger track_destinations TrackCategories train
        training_arrays TrainingSettings v0_peak
    """,
    "flavtag.tagging.papers": """
        category_table d0_table_2 mistag_table operating_point_table svt_table track_table v0_table
        variable_table vertex_table
    """,
    "flavtag.calibration": """
        add_counts calibrate Calibration CalibrationSettings CorrelationFactors count_jets
        fit_templates HeavyEfficiencies jet_table Measurement ScaleFactors system8 System8Result
        systemn SystemNResult TemplateResult toys
    """,
    "flavtag.calibration.toys": """
        System8Toy SystemNToy
    """,
    "flavtag.simulation": """
        Detector DETECTORS Layer PROCESSES simulate simulate_chunks
    """,
    "flavtag.plot": """
        calibration_figure calibration_figures COLORS comparison_figure flavor_figure panels
        plot_by_flavor
        plot_confusion plot_cut_scan plot_data_mc plot_efficiency plot_fraction_scan
        plot_measurement plot_measurements plot_pulls plot_rates plot_residuals plot_roc plot_rocs
        plot_stack plot_template_fit plot_templates plot_uncertainties plot_v0_mass
        plot_vertex_mass roc_figure
    """,
    "flavtag.widgets": """
        clustering_explorer event_display Explorer operating_point_explorer OperatingPoint
        system8_explorer systemn_explorer vertexing_explorer
    """,
    "flavtag.processor": """
        CountProcessor SharedTagger TagProcessor
    """,
    "flavtag.errors": """
        DataQualityWarning FlavtagError FlavtagWarning MissingExtraError TaggerMismatchWarning
    """,
}


def test_every_public_module_is_pinned_and_documented():
    offered = {f"flavtag.{n}" for n in flavtag.__all__ if inspect.ismodule(getattr(flavtag, n))}
    assert offered <= set(PUBLIC) == set(API["MODULES"])


@pytest.mark.parametrize("module", PUBLIC)
def test_public_names(module):
    assert set(API["public_names"](module)) == set(PUBLIC[module].split())


@pytest.mark.parametrize("module", PUBLIC)
def test_public_functions_and_classes_have_docstrings(module):
    for name in PUBLIC[module].split():
        thing = getattr(importlib.import_module(module), name)
        if inspect.isfunction(thing) or inspect.isclass(thing):
            # Dataclasses and named tuples are given their signature if they have none.
            assert thing.__doc__, name
            assert not thing.__doc__.startswith(f"{name}("), name


def test_the_api_reference_is_current():
    is_current = API["PAGE"].read_text(encoding="utf-8") == API["page"]()
    assert is_current, "run `python docs/make_api.py`"
