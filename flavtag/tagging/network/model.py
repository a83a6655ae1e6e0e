"""The network in PyTorch: a small transformer over tracks, steered by their pairs."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from flavtag.tagging.network.layout import MAX_NEUTRALS, NAMES

N_CLASSES, N_ORIGINS = 5, 4
_WIDTH, _PAIR_WIDTH, _NEUTRAL_WIDTH, _HEAD_WIDTH, _N_LAYERS = 48, 32, 16, 96, 3
_N_HEADS, _KEY_WIDTH, _VALUE_WIDTH = 4, 8, 12
# Sums keep the counts that tell flavours apart; this brings them to a size near 1.
_SUM_SCALE = 0.2


class Standardised(nn.Linear):
    """A first layer. The inputs' means and widths go into its weights, and so cost no time."""

    mean: Tensor
    width: Tensor

    def __init__(self, group: str, n_outputs: int) -> None:
        super().__init__(len(NAMES[group]), n_outputs)
        self.register_buffer("mean", torch.zeros(self.in_features))
        self.register_buffer("width", torch.ones(self.in_features))

    def adapt_to(self, rows: Tensor) -> None:
        # The floor keeps an input that is constant here from swamping the others elsewhere.
        self.mean, self.width = rows.mean(0), rows.std(0).nan_to_num().clamp(min=0.15)

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight / self.width
        return functional.linear(input, weight, self.bias - weight @ self.mean)


class Attention(nn.Module):
    """Each track sums what it finds in the others.

    The weights are sigmoids, not a softmax, so that a head can add up one vertex. The heads share
    their keys and values, which leaves two matrix products a jet and nothing to transpose.
    """

    def __init__(self) -> None:
        super().__init__()
        self.queries = nn.Linear(_WIDTH, _N_HEADS * _KEY_WIDTH)
        self.keys = nn.Linear(_WIDTH, _KEY_WIDTH)
        self.values = nn.Linear(_WIDTH, _VALUE_WIDTH)
        self.bias = nn.Linear(_PAIR_WIDTH, _N_HEADS)
        self.hidden = nn.Linear(_WIDTH + _N_HEADS * _VALUE_WIDTH, 2 * _WIDTH)
        self.output = nn.Linear(2 * _WIDTH, _WIDTH)

    def forward(self, tracks: Tensor, bias: Tensor) -> Tensor:
        n_jets = bias.shape[0]
        queries = _scaled(self.queries, tracks, 0.25).reshape(n_jets, -1, _KEY_WIDTH)
        keys = self.keys(tracks).reshape(n_jets, -1, _KEY_WIDTH)
        values = _scaled(self.values, tracks, 2 * _SUM_SCALE).reshape(n_jets, -1, _VALUE_WIDTH)
        scores = keys @ queries.transpose(1, 2)
        found = (scores + bias.reshape_as(scores)).sigmoid().transpose(1, 2) @ values
        joined = torch.cat([tracks, found.reshape(-1, _N_HEADS * _VALUE_WIDTH)], 1)
        return tracks + self.output(self.hidden(joined).relu_())


def _scaled(layer: nn.Linear, rows: Tensor, scale: float) -> Tensor:
    """Scaling the weights costs less than scaling the result."""
    return functional.linear(rows, layer.weight * scale, layer.bias * scale)


class Network(nn.Module):
    """Gives logits for each jet's class and, to help the training, for each track's origin."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.ModuleDict(
            {
                "jets": Standardised("jets", _WIDTH),
                "tracks": Standardised("tracks", _WIDTH),
                "pairs": Standardised("pairs", _PAIR_WIDTH),
                "neutrals": Standardised("neutrals", _NEUTRAL_WIDTH),
            }
        )
        self.pairs = nn.Linear(_PAIR_WIDTH, _PAIR_WIDTH)
        self.neutrals = nn.Linear(_NEUTRAL_WIDTH, _NEUTRAL_WIDTH)
        self.context = nn.Linear(_WIDTH + _NEUTRAL_WIDTH, _WIDTH)
        self.embedding = nn.Linear(_WIDTH + _PAIR_WIDTH, _WIDTH)
        self.layers = nn.ModuleList(Attention() for _ in range(_N_LAYERS))
        self.pooled = nn.Linear(_WIDTH, _WIDTH)
        self.head = nn.Sequential(
            nn.Linear(2 * _WIDTH + _NEUTRAL_WIDTH, _HEAD_WIDTH),
            nn.ReLU(),
            nn.Linear(_HEAD_WIDTH, _HEAD_WIDTH),
            nn.ReLU(),
        )
        self.classes = nn.Linear(_HEAD_WIDTH, N_CLASSES)
        self.origins = nn.Linear(_WIDTH, N_ORIGINS)

    def forward(
        self,
        jets: Tensor,
        tracks: Tensor,
        pairs: Tensor,
        neutrals: Tensor,
        pair_rows: Tensor,
        pair_members: Tensor,
    ) -> tuple[Tensor, Tensor]:
        # Rows stay two-dimensional, where ONNX Runtime fuses each layer with its activation.
        n_jets = jets.shape[0]
        neutrals = self.neutrals(self.first["neutrals"](neutrals.flatten(0, 1)).relu_()).relu_()
        neutrals = neutrals.reshape(n_jets, MAX_NEUTRALS, _NEUTRAL_WIDTH).sum(1) * _SUM_SCALE
        jets = torch.cat([self.first["jets"](jets).relu_(), neutrals], 1)

        pairs = self.pairs(self.first["pairs"](pairs.flatten(0, 1)).relu_()).relu_()
        members = (pair_members * _SUM_SCALE).expand(n_jets, -1, -1)
        summed = (members @ pairs.reshape(n_jets, -1, _PAIR_WIDTH)).flatten(0, 1)
        tracks = torch.cat([self.first["tracks"](tracks.flatten(0, 1)).relu_(), summed], 1)
        tracks = self.embedding(tracks).reshape(n_jets, -1, _WIDTH) + self.context(jets)[:, None]
        tracks = tracks.flatten(0, 1)
        # One product for all layers costs little more than that for one.
        weight, offset = (
            torch.cat([layer.get_parameter(name) for layer in self.layers])
            for name in ("bias.weight", "bias.bias")
        )
        biases = functional.linear(pairs, weight, offset).reshape(n_jets, -1, _N_HEADS)
        for number, layer in enumerate(self.layers):
            tracks = layer(tracks, biases.index_select(1, _N_LAYERS * pair_rows + number))

        pooled = self.pooled(tracks).relu_().reshape(n_jets, -1, _WIDTH).sum(1) * _SUM_SCALE
        return self.classes(self.head(torch.cat([pooled, jets], 1))), self.origins(tracks)
