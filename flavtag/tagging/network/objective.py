"""What the training minimises."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from flavtag.tagging.network.layout import NAMES
from flavtag.tagging.network.model import Network
from flavtag.tagging.network.runtime import inputs_of
from flavtag.tagging.network.store import ANY_LIGHT, as_batch
from flavtag.tagging.samples import LIGHT
from flavtag.truth import NO_LINK

# Beside the flavour, the network learns a light jet's parton and each track's origin.
_PARTON_WEIGHT, _ORIGIN_WEIGHT = 0.2, 0.15
# Shares of the jets. Some files have no neutrals, and in real ones not every layer gives a hit.
_WITHOUT_NEUTRALS, _WITH_LOST_HITS = 0.04, 0.5


class Losses(NamedTuple):
    flavor: Tensor  # for each jet
    parton: Tensor
    origins: Tensor  # summed over all tracks, for a jet of the mean size

    def total(self, weights: Tensor) -> Tensor:
        jets = weights @ (self.flavor + _PARTON_WEIGHT * self.parton)
        return jets + _ORIGIN_WEIGHT * self.origins

    def errors(self) -> np.ndarray:
        """How much each jet still has to teach, from 0 to about 1."""
        flavor, parton = (-np.expm1(-loss.detach().numpy()) for loss in self[:2])
        return flavor + _PARTON_WEIGHT * parton


def tensors_of(rows: np.ndarray, rng: np.random.Generator | None = None) -> list[Tensor]:
    """The network's inputs; with `rng`, some jets lose their neutrals or a few hits."""
    batch = as_batch(rows)
    if rng:
        luck = rng.random((2, len(rows)))
        batch.neutrals[luck[0] < _WITHOUT_NEUTRALS] = 0.0
        jets = (luck[1] < _WITH_LOST_HITS) & (batch.jets[:, NAMES["jets"].index("has_hits")] > 0)
        missing = batch.tracks[..., NAMES["tracks"].index("missing_hits")]
        missing[jets] = (missing[jets] + 0.5 * rng.poisson(0.5, missing[jets].shape)).clip(max=2.0)
    return [torch.from_numpy(values) for values in inputs_of(batch)]


def losses_of(network: Network, rows: np.ndarray, inputs: list[Tensor]) -> Losses:
    logits, origin_logits = network(*inputs)
    labels, origins = (
        torch.from_numpy(rows[name].astype(np.int64)) for name in ("label", "origins")
    )
    light = logits[:, LIGHT:]
    flavors = torch.cat([logits[:, :LIGHT], light.logsumexp(1, keepdim=True)], 1)
    partons = torch.where((labels >= LIGHT) & (labels != ANY_LIGHT), labels - LIGHT, -1)
    per_track = functional.cross_entropy(
        origin_logits, origins.flatten(), ignore_index=NO_LINK, reduction="sum"
    )
    return Losses(
        functional.cross_entropy(flavors, labels.clamp(max=LIGHT), reduction="none"),
        functional.cross_entropy(light, partons, ignore_index=-1, reduction="none"),
        0.1 * per_track,
    )


def label_weights(label_counts: np.ndarray) -> np.ndarray:
    """For each label, the weight that makes b, c and light jets count equally."""
    flavors = np.minimum(np.arange(len(label_counts)), LIGHT)
    totals = np.bincount(flavors, label_counts)
    return (totals.mean() / totals)[flavors].astype(np.float32)
