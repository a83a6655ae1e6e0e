"""Training one three-class model for each category."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.tagging.base import Progress, TrainingSettings
from flavtag.tagging.inputs import JetInputs, jet_inputs, jets_of
from flavtag.tagging.lcfiplus.features import jet_features
from flavtag.tagging.lcfiplus.names import CATEGORIES, classifier_inputs
from flavtag.tagging.lcfiplus.track_variables import ImpactCounts, ImpactTables
from flavtag.truth import FLAVORS

_HELD_OUT_EVERY = 10  # events
_MIN_JETS = 100  # of each flavour
_PATIENCE = 20  # rounds


class TrainingSet(NamedTuple):
    """One row for each taggable jet."""

    features: Array
    categories: Array
    classes: Array  # 0, 1, 2 for b, c, light
    held_out: Array
    energy: Array
    d0_error: Array


class _Chunk(NamedTuple):
    jets: flat.Collection
    inputs: JetInputs
    classes: Array
    held_out: Array


def _labelled(samples: Iterable[ak.Array]) -> Iterator[tuple[ak.Array, _Chunk]]:
    n_events = 0
    for events in samples:
        jets = jets_of(events)
        if "true_flavor" not in jets:
            raise FlavtagError("training needs jets with a true_flavor: use files with truth")
        flavors = flat.numbers(jets["true_flavor"], np.int64, -1)
        if not np.isin(flavors, list(FLAVORS.values())).all():
            raise FlavtagError("true_flavor must be 5, 4 or 0: relabel or drop the other jets")
        classes = np.select([flavors == FLAVORS["b"], flavors == FLAVORS["c"]], [0, 1], 2)
        held_out = (n_events + flat.parents(jets.offsets)) % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1
        n_events += len(events)
        yield events, _Chunk(jets, jet_inputs(events, jets), classes, held_out)


def learn_tables(samples: Iterable[ak.Array]) -> tuple[ImpactTables, dict[str, Any]]:
    """The first pass: the tables, and a description of the samples."""
    counts, n_jets = ImpactCounts(), np.zeros(3, np.int64)
    info: dict[str, Any] = {"settings": {}, "trained_on": []}
    for events, chunk in _labelled(samples):
        used, sizes = (
            chunk.inputs.taggable & ~chunk.held_out,
            np.diff(chunk.inputs.jets.tracks.offsets),
        )
        of_used = np.repeat(used, sizes)
        counts.fill(chunk.inputs.impacts[of_used], np.repeat(chunk.classes, sizes)[of_used])
        n_jets += np.bincount(chunk.classes[used], minlength=3)
        notes = flat.notes_of(events)
        info["settings"] = info["settings"] or notes.get("settings", {})
        if "source" in notes and notes["source"] not in info["trained_on"]:
            info["trained_on"].append(notes["source"])
    info["n_jets"] = dict(zip(FLAVORS, n_jets.tolist(), strict=True))
    if n_jets.min() < _MIN_JETS:
        raise FlavtagError(
            f"training needs at least {_MIN_JETS} jets of each flavour, but has {info['n_jets']}: "
            "add samples of the flavours that are short"
        )
    return counts.tables(n_jets), info


def training_set(samples: Iterable[ak.Array], tables: ImpactTables) -> TrainingSet:
    """The second pass."""
    parts = []
    for _, chunk in _labelled(samples):
        features, categories = jet_features(chunk.inputs, chunk.jets, tables)
        scales = chunk.inputs.jets.rows["energy"], best_d0_errors(chunk.inputs)
        columns = (features, categories, chunk.classes, chunk.held_out, *scales)
        parts.append([column[chunk.inputs.taggable] for column in columns])
    return TrainingSet(*map(np.concatenate, zip(*parts, strict=True)))


def best_d0_errors(inputs: JetInputs) -> Array:
    """Each jet's smallest d0 error, which says what kind of detector saw it."""
    errors = np.append(
        np.where(inputs.impacts["usable"], inputs.impacts["d0_error"], np.inf), np.inf
    )
    return np.minimum.reduceat(errors, inputs.jets.tracks.offsets)[:-1]


def grow_models(
    data: TrainingSet, settings: TrainingSettings, progress: Progress
) -> dict[str, Any]:
    """Weights make the flavours equal over the whole sample, and not within each category.

    Each model then gives a probability under the same prior, so that all can share one cut.
    """
    import xgboost

    if settings.n_rounds < 1 or settings.max_depth < 1 or settings.learning_rate == 0:
        raise FlavtagError("n_rounds, max_depth and learning_rate must all be above 0")
    weights = (len(data.classes) / 3 / np.bincount(data.classes))[data.classes]
    parameters = {
        **{"objective": "multi:softprob", "num_class": 3, "seed": settings.seed},
        **{"max_depth": settings.max_depth, "learning_rate": settings.learning_rate},
        **{"subsample": 0.5, "min_child_weight": 5.0, "reg_lambda": 5.0, "max_delta_step": 4.0},
        # Left to be fitted, this is stored in a form that older versions misread silently.
        "base_score": 0.5,
    }

    class Report(xgboost.callback.TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            progress(f"category {category}", epoch + 1, settings.n_rounds)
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
            settings.n_rounds,
            evals=[(validation, "validation")],
            verbose_eval=False,
            callbacks=[Report(), xgboost.callback.EarlyStopping(rounds=_PATIENCE, save_best=True)],
        )
    return models
