"""Six random forests, the perceptron that combines them, and the older network beside it."""

from typing import NamedTuple

import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.tagging.base import Progress, TrainingSettings
from flavtag.tagging.mva.features import Variables
from flavtag.tagging.mva.names import FORESTS
from flavtag.tagging.mva.perceptron import Perceptron, train_perceptron
from flavtag.tagging.trees import BASE_SCORE, Trees

_TREES, _DEPTH = 20, 12
# The folds of events that the forests learn from. The networks learn from the others, on which the
# forests are no better than they will be in use.
N_FOREST_FOLDS = 7


class Model(NamedTuple):
    """All that is learnt from labels."""

    trees: Trees
    without_vertex: dict[str, float]  # each forest's output for a jet that gives it no input
    combiner: Perceptron
    baseline: Perceptron

    def scores(self, variables: Variables) -> dict[str, Array]:
        forests = _forest_outputs(self.trees, self.without_vertex, variables)
        taggable = variables.has_inputs("ip")
        return {
            "prob_b": self.combiner(_logits(forests)) * taggable,
            "nn": self.baseline(_baseline_inputs(variables)) * taggable,
            **{
                f"forest_{name}": column * taggable
                for name, column in zip(FORESTS, forests.T, strict=True)
            },
        }


def _forest_outputs(trees: Trees, without_vertex: dict[str, float], variables: Variables) -> Array:
    outputs = np.empty((len(variables.ip), len(FORESTS)), np.float32)
    for column, name in enumerate(FORESTS):
        rows = np.flatnonzero(variables.has_inputs(name))
        outputs[:, column] = without_vertex[name]
        if len(rows):
            outputs[rows, column] = trees.predict(name, variables.matrix(name).take(rows, axis=0))
    return outputs.clip(0.0, 1.0)


def _logits(probabilities: Array) -> Array:
    return np.log((probabilities + 0.002) / (1.002 - probabilities))


def _baseline_inputs(variables: Variables) -> Array:
    """JLIP, CSIP, and five numbers from the loosest set of vertices."""
    ip, sv = variables.ip, variables.sv[0]
    columns = [-np.log(ip["jlip"] + np.float32(1e-30)), ip["csip"]]
    columns += [
        sv[name]
        for name in ("lxy_significance", "track_chi2", "n_vertex_tracks", "mass", "n_vertices")
    ]
    return np.log1p(np.stack(columns, axis=1).clip(min=0.0))


def train_model(
    variables: Variables, is_b: Array, folds: Array, settings: TrainingSettings, progress: Progress
) -> Model:
    """Learn b against light jets, which weigh the same in all."""
    import xgboost

    weights = 0.5 / np.where(is_b, is_b.mean(), 1.0 - is_b.mean())
    # One round of parallel trees with the squared error: each leaf holds its share of b jets.
    parameters = {
        **{"objective": "reg:squarederror", "learning_rate": 1.0, "seed": settings.seed},
        **{
            "num_parallel_tree": settings.n_rounds or _TREES,
            "max_depth": settings.max_depth or _DEPTH,
        },
        **{"subsample": 0.63, "colsample_bynode": 0.5, "min_child_weight": 20.0, "reg_lambda": 0.0},
        **BASE_SCORE,
    }
    for_forests, boosters, inputs, without_vertex = folds < N_FOREST_FOLDS, {}, {}, {}
    for done, name in enumerate(FORESTS, 1):
        rows, others = (
            for_forests & variables.has_inputs(name),
            for_forests & ~variables.has_inputs(name),
        )
        if not rows.any():
            raise FlavtagError(f"no jet has a vertex in {name}: add events, or loosen its cuts")
        inputs[name] = variables.matrix(name)[rows]
        matrix = xgboost.QuantileDMatrix(inputs[name], is_b[rows], weight=weights[rows])
        boosters[name] = xgboost.train(parameters, matrix, 1)
        without_vertex[name] = float(weights[others & is_b].sum() / max(weights[others].sum(), 1.0))
        progress("forests", done, len(FORESTS))
    trees, rest = Trees.from_boosters(boosters, inputs), variables.take(~for_forests)
    labels = is_b[~for_forests], weights[~for_forests], settings.seed
    combiner = train_perceptron(_logits(_forest_outputs(trees, without_vertex, rest)), *labels)
    return Model(trees, without_vertex, combiner, train_perceptron(_baseline_inputs(rest), *labels))
