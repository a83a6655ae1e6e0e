"""Training one three-class model for each category."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.tagging.base import Progress, TrainingSettings
from flavtag.tagging.domain import monitored
from flavtag.tagging.lcfiplus.features import jet_features
from flavtag.tagging.lcfiplus.names import CATEGORIES, classifier_inputs
from flavtag.tagging.lcfiplus.track_variables import ImpactCounts, ImpactTables
from flavtag.tagging.samples import Census, Chunk
from flavtag.tagging.trees import BASE_SCORE
from flavtag.truth import FLAVORS

_PATIENCE = 20  # rounds
_ROUNDS, _DEPTH, _LEARNING_RATE = 250, 6, 0.12


class TrainingSet(NamedTuple):
    """One row for each taggable jet."""

    features: Array
    categories: Array
    classes: Array
    held_out: Array
    energy: Array
    monitored: Array


def learn_tables(chunks: Iterable[Chunk]) -> tuple[ImpactTables, dict[str, Any]]:
    """The first pass: the tables, and a description of the samples."""
    counts, census = ImpactCounts(), Census()
    for chunk in chunks:
        used = chunk.of_tracks(chunk.for_training())
        counts.fill(chunk.inputs.impacts[used], chunk.of_tracks(chunk.classes)[used])
        census.add(chunk)
    info = census.info(*FLAVORS)
    return counts.tables(census.n_jets), info


def training_set(chunks: Iterable[Chunk], tables: ImpactTables) -> TrainingSet:
    """The second pass."""
    parts = []
    for chunk in chunks:
        features, categories = jet_features(chunk.inputs, chunk.jets, tables)
        scales = chunk.inputs.jets.rows["energy"], monitored(chunk.inputs)
        columns = (features, categories, chunk.classes, ~chunk.for_training(), *scales)
        parts.append([column[chunk.inputs.taggable] for column in columns])
    return TrainingSet(*map(np.concatenate, zip(*parts, strict=True)))


def grow_models(
    data: TrainingSet, settings: TrainingSettings, progress: Progress
) -> dict[str, Any]:
    """Weights make the flavours equal over the whole sample, and not within each category.

    Each model then gives a probability under the same prior, so that all can share one cut.
    """
    import xgboost

    n_rounds = settings.n_rounds or _ROUNDS
    weights = (len(data.classes) / 3 / np.bincount(data.classes))[data.classes]
    parameters = {
        **{"objective": "multi:softprob", "num_class": 3, "seed": settings.seed},
        **{"max_depth": settings.max_depth or _DEPTH, "learning_rate": _LEARNING_RATE},
        **{"subsample": 0.5, "min_child_weight": 5.0, "reg_lambda": 5.0, "max_delta_step": 4.0},
        **BASE_SCORE,
    }

    class Report(xgboost.callback.TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            progress(f"category {category}", epoch + 1, n_rounds)
            return False

    def matrix(rows: Array, reference: Any = None) -> Any:
        if not rows.any():
            raise FlavtagError(f"too few jets fall in category {category} to train it: add events")
        inputs = classifier_inputs(data.features[rows], data.energy[rows], category)
        return xgboost.QuantileDMatrix(
            inputs, data.classes[rows], weight=weights[rows], ref=reference
        )

    models = {}
    for number, category in enumerate(CATEGORIES):
        training = matrix((data.categories == number) & ~data.held_out)
        validation = matrix((data.categories == number) & data.held_out, training)
        models[category] = xgboost.train(
            parameters,
            training,
            n_rounds,
            evals=[(validation, "validation")],
            verbose_eval=False,
            callbacks=[Report(), xgboost.callback.EarlyStopping(rounds=_PATIENCE, save_best=True)],
        )
    return models
