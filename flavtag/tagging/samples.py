"""Training samples: their labels, the events held out, and a record of what they were."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.tagging.inputs import JetInputs, check_chain, jet_inputs, jets_of
from flavtag.truth import FLAVORS

N_FOLDS = 10  # events are dealt into these in turn, and the last is held out
B, C, LIGHT = range(3)
MIN_JETS = 100  # of each flavour


class Chunk(NamedTuple):
    """Reconstructed events, with labels for their flat jets."""

    events: ak.Array
    jets: flat.Collection
    inputs: JetInputs
    classes: Array  # B, C or LIGHT
    folds: Array

    def for_training(self) -> Array:
        return self.inputs.taggable & (self.folds != N_FOLDS - 1)

    def of_tracks(self, per_jet: Array) -> Array:
        return np.repeat(per_jet, np.diff(self.inputs.jets.tracks.offsets))


def labelled(samples: Iterable[ak.Array], kind: str, chain: str) -> Iterator[Chunk]:
    n_events = 0
    for events in samples:
        jets = jets_of(events)
        check_chain(jets, kind, chain)
        if "true_flavor" not in jets:
            raise FlavtagError("training needs jets with a true_flavor: use files with truth")
        flavors = flat.numbers(jets["true_flavor"], np.int64, -1)
        if not np.isin(flavors, list(FLAVORS.values())).all():
            raise FlavtagError("true_flavor must be 5, 4 or 0: relabel or drop the other jets")
        classes = np.select([flavors == FLAVORS["b"], flavors == FLAVORS["c"]], [B, C], LIGHT)
        folds = (n_events + flat.parents(jets.offsets)) % N_FOLDS
        n_events += len(events)
        yield Chunk(events, jets, jet_inputs(events, jets), classes, folds)


def flavors_of_classes(classes: Array) -> Array:
    return np.array(list(FLAVORS.values()))[classes]


class Census:
    """What a tagger was trained on."""

    def __init__(self) -> None:
        self.n_jets = np.zeros(3, np.int64)
        self._settings: dict[str, Any] = {}
        self._sources: list[Any] = []

    def add(self, chunk: Chunk) -> None:
        self.n_jets += np.bincount(chunk.classes[chunk.for_training()], minlength=3)
        notes = flat.notes_of(chunk.events)
        self._settings = self._settings or notes.get("settings", {})
        if "source" in notes and notes["source"] not in self._sources:
            self._sources.append(notes["source"])

    def info(self, *flavors: str) -> dict[str, Any]:
        """The tagger's `info`, if there are enough jets of the flavours that it learns from."""
        n_jets = {
            name: int(n) for name, n in zip(FLAVORS, self.n_jets, strict=True) if name in flavors
        }
        if min(n_jets.values()) < MIN_JETS:
            raise FlavtagError(
                f"training needs at least {MIN_JETS} jets of each flavour, but has {n_jets}: "
                "add samples of the flavours that are short"
            )
        return {"settings": self._settings, "trained_on": self._sources, "n_jets": n_jets}
