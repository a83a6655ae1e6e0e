"""The clustering explorer: one event's merges, one at a time."""

import dataclasses
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import awkward as ak
import numpy as np

from flavtag.chains import D0, LCFIPlus, reconstruct
from flavtag.jets import JetSettings, cluster_jets, clusters_at, merge_history
from flavtag.plot.style import COLORS
from flavtag.records import flat
from flavtag.records.particles import momentum_rows
from flavtag.tagging.rates import Rate, rates_from_sums
from flavtag.truth import BOTTOM, heaviest_quark, jet_flavors
from flavtag.widgets.base import Explorer
from flavtag.widgets.cones import ConeExplorer
from flavtag.widgets.controls import choice, index_box, slider, switch
from flavtag.widgets.inputs import chain_code, complete, ignoring_flags, starting_chain
from flavtag.widgets.scene import Scene
from flavtag.widgets.sky import SkyMap, four_momenta
from flavtag.widgets.svg import GREY, INK, Key, Picture, Scale, Values, palette, sub
from flavtag.widgets.tables import draw_jet_table
from flavtag.widgets.tiles import NONE, Tile, draw_tiles, percent, three_digits

_ALGORITHMS = {"durham": "Durham", "kt": "kt", "valencia": "Valencia"}
# These belong to the chain's own algorithm, and another would refuse them.
_OF_ONE_ALGORITHM = ("beam_jets", "beam_alpha", "radius", "beta", "gamma")
_SAMPLE_SIZE = 200  # events; six-jet ones take a tenth of a second with seeds and without
_PARTICLES = ("tracks", "neutrals")


def clustering_explorer(
    events: ak.Array, chain: LCFIPlus | D0 | None = None, **start: Any
) -> ClusteringExplorer | ConeExplorer:
    """Cluster events one at a time, with or without seeds, and step through the merges.

    The `chain` is by default the one that reconstructed the events. Keywords set the controls:
    `event`, `n_jets`, `seeds`, `cone`, `algorithm` and `merges`. The D0 chain's cone jets have no
    merges, so its controls are `event`, `radius`, `merge_fraction`, `min_seed_pt` and `min_pt`.
    """
    events = complete(events)
    chain = starting_chain(events, chain)
    if isinstance(chain, D0):
        return ConeExplorer(events, chain, start)
    return ClusteringExplorer(events, chain, start)


class ClusteringExplorer(Explorer):
    """Its `settings` are the chain with the chosen clustering, for `flavtag.reconstruct`."""

    def __init__(self, events: ak.Array, chain: LCFIPlus, start: Mapping[str, Any]) -> None:
        self._events, self._chain = events, chain
        self.controls = controls = {
            "event": index_box("Event", len(events)),
            "n_jets": slider("Jets", chain.n_jets or 2, 1, 8, 1),
            "seeds": switch("Vertex and muon seeds", chain.jets.seeds),
            "cone": slider("Seed cone [rad]", chain.jets.cone, 0.0, 0.6, 0.02),
            "algorithm": choice("Distance", [(v, k) for k, v in _ALGORITHMS.items()]),
            "merges": slider("Merges done", 0, 0, 1, 1),
        }
        controls["algorithm"].value = chain.jets.algorithm
        self._sample = _Sample(events[:_SAMPLE_SIZE], self.settings)
        self._follow("event")
        cells = ["event", "n_jets", self._arrows("event"), "merges", "seeds"]
        cells += [self._arrows("merges", "merge"), "cone", "algorithm"]
        super().__init__(controls, cells, start)

    @property
    def settings(self) -> LCFIPlus:
        values, jets = self._values(), self._chain.jets
        changes = {name: values[name] for name in ("seeds", "cone", "algorithm")}
        if values["algorithm"] != jets.algorithm:
            changes |= {name: getattr(JetSettings(), name) for name in _OF_ONE_ALGORITHM}
        return self._chain.updated({"n_jets": values["n_jets"], "y_cut": None, "jets": changes})

    @property
    def clusters(self) -> ak.Array:
        """The cluster of each of the event's `tracks` and `neutrals` after the merges done."""
        return clusters_at(self.history, self._n_left())[0]

    def _n_left(self) -> int:
        return int(self._n_start - self.controls["merges"].value)

    def _follow(self, name: str) -> None:
        """Cluster the event, and go to the merge that leaves its jets."""
        if name == "merges":
            return
        chain, index = self.settings, self.controls["event"].value
        with ignoring_flags():
            reco = reconstruct(self._events[index : index + 1], chain)
            self.history = merge_history(**_inputs(reco), n_jets=chain.n_jets, settings=chain.jets)
        self._scene = Scene(reco, 0)
        neutrals = flat.Collection(reco.neutrals, "neutrals")
        self._momenta = four_momenta(self._scene.tracks, momentum_rows(neutrals))
        self._jet_of = np.append(self._scene.jet_of, np.full(len(neutrals), -1))
        for number, members in enumerate(reco.jets.neutrals[0].to_list()):
            self._jet_of[len(self._scene.tracks) + np.array(members, int)] = number
        self._merges = self.history.merges[0].to_list()
        self._n_start, merges = int(self.history.n_clusters[0]), self.controls["merges"]
        merges.max = len(self._merges)
        merges.value = max(self._n_start - len(self._scene.jets), 0)
        self.controls["cone"].disabled = not chain.jets.seeds

    def _code(self) -> str:
        return chain_code(self.settings)

    def _draw(self) -> Picture:
        values, picture = self._values(), Picture(0)
        done, n_left, n_cores = values["merges"], self._n_left(), int(self.history.n_cores[0])
        seeds = "with seeds" if values["seeds"] else "without seeds"
        title = f"Event {values['event']}: {_ALGORITHMS[values['algorithm']]} clustering {seeds}"
        picture.heading(title, f"{len(self._momenta)} particles")
        coming = self._merges[done] if done < len(self._merges) else None
        start = f"from {self._n_start}" + f", {n_cores} with a seed" * values["seeds"]
        tiles = [Tile("Clusters left", str(n_left), start), _merge_tile(coming, n_cores)]
        draw_tiles(picture, 38, tiles + self._sample.tiles(self.settings.jets, values["n_jets"]))
        keys = self._draw_map(picture, coming)
        self._draw_ladder(picture, n_left)
        bottom = picture.legend(64, 482, keys, 820)
        picture.height = draw_jet_table(picture, bottom + 30, self._scene, "jet", 564)
        return picture

    def _draw_map(self, picture: Picture, coming: dict[str, Any] | None) -> list[Key]:
        momenta, clusters = self._momenta, self.clusters
        owner = np.concatenate([ak.to_numpy(clusters[name]) for name in _PARTICLES]).astype(int)
        is_in = owner >= 0
        totals = np.zeros((self._n_start, 4))
        np.add.at(totals, owner[is_in], momenta[is_in])
        # A cluster has the colour of the jet in which its hardest particle ends.
        hardest_last = np.flatnonzero(is_in)[np.argsort(momenta[is_in, 3])]
        jets = np.full(self._n_start + 1, -1)
        jets[owner[hardest_last]] = self._jet_of[hardest_last]
        sizes = np.append(np.bincount(owner[is_in], minlength=self._n_start), 0)
        is_alone = (sizes[owner] == 1) & (self._n_left() > len(self._scene.jets))

        sky = SkyMap(picture, (64, 122, 520, 300), momenta, False)
        sky.particles(momenta[~is_in], GREY, fill_opacity=0, stroke_dasharray="2 2")
        sky.particles(momenta[is_alone], GREY, fill_opacity=0.3)
        for jet in np.unique(jets[owner[is_in]]):
            chosen = is_in & ~is_alone & (jets[owner] == jet)
            color = palette(jet) if jet >= 0 else GREY
            sky.links(momenta[chosen], totals[owner[chosen]], color, stroke_width=0.8, opacity=0.7)
            sky.particles(momenta[chosen], color)
        keys = [Key("particle on its own", GREY, "circle")] * bool(is_alone.any())
        if coming:
            pair = totals[[k for k in (coming["absorbed"], coming["kept"]) if k >= 0]]
            sky.links(pair[:1], pair[-1:], INK, stroke_width=1.6, stroke_dasharray="5 3")
            sky.axes.points(*sky.place(pair), 10, INK, fill="none", stroke_width=1.4)
            keys.append(Key("next merge", INK, "dashes"))
        return keys + sky.landmarks(self._scene)

    def _draw_ladder(self, picture: Picture, n_left: int) -> None:
        """The y of every merge, filled in once it is done."""
        left, y = (np.array([m[name] for m in self._merges], float) for name in ("n_clusters", "y"))
        high = 10.0 ** np.ceil(np.log10(y.max(initial=0.5) * 1.5))
        x = Scale("Clusters left", 0.8, max(1.3 * self._n_start, 12), log=True)
        axes = picture.axes((654, 122, 232, 300), x, Scale("y of the merge", 1e-8, high, log=True))
        axes.vertical(self.controls["n_jets"].value, opacity=0.6)
        y, is_done = y.clip(min=1e-8), left >= n_left
        axes.points(left[is_done], y[is_done], 2.5, GREY)
        axes.points(left[~is_done], y[~is_done], 2.5, GREY, fill="none")
        is_next = left == n_left - 1
        axes.points(left[is_next], y[is_next], 7, INK, fill="none", stroke_width=1.4)


def _merge_tile(merge: dict[str, Any] | None, n_cores: int) -> Tile:
    if merge is None:
        return Tile("Next merge", NONE)
    kept, left = merge["kept"], merge["n_clusters"]
    note = "of two seeded clusters" * (0 <= kept < n_cores and merge["absorbed"] < n_cores)
    label = f"Next merge, y{sub(f'{left},{left + 1}')}"
    return Tile(label, three_digits(merge["y"]), "to the beam" if kept < 0 else note)


def _inputs(reco: ak.Array) -> dict[str, Any]:
    """What the chain's clustering took, by the names of `cluster_jets`'s arguments."""
    exclude = {}
    for name in _PARTICLES:
        offsets = flat.unnest(reco[name].layout)[0]
        left_out, indices = flat.unnest(reco.excluded[name].layout)
        mask = np.zeros(offsets[-1], bool)
        mask[offsets[flat.parents(left_out)] + flat.numbers(indices, np.int64)] = True
        exclude[name] = flat.wrap(flat.nest(offsets, mask))
    return {name: reco[name] for name in (*_PARTICLES, "primary", "vertices")} | {
        "exclude": exclude
    }


class _Sample:
    """What the seeds gain over many events, where there are true b hadrons to count."""

    def __init__(self, events: ak.Array, chain: LCFIPlus) -> None:
        self._n_hadrons = 0
        if "true_hadrons" in events.fields:
            codes: Values = ak.to_numpy(ak.flatten(events.true_hadrons.pdg))
            self._n_hadrons = int((heaviest_quark(codes) == BOTTOM).sum())
        if self._n_hadrons:
            with ignoring_flags():
                self._reco = reconstruct(events, chain)
            self._inputs = _inputs(self._reco)
        self._separated = lru_cache(64)(self._count)

    def tiles(self, settings: JetSettings, n_jets: int) -> list[Tile]:
        if not self._n_hadrons:
            return []
        seeded = dataclasses.replace(settings, seeds=True)
        plain = dataclasses.replace(settings, seeds=False, cone=0.0)
        return [
            Tile(
                f"b jets / b hadrons, {name}",
                percent(self._separated(each, n_jets)),
                f"in the first {len(self._reco)} events",
                COLORS["b"],
            )
            for name, each in (("seeded", seeded), ("plain", plain))
        ]

    def _count(self, settings: JetSettings, n_jets: int) -> Rate:
        with ignoring_flags():
            jets = cluster_jets(**self._inputs, n_jets=n_jets, settings=settings).jets
        n_b_jets = ak.sum(jet_flavors(jets, self._reco.true_hadrons) == BOTTOM)
        return Rate(*map(float, rates_from_sums(n_b_jets, self._n_hadrons, self._n_hadrons)))
