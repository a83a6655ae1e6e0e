"""Boosted trees on the paper's variables."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.tagging.base import OTHER_VARIABLES, Progress, Tagger, TrainingSettings
from flavtag.tagging.domain import dense_ranges, doubts_about
from flavtag.tagging.inputs import jet_inputs
from flavtag.tagging.lcfiplus.features import jet_features
from flavtag.tagging.lcfiplus.names import CATEGORIES, INPUTS, VARIABLES, classifier_inputs
from flavtag.tagging.lcfiplus.track_variables import N_TEMPLATE_BINS, ImpactTables
from flavtag.tagging.lcfiplus.training import grow_models, learn_tables, training_set
from flavtag.tagging.resolution import N_KNOTS
from flavtag.tagging.roc import mistag_rows
from flavtag.tagging.samples import flavors_of_classes, labelled
from flavtag.tagging.trees import N_EXAMPLES, Trees
from flavtag.truth import FLAVORS


class LCFIPlusTagger(Tagger):
    """One xgboost model for each of the categories A to D, giving b, c and light probabilities."""

    kind = "lcfiplus"
    chains = ("lcfiplus",)

    def __init__(self, info: dict[str, Any], tables: ImpactTables, trees: Trees) -> None:
        self.info, self.tables, self._trees = info, tables, trees

    @classmethod
    def train(
        cls, samples: Iterable[ak.Array], settings: TrainingSettings, progress: Progress
    ) -> Self:
        tables, info = learn_tables(labelled(samples, cls.kind, *cls.chains))
        data = training_set(labelled(samples, cls.kind, *cls.chains), tables)
        examples = {}
        for number, category in enumerate(CATEGORIES):
            rows = np.flatnonzero(data.categories == number)[:N_EXAMPLES]
            examples[category] = classifier_inputs(data.features[rows], data.energy[rows], category)
        trees = Trees.from_boosters(grow_models(data, settings, progress), examples)
        info |= {"training": settings.to_dict(), "checksum": trees.checksum()}
        info["ranges"] = dense_ranges(data.monitored)
        tagger, held = cls(info, tables, trees), data.held_out
        b, c, _ = tagger._predict(data.features[held], data.categories[held], data.energy[held])
        table = mistag_rows({"b": b, "c": c}, flavors_of_classes(data.classes[held]))
        info["validation"] = [row._asdict() for row in table]
        return tagger

    def score(
        self, events: ak.Array, jets: flat.Collection
    ) -> tuple[dict[str, flat.Column], list[str]]:
        inputs = jet_inputs(events, jets)
        features, categories = jet_features(inputs, jets, self.tables)
        energy = inputs.jets.rows["energy"]
        scores = self._predict(features, np.where(inputs.taggable, categories, -1), energy)
        fields: dict[str, flat.Column] = {
            **{f"prob_{flavor}": column for flavor, column in zip(FLAVORS, scores, strict=True)},
            "category": categories,
            "features": flat.records({name: features[name] for name in VARIABLES}),
        }
        return fields, doubts_about(inputs, self.info["ranges"])

    def _predict(self, features: Array, categories: Array, energy: Array) -> Array:
        """The three probabilities of each jet; one of no category is light."""
        scores = np.zeros((3, len(features)), np.float32)
        scores[2] = 1.0
        for number, category in enumerate(CATEGORIES):
            rows = np.flatnonzero(categories == number)
            if len(rows):
                inputs = classifier_inputs(features.take(rows), energy[rows], category)
                scores[:, rows] = self._trees.predict(category, inputs).T
        return scores

    def to_parts(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        tables = {name: table.tolist() for name, table in self.tables._asdict().items()}
        values = {"inputs": INPUTS, "tables": tables, "examples": self._trees.examples}
        return values, self._trees.files()

    @classmethod
    def from_parts(cls, info: dict[str, Any], values: Any, files: Mapping[str, bytes]) -> Self:
        tables = ImpactTables(*(np.array(values["tables"][n], float) for n in ImpactTables._fields))
        shapes = [table.shape for table in tables]
        if values["inputs"] != INPUTS or shapes != [(2, N_KNOTS), (2, N_TEMPLATE_BINS, 3)]:
            raise FlavtagError(OTHER_VARIABLES)
        return cls(info, tables, Trees.from_files(CATEGORIES, files, values["examples"]))
