"""Running a trained network with ONNX Runtime."""

import os

import numpy as np

from flavtag.tagging.network.layout import Batch
from flavtag.tagging.network.pairs import pair_features, pair_tables

CLASSES = ("b", "c", "quark", "gluon", "tau")  # the last three are the light jets
INPUTS = ("jets", "tracks", "pairs", "neutrals", "pair_rows", "pair_members")


def inputs_of(batch: Batch) -> tuple[np.ndarray, ...]:
    """The arrays named in `INPUTS`."""
    tables = pair_tables(batch.paths.shape[1])
    return batch.jets, batch.tracks, pair_features(batch), batch.neutrals, *tables


class Runtime:
    """Gives the probabilities of `CLASSES` for each jet of a batch."""

    def __init__(self, graph: bytes) -> None:
        # Without this, ONNX Runtime reports its use to its makers over the network.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # One thread: flavtag shares out work by chunks of events.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # it plans anew for every shape of batch
        self.graph = graph
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def __call__(self, batch: Batch) -> np.ndarray:
        if len(batch.jets) == 1:
            # One row takes other arithmetic, and a score must not depend on its chunk.
            return self(Batch(*(part.repeat(2, axis=0) for part in batch)))[:1]
        return self._session.run(None, dict(zip(INPUTS, inputs_of(batch), strict=True)))[0]

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return Runtime, (self.graph,)
