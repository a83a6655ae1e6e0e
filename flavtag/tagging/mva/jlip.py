"""JLIP's resolution functions: one for each category of track, fitted to the negative side."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import awkward as ak
import numpy as np

from flavtag._jit import Array, kernel
from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.tagging.inputs import JetInputs, jet_inputs, jets_of
from flavtag.tagging.resolution import (
    N_KNOTS,
    count_significances,
    fit_resolution,
    log_track_probability,
)
from flavtag.vertexing.svt import fit_quality

_MIN_TRACKS = 100


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrackCategories:
    """The inner edges along each property; unknown values fall below them all. These are flavtag's.

    A category with under `min_tracks` is merged with its neighbours, along the last property first.
    """

    momentum: tuple[float, ...] = (1.0, 2.0, 4.0, 8.0)  # p sin(theta)^1.5, in GeV
    abs_eta: tuple[float, ...] = (1.0, 1.6)
    n_vertex_hits: tuple[float, ...] = (0, 3, 4)
    n_tracker_hits: tuple[float, ...] = ()
    chi2: tuple[float, ...] = ()  # of the track's fit, per degree of freedom
    min_tracks: int = 5000

    def edges(self) -> list[Array]:
        edges = [np.array(each, float) for each in dataclasses.astuple(self)[:-1]]
        if any(each.ndim != 1 or (np.diff(each) <= 0).any() for each in edges):
            raise FlavtagError("the edges of track categories must be lists of rising numbers")
        return edges

    def shape(self) -> tuple[int, ...]:
        return tuple(len(each) + 1 for each in self.edges())

    def of(self, events: ak.Array, inputs: JetInputs) -> Array:
        """The flat category of each track of each jet."""
        rows, columns = (
            inputs.jets.track_rows(inputs.tracks),
            flat.Collection(events["tracks"], "tracks"),
        )
        pt, dip = inputs.tracks.rows["pt"][rows], inputs.tracks.rows["tan_lambda"][rows]
        values = (
            pt / np.sqrt(np.sqrt(1.0 + dip * dip)),
            np.arcsinh(abs(dip)),
            inputs.impacts["n_vertex_hits"],
            columns.optional("n_tracker_hits", np.int16, -1)[rows] if self.n_tracker_hits else 0,
            fit_quality(columns)[rows] if self.chi2 else 0,
        )
        bins = [
            np.searchsorted(e, v, side="right") for e, v in zip(self.edges(), values, strict=True)
        ]
        return np.asarray(np.ravel_multi_index(bins, self.shape()))


class NegativeCounts:
    """Histograms of the negative d0 significances in each category, which add across chunks."""

    def __init__(self, categories: TrackCategories) -> None:
        self.categories = categories
        self._counts = np.zeros((int(np.prod(categories.shape())), N_KNOTS - 1))

    def fill(self, events: ak.Array, inputs: JetInputs, chosen_jets: Array) -> None:
        significances = inputs.impacts["d0_significance"]
        chosen = np.repeat(chosen_jets, np.diff(inputs.jets.tracks.offsets)) & (significances < 0)
        categories, significances = (
            self.categories.of(events, inputs)[chosen],
            significances[chosen],
        )
        for category in np.unique(categories):
            self._counts[category] += count_significances(significances[categories == category])

    def fit(self) -> ResolutionFunctions:
        if self._counts.sum() < _MIN_TRACKS:
            raise FlavtagError(
                f"resolution functions need {_MIN_TRACKS} tracks on the negative side: add events"
            )
        shape = self.categories.shape()
        counts, groups = self._counts.reshape(*shape, -1), []
        for cell in np.ndindex(shape):
            while cell and counts[cell].sum() < self.categories.min_tracks:
                cell = cell[:-1]
            groups.append(cell)
        distinct = list(dict.fromkeys(groups))
        tables = [
            fit_resolution(counts[cell].reshape(-1, N_KNOTS - 1).sum(axis=0)) for cell in distinct
        ]
        return ResolutionFunctions(
            self.categories, np.array(tables), np.array(list(map(distinct.index, groups)))
        )


@dataclasses.dataclass(frozen=True)
class ResolutionFunctions:
    """`tables[table_of[category]]` is that category's function."""

    categories: TrackCategories
    tables: Array = dataclasses.field(repr=False)
    table_of: Array = dataclasses.field(repr=False)

    def log_probabilities(self, events: ak.Array, inputs: JetInputs) -> Array:
        """For each track of each jet, the log of the chance that a prompt one is as far out."""
        logs, which = (
            np.empty(len(inputs.impacts)),
            self.table_of[self.categories.of(events, inputs)],
        )
        _look_up(self.tables, which, inputs.impacts, logs)
        return logs

    def to_json(self) -> dict[str, Any]:
        arrays = {"tables": self.tables.tolist(), "table_of": self.table_of.tolist()}
        return {"categories": dataclasses.asdict(self.categories), **arrays}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        edges: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in values["categories"].items()
        }
        categories, tables = (
            TrackCategories(**edges),
            np.array(values["tables"], float).reshape(-1, N_KNOTS),
        )
        # Indexing checks the stored numbers, which the kernel would not.
        table_of = np.arange(len(tables))[values["table_of"]].reshape(np.prod(categories.shape()))
        return cls(categories, tables, table_of)


def fit_resolution_functions(
    events: ak.Array | Iterable[ak.Array], categories: TrackCategories | None = None
) -> ResolutionFunctions:
    """Fit to the tracks of all taggable jets, whole or in chunks. No truth is needed."""
    counts = NegativeCounts(categories or TrackCategories())
    for chunk in [events] if isinstance(events, ak.Array) else events:
        inputs = jet_inputs(chunk, jets_of(chunk))
        counts.fill(chunk, inputs, inputs.taggable)
    return counts.fit()


@kernel
def _look_up(tables: Array, which: Array, impacts: Array, logs: Array) -> None:
    for k in range(len(logs)):
        significance = impacts[k].d0_significance if impacts[k].usable else 0.0
        logs[k] = log_track_probability(tables[which[k]], significance)
