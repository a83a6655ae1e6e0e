"""The operating-point explorer: one cut on a tagger's score, and what it costs."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.plot.style import COLORS, LABELS
from flavtag.tagging.evaluation import Evaluation, evaluate
from flavtag.tagging.inputs import jets_of
from flavtag.tagging.rates import Rate, rate_of
from flavtag.tagging.report import format_cut
from flavtag.tagging.roc import Roc, roc
from flavtag.truth import FLAVORS
from flavtag.widgets.base import Explorer
from flavtag.widgets.controls import Weighting, choice, slider
from flavtag.widgets.svg import GREY, INK, PALETTE, Axes, Key, Picture, Scale, Values, sub
from flavtag.widgets.tiles import Tile, draw_tiles, percent

_N_BINS = 25
_FRAMES = (64, 122, 372, 290), (514, 122, 372, 290)
_UNKNOWN = -1
_OWN_CUT, _OWN_MIX = "none", "this sample"
# The shares of b, c and light jets. Those of the Z are its branching ratios to hadrons.
_MIXES = {"equal numbers": (1 / 3, 1 / 3, 1 / 3), "Z decays": (0.216, 0.172, 0.612)}
_ANY_ETA = 5.0


class OperatingPoint(NamedTuple):
    """A cut on a score, for the jets in a range of pT (GeV) and eta.

    `score` is the jets' field that holds it. It is empty for scores that were given as an array.
    """

    score: str
    cut: float
    min_pt: float = 0.0
    max_abs_eta: float = np.inf

    def passes(self, jets: ak.Array, scores: ak.Array | None = None) -> ak.Array:
        """A mask of the jets in the range whose own score, or one in `scores`, reaches the cut."""
        if scores is None:
            if not self.score:
                raise FlavtagError("this cut is on scores of your own: call passes(jets, scores)")
            scores = jets[self.score if self.score in jets.fields else tuple(self.score.split("."))]
        in_range = (jets.pt >= self.min_pt) & (abs(jets.eta) <= self.max_abs_eta)
        return in_range & (scores >= self.cut)


class _Group(NamedTuple):
    """Jets that are drawn as one."""

    key: Key
    scores: Values
    weights: Values


def operating_point_explorer(
    tagged: ak.Array | Evaluation | Mapping[str, ak.Array | Evaluation], **start: Any
) -> OperatingPointExplorer:
    """Move a cut on a score, and see the efficiencies, the purity and the point on the ROC curve.

    Give several taggers' results by name to switch between them at the same efficiency. Without
    truth it shows the share of jets that pass, and the negative tags of `mva-bl`. Keywords set the
    controls: `tagger`, `tag` ("b" or "c"), `min_pt`, `max_abs_eta`, `mix`, `weighted`, and one of
    `cut`, `efficiency` and `point`, the name of one of the tagger's operating points.
    """
    named = tagged if isinstance(tagged, Mapping) else {"": tagged}
    return OperatingPointExplorer({str(k): _scored(each) for k, each in named.items()}, start)


class _Scored(NamedTuple):
    """One tagger's jets."""

    jets: Evaluation
    negative: Values | None


def _scored(tagged: ak.Array | Evaluation) -> _Scored:
    if isinstance(tagged, Evaluation):
        return _Scored(tagged, None)
    jets, negative = jets_of(tagged), None
    if "true_flavor" not in jets:
        tagged = ak.with_field(tagged, _UNKNOWN, ("jets", "true_flavor"))
        if "negative" in jets:
            negative = evaluate(tagged, b="negative.prob_b").scores["b"]
    return _Scored(evaluate(tagged), negative)


class OperatingPointExplorer(Explorer):
    """Its `settings` are an `OperatingPoint`, and its `rates` the shares that pass."""

    def __init__(self, taggers: Mapping[str, _Scored], start: Mapping[str, Any]) -> None:
        every = [each.jets for each in taggers.values()]
        if not every or not len(every[0].flavors):
            raise FlavtagError("there are no jets to explore")
        if any(not np.array_equal(each.flavors, every[0].flavors) for each in every):
            raise FlavtagError("the taggers must have scored the same jets")
        if len({"cut", "efficiency", "point"} & set(start)) > 1:
            raise FlavtagError("give only one of cut, efficiency and point")
        if start.get("point", _OWN_CUT) != _OWN_CUT and start.get("tag", "b") != "b":
            raise FlavtagError(
                "a named point is a b tag: give a cut or an efficiency for the c tag"
            )
        self._taggers, jets = taggers, every[0]
        self._has_truth = bool(np.isin(jets.flavors, list(FLAVORS.values())).any())
        low, high, step = self._adopt(next(iter(taggers)))
        most_pt = float(np.ceil(jets.pt[np.isfinite(jets.pt)].max(initial=1.0)))
        self.rates: dict[str, Rate] = {}
        self._weighting = Weighting(
            *(jets.weights[jets.flavors == f] for f in np.unique(jets.flavors))
        )
        controls = {
            "weighted": self._weighting.control,
            "tagger": choice("Tagger", list(taggers)),
            "tag": choice("Tag", [(f"{flavor} jets", flavor) for flavor in jets.scores]),
            "min_pt": slider("Jet pT [GeV]", 0.0, 0.0, most_pt, 1.0),
            "max_abs_eta": slider("Jet |η|", _ANY_ETA, 0.1, _ANY_ETA, 0.1, "At 5, all jets count"),
            "mix": choice("Purity in", [_OWN_MIX, *_MIXES]),
            "cut": slider("Cut", (low + high) / 2, low, high, step, "Jets at or above it pass"),
            "efficiency": slider("Efficiency", 0.5, 0.0, 1.0, 0.01, "Sets the cut that reaches it"),
            "point": choice("Named point", [_OWN_CUT, *jets.operating_points]),
        }
        self.controls = controls
        self._select()
        for name in ("cut", "efficiency"):
            controls[name].layout.grid_area = "auto / span 2"
        cells = ["cut", "point", "tag", "efficiency", "mix", "min_pt", "max_abs_eta"]
        cells += ["weighted"] * self._weighting.matters + ["tagger"] * (len(taggers) > 1)
        unused = set() if any(each.operating_points for each in every) else {"point"}
        unused |= {"tag"} if all(len(each.scores) == 1 for each in every) else set()
        unused |= set() if self._has_truth else {"efficiency", "mix"}
        unused |= {"min_pt"} if np.isnan(jets.pt).all() else set()
        unused |= {"max_abs_eta"} if np.isnan(jets.abs_eta).all() else set()
        super().__init__(controls, [cell for cell in cells if cell not in unused], start)

    @property
    def settings(self) -> OperatingPoint:
        values = self._values()
        eta = values["max_abs_eta"] if values["max_abs_eta"] < _ANY_ETA else np.inf
        field = self._jets.score_fields.get(values["tag"], "")
        return OperatingPoint(field, values["cut"], values["min_pt"], eta)

    @property
    def purity(self) -> Rate:
        """The tagged flavour's share of the jets that pass, in the chosen mix of flavours."""
        values = self._values()
        shares = dict(zip(FLAVORS, _MIXES.get(values["mix"], ()), strict=False))
        groups = {name: group for name, group in self._groups.items() if name in FLAVORS}
        if values["tag"] not in groups or not shares.keys() <= groups.keys():
            return Rate(np.nan, np.nan, np.nan)
        weights = [
            group.weights[group.scores >= values["cut"]]
            * (shares[name] / group.weights.sum() if shares else 1.0)
            for name, group in groups.items()
        ]
        is_signal = np.repeat([name == values["tag"] for name in groups], list(map(len, weights)))
        return rate_of(is_signal, np.concatenate(weights))

    def _adopt(self, name: str) -> tuple[float, float, float]:
        """Take one tagger's scores. Return their range, and a slider's step."""
        self._jets, self._negative = self._taggers[name]
        low, high, step = _score_range(self._jets)
        self._edges = np.linspace(low, high, _N_BINS + 1)
        self._is_probability = (low, high) == (0, 1)
        return low, high, step

    def _switch_tagger(self) -> None:
        """A cut means something else to each tagger, so the named point or the efficiency stays."""
        controls, before = self.controls, self._values()
        low, high, controls["cut"].step = self._adopt(before["tagger"])
        controls["cut"].min = min(low, controls["cut"].min)  # never above the maximum
        controls["cut"].max, controls["cut"].min = high, low
        scores, points = self._jets.scores, [_OWN_CUT, *self._jets.operating_points]
        controls["tag"].options = [(f"{flavor} jets", flavor) for flavor in scores]
        controls["tag"].value = before["tag"] if before["tag"] in scores else next(iter(scores))
        controls["point"].options = points
        controls["point"].value = before["point"] if before["point"] in points else _OWN_CUT
        self._select()
        if controls["point"].value != _OWN_CUT:
            self._follow("point")
        elif controls["tag"].value in self._curves:
            self._follow("efficiency")

    def _select(self) -> None:
        """Sort out the jets in range. This is the slow part, and a move of the cut skips it."""
        point, tag = self.settings, self.controls["tag"].value
        in_range = ~((self._jets.pt < point.min_pt) | (self._jets.abs_eta > point.max_abs_eta))
        jets = self._jets.select(in_range)
        if not self._weighting.control.value:
            jets = jets.unweighted()
        scores = jets.scores[tag]
        groups = {"all": _Group(Key("all jets", PALETTE[2]), scores, jets.weights)}
        if self._negative is not None:
            key = Key("negative tags", PALETTE[3])
            groups["negative"] = _Group(key, self._negative[in_range], jets.weights)
        if self._has_truth:
            masks = {name: jets.flavors == code for name, code in FLAVORS.items()}
            groups = {
                name: _Group(Key(LABELS[name], COLORS[name]), scores[mask], jets.weights[mask])
                for name, mask in masks.items()
            }
        self._groups = {name: group for name, group in groups.items() if group.weights.sum() > 0}
        self._counts = {
            name: np.histogram(group.scores, self._edges, weights=group.weights)[0]
            / group.weights.sum()
            for name, group in self._groups.items()
        }
        signal = self._groups.get(tag)
        self._curves = {
            name: roc(signal.scores, group.scores, signal.weights, group.weights)
            for name, group in self._groups.items()
            if signal and np.isfinite(signal.scores).any()
        }
        self._n_jets = len(scores)

    def _follow(self, name: str) -> None:
        controls, values = self.controls, self._values()
        if name == "tagger":
            self._switch_tagger()
        if name in ("weighted", "tag", "min_pt", "max_abs_eta"):
            self._select()
        if name == "efficiency":
            if values["tag"] not in self._curves:
                raise FlavtagError(f"an efficiency needs true {values['tag']} jets")
            curve = self._curves[values["tag"]]
            wanted = np.clip(values["efficiency"], 1e-12, curve.efficiency.max())
            controls["cut"].value = self._shortest(curve.cut_for(efficiency=wanted))
        if name == "point" and values["point"] != _OWN_CUT:
            if values["tag"] != "b":  # named points are cuts on prob_b
                controls["tag"].value = "b"
                self._select()
            controls["cut"].value = self._shortest(self._jets.operating_points[values["point"]])
        elif name in ("cut", "efficiency", "tag"):
            controls["point"].value = _OWN_CUT

    def _shortest(self, cut: float) -> float:
        """The fewest digits that give the same cut at the scores' precision."""
        scores = self._jets.scores[self.controls["tag"].value]
        return float(str(np.float32(cut))) if scores.dtype == np.float32 else cut

    def _score_name(self, tag: str) -> str:
        return f"P{sub(tag)}" if self._is_probability else "score"

    def _code(self) -> str:
        point = self.settings
        scores = f"jets.{point.score}" if point.score else "scores"
        terms = [f"{scores} >= {point.cut!r}"]
        terms += [f"jets.pt >= {point.min_pt:g}"] * (point.min_pt > 0)
        terms += [f"abs(jets.eta) <= {point.max_abs_eta:g}"] * (point.max_abs_eta < np.inf)
        return f"jets[{terms[0]}]" if len(terms) == 1 else f"jets[({') & ('.join(terms)})]"

    def _draw(self) -> Picture:
        values, picture = self._values(), Picture(460)
        tag, cut = values["tag"], values["cut"]
        self.rates = {
            name: rate_of(group.scores >= cut, group.weights)
            for name, group in self._groups.items()
        }
        # A slider that is being dragged must not be moved under the pointer.
        if tag in self.rates and self._last_moved != "efficiency":
            self.controls["efficiency"].value = round(self.rates[tag].rate, 2)
        named = "" if values["point"] == _OWN_CUT else f" ({values['point']})"
        kind = "taggable jets" if self._jets.chain == "d0" else "jets"
        title = f"{tag} tag at {self._score_name(tag)} ≥ {format_cut(cut)}{named}"
        title = f"{values['tagger']}: {title}" if values["tagger"] else title
        note = f"{self._n_jets:,} {kind}{_range(self.settings)}{self._weighting.note()}"
        picture.heading(title, note)
        draw_tiles(picture, 38, self._tiles(tag))
        # Down to the share of one jet.
        sizes = [len(group.scores) for group in self._groups.values()]
        floor = 0.5 / max([20, *sizes])
        self._draw_scores(picture, tag, cut, floor)
        if self._curves.keys() - {tag}:
            self._draw_roc(picture, tag, floor)
        else:
            self._draw_pass_rates(picture, tag, cut, floor)
        return picture

    def _tiles(self, tag: str) -> list[Tile]:
        labels = {name: f"{name} mistag rate" for name in FLAVORS}
        labels |= {tag: f"{tag} efficiency", "all": "Jets that pass", "negative": "Negative tags"}
        tiles = []
        for name, rate in sorted(self.rates.items(), key=lambda item: item[0] != tag):
            note = f"of {len(self._groups[name].scores):,} jets"
            if name in FLAVORS and name != tag and rate.rate > 0:
                note = f"rejection {1 / rate.rate:,.{int(rate.rate > 0.1)}f}, {note}"
            tiles.append(Tile(labels[name], percent(rate), note, self._groups[name].key.color))
        if self._has_truth and tiles:
            note = f"in {self.controls['mix'].value}"
            tiles.append(Tile(f"{tag} purity", percent(self.purity), note, INK))
        return tiles or [Tile("Jets in range", "0")]

    def _draw_scores(self, picture: Picture, tag: str, cut: float, floor: float) -> None:
        y = Scale(f"Share of jets / {self._edges[1] - self._edges[0]:.3g}", floor, 4.0, log=True)
        axes = picture.axes(_FRAMES[0], Scale(self._score_name(tag), *self._edges[[0, -1]]), y)
        axes.band([cut, self._edges[-1]], y.low, 1.0, GREY, 0.15)
        for name, group in self._groups.items():
            style = {"fill": group.key.color, "fill_opacity": 0.1}
            axes.histogram(self._edges, self._counts[name], group.key.color, **style)
        axes.vertical(cut, 1.0)
        self._legend(axes, list(self._groups))

    def _draw_roc(self, picture: Picture, tag: str, floor: float) -> None:
        y = Scale("Mistag rate", floor, 4.0, log=True)
        axes = picture.axes(_FRAMES[1], Scale(f"{tag} efficiency", 0, 1), y)
        others = [name for name in self._curves if name != tag]
        axes.vertical(self.rates[tag].rate, 1.0, opacity=0.6)
        for name in others:
            color, curve = self._groups[name].key.color, _thinned(self._curves[name])
            columns = curve.efficiency, curve.mistag, *curve.interval()
            efficiency, mistag, low, high = (column[curve.mistag > 0] for column in columns)
            axes.band(efficiency, low, high, color)
            axes.line(efficiency, mistag, color)
            point = self.rates[tag].rate, max(self.rates[name].rate, floor)
            axes.point(*point, color, "circle", 5.5, stroke=INK)
        self._legend(axes, others)

    def _draw_pass_rates(self, picture: Picture, tag: str, cut: float, floor: float) -> None:
        y = Scale("Share that passes", floor, 4.0, log=True)
        axes = picture.axes(
            _FRAMES[1], Scale(f"Cut on {self._score_name(tag)}", *self._edges[[0, -1]]), y
        )
        axes.vertical(cut, 1.0, opacity=0.6)
        for name, group in self._groups.items():
            axes.line(self._edges[:-1], np.cumsum(self._counts[name][::-1])[::-1], group.key.color)
            point = cut, max(self.rates[name].rate, floor)
            axes.point(*point, group.key.color, "circle", 5.5, stroke=INK)
        self._legend(axes, list(self._groups))

    def _legend(self, axes: Axes, names: list[str]) -> None:
        axes.legend(16, 24, [self._groups[name].key for name in names], axes.width)


def _score_range(jets: Evaluation) -> tuple[float, float, float]:
    """Round ends that take in all scores, and a slider's step."""
    finite = [scores[np.isfinite(scores)] for scores in jets.scores.values()]
    low = min(float(scores.min(initial=0.0)) for scores in finite)
    high = max(float(scores.max(initial=1.0)) for scores in finite)
    unit = 10.0 ** math.floor(math.log10(high - low))
    return unit * math.floor(low / unit), unit * math.ceil(high / unit), unit / 1000


def _thinned(curve: Roc, n_points: int = 250) -> Roc:
    shown = np.unique(np.linspace(0, len(curve.cut) - 1, n_points).round().astype(int))
    columns = {name: getattr(curve, name)[shown] for name in ("cut", "efficiency", "mistag")}
    return dataclasses.replace(curve, **columns)


def _range(point: OperatingPoint) -> str:
    pt = f", p{sub('T')} ≥ {point.min_pt:g} GeV" * (point.min_pt > 0)
    return pt + f", |η| ≤ {point.max_abs_eta:g}" * (point.max_abs_eta < np.inf)
