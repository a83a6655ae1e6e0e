"""Taggers: their inputs, training, files and performance."""

from flavtag._tables import Table
from flavtag.tagging import papers
from flavtag.tagging.api import load_tagger, tag, train
from flavtag.tagging.arrays import training_arrays
from flavtag.tagging.base import Tagger, TrainingSettings
from flavtag.tagging.comparison import (
    efficiencies_at,
    efficiency_table,
    fraction_scan,
    mistag_comparison,
)
from flavtag.tagging.evaluation import Evaluation, evaluate, evaluate_scores
from flavtag.tagging.histograms import category_hist, data_ratio, flavor_hist, plain_hist
from flavtag.tagging.mva.jlip import TrackCategories, fit_resolution_functions
from flavtag.tagging.mva.names import CsipSettings
from flavtag.tagging.rates import binned_rates, rate_of
from flavtag.tagging.roc import Roc, roc
from flavtag.tagging.variables import input_hists
from flavtag.tagging.vertex_matching import match_vertices
from flavtag.tagging.vertex_quality import (
    decay_residuals,
    primary_residuals,
    track_destinations,
    v0_peak,
)

__all__ = [
    "CsipSettings",
    "Evaluation",
    "Roc",
    "Table",
    "Tagger",
    "TrackCategories",
    "TrainingSettings",
    "binned_rates",
    "category_hist",
    "data_ratio",
    "decay_residuals",
    "efficiencies_at",
    "efficiency_table",
    "evaluate",
    "evaluate_scores",
    "fit_resolution_functions",
    "flavor_hist",
    "fraction_scan",
    "input_hists",
    "load_tagger",
    "match_vertices",
    "mistag_comparison",
    "papers",
    "plain_hist",
    "primary_residuals",
    "rate_of",
    "roc",
    "tag",
    "track_destinations",
    "train",
    "training_arrays",
    "v0_peak",
]
