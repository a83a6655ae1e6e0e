"""Taggers: their inputs, training, files and performance."""

from flavtag.tagging.api import load_tagger, tag, train
from flavtag.tagging.base import Tagger, TrainingSettings
from flavtag.tagging.evaluation import Evaluation, evaluate
from flavtag.tagging.roc import Roc, roc

__all__ = [
    "Evaluation",
    "Roc",
    "Tagger",
    "TrainingSettings",
    "evaluate",
    "load_tagger",
    "roc",
    "tag",
    "train",
]
