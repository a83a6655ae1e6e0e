"""The network as a `Tagger`."""

import hashlib
import importlib.util
import io
import itertools
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError, MissingExtraError
from flavtag.records import flat
from flavtag.records.tracks import has_covariance
from flavtag.tagging.base import (
    OTHER_VARIABLES,
    Progress,
    Tagger,
    TrainingSettings,
    check_example,
)
from flavtag.tagging.domain import dense_ranges, doubts_about, monitored
from flavtag.tagging.inputs import chain_of, jet_inputs, jets_of
from flavtag.tagging.network.features import BATCH_TRACKS, groups_of
from flavtag.tagging.network.layout import NAMES
from flavtag.tagging.network.runtime import CLASSES, Runtime
from flavtag.tagging.network.store import JetStore, as_batch
from flavtag.tagging.operating_points import d0_cuts
from flavtag.tagging.roc import mistag_rows, roc
from flavtag.tagging.samples import (
    LIGHT,
    MIN_JETS,
    B,
    C,
    Census,
    flavors_of_classes,
    labelled,
)
from flavtag.truth import FLAVORS

_GRAPH, _WEIGHTS, _EXAMPLES = "network.onnx", "weights.npz", "examples.npy"
_INPUTS = {group: list(names) for group, names in NAMES.items()}
_AGREEMENT = 1e-4  # of ONNX Runtime with PyTorch, whose outputs the file stores


class NetworkTagger(Tagger):
    """Gives b, c and light probabilities, and gluon and tau as parts of light if it learnt them."""

    kind = "network"
    chains = ("lcfiplus", "d0")
    settings = ("n_epochs", "learning_rate")

    def __init__(self, info: dict[str, Any], values: Any, files: Mapping[str, bytes]) -> None:
        self.info, self._values = info, values
        self._files = {name: files[name] for name in (_GRAPH, _WEIGHTS, _EXAMPLES)}
        self._runtime = Runtime(files[_GRAPH])
        examples = as_batch(np.load(io.BytesIO(files[_EXAMPLES])))
        check_example(self._runtime(examples), values["outputs"], "onnxruntime", _AGREEMENT)

    @property
    def chain(self) -> str:
        return str(self.info["chain"])

    @classmethod
    def train(
        cls,
        samples: Iterable[ak.Array],
        settings: TrainingSettings,
        progress: Progress,
        start: Self | None = None,
        checkpoint: Path | None = None,
    ) -> Self:
        check_trainable()
        from flavtag.tagging.network import export
        from flavtag.tagging.network.training import fit_network

        network = export.network_from(start._files[_WEIGHTS]) if start else None
        with closing(JetStore(checkpoint and checkpoint.parent)) as store:
            info = cls._collect(samples, store)
            network = fit_network(store, network, settings, checkpoint, progress)
            examples, file = _examples(store), io.BytesIO()
            np.save(file, examples)
            graph = export.onnx_graph(network, as_batch(examples))
            files = {_GRAPH: graph, _WEIGHTS: export.weights_file(network)}
            outputs = export.probabilities(network, as_batch(examples)).tolist()
            info["checksum"] = hashlib.sha256(graph).hexdigest()[:16]
            info["training"] = settings.to_dict() | {"start": start and start.info["checksum"]}
            values = {"inputs": _INPUTS, "outputs": outputs}
            tagger = cls(info, values, files | {_EXAMPLES: file.getvalue()})
            tagger._validate(store)
        return tagger

    @classmethod
    def _collect(cls, samples: Iterable[ak.Array], store: JetStore) -> dict[str, Any]:
        """Fill the store, and return what the tagger's `info` says of these jets."""
        census, scales, chunks = Census(), [], iter(samples)
        first = list(itertools.islice(chunks, 1))
        chain = chain_of(jets_of(first[0])) if first else cls.chains[0]
        for chunk in labelled(itertools.chain(first, chunks), cls.kind, chain):
            _check_covariance(chunk.events)
            census.add(chunk)
            store.add(chunk)
            scales.append(monitored(chunk.inputs)[chunk.inputs.taggable])
        info = census.info(*FLAVORS)
        if not store.held_out.label_counts.any():
            raise FlavtagError("every tenth event is held out, and none of those has a jet to tag")
        counts = dict(zip(CLASSES, store.training.label_counts, strict=False))
        parts = [n for n in ("gluon", "tau") if min(counts[n], counts["quark"]) >= MIN_JETS]
        ranges = dense_ranges(np.concatenate(scales))
        return info | {"chain": chain, "light_parts": parts, "ranges": ranges}

    def _validate(self, store: JetStore) -> None:
        scores, labels = [], []
        for jets in store.held_out.arrays():
            size = BATCH_TRACKS // jets["paths"].shape[1]
            for rows in np.split(jets, range(size, len(jets), size)):
                scores.append(self._runtime(as_batch(rows)))
                labels.append(np.array(rows["label"]))
        b, c = np.concatenate(scores).T[[B, C]]
        classes = np.concatenate(labels).clip(max=LIGHT)
        table = mistag_rows({"b": b, "c": c}, flavors_of_classes(classes))
        self.info["validation"] = [row._asdict() for row in table]
        if self.chain == "d0":
            self.info["operating_points"] = d0_cuts(roc(b[classes == B], b[classes == LIGHT]))

    def score(
        self, events: ak.Array, jets: flat.Collection
    ) -> tuple[dict[str, flat.Column], list[str]]:
        _check_covariance(events)
        inputs = jet_inputs(events, jets)
        scores = np.zeros((len(jets), len(CLASSES)), np.float32)
        scores[:, CLASSES.index("quark")] = 1.0
        for group in groups_of(events, jets, inputs):
            scores[group.jets] = self._runtime(group.batch)
        fields: dict[str, flat.Column] = {
            "prob_b": scores[:, B],
            "prob_c": scores[:, C],
            "prob_light": scores[:, LIGHT:].sum(axis=1).clip(max=1.0),
            **{f"prob_{part}": scores[:, CLASSES.index(part)] for part in self.info["light_parts"]},
        }
        return fields, doubts_about(inputs, self.info["ranges"])

    def to_parts(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        return self._values, self._files

    @classmethod
    def from_parts(cls, info: dict[str, Any], values: Any, files: Mapping[str, bytes]) -> Self:
        if values["inputs"] != _INPUTS:
            raise FlavtagError(OTHER_VARIABLES)
        if info["chain"] not in cls.chains or not set(info["light_parts"]) <= set(CLASSES):
            raise KeyError("chain or light_parts")
        return cls(info, values, files)


def check_trainable() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "onnxscript"))):
        raise MissingExtraError("training a network needs PyTorch: install flavtag's `train` extra")


def _check_covariance(events: ak.Array) -> None:
    if not has_covariance(events["tracks"]):
        raise FlavtagError(
            "the network works with vertices, and these tracks have no covariance to fit them "
            "with, as in PFNano: use the mva-bl tagger"
        )


def _examples(store: JetStore) -> np.ndarray:
    """A few jets of the commonest track count that has several pairs."""
    arrays = [jets for jets in store.training.arrays() if jets["paths"].shape[1] > 2]
    if max(map(len, arrays), default=0) < 2:
        raise FlavtagError("a network cannot learn from these jets: hardly any has three tracks")
    return np.array(max(arrays, key=len)[:4])
