"""A tagger's xgboost models, with the examples that show that they still predict as they did."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from flavtag._jit import Array
from flavtag.tagging.base import check_example

N_EXAMPLES = 8
# Left to be fitted, this is stored in a form that older versions of xgboost misread silently.
BASE_SCORE = {"base_score": 0.5}


class Trees:
    """Named models."""

    def __init__(self, models: Mapping[str, bytes], examples: dict[str, Any]) -> None:
        import xgboost

        self._models, self.examples = dict(models), examples
        # One thread: flavtag shares out work by chunks of events.
        self._boosters = {
            name: xgboost.Booster({"nthread": 1}, model_file=bytearray(model))
            for name, model in models.items()
        }

    @classmethod
    def from_boosters(cls, boosters: Mapping[str, Any], inputs: Mapping[str, Array]) -> Self:
        trees = cls(
            {name: bytes(booster.save_raw("ubj")) for name, booster in boosters.items()}, {}
        )
        for name, rows in inputs.items():
            outputs = trees.predict(name, rows[:N_EXAMPLES])
            trees.examples[name] = {
                "inputs": rows[:N_EXAMPLES].tolist(),
                "outputs": outputs.tolist(),
            }
        return trees

    @classmethod
    def from_files(cls, names: Iterable[str], files: Mapping[str, bytes], examples: Any) -> Self:
        trees = cls({name: files[f"{name}.ubj"] for name in names}, examples)
        for name in names:
            outputs = trees.predict(name, np.array(examples[name]["inputs"], np.float32))
            check_example(outputs, examples[name]["outputs"], "xgboost")
        return trees

    def files(self) -> dict[str, bytes]:
        return {f"{name}.ubj": model for name, model in self._models.items()}

    def checksum(self) -> str:
        return hashlib.sha256(b"".join(self._models.values())).hexdigest()[:16]

    def predict(self, name: str, inputs: Array) -> Array:
        return self._boosters[name].inplace_predict(inputs)
