"""How well tagged events with truth came out."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.records.particles import eta_phi, momentum_rows
from flavtag.tagging.inputs import chain_of, jets_of
from flavtag.tagging.operating_points import CENTRAL_ETA, d0_cuts
from flavtag.tagging.rates import Rates, binned_rates
from flavtag.tagging.report import format_mistags, format_table
from flavtag.tagging.roc import Mistag, Roc, flavor_rocs, mistag_rows
from flavtag.tagging.vertex_counts import (
    ORIGINS,
    TRACK_ROWS,
    VERTEX_ROWS,
    count_tracks,
    count_vertices,
)
from flavtag.truth import FLAVORS

_BINS = {"pt": (15, 30, 45, 70, 120, np.inf), "abs_eta": (0, CENTRAL_ETA, 1.5, 2.5)}
_MIN_PT_FOR_CUTS = 20.0  # GeV


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Prints as tables. Rates use event weights; after the D0 chain they are per taggable jet."""

    chain: str
    scores: dict[str, np.ndarray]  # of each jet, for "b" and, from some taggers, "c"
    flavors: np.ndarray
    weights: np.ndarray
    pt: np.ndarray
    abs_eta: np.ndarray
    operating_points: dict[str, float]  # the tagger's
    # Counted after the LCFIPlus chain only.
    track_counts: np.ndarray  # TRACK_ROWS by ORIGINS, in events with a b jet
    vertex_counts: np.ndarray  # VERTEX_ROWS by b, c, light

    def select(self, jets: np.ndarray) -> "Evaluation":
        """Rates from only the jets in a flat mask, such as `evaluation.pt > 30`."""
        columns = {
            name: getattr(self, name)[jets] for name in ("flavors", "weights", "pt", "abs_eta")
        }
        return dataclasses.replace(
            self, scores={k: v[jets] for k, v in self.scores.items()}, **columns
        )

    def rocs(self) -> dict[tuple[str, str], Roc]:
        """Curves by (signal, background)."""
        return flavor_rocs(self.scores, self.flavors, self.weights)

    def mistags(self) -> list[Mistag]:
        return mistag_rows(self.scores, self.flavors, self.weights)

    def rates(self, cut: float, flavor: str, variable: str, edges: Sequence[float]) -> Rates:
        """The share of a flavour with `prob_b` at or above a cut, in bins of "pt" or "abs_eta"."""
        if flavor not in FLAVORS or variable not in _BINS:
            raise FlavtagError(
                f"flavor must be one of {list(FLAVORS)}, and variable of {list(_BINS)}"
            )
        chosen = self.flavors == FLAVORS[flavor]
        values, weights = getattr(self, variable)[chosen], self.weights[chosen]
        return binned_rates(self.scores["b"][chosen] >= cut, values, edges, weights)

    def d0_operating_points(self) -> dict[str, float]:
        """The twelve cuts that give the D0 paper's light-jet rates for central jets over 20 GeV."""
        curves = self.select((self.abs_eta < CENTRAL_ETA) & (self.pt > _MIN_PT_FOR_CUTS)).rocs()
        if ("b", "light") not in curves:
            raise FlavtagError("operating points need central b and light jets: add events")
        return d0_cuts(curves["b", "light"])

    def track_table(self) -> np.ndarray:
        """The LCFIPlus paper's Table 2, in percent: where the tracks of each origin end up."""
        return 100.0 * self.track_counts[1:] / self.track_counts[0].clip(min=1)

    def vertex_table(self) -> np.ndarray:
        """Its Table 3, in percent: the (vertices, pseudo-vertices) in the jets of each flavour."""
        return 100.0 * self.vertex_counts / self.vertex_counts.sum(axis=0).clip(min=1)

    def __repr__(self) -> str:
        tables = self._d0_tables() if self.chain == "d0" else self._lcfiplus_tables()
        return "\n\n".join([format_mistags(self.mistags()), *tables])

    def _lcfiplus_tables(self) -> Iterable[str]:
        def rows(
            names: Iterable[str], totals: np.ndarray, body: np.ndarray
        ) -> list[tuple[str, list[str]]]:
            cells = [
                [f"{x:.2f}" if n else "-" for x, n in zip(row, totals, strict=True)] for row in body
            ]
            return list(zip(names, [list(map(str, totals)), *cells], strict=True))

        if self.track_counts.any():
            title = "Tracks in events with a b jet, % (LCFIPlus Table 2)"
            yield format_table(
                title, ORIGINS, rows(TRACK_ROWS, self.track_counts[0], self.track_table())
            )
        title = "Vertices and pseudo-vertices in a jet, % (LCFIPlus Table 3)"
        names, totals = ["jets", *map(str, VERTEX_ROWS)], self.vertex_counts.sum(axis=0)
        yield format_table(title, FLAVORS, rows(names, totals, self.vertex_table()))

    def _d0_tables(self) -> Iterable[str]:
        def cells(cut: float, flavor: str, variable: str) -> list[str]:
            rate, low, high = (
                100 * each for each in self.rates(cut, flavor, variable, _BINS[variable])
            )
            return [
                "-" if np.isnan(r) else f"{r:.2f} +-{e:.2f}"
                for r, e in zip(rate, (high - low) / 2, strict=True)
            ]

        points = self.operating_points
        for variable, title, names in (
            ("abs_eta", "|eta| (D0 Table 2)", list(points)),
            ("pt", "pT in GeV", [name for name in ("Loose", "Tight") if name in points]),
        ):
            bins = [f"{low:g} to {high:g}" for low, high in itertools.pairwise(_BINS[variable])]
            rows = [
                (f"{f}, {name}", cells(points[name], f, variable))
                for f in FLAVORS
                for name in names
            ]
            if rows:
                yield format_table(f"Taggable jets that pass, %, by {title}", bins, rows)


def evaluate(tagged: ak.Array | Iterable[ak.Array]) -> Evaluation:
    """Measure the performance on tagged events with truth, given whole or in chunks."""
    parts, track_counts = [], np.zeros((len(TRACK_ROWS), len(ORIGINS)), np.int64)
    vertex_counts, kinds = np.zeros((len(VERTEX_ROWS), len(FLAVORS)), np.int64), set()
    for events in [tagged] if isinstance(tagged, ak.Array) else tagged:
        jets, fields = jets_of(events), flat.Columns(events, "events")
        parts.append(_jet_columns(jets, fields))
        chain = chain_of(jets)
        kinds.add((chain, *parts[-1]))
        if chain == "lcfiplus":
            flavors = parts[-1]["flavors"]
            vertex_counts += count_vertices(jets, flavors)
            with_b_jet = flat.parents(jets.offsets)[flavors == FLAVORS["b"]]
            track_counts += count_tracks(fields, np.bincount(with_b_jet, minlength=len(events)) > 0)
        points = (flat.notes_of(events).get("tagger") or {}).get("operating_points", {})
    if len(kinds) != 1:
        raise FlavtagError("evaluation needs events, all from one chain and one kind of tagger")
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if not columns["weights"].any():  # some files never fill them
        columns["weights"] = np.ones(len(columns["weights"]))
    scores: dict[str, np.ndarray] = {
        name: columns.pop(name) for name in ("b", "c") if name in columns
    }
    counts = {"track_counts": track_counts, "vertex_counts": vertex_counts}
    return Evaluation(chain, scores, operating_points=points, **columns, **counts)


def _jet_columns(jets: flat.Collection, events: flat.Columns) -> dict[str, np.ndarray]:
    if "prob_b" not in jets:
        raise FlavtagError("these jets have no scores: call flavtag.tag first")
    if "true_flavor" not in jets:
        raise FlavtagError(
            "evaluation needs jets with a true_flavor: "
            "use files with truth, or label each file with --flavors"
        )
    rows = momentum_rows(jets)
    columns = {
        **{f: flat.numbers(jets[f"prob_{f}"], np.float32) for f in "bc" if f"prob_{f}" in jets},
        "flavors": flat.numbers(jets["true_flavor"], np.int8, -1),
        "weights": events.optional("weight", np.float64, 1.0)[flat.parents(jets.offsets)],
        "pt": np.hypot(rows["px"], rows["py"]),
        "abs_eta": abs(eta_phi(rows)[0]),
    }
    counted = jets.optional("taggable", bool, True) | (chain_of(jets) != "d0")
    return {name: values[counted] for name, values in columns.items()}
