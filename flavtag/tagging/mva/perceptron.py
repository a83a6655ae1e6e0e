"""A network with one hidden layer. scikit-learn trains it, and numpy alone evaluates it."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from flavtag._jit import Array
from flavtag.errors import MissingExtraError

_HIDDEN_NODES = 24


def check_trainable() -> None:
    try:
        import sklearn  # noqa: F401
    except ImportError as error:
        raise MissingExtraError(
            "training mva-bl needs scikit-learn: install flavtag's `train` extra"
        ) from error


class Perceptron(NamedTuple):
    """Weights and biases, with the scaling of the inputs folded into the first."""

    hidden: Array
    hidden_bias: Array
    output: Array
    output_bias: Array

    def __call__(self, inputs: Array) -> Array:
        # einsum, unlike BLAS, starts no threads and gives a jet the same bits in any chunk.
        nodes = np.einsum("ji,ik->jk", inputs.astype(np.float64), self.hidden) + self.hidden_bias
        logit = np.einsum("jk,k->j", nodes.clip(min=0.0), self.output) + self.output_bias
        return (0.5 + 0.5 * np.tanh(0.5 * logit)).astype(np.float32)

    def to_json(self) -> list[Any]:
        return [weights.tolist() for weights in self]


def train_perceptron(inputs: Array, is_b: Array, weights: Array, seed: int) -> Perceptron:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    inputs = inputs.astype(np.float64)
    mean, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    network = MLPClassifier(
        (_HIDDEN_NODES,),
        batch_size=min(len(inputs), 256),
        max_iter=100,
        tol=1e-5,
        random_state=seed,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the number of passes is fixed
        network.fit((inputs - mean) / scale, is_b, sample_weight=weights)
    hidden = network.coefs_[0] / scale[:, np.newaxis]
    return Perceptron(
        hidden,
        network.intercepts_[0] - mean @ hidden,
        network.coefs_[1][:, 0],
        network.intercepts_[1],
    )
