"""Selecting the samples from a table of jets, and counting them."""

import difflib
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import awkward as ak
import hist
import numpy as np

from flavtag.calibration.settings import CalibrationSettings, ColumnNames, SampleCuts, parse_cut
from flavtag.errors import DataQualityWarning, FlavtagError
from flavtag.records import flat
from flavtag.truth import FLAVORS

type Histogram = hist.Hist[Any]
type Counts = dict[str, Histogram]

B, C, LIGHT, UNKNOWN = range(4)
# Besides pT, eta and the score: the columns, and then the cuts, that each sample needs.
_NEEDS = {
    "muonic": (("ptrel",), ("muonic", "away_tag")),
    "inclusive": ((), ("inclusive",)),
    "taggable": (("taggable",), ("inclusive",)),
    "negative": (("negative_score",), ("inclusive",)),
    "heavy": (("vertex_mass",), ("heavy",)),
}
_BLOCK = 200_000  # rows at a time, which bounds the memory
_USUAL = {*ColumnNames().to_dict().values()}
_USUAL |= {parse_cut(cut).column for cuts in SampleCuts().to_dict().values() for cut in cuts}
MVA_BL = "mva-bl"
USE_MVA_BL = f'tag with tagger="{MVA_BL}" or --tagger {MVA_BL}'
# For a table of flavtag's own jets that lacks a column.
ONLY_MVA_BL = (
    f"Of flavtag's taggers only one gives jlip, vertex_mass and negative tags: {USE_MVA_BL}"
)


def needed_columns(settings: CalibrationSettings, sample: str) -> list[str]:
    roles, selections = _NEEDS[sample]
    names = [getattr(settings.columns, role) for role in ("pt", "eta", "score", *roles)]
    return names + _cut_columns(settings, selections)


def _cut_columns(settings: CalibrationSettings, selections: Iterable[str]) -> list[str]:
    return [parse_cut(cut).column for name in selections for cut in getattr(settings.cuts, name)]


def columns_to_read(settings: CalibrationSettings, available: Iterable[str]) -> list[str]:
    """Which of a table's columns the settings use. Those that you named yourself must be there."""
    columns, available = settings.columns, list(available)
    used = [*columns.to_dict().values(), *_cut_columns(settings, settings.cuts.to_dict())]
    is_of_another_tagger = columns.score == "prob_b" and "prob_c" in available
    if is_of_another_tagger and settings.tagger == MVA_BL:
        raise FlavtagError(
            f"the settings are for {MVA_BL}, but these jets have another tagger's prob_c: "
            f"{USE_MVA_BL}, or change the settings' `tagger` and its operating points"
        )
    for name in used:
        is_required = name in (columns.pt, columns.eta, columns.score) or name not in {*_USUAL, ""}
        if is_required and name not in available:
            close = difflib.get_close_matches(name, available, n=3, cutoff=0.5)
            hint = f"did you mean {' or '.join(close)}?" if close else f"it has {available[:30]}."
            hint += f" {ONLY_MVA_BL}" * is_of_another_tagger
            raise FlavtagError(f"the table has no column {name!r}: {hint}")
    likely = [name for name in available if "weight" in name.lower()]
    if columns.weight and columns.weight not in available and likely:
        raise FlavtagError(
            f"the table has no column {columns.weight!r}, but has {', '.join(likely[:5])}: "
            'name the right one as columns.weight, or set that to "" to count without weights'
        )
    return [name for name in dict.fromkeys(used) if name in available]


def flavor_classes(codes: np.ndarray) -> np.ndarray:
    """B, C, LIGHT for any other code, or UNKNOWN for NaN."""
    codes = abs(codes)
    return np.select(
        [codes == FLAVORS["b"], codes == FLAVORS["c"], codes >= 0], [B, C, LIGHT], UNKNOWN
    )


def count_jets(table: Any, settings: CalibrationSettings) -> Counts:
    """Histograms of every sample that the table has the columns for. They add across chunks.

    `table` has one row for each jet: an awkward or structured array, a data frame, or a dict.
    """
    if not settings.operating_points:
        raise FlavtagError("the settings have no operating_points: give each a name and a cut")
    columns = {name: _read(table, name) for name in columns_to_read(settings, _names_of(table))}
    n_rows, remarks = len(columns[settings.columns.pt]), Counter[str]()
    for name, values in columns.items():
        if len(values) != n_rows:
            raise FlavtagError(f"the column {name!r} has {len(values)} rows, not {n_rows}")
    blocks = (
        {name: values[start : start + _BLOCK] for name, values in columns.items()}
        for start in range(0, max(n_rows, 1), _BLOCK)
    )
    counts = add_counts(_count(_Jets(block, settings, remarks), settings) for block in blocks)
    if remarks:
        message = "; ".join(f"{count} {remark}" for remark, count in remarks.items())
        warnings.warn(message, DataQualityWarning, stacklevel=2)
    return counts


def _count(jets: _Jets, settings: CalibrationSettings) -> Counts:
    counts = {}
    names, n_masses = settings.columns, len(settings.mass_edges) + 2
    points, masses = jets.tags(names.score, names.vertex_mass)
    n_points = len(settings.operating_points) + 1

    def can_count(sample: str) -> bool:
        return all(name in jets.present for name in needed_columns(settings, sample))

    if can_count("muonic"):
        ptrel, cut, step = (
            jets.column(names.ptrel),
            settings.ptrel_cut,
            settings.variations.ptrel_cut,
        )
        chosen = jets.taggable & jets.passing("muonic")
        chosen = jets.without(chosen, np.isnan(ptrel), f"muonic jets have no {names.ptrel}")
        counts["muonic"] = jets.fill(
            chosen,
            half=(jets.halves(), 2),
            vertex=(masses > 0, 2),
            point=(points, n_points),
            ptrel=(np.searchsorted([cut * (1 - step), cut, cut * (1 + step)], ptrel), 4),
            away=(jets.passing("away_tag"), 2),
        )
        counts["muonic_position"] = jets.positions(chosen)
    if can_count("heavy"):
        counts["heavy"] = jets.fill(jets.taggable & jets.passing("heavy"), mass=(masses, n_masses))
    if can_count("inclusive"):
        inclusive = jets.in_range & jets.passing("inclusive")
        chosen = inclusive & jets.taggable
        has_away = {*_cut_columns(settings, ["away"])} <= jets.present and settings.cuts.away
        away = jets.passing("away") if has_away else np.zeros(len(points), bool)
        counts["inclusive"] = jets.fill(
            chosen, away=(away, 2), point=(points, n_points), mass=(masses, n_masses)
        )
        counts["inclusive_position"] = jets.positions(chosen)
        if can_count("taggable"):
            counts["taggable"] = jets.fill(inclusive, taggable=(jets.taggable, 2))
        if can_count("negative"):
            points, masses = jets.tags(names.negative_score, names.negative_vertex_mass)
            counts["negative"] = jets.fill(
                chosen, point=(points, n_points), mass=(masses, n_masses)
            )
    return counts


def add_counts(chunks: Iterable[Counts]) -> Counts:
    """The sum of the counts of several chunks or files."""
    total: Counts = {}
    for number, chunk in enumerate(chunks):
        if number and chunk.keys() != total.keys():
            odd = ", ".join(sorted(chunk.keys() ^ total.keys()))
            raise FlavtagError(f"only some of the tables have the columns for these samples: {odd}")
        if number and any(part.axes != total[name].axes for name, part in chunk.items()):
            raise FlavtagError("some of the jets were counted with other settings")
        total = {name: total[name] + part if number else part for name, part in chunk.items()}
    return total


def made_with(settings: CalibrationSettings) -> dict[str, Any]:
    """The settings that counts depend on, beyond their axes."""
    return {
        "operating points": list(settings.operating_points.values()),
        "mass_edges": list(settings.mass_edges),
        "ptrel_cut": [settings.ptrel_cut, settings.variations.ptrel_cut],
        "template_point": settings.template_index,
        "pt_edges": list(settings.pt_edges),
        "eta_edges": list(settings.eta_edges),
    }


class _Jets:
    """A block of rows. `remarks` counts those with something missing."""

    def __init__(
        self,
        columns: Mapping[str, np.ndarray],
        settings: CalibrationSettings,
        remarks: Counter[str],
    ) -> None:
        self._columns, self._settings, names = columns, settings, settings.columns
        self.present, self._remarks = set(columns), remarks
        self._pt = self.column(names.pt)
        self._eta = abs(self.column(names.eta))
        self._weight = self._optional(names.weight, 1.0)
        if not np.isfinite(self._weight).all():
            raise FlavtagError(f"the column {names.weight!r} holds weights that are not finite")
        self._flavor = flavor_classes(self._optional(names.flavor, np.nan))
        self.without(self._weight != 0, np.isnan(self._pt + self._eta), "jets have no pT or eta")
        self.in_range = (self._pt >= settings.pt_edges[0]) & (self._pt < settings.pt_edges[-1])
        self.in_range &= (self._eta >= settings.eta_edges[0]) & (self._eta < settings.eta_edges[-1])
        self.taggable = self.in_range & (self._optional(names.taggable, 1.0) > 0)

    def column(self, name: str) -> np.ndarray:
        return self._columns[name].astype(np.float64, copy=False)

    def _optional(self, name: str, default: float) -> np.ndarray:
        return self.column(name) if name in self.present else np.full(len(self._pt), default)

    def passing(self, selection: str) -> np.ndarray:
        passes = np.ones(len(self._pt), bool)
        for cut in map(parse_cut, getattr(self._settings.cuts, selection)):
            values = self.column(cut.column)
            passes &= cut.compare(values, cut.value) & ~np.isnan(values)
        return passes

    def tags(self, score: str, mass: str) -> tuple[np.ndarray, np.ndarray]:
        """The number of points passed, and the mass bin, which is 0 outside the mass fit's tag."""
        scores, masses, settings = self.column(score), self._optional(mass, 0.0), self._settings
        self.without(
            self.taggable, np.isnan(scores), f"taggable jets have no {score}", "fail every point"
        )
        points = np.searchsorted(list(settings.operating_points.values()), scores, "right")
        points[np.isnan(scores)] = 0
        tagged, bins = (masses > 0) & (points >= settings.template_index), np.zeros_like(points)
        bins[tagged] = 1 + np.searchsorted(settings.mass_edges, masses[tagged], "right")
        return points, bins

    def halves(self) -> np.ndarray:
        """A coin toss for each jet, which does not depend on the chunking."""
        bits = (self._pt * np.pi + self._eta).view(np.uint64)
        return (bits * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(63)).astype(bool)

    def without(
        self, chosen: np.ndarray, bad: np.ndarray, what: str, fate: str = "are left out"
    ) -> np.ndarray:
        if count := np.count_nonzero(chosen & bad):
            self._remarks[f"{what}, and {fate}"] += int(count)
        return chosen & ~bad

    def _empty(self, *axes: Any) -> Histogram:
        settings = self._settings
        return hist.Hist(
            hist.axis.Variable(settings.eta_edges, name="abseta", flow=False),
            hist.axis.Variable(settings.pt_edges, name="pt", label="pT [GeV]", flow=False),
            *axes,
            storage=hist.storage.Weight(),
        )

    def fill(self, chosen: np.ndarray, **indices: tuple[np.ndarray, int]) -> Histogram:
        # Histograms add only if their axes' metadata agree, so other cuts cannot be mixed in.
        stamp = made_with(self._settings)
        axes = [hist.axis.Integer(0, 4, name="flavor", flow=False, metadata=stamp)]
        axes += [hist.axis.Integer(0, n, name=k, flow=False) for k, (_, n) in indices.items()]
        rows = np.flatnonzero(chosen)
        columns = [self._eta, self._pt, self._flavor, *(index for index, _ in indices.values())]
        return self._empty(*axes).fill(*(c[rows] for c in columns), weight=self._weight[rows])

    def positions(self, chosen: np.ndarray) -> Histogram:
        """Sums of 1, pT and |eta|. Weights count by size, so that the means stay in their bins."""
        eta, pt, weight = self._eta[chosen], self._pt[chosen], abs(self._weight[chosen])
        sums = self._empty(hist.axis.StrCategory(["1", "pt", "abseta"], name="of", overflow=False))
        for name, values in (("1", 1.0), ("pt", pt), ("abseta", eta)):
            sums.fill(eta, pt, name, weight=weight * values)
        return sums


def _read(table: Any, name: str) -> np.ndarray:
    column = table[name]
    layout = flat.layout_of(column if isinstance(column, ak.Array) else np.asanyarray(column))
    if layout.purelist_depth != 1 or layout.fields or layout.parameter("__array__"):
        raise FlavtagError(
            f"the column {name!r} must hold one number for each jet, not {layout.form.type}: "
            "make a table from events with jet_table"
        )
    return np.asarray(layout.data) if layout.is_numpy else flat.numbers(layout, None)


def _names_of(table: Any) -> list[str]:
    if isinstance(table, ak.Array):
        return list(table.fields)
    if isinstance(table, np.ndarray):
        return list(table.dtype.names or ())
    if isinstance(table, Mapping) or hasattr(table, "columns"):
        return [str(name) for name in getattr(table, "column_names", table)]
    raise FlavtagError(f"a table of jets has named columns, which a {type(table).__name__} lacks")
