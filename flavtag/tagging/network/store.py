"""Labelled training jets, kept on disk so that their number is not limited by memory."""

import hashlib
import tempfile
from pathlib import Path
from typing import IO

import numpy as np

from flavtag.records import flat
from flavtag.tagging.network.features import groups_of
from flavtag.tagging.network.layout import Batch, batch_dtype
from flavtag.tagging.network.runtime import CLASSES
from flavtag.tagging.samples import LIGHT, N_FOLDS, Chunk
from flavtag.truth import FROM_OTHER, GLUON, NO_LINK, TAU

ANY_LIGHT = len(CLASSES)  # the label of a light jet whose parton is not known
_WRITE_TRACKS = 200_000


def _row_dtype(n_tracks: int) -> np.dtype[np.void]:
    inputs = batch_dtype(n_tracks, "f2")
    fields = [(name, inputs[name]) for name in Batch._fields]
    return np.dtype([*fields, ("label", "i1"), ("origins", "i1", (n_tracks,))], align=True)


def as_batch(rows: np.ndarray) -> Batch:
    shapes = batch_dtype(rows["paths"].shape[1])
    return Batch(*(np.array(rows[name], shapes[name].base, order="C") for name in Batch._fields))


class Shelf:
    """Jets in one nameless file for each track count. The system frees them, also after a crash."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._files: dict[int, IO[bytes]] = {}
        self.label_counts = np.zeros(ANY_LIGHT + 1, np.int64)

    def append(self, rows: np.ndarray) -> None:
        if len(rows):
            n_tracks = rows["paths"].shape[1]
            if n_tracks not in self._files:
                self._files[n_tracks] = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._files[n_tracks].write(rows.data)
            self.label_counts += np.bincount(rows["label"], minlength=ANY_LIGHT + 1)

    def arrays(self) -> list[np.ndarray]:
        for file in self._files.values():
            file.flush()
        return [np.memmap(file, _row_dtype(n), "r") for n, file in sorted(self._files.items())]

    def close(self) -> None:
        for file in self._files.values():
            file.close()


class JetStore:
    """The jets to learn from, and those held out."""

    def __init__(self, folder: Path | None) -> None:
        self.training, self.held_out = Shelf(folder), Shelf(folder)
        self.digest = hashlib.sha256()  # tells one sample from another

    def add(self, chunk: Chunk) -> None:
        labels, origins = _labels(chunk), _origins(chunk)
        starts = chunk.inputs.tracks.offsets[chunk.inputs.jets.events()]
        self.digest.update(labels.tobytes() + chunk.inputs.jets.rows["energy"].tobytes())
        for group in groups_of(chunk.events, chunk.jets, chunk.inputs, _WRITE_TRACKS):
            rows = np.zeros(len(group.jets), _row_dtype(group.tracks.shape[1]))
            for name, values in group.batch._asdict().items():
                rows[name] = values
            rows["label"] = labels[group.jets]
            rows["origins"] = origins[starts[group.jets, np.newaxis] + group.tracks]
            is_held = chunk.folds[group.jets] == N_FOLDS - 1
            self.training.append(rows.compress(~is_held))
            self.held_out.append(rows.compress(is_held))

    def close(self) -> None:
        self.training.close()
        self.held_out.close()


def _labels(chunk: Chunk) -> np.ndarray:
    partons = chunk.jets.optional("true_parton", np.int64, 0)
    kinds = [partons == GLUON, partons == TAU, partons > 0]
    light = np.select(kinds, [*map(CLASSES.index, ("gluon", "tau", "quark"))], ANY_LIGHT)
    return np.where(chunk.classes == LIGHT, light, chunk.classes).astype(np.int8)


def _origins(chunk: Chunk) -> np.ndarray:
    tracks = flat.Collection(chunk.events["tracks"], "tracks")
    return tracks.optional("true_origin", np.int8, NO_LINK).clip(NO_LINK, FROM_OTHER)
