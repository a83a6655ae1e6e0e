"""Taggers: their inputs, training, files and performance."""

from flavtag.tagging.api import load_tagger, tag, train
from flavtag.tagging.base import Tagger, TrainingSettings
from flavtag.tagging.evaluation import Evaluation, evaluate
from flavtag.tagging.mva.jlip import TrackCategories, fit_resolution_functions
from flavtag.tagging.mva.names import CsipSettings
from flavtag.tagging.roc import Roc, roc

__all__ = [
    "CsipSettings",
    "Evaluation",
    "Roc",
    "Tagger",
    "TrackCategories",
    "TrainingSettings",
    "evaluate",
    "fit_resolution_functions",
    "load_tagger",
    "roc",
    "tag",
    "train",
]
