"""Applying scale factors to simulated jets and events."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import awkward as ak
import hist
import numpy as np

from flavtag._files import PathLike
from flavtag.calibration.efficiency_maps import EfficiencyMaps, efficiencies_of
from flavtag.calibration.payload import Payload
from flavtag.calibration.selections import MVA_BL, USE_MVA_BL, Histogram, flavor_classes
from flavtag.calibration.settings import as_edges, as_points
from flavtag.calibration.weight_kernels import product_of_ratios, sort_jets
from flavtag.errors import DataQualityWarning, FlavtagError
from flavtag.records import flat
from flavtag.records.particles import eta_phi, momentum_rows
from flavtag.truth import FLAVORS

_ROLES = ("heavy", "light")
_GROUPS = (*_ROLES, "beyond")
_PT_EDGES = (20.0, 30.0, 50.0, 70.0, 100.0, 140.0, 200.0, 300.0, 1000.0)


class _Sorted(NamedTuple):
    """Jets in the order of `_GROUPS`, and within each by falling number of cuts passed."""

    starts: list[int]
    jet: np.ndarray  # its flat index
    event: np.ndarray
    passed: np.ndarray
    code: np.ndarray  # of its flavour
    abseta: np.ndarray
    pt: np.ndarray

    def of(self, group: str, passing: int = 0) -> slice:
        """Those that pass at least so many cuts."""
        width = len(self.starts) // len(_GROUPS)
        first = width * _GROUPS.index(group)
        return slice(self.starts[first], self.starts[first + width - passing])

    @property
    def inside(self) -> slice:
        return slice(self.of("beyond").start)


def _is_from_the_network(jets: flat.Collection) -> bool:
    """Whether they are the D0 chain's, with the network's fields and not those of mva-bl."""
    return "svt1" in jets and "prob_c" in jets and "negative" not in jets


class ScaleFactors:
    """A correctionlib file of b-tagging scale factors, from `Calibration.write` or from CMS.

    `score` and `flavor` name fields of your jets; flavtag's own files know them. `heavy` chooses
    between CMS's "comb" and "mujets". `cuts` replace the file's. It can be pickled.

    A variation is "central", or a role and a systematic, such as "heavy_up", "light_down" or
    "heavy_up_statistic". b and c jets move together, and the other jets keep their central factor.
    """

    def __init__(
        self,
        path: PathLike,
        tagger: str | None = None,
        *,
        score: str | None = None,
        flavor: str | None = None,
        heavy: str = "comb",
        cuts: Mapping[str, float] | None = None,
    ) -> None:
        self._file = Payload(path, tagger, heavy)
        self.info, self.cuts = self._file.info, as_points(cuts or self._file.cuts)
        columns = self.info.get("settings", {}).get("columns", {"flavor": "hadronFlavour"})
        self._score, self._flavor = score or columns.get("score"), flavor or columns["flavor"]
        # The D0 chain's taggers all give `prob_b`. A file that does not say whether it had negative
        # tags is from when mva-bl was the only one.
        self._is_for_mva_bl = (
            score is None
            and self._score == "prob_b"
            and (self._file.tagger == MVA_BL or self.info.get("has_negative_tags", True))
        )
        self._taggable = (
            columns.get("taggable") if "taggability" in self._file.systematics else None
        )
        self._last_maps: tuple[Histogram | None, object, EfficiencyMaps] | None = None
        if problems := self.info.get("problems"):
            message = (
                f"in {path}, {len(problems)} bins were not measured, such as the {problems[0]}"
            )
            warnings.warn(message, DataQualityWarning, stacklevel=2)

    @property
    def variations(self) -> list[str]:
        """The names of all of them."""
        found = self._file.systematics.items()
        return [
            "central",
            *(f"{role}_{s}" for role, names in found for s in names if s != "central"),
        ]

    def of_jets(self, jets: Any, point: str, variation: str = "central") -> ak.Array:
        """The factor that each jet gets if it passes `point`. Beyond the file's |eta| it is 1."""
        source, systematics = flat.Collection(jets, "jets"), self._systematics(variation)
        found, values, points = self._sorted(source), np.ones(len(source)), self._known([point])
        taggability = self._taggability(found, systematics["taggability"])
        for role in _ROLES:
            factors = self._factors(found, role, points, systematics[role], taggability)
            values[found.jet[found.of(role)]] = factors[0]
        self._warn(len(source) - found.inside.stop, "are beyond", 0)
        return flat.wrap(flat.nest(source.offsets, values))

    def count_tags(
        self,
        jets: Any,
        weights: Any = 1.0,
        *,
        pt_edges: Sequence[float] = _PT_EDGES,
        eta_edges: Sequence[float] | None = None,
    ) -> Histogram:
        """Your own efficiency maps, as counts that add across chunks. `weights` are the events'.

        Count the jets of your analysis before any cut on their tags.
        """
        source = flat.Collection(jets, "jets")
        found = self._sorted(source, list(self.cuts.values()))
        inside, low_and_high = found.inside, np.clip(self._file.eta_range, 0, 10)
        etas = as_edges(low_and_high if eta_edges is None else eta_edges, "eta_edges")
        pts = as_edges(pt_edges, "pt_edges")
        weights, n_events = np.asarray(weights), len(source.offsets) - 1
        if weights.shape not in ((), (n_events,)):
            raise FlavtagError(f"weights must be one number for each of the {n_events} events")
        counts: Histogram = hist.Hist(
            hist.axis.Variable(etas, name="abseta", flow=False),
            hist.axis.Variable(pts, name="pt", flow=False),
            hist.axis.Integer(0, 3, name="flavor", flow=False),
            hist.axis.Integer(0, len(self.cuts) + 1, name="point", flow=False, metadata=self.cuts),
        )
        return counts.fill(
            found.abseta[inside].clip(etas[0], np.nextafter(etas[-1], 0)),
            found.pt[inside].clip(pts[0], np.nextafter(pts[-1], 0)),
            flavor_classes(found.code[inside]),
            found.passed[inside],
            weight=np.broadcast_to(weights, n_events)[found.event[inside]],
        )

    def event_weights(
        self,
        jets: Any,
        points: str | Sequence[str],
        efficiencies: Histogram | None = None,
        variation: str = "central",
    ) -> np.ndarray:
        """The weight that makes each event's tags as likely as in data, for the cuts that you use.

        `efficiencies` are from `count_tags`. Without them, those in flavtag's own file are used.
        """
        return self.varied_event_weights(jets, points, efficiencies, [variation])[variation]

    def varied_event_weights(
        self,
        jets: Any,
        points: str | Sequence[str],
        efficiencies: Histogram | None = None,
        variations: Sequence[str] | None = None,
    ) -> dict[str, np.ndarray]:
        """`event_weights` for several variations at once, or for all."""
        names = self._known([points] if isinstance(points, str) else points)
        if missing := [name for name in names if name not in self.cuts]:
            raise FlavtagError(f"the file has no cut for {missing[0]!r}: give it in `cuts`")
        names.sort(key=self.cuts.__getitem__)
        source = flat.Collection(jets, "jets")
        found = self._sorted(source, [self.cuts[name] for name in names])
        maps, n_events = self._maps(efficiencies, names), len(source.offsets) - 1
        taggabilities: dict[str, np.ndarray | None] = {}
        products: dict[tuple[str, ...], np.ndarray] = {}
        weights, guarded = {}, 0
        for variation in self.variations if variations is None else variations:
            systematics, parts = self._systematics(variation), []
            if (shared := systematics["taggability"]) not in taggabilities:
                taggabilities[shared] = self._taggability(found, shared)
            for role in _ROLES:
                if (key := (role, systematics[role], shared)) not in products:
                    factors = self._factors(found, role, names, key[1], taggabilities[shared])
                    products[key], count = product_of_ratios(
                        *found[2:], *maps, found.of(role).start, factors, n_events
                    )
                    guarded = max(guarded, count)
                parts.append(products[key])
            weights[variation] = parts[0] * parts[1]
        beyond = found.of("beyond", passing=1)
        self._warn(beyond.stop - beyond.start, "pass a cut, but are beyond", guarded)
        return weights

    def _known(self, points: Sequence[str]) -> list[str]:
        if not points or not set(points) <= set(self._file.points):
            raise FlavtagError(f"choose points from {self._file.points}, not {list(points)}")
        return list(dict.fromkeys(points))

    def _systematics(self, variation: str) -> dict[str, str]:
        role, _, systematic = variation.partition("_")
        if variation != "central" and systematic not in self._file.systematics.get(role, ()):
            raise FlavtagError(f"unknown variation {variation!r}: use {', '.join(self.variations)}")
        return dict.fromkeys(("heavy", "light", "taggability"), "central") | {role: systematic}

    def _sorted(self, source: flat.Collection, cuts: Sequence[float] | None = None) -> _Sorted:
        if self._is_for_mva_bl and _is_from_the_network(source):
            raise FlavtagError(
                f"these scale factors are for {MVA_BL}, but the network tagged these jets: "
                f'{USE_MVA_BL}. If the file is the network\'s, say so with score="prob_b"'
            )
        if self._flavor not in source and len(source):
            raise FlavtagError(
                f"the jets have no field {self._flavor!r}: scale factors are for simulated jets, "
                "whose true flavour you can name as `flavor`"
            )
        if "pt" in source and "eta" in source:
            pt, eta = source.floats("pt"), source.floats("eta")
        else:
            rows = momentum_rows(source)
            pt, eta = np.sqrt(rows["px"] ** 2 + rows["py"] ** 2), eta_phi(rows)[0]
        flavors = source.optional(self._flavor, np.int32, 0)
        scores = pt if cuts is None else self._scores(source)  # with no cuts, none is read
        starts, *columns = sort_jets(
            source.offsets,
            pt,
            eta,
            flavors,
            scores,
            np.array(cuts or (), float),
            self._file.eta_range,
        )
        return _Sorted(starts.tolist(), *columns)

    def _scores(self, source: flat.Collection) -> np.ndarray:
        if self._score is None:
            raise FlavtagError("name your jets' tagger score, as in score='btagDeepFlavB'")
        scores = source.floats(self._score)
        if self._taggable and self._taggable in source:
            return np.where(source.optional(self._taggable, bool, 0), scores, -np.inf)
        return scores

    def _taggability(self, jets: _Sorted, systematic: str) -> np.ndarray | None:
        """The further factor of each jet in range, if the file's rates are per taggable jet."""
        if (correction := self._file.corrections.get("taggability")) is None:
            return None
        inside = jets.inside
        return correction.evaluate(systematic, jets.abseta[inside], jets.pt[inside])

    def _factors(
        self,
        jets: _Sorted,
        role: str,
        points: Sequence[str],
        systematic: str,
        taggability: np.ndarray | None,
    ) -> np.ndarray:
        """By point and jet. A jet's weight needs none past the first cut that it fails."""
        own = jets.of(role)
        factors = np.zeros((len(points), own.stop - own.start))
        if factors.size and role not in self._file.corrections:
            raise FlavtagError(
                f"the file has no scale factors for {role} jets: leave those jets out"
            )
        for n_looser, point in enumerate(points):
            reach = jets.of(role, passing=n_looser)
            if size := reach.stop - reach.start:
                code = jets.code[reach] if role == "heavy" else FLAVORS["light"]
                factors[n_looser, :size] = self._file.corrections[role].evaluate(
                    systematic, point, code, jets.abseta[reach], jets.pt[reach]
                )
        if taggability is not None:
            factors *= taggability[own]
        return factors

    def _maps(self, counts: Histogram | None, points: Sequence[str]) -> EfficiencyMaps:
        """Each chunk of an analysis asks for the same, so the last are kept."""
        filling = None if counts is None else counts.values().tobytes()
        key = filling, [(name, self.cuts[name]) for name in points]
        last = self._last_maps
        if last is None or last[0] is not counts or last[1] != key:
            self._last_maps = last = counts, key, self._new_maps(counts, points)
        return last[2]

    def _new_maps(self, counts: Histogram | None, points: Sequence[str]) -> EfficiencyMaps:
        maps, cuts = self._file.maps, self._file.cuts
        if counts is not None:
            etas, pts = (flat.buffer(axis.edges, np.float64) for axis in counts.axes[:2])
            maps, cuts = (
                EfficiencyMaps(etas, pts, efficiencies_of(counts.values())),
                counts.axes[3].metadata,
            )
        if maps is None or any(cuts.get(name) != self.cuts[name] for name in points):
            raise FlavtagError(
                "event weights need the tag rates of your simulation, at these cuts: "
                "give `efficiencies=`, from this object's count_tags"
            )
        chosen = maps.values[..., [list(cuts).index(name) for name in points]]
        return maps._replace(values=flat.buffer(chosen, np.float64))

    def _warn(self, n_beyond: int, how: str, n_guarded: int) -> None:
        if not n_beyond and not n_guarded:
            return
        low, high = self._file.eta_range
        remarks = {
            f"{n_beyond} jets {how} the file's |eta| of {low:g} to {high:g}, "
            "and get a factor of 1": n_beyond,
            f"for {n_guarded} jets the efficiency map gives no chance to their tag, or the scaled "
            "rate is above 1 or a looser point's, so it was capped: use wider bins": n_guarded,
        }
        message = "; ".join(remark for remark, count in remarks.items() if count)
        warnings.warn(message, DataQualityWarning, stacklevel=3)
