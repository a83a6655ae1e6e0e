"""Boosted trees on the paper's variables."""

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any, Self

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.tagging.base import Progress, Tagger, TrainingSettings
from flavtag.tagging.inputs import jet_inputs
from flavtag.tagging.lcfiplus.features import jet_features
from flavtag.tagging.lcfiplus.names import CATEGORIES, INPUTS, VARIABLES, classifier_inputs
from flavtag.tagging.lcfiplus.track_variables import N_TEMPLATE_BINS, ImpactTables
from flavtag.tagging.lcfiplus.training import (
    best_d0_errors,
    grow_models,
    learn_tables,
    training_set,
)
from flavtag.tagging.resolution import N_KNOTS
from flavtag.tagging.roc import mistag_rows
from flavtag.truth import FLAVORS

_N_EXAMPLES = 8  # jets of each category, stored with their scores
_RANGE = (0.005, 0.995)  # the quantiles between which the training counts as dense
_MAX_SHARE_OUTSIDE, _MIN_JETS_OUTSIDE = 0.3, 10


class LCFIPlusTagger(Tagger):
    """One xgboost model for each of the categories A to D, giving b, c and light probabilities."""

    kind = "lcfiplus"
    chain = "lcfiplus"

    def __init__(
        self, info: dict[str, Any], tables: ImpactTables, models: Mapping[str, bytes], examples: Any
    ) -> None:
        import xgboost

        self.info, self.tables, self._models, self._examples = info, tables, dict(models), examples
        # One thread: flavtag shares out work by chunks of events.
        self._boosters = {
            category: xgboost.Booster({"nthread": 1}, model_file=bytearray(models[category]))
            for category in CATEGORIES
        }

    @classmethod
    def train(
        cls, samples: Iterable[ak.Array], settings: TrainingSettings, progress: Progress
    ) -> Self:
        tables, info = learn_tables(samples)
        data = training_set(samples, tables)
        models = {
            c: bytes(m.save_raw("ubj")) for c, m in grow_models(data, settings, progress).items()
        }
        info["training"] = dataclasses.asdict(settings)
        info["checksum"] = hashlib.sha256(b"".join(models.values())).hexdigest()[:16]
        info["ranges"] = {
            name: np.quantile(values, _RANGE).tolist()
            for name, values in _monitored(data.features, data.energy, data.d0_error).items()
        }
        tagger = cls(info, tables, models, {})
        for number, category in enumerate(CATEGORIES):
            rows = np.flatnonzero(data.categories == number)[:_N_EXAMPLES]
            inputs = classifier_inputs(data.features[rows], data.energy[rows], category)
            outputs = tagger._boosters[category].inplace_predict(inputs)
            tagger._examples[category] = {"inputs": inputs.tolist(), "outputs": outputs.tolist()}
        held = data.held_out
        scores = tagger._predict(data.features[held], data.categories[held], data.energy[held])
        flavors = np.array(list(FLAVORS.values()))[data.classes[held]]
        rows_of_table = mistag_rows({"b": scores[0], "c": scores[1]}, flavors)
        info["validation"] = [row._asdict() for row in rows_of_table]
        return tagger

    def score(
        self, events: ak.Array, jets: flat.Collection
    ) -> tuple[dict[str, flat.Column], list[str]]:
        inputs = jet_inputs(events, jets)
        features, categories = jet_features(inputs, jets, self.tables)
        energy, taggable = inputs.jets.rows["energy"], inputs.taggable
        scores = self._predict(features, np.where(taggable, categories, -1), energy)
        fields: dict[str, flat.Column] = {
            **{f"prob_{flavor}": column for flavor, column in zip(FLAVORS, scores, strict=True)},
            "category": categories,
            "features": flat.records({name: features[name] for name in VARIABLES}),
        }
        doubts = []
        for name, values in _monitored(features, energy, best_d0_errors(inputs)).items():
            low, high = self.info["ranges"][name]
            outside = np.count_nonzero(((values < low) | (values > high)) & taggable)
            if outside > max(_MAX_SHARE_OUTSIDE * np.count_nonzero(taggable), _MIN_JETS_OUTSIDE):
                doubts.append(f"in many jets {name} is outside {low:.3g} to {high:.3g}")
        return fields, doubts

    def _predict(self, features: Array, categories: Array, energy: Array) -> Array:
        """The three probabilities of each jet; one of no category is light."""
        scores = np.zeros((3, len(features)), np.float32)
        scores[2] = 1.0
        for number, category in enumerate(CATEGORIES):
            rows = np.flatnonzero(categories == number)
            if len(rows):
                inputs = classifier_inputs(features.take(rows), energy[rows], category)
                scores[:, rows] = self._boosters[category].inplace_predict(inputs).T
        return scores

    def to_parts(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        tables = {name: table.tolist() for name, table in self.tables._asdict().items()}
        values = {"inputs": INPUTS, "tables": tables, "examples": self._examples}
        return values, {f"{category}.ubj": model for category, model in self._models.items()}

    @classmethod
    def from_parts(cls, info: dict[str, Any], values: Any, files: Mapping[str, bytes]) -> Self:
        tables = ImpactTables(*(np.array(values["tables"][n], float) for n in ImpactTables._fields))
        shapes = [table.shape for table in tables]
        if values["inputs"] != INPUTS or shapes != [(2, N_KNOTS), (2, N_TEMPLATE_BINS, 3)]:
            raise FlavtagError(
                "its variables are not the ones that flavtag computes: train it again"
            )
        models = {category: files[f"{category}.ubj"] for category in CATEGORIES}
        tagger = cls(info, tables, models, values["examples"])
        for category, booster in tagger._boosters.items():
            example = values["examples"][category]
            outputs = booster.inplace_predict(np.array(example["inputs"], np.float32))
            if not np.allclose(outputs, example["outputs"], rtol=0, atol=1e-5):
                raise FlavtagError(
                    "it does not give the scores stored with it: upgrade xgboost, or train it again"
                )
        return tagger


def _monitored(features: Array, energy: Array, d0_error: Array) -> dict[str, Array]:
    """What shows that jets come from another kind of collision or detector. None tells flavour."""
    return {
        "the energy in GeV": energy,
        "the best d0 error in mm": d0_error,
        "the number of tracks": features["ntrk"],
    }
