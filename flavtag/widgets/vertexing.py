"""The vertexing explorer: the finders run again whenever a cut moves."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from flavtag.chains import D0, LCFIPlus, reconstruct
from flavtag.errors import FlavtagError
from flavtag.plot.style import ORIGIN_COLORS
from flavtag.records import flat
from flavtag.records.tracks import pack_tracks
from flavtag.tagging.rates import Rate
from flavtag.tagging.vertex_matching import VertexMatches, match_vertices
from flavtag.vertexing import find_jet_vertices, find_primary, find_secondary
from flavtag.widgets.base import Explorer
from flavtag.widgets.controls import Weighting, button, slider, switch
from flavtag.widgets.inputs import chain_code, complete, ignoring_flags, starting_chain
from flavtag.widgets.svg import INK, PALETTE, Axes, Key, Picture, Scale, Values, signed
from flavtag.widgets.tiles import NONE, Tile, draw_tiles, percent

_MASS_EDGES = np.linspace(0.0, 6.0, 41)
_DISTANCE_EDGES = np.geomspace(0.1, 30.0, 11)
_KINDS = {"fake": "fake", "other": "other decay", "charm": "c decay", "bottom": "b decay"}
_AT_START = Key("at the start", INK, "dashes")
_THIN_DASHES = {"stroke_width": 1.2, "stroke_dasharray": "4 3"}
_FRAMES = (64, 122, 440, 280), (574, 122, 312, 280)


class _Cut(NamedTuple):
    """A control for one setting. It is a switch if it has no range."""

    path: str
    label: str
    tip: str
    range: tuple[float, float, float] | None = None  # from, to and the step


_LCFIPLUS_CUTS = {
    "min_distance": _Cut(
        "secondary", "Distance [mm]", "A seed pair's least from the primary vertex", (0, 3, 0.05)
    ),
    "max_track_chi2": _Cut(
        "secondary", "Track χ²", "The most for a track in a secondary vertex", (1, 40, 0.5)
    ),
    "primary_max_track_chi2": _Cut(
        "primary", "Primary track χ²", "Tracks above it leave the primary vertex", (2, 100, 1.0)
    ),
    "min_pt": _Cut("secondary", "Track pT [GeV]", "The least for a track", (0, 3, 0.05)),
    "max_d0": _Cut("secondary", "Track d0 [mm]", "The largest impact parameter", (0.2, 20, 0.2)),
    "max_mass": _Cut("secondary", "Mass [GeV]", "The most for a vertex", (1, 20, 0.5)),
    "reject_v0s": _Cut("secondary", "Reject V0s", "K_S, Lambda and photon conversions"),
    "recover_primary_tracks": _Cut(
        "secondary", "Recover primary tracks", "Those that fit a secondary vertex much better"
    ),
}
_SVT_CUTS = {
    "min_d0_significance": _Cut("svt3", "d0 significance", "The least for a track", (0, 8, 0.25)),
    "min_decay_significance": _Cut(
        "svt3", "Lxy significance", "The least for a vertex", (0, 20, 0.5)
    ),
    "max_chi2": _Cut("svt3", "Vertex χ²/ndf", "The most for a vertex", (0.5, 30, 0.5)),
    "min_pt": _Cut("svt3", "Track pT [GeV]", "The least for a track", (0.5, 5, 0.1)),
    "max_d0": _Cut("svt3", "Track d0 [mm]", "The largest impact parameter", (0.1, 2, 0.1)),
    "max_chi2_increase": _Cut("svt3", "χ² increase", "The most for a track to join", (1, 40, 1.0)),
    "max_distance": _Cut("svt3", "Lxy [mm]", "The most for a vertex", (1, 60, 1.0)),
    "min_collinearity": _Cut(
        "svt3", "Collinearity", "The least cosine from flight to momentum", (0, 1, 0.01)
    ),
}


class _Found(NamedTuple):
    """The vertices of one run, as flat columns. `matches` needs truth."""

    vertices: ak.Array
    mass: Values
    distance: Values
    n_tracks: Values
    matches: VertexMatches | None


def vertexing_explorer(
    events: ak.Array, chain: LCFIPlus | D0 | None = None, *, max_events: int = 1000, **start: Any
) -> VertexingExplorer:
    """Rerun a chain's vertex finders on the first `max_events` while sliders move their cuts.

    With truth it shows efficiency, purity and mass; without, mass and distance. The `chain` gives
    the starting cuts, and is by default the one that reconstructed the events. Other keywords
    move cuts from there, by the names of their settings.
    """
    if not (isinstance(max_events, int | np.integer) and max_events > 0):
        raise FlavtagError(f"max_events must be a whole number from 1 up, not {max_events!r}")
    events = complete(events, max_events)
    return VertexingExplorer(events, starting_chain(events, chain), start)


class VertexingExplorer(Explorer):
    """Its `settings` are the chain with the chosen cuts, for `flavtag.reconstruct`."""

    def __init__(self, events: ak.Array, chain: LCFIPlus | D0, start: Mapping[str, Any]) -> None:
        self._events, self._chain = events, chain
        self._cuts = _SVT_CUTS if isinstance(chain, D0) else _LCFIPLUS_CUTS
        self._find = _svt(events, chain) if isinstance(chain, D0) else _build_up(events)
        self._has_truth = {"true_origin", "true_parent"} <= set(events.tracks.fields)
        self._weighting = Weighting()
        self._first = self._found = self._run(chain)
        if (matches := self._first.matches) is not None:
            self._weighting = Weighting(matches.decays.weight, matches.vertices.weight)
        if not self._weighting.control.value:
            self._follow("weighted")
        controls = {}
        for name, cut in self._cuts.items():
            value = getattr(getattr(chain, cut.path), name.removeprefix("primary_"))
            controls[name] = (
                slider(cut.label, value, *cut.range, tip=cut.tip)
                if cut.range
                else switch(cut.label, value, cut.tip)
            )
        self._start = {name: control.value for name, control in controls.items()}
        cells = [*controls, [button("Reset", self.reset, "undo")]]
        controls["weighted"] = self._weighting.control
        super().__init__(controls, cells + ["weighted"] * self._weighting.matters, start)

    @property
    def settings(self) -> LCFIPlus | D0:
        changes: dict[str, dict[str, Any]] = {}
        values = self._values()
        for name, cut in self._cuts.items():
            changes.setdefault(cut.path, {})[name.removeprefix("primary_")] = values[name]
        return self._chain.updated(changes)

    @property
    def vertices(self) -> ak.Array:
        """Each event's secondary vertices with the chosen cuts."""
        return self._found.vertices

    @property
    def matches(self) -> VertexMatches | None:
        """The numbers behind the picture, if the events have truth."""
        return self._found.matches

    def reset(self) -> None:
        """Go back to the chain's own cuts."""
        self.set(**self._start)

    def _run(self, chain: LCFIPlus | D0) -> _Found:
        began = time.perf_counter()
        with ignoring_flags():
            primary, vertices = self._find(chain)
        self._seconds = time.perf_counter() - began
        if self._has_truth:
            events = self._events
            if not self._weighting.control.value:
                events = flat.with_fields(events, {"weight": np.ones(len(events))})
            matches = match_vertices(events, vertices)
            found = matches.vertices
            return _Found(vertices, found.mass, found.distance, found.n_tracks, matches)
        columns = vertices.p4.mass, (vertices - primary).mag, ak.num(vertices.tracks, axis=2)
        mass, distance, n_tracks = (ak.to_numpy(ak.flatten(column)) for column in columns)
        return _Found(vertices, mass, distance, n_tracks, None)

    def _follow(self, name: str) -> None:
        if name == "weighted":
            self._first = self._run(self._chain)

    def _code(self) -> str:
        return f"{chain_code(self.settings)}  # the finders took {1e3 * self._seconds:.0f} ms"

    def _draw(self) -> Picture:
        is_moved = self.settings != self._chain
        self._found = now = self._run(self.settings) if is_moved else self._first
        first, n_events, picture = self._first, len(self._events), Picture(450)
        finder = "D0's SVT3" if isinstance(self._chain, D0) else "LCFIPlus's build-up finder"
        note = f"{n_events:,} events{self._weighting.note()}"
        picture.heading(f"Secondary vertices from {finder}", note)
        draw_tiles(picture, 38, _tiles(now, first, n_events))
        at_start = [_AT_START] * is_moved
        _draw_masses(picture, now, first, at_start)
        if now.matches and first.matches and len(now.matches.decays.kind):
            _draw_efficiencies(picture, now.matches, first.matches, at_start)
        else:
            _draw_distances(picture, now, first, at_start)
        return picture


def _build_up(events: ak.Array) -> Callable[[Any], tuple[ak.Array, ak.Array]]:
    tracks = pack_tracks(events.tracks)
    primaries: dict[Any, ak.Array] = {}  # the latest only

    def find(chain: LCFIPlus) -> tuple[ak.Array, ak.Array]:
        if chain.primary not in primaries:
            primaries.clear()
            primaries[chain.primary] = find_primary(tracks, events.beamspot, chain.primary)
        found = find_secondary(tracks, primaries[chain.primary], chain.secondary)
        return found.primary, found.vertices

    return find


def _svt(events: ak.Array, chain: D0) -> Callable[[Any], tuple[ak.Array, ak.Array]]:
    # Jets that the events already have may be the user's own.
    is_done = "jets" in events.fields and "svt1" in events.jets.fields
    is_done = is_done and chain == starting_chain(events, None)
    with ignoring_flags():
        reco = events if is_done else reconstruct(events, chain)

    def find(chain: D0) -> tuple[ak.Array, ak.Array]:
        found = find_jet_vertices(reco.tracks, reco.primary, reco.jets, chain.svt3)
        return reco.primary, ak.flatten(found[found.lxy > 0], axis=2)

    return find


def _tiles(now: _Found, first: _Found, n_events: int) -> list[Tile]:
    def count(label: str, value: float, before: float) -> Tile:
        shown = f"{value:.2f}" if np.isfinite(value) else NONE
        note = f"{before:.2f} at the start" if np.isfinite(before) else ""
        return Tile(label, shown, f"{len(now.mass):,} vertices" if now is first else note)

    def share(label: str, rates: list[Rate], color: str) -> Tile:
        rate, before = rates
        change = 100 * (rate.rate - before.rate)
        note = signed(f"{change:+.1f} points from the start") if np.isfinite(change) else ""
        return Tile(label, percent(rate), "with the starting cuts" if now is first else note, color)

    tiles = [count("Vertices per event", len(now.mass) / n_events, len(first.mass) / n_events)]
    if now.matches is None or first.matches is None:
        for label, name in (("Tracks per vertex", "n_tracks"), ("Mean mass [GeV]", "mass")):
            columns = getattr(now, name), getattr(first, name)
            tiles.append(count(label, *(c.mean() if len(c) else np.nan for c in columns)))
        return tiles
    both = now.matches, first.matches
    efficiencies = [
        share(f"{_KINDS[kind]}s found", [m.efficiency(kind) for m in both], ORIGIN_COLORS[kind])
        for kind in ("bottom", "charm")
        if np.isfinite(now.matches.efficiency(kind).rate)
    ]
    return [*efficiencies, share("Purity (b or c)", [m.purity() for m in both], INK), *tiles]


def _mass_layers(found: _Found) -> dict[Key, Values]:
    if found.matches is None:
        counts = np.histogram(found.mass.clip(0, _MASS_EDGES[-1]), _MASS_EDGES)[0]
        return {Key("all vertices", PALETTE[2], "band"): counts}
    by_kind = found.matches.mass_counts(_MASS_EDGES)
    return {Key(name, ORIGIN_COLORS[kind], "band"): by_kind[kind] for kind, name in _KINDS.items()}


def _count_axes(picture: Picture, frame: Any, x: Scale, label: str, *totals: Values) -> Axes:
    """The scale stays as at the start while it can, so that the eye sees the counts change."""
    now, before = (float(total.max()) for total in totals)
    return picture.axes(frame, x, Scale(label, 0, max(1.3 * before, 1.05 * now) or 1))


def _draw_masses(picture: Picture, now: _Found, first: _Found, at_start: list[Key]) -> None:
    layers = _mass_layers(now)
    total, before = (np.sum([*each.values()], axis=0) for each in (layers, _mass_layers(first)))
    x, label = Scale("Vertex mass [GeV]", 0, _MASS_EDGES[-1]), f"Vertices / {_MASS_EDGES[1]:g} GeV"
    axes = _count_axes(picture, _FRAMES[0], x, label, total, before)
    axes.stack(_MASS_EDGES, [(counts, key.color) for key, counts in layers.items()])
    if at_start:
        axes.histogram(_MASS_EDGES, before, INK, **_THIN_DASHES)
    axes.legend(axes.width - 128, 26, [*reversed(layers), *at_start])


def _draw_distances(picture: Picture, now: _Found, first: _Found, at_start: list[Key]) -> None:
    edges = np.geomspace(0.03, 300, 33)
    counts, before = (np.histogram(found.distance, edges)[0] for found in (now, first))
    x = Scale("Distance from the collision [mm]", edges[0], edges[-1], log=True)
    axes = _count_axes(picture, _FRAMES[1], x, "Vertices / bin", counts, before)
    axes.stack(edges, [(counts, PALETTE[2])])
    if at_start:
        axes.histogram(edges, before, INK, **_THIN_DASHES)
    axes.legend(axes.width - 128, 26, at_start)


def _draw_efficiencies(
    picture: Picture, now: VertexMatches, first: VertexMatches, at_start: list[Key]
) -> None:
    edges, keys = _DISTANCE_EDGES, []
    x = Scale("True decay length [mm]", edges[0], edges[-1], log=True)
    axes = picture.axes(_FRAMES[1], x, Scale("Efficiency", 0, 1.19))
    centres = np.sqrt(edges[1:] * edges[:-1])
    for kind in ("bottom", "charm"):
        color, rates = ORIGIN_COLORS[kind], now.efficiency_by("distance", edges, kind)
        filled = np.isfinite(rates.rate)
        if not filled.any():
            continue
        keys.append(Key(_KINDS[kind][0], color, "circle"))
        axes.band(centres[filled], rates.low[filled], rates.high[filled], color)
        axes.line(centres, rates.rate, color)
        axes.measurements(centres, rates.rate, 0.0, color, 3)
        if at_start:
            before = first.efficiency_by("distance", edges, kind).rate
            axes.line(centres, before, color, **_THIN_DASHES)
    axes.legend(12, 26, keys + at_start, axes.width)
