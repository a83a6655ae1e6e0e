"""How well tagged events with truth came out: mistag rates, and the paper's Tables 2 and 3."""

import dataclasses
from collections.abc import Iterable

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.tagging.inputs import jets_of
from flavtag.tagging.roc import Mistag, Roc, flavor_rocs, mistag_rows
from flavtag.truth import FLAVORS

ORIGINS = ("primary", "bottom", "charm", "other")
TRACK_ROWS = ("tracks", "in a secondary vertex", "of one b decay chain", "of one parent")
VERTEX_ROWS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (2, 0))


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Prints as three tables. Mistag rates use event weights; the other two count."""

    scores: dict[str, Array]  # of each jet, for "b" and "c"
    flavors: Array
    weights: Array
    track_counts: Array  # TRACK_ROWS by ORIGINS, in events with a b jet
    vertex_counts: Array  # VERTEX_ROWS by b, c, light

    def rocs(self) -> dict[tuple[str, str], Roc]:
        """Curves by (signal, background)."""
        return flavor_rocs(self.scores, self.flavors, self.weights)

    def mistags(self) -> list[Mistag]:
        return mistag_rows(self.scores, self.flavors, self.weights)

    def track_table(self) -> Array:
        """Table 2, in percent: where the tracks of each origin end up."""
        return 100.0 * self.track_counts[1:] / self.track_counts[0].clip(min=1)

    def vertex_table(self) -> Array:
        """Table 3, in percent: the (vertices, pseudo-vertices) in the jets of each flavour."""
        return 100.0 * self.vertex_counts / self.vertex_counts.sum(axis=0).clip(min=1)

    def __repr__(self) -> str:
        blocks = [format_mistags(self.mistags())]
        if self.track_counts.any():
            title = "Tracks in events with a b jet, % (LCFIPlus Table 2)"
            rows = list(TRACK_ROWS)
            blocks.append(_table(title, ORIGINS, rows, self.track_counts[0], self.track_table()))
        title = "Vertices and pseudo-vertices in a jet, % (LCFIPlus Table 3)"
        rows, totals = ["jets", *map(str, VERTEX_ROWS)], self.vertex_counts.sum(axis=0)
        blocks.append(_table(title, FLAVORS, rows, totals, self.vertex_table()))
        return "\n\n".join(blocks)


def format_mistags(rows: Iterable[Mistag]) -> str:
    lines = [
        f"  {row.signal:<4}{100 * row.efficiency:>10.1f}{row.cut:>9.4f}  {row.background:<11}"
        f"{100 * row.rate:>7.3f}  +{100 * (row.high - row.rate):.3f}"
        f" -{100 * (row.rate - row.low):.3f}"
        for row in rows
    ]
    if not lines:
        return "No mistag rates: they need b or c jets, and jets of another flavour."
    header = f"  {'tag':<4}{'efficiency':>10}{'cut':>9}  {'background':<11}{'mistag':>7}"
    return "\n".join(["Mistag rates, %, with 68% intervals", header, *lines])


def _table(title: str, columns: Iterable[str], rows: list[str], totals: Array, body: Array) -> str:
    cells = [list(columns), [str(total) for total in totals]]
    cells += [[f"{x:.2f}" if n else "-" for x, n in zip(row, totals, strict=True)] for row in body]
    lines = zip(["", *rows], cells, strict=True)
    return "\n".join([title, *(f"  {a:<22}" + "".join(f"{c:>10}" for c in b) for a, b in lines)])


def evaluate(tagged: ak.Array | Iterable[ak.Array]) -> Evaluation:
    """Measure the performance on tagged events with truth, given whole or in chunks."""
    columns, track_counts = [], np.zeros((len(TRACK_ROWS), len(ORIGINS)), np.int64)
    vertex_counts = np.zeros((len(VERTEX_ROWS), len(FLAVORS)), np.int64)
    for events in [tagged] if isinstance(tagged, ak.Array) else tagged:
        jets, fields = jets_of(events), flat.Columns(events, "events")
        if "prob_b" not in jets:
            raise FlavtagError("these jets have no scores: call flavtag.tag first")
        if "true_flavor" not in jets:
            raise FlavtagError(
                "evaluation needs jets with a true_flavor: "
                "use files with truth, or label each file with --flavors"
            )
        flavors, of_jets = (
            flat.numbers(jets["true_flavor"], np.int8, -1),
            flat.parents(jets.offsets),
        )
        weights = fields.optional("weight", np.float64, 1.0)[of_jets]
        scores = [flat.numbers(jets[name], np.float32) for name in ("prob_b", "prob_c")]
        columns.append((*scores, flavors, weights))
        vertex_counts += _count_vertices(jets, flavors)
        has_b_jet = np.bincount(of_jets[flavors == FLAVORS["b"]], minlength=len(events)) > 0
        track_counts += _count_tracks(fields, has_b_jet)
    if not columns:
        raise FlavtagError("there are no events to evaluate")
    prob_b, prob_c, flavors, weights = map(np.concatenate, zip(*columns, strict=True))
    if not weights.any():  # some files never fill them
        weights = np.ones(len(weights))
    return Evaluation({"b": prob_b, "c": prob_c}, flavors, weights, track_counts, vertex_counts)


def _count_vertices(jets: flat.Collection, flavors: Array) -> Array:
    vertices = flat.Collection(jets["vertices"], "vertices")
    is_pseudo = np.diff(flat.unnest(vertices["tracks"])[0]) == 1
    n_pseudo = np.diff(flat.selected_offsets(vertices.offsets, is_pseudo))
    n_fitted = np.diff(vertices.offsets) - n_pseudo
    in_row = [(n_fitted == fitted) & (n_pseudo == pseudo) for fitted, pseudo in VERTEX_ROWS]
    return np.array([[np.sum(row & (flavors == f)) for f in FLAVORS.values()] for row in in_row])


def _count_tracks(events: flat.Columns, chosen: Array) -> Array:
    tracks = flat.Collection(events["tracks"], "tracks")
    if "true_origin" not in tracks:
        return np.zeros((len(TRACK_ROWS), len(ORIGINS)), np.int64)
    origins = np.where(
        chosen[flat.parents(tracks.offsets)], tracks.optional("true_origin", np.int64, -1), -1
    )
    vertices = flat.Collection(events["vertices"], "vertices")
    of_vertices = flat.parents(vertices.offsets)
    offsets, local = vertices.links("tracks", np.diff(tracks.offsets)[of_vertices])
    of_members = flat.parents(offsets)
    members = tracks.offsets[of_vertices[of_members]] + local

    def sharing(name: str) -> Array:
        """The members of the vertices whose tracks all have one and the same such ancestor."""
        ancestors = tracks.optional(name, np.int64, -1)[members]
        odd = (ancestors != ancestors[offsets[of_members]]) | (ancestors < 0)
        return members[~np.isin(of_members, of_members[odd])]

    rows = (
        origins,
        *(origins[m] for m in (members, sharing("true_b_ancestor"), sharing("true_parent"))),
    )
    return np.array([np.bincount(row[row >= 0], minlength=len(ORIGINS)) for row in rows])
