"""Fitting the network's weights."""

import copy
import itertools
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from flavtag._files import replacing
from flavtag.errors import FlavtagError
from flavtag.tagging.base import Progress, TrainingSettings
from flavtag.tagging.network.model import Network, Standardised
from flavtag.tagging.network.objective import label_weights, losses_of, tensors_of
from flavtag.tagging.network.runtime import INPUTS
from flavtag.tagging.network.store import JetStore

_EPOCHS, _LEARNING_RATE, _FINE_TUNING_RATE = 6, 5e-3, 5e-4
_WEIGHT_DECAY, _WARM_UP = 0.02, 0.02
# The track count says much about the flavour, so each step mixes batches of several counts.
_BATCHES_A_STEP = 4
_MIN_BATCH, _MAX_BATCH, _STEPS_AN_EPOCH = 16, 256, 200
_LEAST_CHANCE = 0.12
_MAX_CHECK_JETS, _CHECKPOINT_SECONDS = 60_000, 60.0


class _Draw(NamedTuple):
    """The jets of one batch."""

    shelf: int
    rows: np.ndarray
    chances: np.ndarray
    seed: int


def fit_network(
    store: JetStore,
    start: Network | None,
    settings: TrainingSettings,
    checkpoint: Path | None,
    progress: Progress,
) -> Network:
    """The network of the epoch with the least loss on the held-out jets."""
    n_threads = torch.get_num_threads()
    # The batches are too small to share among threads, so each thread takes whole ones.
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(min(_BATCHES_A_STEP, os.cpu_count() or 1)) as pool:
            return _Trainer(store, start, settings, pool).run(checkpoint, progress)
    finally:
        torch.set_num_threads(n_threads)


class _Trainer:
    def __init__(
        self,
        store: JetStore,
        start: Network | None,
        settings: TrainingSettings,
        pool: ThreadPoolExecutor,
    ) -> None:
        self._jets, self._held_out = store.training.arrays(), store.held_out.arrays()
        self._weights = label_weights(store.training.label_counts)
        self._seed, self._n_epochs, self._pool = settings.seed, settings.n_epochs or _EPOCHS, pool
        self._rate = settings.learning_rate or (_FINE_TUNING_RATE if start else _LEARNING_RATE)
        wanted = sum(map(len, self._jets)) // (_BATCHES_A_STEP * _STEPS_AN_EPOCH)
        self._batch_size = min(max(wanted, _MIN_BATCH), _MAX_BATCH)
        self._network = start or self._new_network()
        self._parameters = list(self._network.parameters())
        self._optimisers = _optimisers(self._network)

        digest = store.digest.copy()
        digest.update(f"{settings}".encode())
        if start:
            digest.update(b"".join(p.detach().numpy().tobytes() for p in self._parameters))
        self._state: dict[str, Any] = {
            "job": digest.hexdigest(),
            "epoch": 0,
            "step": 0,
            # Of each jet when last seen, and as they were when the epoch began.
            "errors": [torch.ones(len(jets), dtype=torch.float16) for jets in self._jets],
            "errors_before": [],
            "best": copy.deepcopy(self._network.state_dict()),
            "least_loss": self._held_out_loss(),
        }

    def _new_network(self) -> Network:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self._seed)
            network = Network()
        samples = [tensors_of(rows) for rows in _thinned(self._jets, 5000)]
        for name, layer in network.first.items():
            parts = [inputs[INPUTS.index(name)].flatten(0, -2) for inputs in samples]
            assert isinstance(layer, Standardised)
            layer.adapt_to(torch.cat(parts))
        return network

    def run(self, checkpoint: Path | None, progress: Progress) -> Network:
        if checkpoint and checkpoint.exists():
            self._resume(checkpoint)
        state, saved_at = self._state, time.monotonic()
        while state["epoch"] < self._n_epochs:
            if not state["step"]:
                state["errors_before"] = copy.deepcopy(state["errors"])
            steps = self._plan_epoch()
            while state["step"] < len(steps):
                done = (state["epoch"] + (state["step"] + 0.5) / len(steps)) / self._n_epochs
                self._step(steps[state["step"]], min(done / _WARM_UP, 1.0) * (1.0 - done))
                state["step"] += 1
                if checkpoint and time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                    self._save(checkpoint)
                    saved_at = time.monotonic()
                progress(
                    f"epoch {state['epoch'] + 1} of {self._n_epochs}", state["step"], len(steps)
                )
            if (loss := self._held_out_loss()) < state["least_loss"]:
                state |= {"best": copy.deepcopy(self._network.state_dict()), "least_loss": loss}
            state |= {"epoch": state["epoch"] + 1, "step": 0}
        self._network.load_state_dict(state["best"])
        return self._network

    def _plan_epoch(self) -> list[list[_Draw]]:
        """Easy jets are mostly skipped, and weigh more when drawn, so there is no bias."""
        rng, draws = np.random.default_rng([self._seed, self._state["epoch"]]), []
        for shelf, errors in enumerate(self._state["errors_before"]):
            chances = (1.5 * errors.float().sqrt()).clamp(_LEAST_CHANCE, 1.0).numpy()
            drawn = rng.permutation(np.flatnonzero(rng.random(len(chances)) < chances))
            for first in range(0, len(drawn), self._batch_size):
                rows = np.sort(drawn[first : first + self._batch_size])
                draws.append(_Draw(shelf, rows, chances[rows], int(rng.integers(2**62))))
        draws = [draws[k] for k in rng.permutation(len(draws))]
        return [draws[k : k + _BATCHES_A_STEP] for k in range(0, len(draws), _BATCHES_A_STEP)]

    def _step(self, draws: list[_Draw], share_of_rate: float) -> None:
        gradients = list(self._pool.map(self._gradients, draws))
        for parameter, parts in zip(self._parameters, zip(*gradients, strict=True), strict=True):
            parameter.grad = torch.stack(parts).sum(0)
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0, foreach=True)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = self._rate * share_of_rate
            optimiser.step()

    def _gradients(self, draw: _Draw) -> tuple[Tensor, ...]:
        rows = self._jets[draw.shelf].take(draw.rows)
        losses = losses_of(self._network, rows, tensors_of(rows, np.random.default_rng(draw.seed)))
        self._state["errors"][draw.shelf].numpy()[draw.rows] = losses.errors()
        weights = torch.from_numpy(self._weights[rows["label"]] / draw.chances)
        loss = losses.total(weights) / (_BATCHES_A_STEP * self._batch_size)
        return torch.autograd.grad(loss, self._parameters)

    def _held_out_loss(self) -> float:
        def summed(rows: np.ndarray) -> tuple[float, float]:
            weights = self._weights[rows["label"]]
            with torch.no_grad():
                losses = losses_of(self._network, rows, tensors_of(rows))
            return float(weights @ losses.flavor.numpy()), float(weights.sum())

        sums = np.sum(list(self._pool.map(summed, _thinned(self._held_out, _MAX_CHECK_JETS))), 0)
        if not np.isfinite(sums[0]):
            raise FlavtagError("the training diverged: give a smaller learning rate")
        return float(sums[0] / sums[1])

    def _stateful(self) -> list[Any]:
        return [self._network, *self._optimisers]

    def _save(self, path: Path) -> None:
        with replacing(path) as temporary:
            parts = [part.state_dict() for part in self._stateful()]
            torch.save(self._state | {"parts": parts}, temporary)

    def _resume(self, path: Path) -> None:
        try:
            state = torch.load(path, weights_only=True)
            same_job = state["job"] == self._state["job"]
        except Exception as error:
            raise FlavtagError(f"{path} is not a checkpoint, or is damaged: remove it") from error
        if not same_job:
            raise FlavtagError(
                f"{path} is the checkpoint of a training with other events or settings: "
                "repeat those to resume it, or remove it to start anew"
            )
        for part, values in zip(self._stateful(), state.pop("parts"), strict=True):
            part.load_state_dict(values)
        self._state = state


def _thinned(arrays: list[np.ndarray], n_jets: int) -> Iterator[np.ndarray]:
    """Batches of about that many jets in all, taken evenly."""
    stride = max(sum(map(len, arrays)) // n_jets, 1)
    for jets in arrays:
        for first in range(0, len(jets), stride * _MAX_BATCH):
            yield np.array(jets[first : first + stride * _MAX_BATCH : stride])


def _optimisers(network: Network) -> list[torch.optim.Optimizer]:
    """Muon for the hidden matrices, which it trains faster, and AdamW for the rest."""
    outputs = set(itertools.chain(network.classes.parameters(), network.origins.parameters()))
    hidden = [p for p in network.parameters() if p.ndim == 2 and p not in outputs]
    others = [p for p in network.parameters() if p.ndim != 2 or p in outputs]
    return [
        torch.optim.Muon(hidden, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0.0, fused=True),
    ]
