"""Between a PyTorch network and the files that hold it."""

import io
import logging
import warnings

import numpy as np
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor

from flavtag.errors import FlavtagError
from flavtag.tagging.network.layout import Batch
from flavtag.tagging.network.model import Network
from flavtag.tagging.network.runtime import INPUTS, inputs_of

_OPSET = 18


class _Probabilities(torch.nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: tuple[Tensor, ...]) -> Tensor:
        return self.network(*inputs)[0].softmax(1)


def probabilities(network: Network, batch: Batch) -> np.ndarray:
    """What `Runtime` gives, from PyTorch."""
    with torch.no_grad():
        return _Probabilities(network)(tuple(map(torch.from_numpy, inputs_of(batch)))).numpy()


def onnx_graph(network: Network, example: Batch) -> bytes:
    """The network for any number of jets and tracks. The example needs several of each."""
    one, two = (dict.fromkeys(range(n_axes), torch.export.Dim.DYNAMIC) for n_axes in (1, 2))
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # it reports each operator of a library that we do not use
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Probabilities(network).eval(),
                (tuple(map(torch.from_numpy, inputs_of(example))),),
                dynamic_shapes=((one, two, two, one, one, two),),
                input_names=INPUTS,
                output_names=["probabilities"],
                opset_version=_OPSET,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # they hold this computer's paths
    program.model.graph.metadata_props.clear()
    return bytes(program.model_proto.SerializeToString())


def weights_file(network: Network) -> bytes:
    file = io.BytesIO()
    np.savez(file, **{name: value.numpy() for name, value in network.state_dict().items()})
    return file.getvalue()


def network_from(weights: bytes) -> Network:
    with torch.random.fork_rng(devices=[]):
        network = Network()
    with np.load(io.BytesIO(weights)) as arrays:
        try:
            network.load_state_dict({name: torch.from_numpy(arrays[name]) for name in arrays})
        except RuntimeError as error:
            raise FlavtagError(
                "this network has other layers than flavtag trains: start from the shipped one"
            ) from error
    return network
