"""Tagging a data set under coffea."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import awkward as ak
import numpy as np

from flavtag._files import EVENT_SUFFIXES, PathLike
from flavtag.chains import D0, LCFIPlus
from flavtag.errors import FlavtagError
from flavtag.io import write
from flavtag.io.locations import is_url
from flavtag.processor.base import Processor, weights_of
from flavtag.records import flat
from flavtag.tagging import Tagger
from flavtag.truth import FLAVORS

_N_BINS = 100
_NO_TRUTH = "unknown"
_CHUNK_NAME = re.compile(r"(\d+)-(\d+)")


class TagProcessor(Processor):
    """Tags every event, fills histograms of the scores, and can write the tagged events.

    `select` takes the NanoEvents and gives a mask of those to tag. `b_field`, `beamspot` and
    `collections` are those of `flavtag.read`. With an `output` folder, which the workers must see,
    each chunk becomes DATASET/INPUT/START-STOP.parquet (or .root) in it.
    """

    def __init__(
        self,
        chain: LCFIPlus | D0,
        tagger: PathLike | Tagger | None = None,
        *,
        output: PathLike | None = None,
        format: Literal["parquet", "root"] = "parquet",
        **options: Any,
    ) -> None:
        if chain is None:
            raise FlavtagError("tagging needs a chain, such as LCFIPlus(n_jets=2) or D0()")
        super().__init__(chain, tagger, **options)
        if f".{format}" not in EVENT_SUFFIXES:
            raise FlavtagError(f"format must be parquet or root, not {format!r}")
        if output is not None and is_url(output):
            raise FlavtagError(f"cannot write to {output}: give a folder that the workers share")
        # Absolute, since workers may be in other folders.
        self.output, self.format = None if output is None else Path(output).resolve(), format

    def summarise(self, events: ak.Array, metadata: Mapping[str, Any]) -> dict[str, Any]:
        results = _score_histograms(events)
        if self.output is not None:
            results["files"] = {str(self._write(events, self.output, metadata))}
        return results

    def _write(self, events: ak.Array, output: Path, metadata: Mapping[str, Any]) -> Path:
        if not {"dataset", "filename", "entrystart", "entrystop"} <= set(metadata):
            raise FlavtagError("output= names its files after coffea's chunks: use a Runner")
        name, start, stop = metadata["filename"], metadata["entrystart"], metadata["entrystop"]
        stem = PurePosixPath(name.partition("?")[0]).stem
        folder = output / _safe(metadata["dataset"]) / f"{_safe(stem)}-{_digest(name)}"
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{start}-{stop}.{self.format}"
        write(events, path)
        # An earlier run with other chunks would leave these events in the folder twice.
        for other in folder.glob(f"*.{self.format}"):
            span = _CHUNK_NAME.fullmatch(other.stem)
            if span and other != path and int(span[1]) < stop and start < int(span[2]):
                other.unlink(missing_ok=True)
        return path


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _safe(name: str) -> str:
    """One folder's name. Datasets are often called /A/B/NANOAOD."""
    safe = re.sub(r"[^\w.-]+", "_", name).strip("._")
    return name if safe == name and name else f"{safe}-{_digest(name)}"


def _score_histograms(events: ak.Array) -> dict[str, Any]:
    import hist

    jets = flat.Collection(events["jets"], "jets")
    weights = np.repeat(weights_of(events), np.diff(jets.offsets))
    flavors = jets.optional("true_flavor", np.int8, -1)
    masks = {name: flavors == code for name, code in FLAVORS.items()} | {_NO_TRUTH: flavors < 0}
    histograms = {}
    for name in (f"prob_{flavor}" for flavor in FLAVORS):
        if name in jets:
            histogram = histograms[name] = hist.Hist(
                hist.axis.StrCategory(list(masks), name="flavor", overflow=False),
                hist.axis.Regular(_N_BINS, 0, 1, name=name, flow=False),
                storage=hist.storage.Weight(),
            )
            scores = np.minimum(jets.floats(name), 1 - 0.5 / _N_BINS)  # 1 is in the last bin
            for flavor, mask in masks.items():
                histogram.fill(flavor, scores[mask], weight=weights[mask])
    return histograms
