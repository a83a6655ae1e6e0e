"""How well tagged events with truth came out."""

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.records.particles import eta_phi, momentum_rows
from flavtag.tagging.histograms import flavor_hist
from flavtag.tagging.inputs import chain_of, jets_of
from flavtag.tagging.operating_points import CENTRAL_ETA, d0_cuts
from flavtag.tagging.rates import (
    Rates,
    aligned,
    bin_numbers,
    binned_rates,
    check_flavors,
    checked_edges,
    flat_values,
    rates_from_sums,
)
from flavtag.tagging.report import format_evaluation
from flavtag.tagging.roc import Mistag, Roc, flavor_rocs, mistag_rows, roc
from flavtag.tagging.vertex_counts import (
    ORIGINS,
    TRACK_ROWS,
    VERTEX_ROWS,
    count_tracks,
    count_vertices,
)
from flavtag.truth import FLAVORS

if TYPE_CHECKING:
    from hist import Hist

VARIABLE_LABELS = {
    "pt": r"Jet $p_\mathrm{T}$ [GeV]",
    "abs_eta": "Jet |η|",
    "prob_b": "b probability",
    "prob_c": "c probability",
}
_COLUMNS = ("flavors", "weights", "pt", "abs_eta", "places")
_MIN_PT_FOR_CUTS = 20.0  # GeV


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Prints as tables. Rates use event weights; after the D0 chain they are per taggable jet."""

    chain: str  # empty after `evaluate_scores`
    scores: dict[str, np.ndarray]  # of each jet, for "b" and, from some taggers, "c"
    flavors: np.ndarray
    weights: np.ndarray
    pt: np.ndarray
    abs_eta: np.ndarray
    operating_points: dict[str, float]  # the tagger's
    # Counted after the LCFIPlus chain only.
    track_counts: np.ndarray  # TRACK_ROWS by ORIGINS, in events with a b jet
    vertex_counts: np.ndarray  # VERTEX_ROWS by b, c, light
    # Where these jets stand among all those that were given, and how many those were.
    places: np.ndarray
    n_given: int
    score_fields: dict[str, str]  # the jets' field that holds each of the scores, if one does

    def column(self, values: Any) -> np.ndarray:
        """One number for each of these jets.

        `values` is "pt", "abs_eta", "prob_b" or "prob_c", a flat array with an entry for each of
        these jets, or one for all the jets that were evaluated, such as `tagged.jets.energy`.
        """
        if isinstance(values, str):
            named = {"pt": self.pt, "abs_eta": self.abs_eta}
            named |= {f"prob_{name}": score for name, score in self.scores.items()}
            if values not in named:
                raise FlavtagError(
                    f"the variable must be an array or one of {', '.join(named)}, not {values!r}"
                )
            return named[values]
        numbers, is_nested = flat_values(values), isinstance(values, ak.Array) and values.ndim > 1
        if len(numbers) == self.n_given and (is_nested or len(numbers) != len(self.places)):
            return numbers[self.places]
        if len(numbers) != len(self.places):
            raise FlavtagError(
                f"got {len(numbers)} values for {self.n_given} jets: give one for each jet, and "
                "spread an event's value over its jets with ak.broadcast_arrays"
            )
        return numbers

    def of_flavor(self, flavor: str) -> np.ndarray:
        """A mask of the "b", "c" or "light" jets."""
        if flavor not in FLAVORS:
            raise FlavtagError(f"flavor must be one of {', '.join(FLAVORS)}, not {flavor!r}")
        return self.flavors == FLAVORS[flavor]

    def select(self, jets: Any) -> "Evaluation":
        """Rates from only the jets in a mask, such as `evaluation.pt > 30`. See `column`."""
        mask = self.column(jets)
        if not ((mask == 0) | (mask == 1) | np.isnan(mask)).all():
            raise FlavtagError("select needs true or false for each jet, as from `pt > 30`")
        chosen = np.flatnonzero(mask == 1)
        columns = {name: getattr(self, name)[chosen] for name in _COLUMNS}
        return dataclasses.replace(
            self, scores={k: v[chosen] for k, v in self.scores.items()}, **columns
        )

    def with_scores(self, *, b: Any = None, c: Any = None) -> "Evaluation":
        """The same jets as another tagger scores them, higher for its signal. See `column`."""
        scores = {k: self.column(v) for k, v in (("b", b), ("c", c)) if v is not None}
        return dataclasses.replace(self, scores=scores, score_fields={}, operating_points={})

    def unweighted(self) -> "Evaluation":
        """The same jets, each with a weight of 1."""
        return dataclasses.replace(self, weights=np.ones(len(self.weights)))

    def rocs(self) -> dict[tuple[str, str], Roc]:
        """Curves by (signal, background)."""
        return flavor_rocs(self.scores, self.flavors, self.weights)

    def roc(self, signal: str = "b", background: str = "light") -> Roc:
        """The curve of the score for `signal` against one other flavour."""
        score = self.column(f"prob_{signal}")
        first, second = self.of_flavor(signal), self.of_flavor(background)
        return roc(score[first], score[second], self.weights[first], self.weights[second])

    def mistags(self) -> list[Mistag]:
        """Each background's rate at the usual working points."""
        return mistag_rows(self.scores, self.flavors, self.weights)

    def passing(self, cuts: Any, flavor: str, signal: str = "b") -> Rates:
        """The share of a flavour whose score for `signal` is at or above each cut."""
        chosen = self.of_flavor(flavor)
        falling, weights = -self.column(f"prob_{signal}")[chosen], self.weights[chosen]
        order = np.argsort(falling)  # NaN sorts last, and so never passes
        passed = np.append(0.0, weights[order].cumsum())
        counts = np.searchsorted(falling[order], -np.asarray(cuts, falling.dtype), side="right")
        return rates_from_sums(passed[counts], passed[-1], (weights**2).sum())

    def rates(self, cut: Any, flavor: str, variable: Any, edges: Any, signal: str = "b") -> Rates:
        """The share of a flavour whose score for `signal` is at or above a cut, in bins.

        `variable` is what `column` takes. `cut` is one number, or one for each bin.
        """
        chosen, edges = self.of_flavor(flavor), checked_edges(edges)
        values, scores = self.column(variable)[chosen], self.column(f"prob_{signal}")[chosen]
        if np.ndim(cut):
            if np.shape(cut) != (len(edges) - 1,):
                raise FlavtagError(f"give one cut, or one for each of the {len(edges) - 1} bins")
            cut = np.append(cut, np.nan)[bin_numbers(values, edges)]
        return binned_rates(
            scores >= np.asarray(cut, scores.dtype), values, edges, self.weights[chosen]
        )

    def flat_cuts(
        self, rate: float, flavor: str, variable: Any, edges: Any, signal: str = "b"
    ) -> np.ndarray:
        """A cut for each bin, so that the same share of a flavour passes in all. See `rates`.

        The share is just reached for the signal, and not exceeded for a background. A bin where
        that cannot be done has NaN.
        """
        if not 0 < rate <= 1:
            raise FlavtagError(f"the rate must be above 0 and at most 1, not {rate}")
        edges, scores = checked_edges(edges), self.column(f"prob_{signal}")
        bins = np.where(self.of_flavor(flavor), bin_numbers(self.column(variable), edges), -1)
        cuts = np.full(len(edges) - 1, np.nan)
        for k in range(len(cuts)):
            own, weights = scores[bins == k], self.weights[bins == k]
            with contextlib.suppress(FlavtagError):
                curve = roc(own, own, weights, weights)
                target = {"efficiency" if flavor == signal else "mistag": rate}
                cuts[k] = curve.cut_for(**target)
        return cuts

    def histogram(self, variable: Any = "prob_b", bins: Any = 40, **options: Any) -> "Hist[Any]":
        """A weighted histogram by flavour. See `column`, and `flavor_hist` for the options."""
        if isinstance(variable, str):
            options.setdefault("label", VARIABLE_LABELS.get(variable, ""))
        return flavor_hist(self.column(variable), self.flavors, bins, self.weights, **options)

    def central(self) -> "Evaluation":
        """The jets that define D0's operating points: over 20 GeV, with |eta| under 1.1."""
        return self.select((self.abs_eta < CENTRAL_ETA) & (self.pt > _MIN_PT_FOR_CUTS))

    def d0_operating_points(self) -> dict[str, float]:
        """The twelve cuts that give the D0 paper's light-jet rates for central jets over 20 GeV."""
        curves = self.central().rocs()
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
        return format_evaluation(self)


def check_evaluation(evaluation: object) -> None:
    if not isinstance(evaluation, Evaluation):
        raise FlavtagError(
            "give an Evaluation, as flavtag.evaluate(tagged) makes, "
            f"not {type(evaluation).__name__}"
        )


def evaluate(
    tagged: ak.Array | Iterable[ak.Array], *, b: str | None = None, c: str | None = None
) -> Evaluation:
    """Measure the performance on tagged events with truth, given whole or in chunks.

    `b` and `c` name fields of the jets with another tagger's scores, to judge in place of ours.
    """
    named = {flavor: name for flavor, name in (("b", b), ("c", c)) if name is not None}
    parts, kinds, taggers, n_given = [], set(), [], 0
    track_counts, vertex_counts = _no_counts()
    for events in [tagged] if isinstance(tagged, ak.Array | ak.Record) else tagged:
        jets, fields = jets_of(events), flat.Columns(events, "events")
        parts.append(_jet_columns(jets, fields, n_given, named))
        n_given += len(jets)
        chain = chain_of(jets)
        kinds.add((chain, *parts[-1]))
        if chain == "lcfiplus":
            flavors = parts[-1]["flavors"]
            vertex_counts += count_vertices(jets, flavors)
            with_b_jet = flat.parents(jets.offsets)[flavors == FLAVORS["b"]]
            track_counts += count_tracks(fields, np.bincount(with_b_jet, minlength=len(events)) > 0)
        if not named and (tagger := flat.notes_of(events).get("tagger")):
            taggers.append(tagger)
    if len(kinds) != 1 or len({tagger.get("kind") for tagger in taggers}) > 1:
        raise FlavtagError("evaluation needs events, all from one chain and one kind of tagger")
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if not columns["weights"].any():  # some files never fill them
        columns["weights"] = np.ones(len(columns["weights"]))
    scores: dict[str, np.ndarray] = {
        name: columns.pop(name) for name in ("b", "c") if name in columns
    }
    # Taggers of one kind, as in cross-validation, each have their own cuts.
    points = [tagger.get("operating_points", {}) for tagger in taggers]
    return Evaluation(
        chain,
        scores,
        **columns,
        operating_points=points[0] if points and all(p == points[0] for p in points) else {},
        track_counts=track_counts,
        vertex_counts=vertex_counts,
        n_given=n_given,
        score_fields=named or {flavor: f"prob_{flavor}" for flavor in scores},
    )


def evaluate_scores(
    scores: Mapping[str, Any], flavors: Any, weights: Any = None, *, pt: Any = None, eta: Any = None
) -> Evaluation:
    """Measure any tagger's performance from columns of jets, flat or by event.

    `scores` has "b", "c" or both, and `flavors` are 5, 4 and 0. Taus (15) and -1 are ignored.

    >>> evaluate_scores({"b": [0.9, 0.6, 0.7, 0.1]}, [5, 5, 0, 0]).roc().area()
    0.75
    """
    if not scores or not set(scores) <= {"b", "c"}:
        raise FlavtagError("the scores must be named by their signal: 'b', 'c' or both")
    given = {f"{name} scores": score for name, score in scores.items()}
    given |= {name: values for name, values in (("pt", pt), ("eta", eta)) if values is not None}
    flavors, *columns, weights = aligned(weights, flavors=flavors, **given)
    found, unknown = dict(zip(given, columns, strict=True)), np.full(len(flavors), np.nan)
    check_flavors(flavors)
    track_counts, vertex_counts = _no_counts()
    return Evaluation(
        "",
        {name: found[f"{name} scores"] for name in "bc" if name in scores},
        flavors,
        weights,
        pt=found.get("pt", unknown),
        abs_eta=abs(found.get("eta", unknown)),
        operating_points={},
        track_counts=track_counts,
        vertex_counts=vertex_counts,
        places=np.arange(len(flavors)),
        n_given=len(flavors),
        score_fields={},
    )


def _no_counts() -> tuple[np.ndarray, np.ndarray]:
    shapes = (len(TRACK_ROWS), len(ORIGINS)), (len(VERTEX_ROWS), len(FLAVORS))
    return np.zeros(shapes[0], np.int64), np.zeros(shapes[1], np.int64)


def score_field(jets: flat.Columns, name: str) -> np.ndarray:
    """One number for each jet. A dot in the name leads into a record, as in scores.jlip."""
    group, dot, rest = name.partition(".")
    if dot and name not in jets:
        return score_field(flat.Columns(jets[group], f"the jets' {group}"), rest)
    if jets[name].fields or jets[name].purelist_depth != 1 or jets[name].parameter("__array__"):
        raise FlavtagError(f"{name} must hold one number for each jet")
    return jets.floats(name)


def _jet_columns(
    jets: flat.Collection, events: flat.Columns, start: int, named: Mapping[str, str]
) -> dict[str, np.ndarray]:
    if not named and "prob_b" not in jets:
        raise FlavtagError("these jets have no scores: call flavtag.tag first")
    scores = {flavor: score_field(jets, name) for flavor, name in named.items()} or {
        f: flat.numbers(jets[f"prob_{f}"], np.float32) for f in "bc" if f"prob_{f}" in jets
    }
    if "true_flavor" not in jets:
        raise FlavtagError(
            "evaluation needs jets with a true_flavor: "
            "use files with truth, or label each file with --flavors"
        )
    flavors, rows = flat.numbers(jets["true_flavor"], np.int8, -1), momentum_rows(jets)
    check_flavors(flavors)
    columns = {
        **scores,
        "flavors": flavors,
        "weights": events.optional("weight", np.float64, 1.0)[flat.parents(jets.offsets)],
        "pt": np.hypot(rows["px"], rows["py"]),
        "abs_eta": abs(eta_phi(rows)[0]),
        "places": start + np.arange(len(jets)),
    }
    counted = jets.optional("taggable", bool, True) | (chain_of(jets) != "d0")
    return {name: values[counted] for name, values in columns.items()}
