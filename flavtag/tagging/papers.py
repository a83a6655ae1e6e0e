"""The papers' tables, remade. Cells read "flavtag (published)"."""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np

from flavtag._tables import Table
from flavtag.errors import FlavtagError
from flavtag.tagging.comparison import mistag_cell
from flavtag.tagging.evaluation import Evaluation, check_evaluation
from flavtag.tagging.inputs import chain_of, jets_of
from flavtag.tagging.lcfiplus.names import CATEGORIES, VARIABLES
from flavtag.tagging.mva.names import SVT_SETS
from flavtag.tagging.operating_points import D0_CUTS, D0_TABLE_2, D0_TABLE_2_FORWARD
from flavtag.tagging.rates import rates_from_sums
from flavtag.tagging.report import format_cut, format_rate
from flavtag.tagging.variables import TRACK_MEANINGS, VERTEX_MEANINGS, input_values
from flavtag.tagging.vertex_counts import ORIGINS, TRACK_ROWS, VERTEX_ROWS
from flavtag.truth import FLAVORS
from flavtag.vertexing import LOOSE_V0, TIGHT_V0, V0Cuts, svt

# LCFIPlus, Table 1: the mass in GeV, the least distance in mm, and the least cosine.
LCFIPLUS_TABLE_1 = {
    ("k_short", "tight"): ("0.493 to 0.503", 0.5, 0.999),
    ("k_short", "loose"): ("0.488 to 0.508", 0.3, 0.999),
    ("lambda", "tight"): ("1.111 to 1.121", 0.5, 0.99995),
    ("lambda", "loose"): ("1.106 to 1.126", 0.3, 0.999),
    ("conversion", "tight"): ("under 0.005", 9, 0.99995),
    ("conversion", "loose"): ("under 0.01", 9, 0.999),
}
# Table 2: TRACK_ROWS by ORIGINS, as counts and then in percent.
LCFIPLUS_TABLE_2 = (
    (496897, 258299, 247352, 56432),
    (0.6, 57.5, 64.3, 2.5),
    (None, 56.6, 63.4, 1.9),
    (None, 32.2, 38.9, 1.2),
)
# Table 3: the percent of b, c and uds jets, by their vertices and pseudo-vertices.
LCFIPLUS_TABLE_3 = {
    (0, 0): (21.3, 59.3, 98.1),
    (0, 1): (1.61, 0.17, 0.01),
    (1, 0): (39.7, 39.8, 1.80),
    (1, 1): (13.5, 0.54, 0.02),
    (2, 0): (23.8, 0.19, 0.04),
}
# Table 4: the rows of Table 3 that make each category.
LCFIPLUS_TABLE_4 = {"A": ((0, 0), (0, 1), (0, 2)), "B": ((1, 0),), "C": ((1, 1),), "D": ((2, 0),)}
# The points of Figure 1 that its text quotes: by (signal, background), the mistag at an efficiency.
LCFIPLUS_FIGURE_1 = {
    ("b", "c"): {0.5: 0.0012, 0.8: 0.073},
    ("b", "light"): {0.5: 0.00051, 0.8: 0.0074},
    ("c", "b"): {0.5: 0.081, 0.8: 0.22},
    ("c", "light"): {0.5: 0.018, 0.8: 0.24},
}
# D0, Table 1: each setting's label, and its value in SVT1 to SVT5. No cut is 0.
D0_TABLE_1 = {
    "min_pt": ("track pT over, GeV", (0.5, 0.5, 0.5, 1, 1)),
    "max_chi2": ("chi2 per d.o.f. under", (15, 15, 10, 10, 3)),
    "min_d0_significance": ("d0 significance over", (0, 1.5, 3, 3, 3.5)),
    "min_decay_significance": ("flight significance over", (0, 0, 5, 5, 7)),
}
_MIN_JETS = 20  # of each flavour, for an area to mean something


def _beside(ours: str, published: object) -> str:
    return ours if published is None else f"{ours} ({published})"


def _share(count: int, total: int) -> str:
    return format_rate(*rates_from_sums(count, total, total))


def _table(title: str, columns: Any, rows: Any) -> Table:
    return Table(f"{title}. The paper's values are in brackets.", list(columns), list(rows))


def v0_table(tight: V0Cuts = TIGHT_V0, loose: V0Cuts = LOOSE_V0) -> Table:
    """LCFIPlus, Table 1: the cuts that identify V0s."""
    rows, names = [], {"k_short": "K_S", "lambda": "Lambda", "conversion": "conversion"}
    for (species, level), published in LCFIPLUS_TABLE_1.items():
        cuts = {"tight": tight, "loose": loose}[level].to_dict()
        if species == "conversion":
            mass = f"under {cuts['conversion_max_mass']:g}"
        else:
            centre, half = cuts[f"{species}_mass"], cuts[f"{species}_window"]
            mass = f"{centre - half:.3f} to {centre + half:.3f}"
        ours = mass, *(f"{cuts[f'{species}_min_{name}']:g}" for name in ("distance", "pointing"))
        rows.append(
            (f"{names[species]}, {level}", list(map(_beside, ours, published, strict=True)))
        )
    columns = "mass, GeV", "distance over, mm", "pointing cosine over"
    return _table("LCFIPlus Table 1: V0 cuts", columns, rows)


def track_table(evaluation: Evaluation) -> Table:
    """LCFIPlus, Table 2: where the tracks of each origin end up, in events with a b jet."""
    check_evaluation(evaluation)
    totals, published = evaluation.track_counts[0], np.array(LCFIPLUS_TABLE_2[0])
    if not totals.any():
        raise FlavtagError("this table needs b jets from the LCFIPlus chain, and tracks with truth")
    shares = [
        _beside(_share(n, totals.sum()), f"{100 * theirs / published.sum():.1f}")
        for n, theirs in zip(totals, published, strict=True)
    ]
    rows = [
        ("tracks", list(map(_beside, map(str, totals), published, strict=True))),
        ("of all tracks", shares),
    ]
    for name, counts, theirs in list(
        zip(TRACK_ROWS, evaluation.track_counts, LCFIPLUS_TABLE_2, strict=True)
    )[1:]:
        cells = zip(counts, totals, theirs, strict=True)
        rows.append((name, [_beside(_share(n, of), p) if p else "" for n, of, p in cells]))
    return _table("LCFIPlus Table 2: tracks by their origin, %", ORIGINS, rows)


def _vertex_rows(evaluation: Evaluation, groups: Mapping[str, Any]) -> Any:
    """The share of each flavour in named groups of VERTEX_ROWS."""
    check_evaluation(evaluation)
    if not evaluation.vertex_counts.any():
        raise FlavtagError("this table needs jets with truth from the LCFIPlus chain")
    totals = evaluation.vertex_counts.sum(axis=0)
    for label, group in groups.items():
        counts = evaluation.vertex_counts[[VERTEX_ROWS.index(row) for row in group]].sum(axis=0)
        listed = [LCFIPLUS_TABLE_3[row] for row in group if row in LCFIPLUS_TABLE_3]
        published = np.sum(listed, axis=0).round(2).tolist() if listed else [None] * len(FLAVORS)
        yield (
            label,
            list(map(_beside, map(_share, counts, totals, strict=True), published, strict=True)),
        )


def vertex_table(evaluation: Evaluation) -> Table:
    """LCFIPlus, Table 3: the vertices and pseudo-vertices in the jets of each flavour."""
    rows = _vertex_rows(evaluation, {str(row): [row] for row in LCFIPLUS_TABLE_3})
    return _table("LCFIPlus Table 3: jets by (vertices, pseudo-vertices), %", FLAVORS, rows)


def category_table(evaluation: Evaluation) -> Table:
    """LCFIPlus, Table 4: the categories, with the share of each flavour that Table 3 puts there."""
    labels = "0 vertices", "1 vertex", "1 vertex, 1 pseudo-vertex", "2 vertices"
    groups = {
        f"{c}: {text}": LCFIPLUS_TABLE_4[c] for c, text in zip(CATEGORIES, labels, strict=True)
    }
    return _table(
        "LCFIPlus Table 4: jets by category, %", FLAVORS, _vertex_rows(evaluation, groups)
    )


def variable_table(tagged: ak.Array, number: int) -> Table:
    """LCFIPlus, Table 5 (tracks) or 6 (vertices), with how well each variable does alone.

    That is the area under its ROC curve, among the jets that it is used for: 0.5 is no help.
    """
    if number not in (5, 6):
        raise FlavtagError(f"the variables are in Tables 5 and 6, not {number}")
    if chain_of(jets_of(tagged)) != "lcfiplus":
        raise FlavtagError("this table needs events from the LCFIPlus chain")
    meanings, rows = TRACK_MEANINGS if number == 5 else VERTEX_MEANINGS, []
    pairs = ("b", "c"), ("b", "light"), ("c", "light")
    for name, (jets, values) in input_values(tagged, meanings).items():
        curves, (power, categories) = jets.with_scores(b=values, c=values).rocs(), VARIABLES[name]
        areas = [
            f"{0.5 + abs(curves[pair].area() - 0.5):.2f}"
            if pair in curves and min(jets.of_flavor(f).sum() for f in pair) >= _MIN_JETS
            else "-"
            for pair in pairs
        ]
        rows.append((name, [meanings[name], ("1", "E", "1/E")[power], categories, *areas]))
    columns = ["meaning", "times", "categories", *(f"{a} : {b}" for a, b in pairs)]
    return Table(f"LCFIPlus Table {number}: inputs, and the ROC area of each alone", columns, rows)


def mistag_table(evaluations: Mapping[str, Evaluation]) -> Table:
    """The mistag rates that LCFIPlus quotes from its Figure 1, with a row for each evaluation."""
    points = [(pair, at) for pair, quoted in LCFIPLUS_FIGURE_1.items() for at in quoted]
    rows = [("LCFIPlus paper", [f"{100 * LCFIPLUS_FIGURE_1[pair][at]:g}" for pair, at in points])]
    for name, evaluation in evaluations.items():
        check_evaluation(evaluation)
        curves = evaluation.rocs()
        cells = [mistag_cell(curves.get(pair), at) for pair, at in points]
        rows.append((str(name), cells))
    columns = [f"{at:.0%} {signal}: {background}" for (signal, background), at in points]
    return Table("Mistag rates at a fixed efficiency, %", columns, rows)


def svt_table(evaluation: Evaluation, has_vertex: Mapping[str, Any]) -> Table:
    """D0, Table 1, and the share of each flavour with a vertex ahead of the primary one.

    `has_vertex` holds a mask of jets for each of "svt1" to "svt5". See `Evaluation.column`.
    """
    check_evaluation(evaluation)
    sets = [getattr(svt, name.upper()) for name in SVT_SETS]
    rows = [
        (label, [_beside(f"{getattr(s, name):g}", p) for s, p in zip(sets, values, strict=True)])
        for name, (label, values) in D0_TABLE_1.items()
    ]
    taggers = [evaluation.with_scores(b=has_vertex[name]) for name in SVT_SETS]
    rows += [
        (f"{flavor} jets with a vertex, %", [format_rate(*t.passing(1.0, flavor)) for t in taggers])
        for flavor in FLAVORS
    ]
    return _table("D0 Table 1: the five SVT configurations", map(str.upper, SVT_SETS), rows)


def operating_point_table(evaluation: Evaluation, cuts: Mapping[str, float] | None = None) -> Table:
    """D0's twelve operating points (section VII.3), beside the rates that it measured in data.

    The rates are for central jets over 20 GeV. The cuts are by default the tagger's.
    """
    check_evaluation(evaluation)
    cuts, jets = cuts or evaluation.operating_points, evaluation.central()
    flavors, rows = ("light", "b", "c"), []
    if not cuts:
        raise FlavtagError("this tagger has no operating points: give cuts by their names")
    for name, cut in cuts.items():
        rates = (format_rate(*jets.passing(cut, flavor)) for flavor in flavors)
        published = map(_beside, rates, D0_TABLE_2.get(name, [None] * len(flavors)), strict=True)
        rows.append((str(name), [_beside(format_cut(cut), D0_CUTS.get(name)), *published]))
    title = "D0's operating points: central jets over 20 GeV that pass, %"
    return _table(title, ["cut", *flavors], rows)


def d0_table_2() -> Table:
    """The D0 paper's Table 2 as published, laid out as a calibration shows itself."""
    regions, rows = ("0-1.1", "1.1-1.5", "1.5-2.5"), []
    columns = [f"{flavor}, |eta| {region}" for region in regions for flavor in FLAVORS]
    for name, central in D0_TABLE_2.items():
        rates = [x for light, b, c in (central, *D0_TABLE_2_FORWARD[name]) for x in (b, c, light)]
        rows.append((name, [f"{value:g}" for value in (D0_CUTS[name], *rates)]))
    return Table("D0's published rates in data, %", ["cut", *columns], rows)
