"""An event seen along the beam and from the side."""

from typing import Any, NamedTuple

import numpy as np

from flavtag.records import flat
from flavtag.records.particles import momentum_rows
from flavtag.widgets.paths import trace
from flavtag.widgets.scene import Outline, Scene, Vertex
from flavtag.widgets.svg import INK, Key, Picture, Scale, Values, palette, sub, text_width

SIDE = 368  # pixels
TOP = 40
_SCORE = "P" + sub("b")
_CROWDED = 60  # tracks
_MAX_TIPS = 300  # with more tracks, each colour is one path with no tooltip
_MIN_DEPOSIT, _DEPOSIT_COLOR = 0.5, "#5b8fb9"  # GeV
# Closer together near the start, where r turns.
_ALONG = np.linspace(0.0, 1.0, 20) ** 1.5


class Camera(NamedTuple):
    """What is shown, and how."""

    center: Values
    width: float  # mm
    color: str
    sigmas: float
    extend: bool
    min_pt: float  # GeV, of the tracks that are in no decay


def draw_views(picture: Picture, scene: Scene, outline: Outline, camera: Camera) -> list[Key]:
    """Draw both views, and return the keys to what is in them."""
    is_decay = np.array([v.kind not in ("primary", "pileup") for v in scene.vertices] + [False])
    is_wanted = is_decay[scene.vertex_of] | (scene.tracks["pt"] >= camera.min_pt)
    usable = np.flatnonzero(scene.tracks["usable"] & is_wanted)
    tracks, starts = scene.tracks[usable], scene.starts[usable]
    lengths = _lengths(tracks, starts, scene.origin, outline, camera)
    paths = trace(tracks, starts + scene.origin, np.outer(lengths, _ALONG)) - scene.origin
    # A decay's tracks stay on its side of the beam, so that they meet there.
    flown = np.hypot(starts[:, 0], starts[:, 1])
    from_decay = is_decay[scene.vertex_of[usable]]
    headings = np.where(from_decay[:, np.newaxis], starts, _momenta(tracks))
    keys, key_of = scene.coloring(camera.color)
    key_of = key_of[usable] % len(keys)
    tips = _track_tips(scene, usable) if len(usable) <= _MAX_TIPS else None
    extras: list[Key] = []

    for view in (_View(picture, scene, camera, False), _View(picture, scene, camera, True)):
        extras = view.detector(outline)
        if camera.extend and not view.from_side:
            back = np.outer(-1.25 * flown[from_decay], _ALONG[::3])
            tails = trace(tracks[from_decay], starts[from_decay] + scene.origin, back)
            for tail, key in zip(tails - scene.origin, key_of[from_decay], strict=True):
                faint = {"stroke_width": 1, "stroke_dasharray": "1.5 3", "opacity": 0.9}
                view.axes.line(*view.project(tail), keys[key].color, **faint)
        view.tracks(view.project(paths, headings[:, np.newaxis]), keys, key_of, tips)
        view.jets()
        view.vertices()

    shown = list(dict.fromkeys(keys[k] for k in np.unique(key_of)))
    if scene.jets:
        label = f"jet axis, with {_SCORE}" if "prob_b" in scene.jets[0] else "jet axis"
        extras.append(Key(label, "#9999994d", "band"))
    if camera.color == "truth" and scene.true_decays():
        extras.append(Key("true decay", INK, "cross"))
    if scene.of_kind("pseudo"):
        extras.append(Key("one-track vertex", INK, "diamond"))
    return shown + extras


def _momenta(rows: Values) -> Values:
    return np.stack([rows["px"], rows["py"], rows["pz"]], axis=-1)


def _lengths(
    tracks: Values, starts: Values, origin: Values, outline: Outline, camera: Camera
) -> Values:
    """The arcs to draw: out of the view or of the tracker, and at most half a turn."""
    diameter = 2 * abs(tracks["radius"])
    to_barrel = diameter * np.arcsin((outline.radius / diameter).clip(max=1))
    x, y, z = (starts + origin).T
    slopes = tracks["tan_lambda"]
    to_end = (outline.half_length - np.sign(slopes) * z) / abs(slopes).clip(min=1e-9)
    left = np.minimum(to_barrel - np.hypot(x, y), to_end).clip(min=0)
    in_view = np.linalg.norm(starts - camera.center, axis=1) + 1.2 * camera.width
    return np.minimum(left, in_view)


def _track_tips(scene: Scene, usable: Values) -> list[str]:
    leptons = np.select(
        [scene.tracks["is_muon"], scene.tracks["is_electron"]], ["Muon", "Electron"], "Track"
    )
    names = [vertex.name for vertex in scene.vertices] + ["no vertex"]
    return [
        f"{leptons[t]} {t}: pT {scene.tracks['pt'][t]:.2f} GeV, "
        f"charge {scene.tracks['charge'][t]:+d}, {names[scene.vertex_of[t]]}, "
        + (f"jet {scene.jet_of[t] + 1}" if scene.jet_of[t] >= 0 else "no jet")
        for t in usable
    ]


def _beside_exit(x: float, y: float, half_width: float) -> list[tuple[float, ...]]:
    """Places for a jet's label along the frame, clear of the tracks that leave with its axis."""
    to_middle = np.where(np.array([x, y]) < SIDE / 2, 1, -1)
    if min(y, SIDE - y) < 45:
        first = x + to_middle[0] * (half_width + 20), y
    else:
        first = x, y - to_middle[1] * 42
    x, y = np.clip(first, (half_width, 18), (SIDE - half_width, SIDE - 18))
    return [(x, y + to_middle[1] * 21 * k) for k in range(6)]


def _along_axis(start: Values, end: Any, half_width: float) -> list[tuple[float, ...]]:
    inwards = (start - end) / max(np.hypot(*(start - end)), 1.0)
    places = end + np.outer(np.arange(16, 130, 8), inwards)
    return list(map(tuple, places.clip((half_width, 16), (SIDE - half_width, SIDE - 16))))


class _View:
    """One panel. From the side, r is positive in the leading jet's half of the azimuth."""

    def __init__(self, picture: Picture, scene: Scene, camera: Camera, from_side: bool) -> None:
        self.scene, self.camera, self.from_side = scene, camera, from_side
        self.up = _momenta(scene.axes)[0, :2] if len(scene.axes) else np.array([0.0, 1.0])
        self.unit, name = (
            (1e3, "µm") if camera.width < 1 else (1.0, "mm") if camera.width < 1e3 else (1e-3, "m")
        )
        self.half = self.unit * camera.width / 2
        self.middle = np.array(self.project(camera.center))
        labels = ("z", "signed r") if from_side else ("x", "y")
        origin = " from the primary vertex" if scene.is_located else ""
        x, y = (
            Scale(f"{label}{origin} [{name}]", middle - self.half, middle + self.half)
            for label, middle in zip(labels, self.middle, strict=True)
        )
        self.axes = picture.axes((518 if from_side else 68, TOP, SIDE, SIDE), x, y)
        self.labelled: list[tuple[float, float, float]] = []

    def project(self, points: Values, headings: Values | None = None) -> tuple[Values, Values]:
        x, y, z = self.unit * np.moveaxis(points, -1, 0)
        if not self.from_side:
            return x, y
        side = (points if headings is None else headings)[..., :2] @ self.up
        return z, np.where(side < 0, -1, 1) * np.hypot(x, y)

    def detector(self, outline: Outline) -> list[Key]:
        """The tracker's layers, and outside it the neutrals, as bars that grow with energy."""
        x, y, z = -self.unit * self.scene.origin
        end, turn = self.unit * outline.half_length, np.linspace(0, 2 * np.pi, 73)
        radii = self.unit * np.array(outline.layers)
        radii = radii[(radii > self.half / 40) & (radii < abs(self.middle).sum() + 2 * self.half)]
        faint = {"stroke_width": 1, "opacity": 0.13}
        if self.from_side:
            both = np.append(radii, -radii)
            self.axes.segments((z - end, both), (z + end, both), INK, **faint)
        else:
            rings = x + np.outer(radii, np.cos(turn)), y + np.outer(radii, np.sin(turn))
            self.axes.line(*rings, INK, **faint)
        if self.camera.width < 2 * outline.radius:
            return []
        name = "towers" if "towers" in self.scene.event else "neutrals"
        deposits = momentum_rows(flat.Collection(self.scene.event[name], name))
        pt = np.hypot(deposits["px"], deposits["py"])
        energy = pt if self.scene.is_hadronic else deposits["energy"]
        deposits, pt, energy = (each[energy > _MIN_DEPOSIT] for each in (deposits, pt, energy))
        to_end = (outline.half_length - np.sign(deposits["pz"]) * self.scene.origin[2]).clip(1)
        reach = np.stack([pt / outline.radius, abs(deposits["pz"]) / to_end], axis=1) / 1.03
        inner = _momenta(deposits) / reach.max(axis=1, keepdims=True).clip(min=1e-12)
        growth = 0.08 * outline.radius * np.sqrt(energy) / np.linalg.norm(inner, axis=1).clip(1)
        # Along the beam, those in the end caps would lie over the tracks.
        shown = self.from_side | (reach[:, 0] >= reach[:, 1])
        outer = inner * (1 + growth[:, np.newaxis])
        start, stop = self.project(inner[shown]), self.project(outer[shown])
        self.axes.segments(start, stop, _DEPOSIT_COLOR, stroke_width=4, opacity=0.75)
        return [Key(name, _DEPOSIT_COLOR, "band")]

    def tracks(
        self, paths: tuple[Values, Values], keys: list[Key], key_of: Values, tips: list[str] | None
    ) -> None:
        x, y = paths
        # The commonest first, so that a decay's few tracks lie on top.
        for number in np.argsort(-np.bincount(key_of, minlength=len(keys))):
            key, chosen = keys[number], np.flatnonzero(key_of == number)
            is_plain = key.shape == "dashes" or key.label in ("primary", "prompt", "pile-up")
            style = {
                "stroke_width": 1.0 if is_plain else 1.6,
                "opacity": 0.9 if not is_plain else 0.8 if len(key_of) < _CROWDED else 0.45,
                "stroke_dasharray": "5 3" if key.shape == "dashes" else "none",
            }
            if tips is None:
                self.axes.line(x[chosen], y[chosen], key.color, **style)
                continue
            for t in chosen:
                self.axes.line(x[t], y[t], key.color, class_="track", tip=tips[t], **style)

    def jets(self) -> None:
        for number, (axis, jet) in enumerate(
            zip(_momenta(self.scene.axes), self.scene.jets, strict=True)
        ):
            direction = np.array(self.project(axis))
            # The multiples of the direction at which the axis enters and leaves the view.
            with np.errstate(all="ignore"):
                crossings = (self.middle + np.array([[-self.half], [self.half]])) / direction
            enters, leaves = crossings.min(axis=0).max(), crossings.max(axis=0).min()
            if not max(enters, 0) < leaves < np.inf:
                continue
            color = palette(number) if self.camera.color == "jet" else INK
            x, y = leaves * direction
            self.axes.line([0, 1.1 * x], [0, 1.1 * y], color, stroke_width=7, opacity=0.14)
            # Among many jets, only a short label on the axis itself is clearly one jet's.
            is_crowded = len(self.scene.jets) > 2
            text = f"j{number + 1}" if is_crowded else f"jet {number + 1}"
            if "prob_b" in jet:
                text += f": {'' if is_crowded else _SCORE + ' '}{jet['prob_b']:.2f}"
            end, margin = (self.axes.across(x), self.axes.down(y)), text_width(text) / 2 + 10
            places = _beside_exit(*end, margin)
            if is_crowded:
                places = _along_axis(
                    np.array([self.axes.across(0), self.axes.down(0)]), end, margin
                )
            self.axes.tag(*self._free_place(places, text), text, color)

    def vertices(self) -> None:
        for vertex in reversed(self.scene.vertices):
            x, y = self.project(vertex.position)
            if max(abs(self.middle - (x, y))) > 3 * self.half:
                continue
            plain = self.camera.color != "vertex" and vertex.kind != "pileup"
            color = INK if plain else vertex.color
            self.axes.ellipse(float(x), float(y), self._error(vertex), color)
            tip = f"{vertex.name}: tracks {', '.join(map(str, vertex.fields['tracks']))}"
            size = 2 if vertex.shape == "circle" else 3
            self.axes.point(float(x), float(y), color, vertex.shape, size, tip=tip)
            if vertex.kind != "pileup":
                self._name(vertex, self.axes.across(x), self.axes.down(y))
        if self.camera.color == "truth":
            for position, color in self.scene.true_decays():
                x, y = self.project(position)
                self.axes.point(float(x), float(y), color, "cross", 4.5, stroke_width=2.2)

    def _error(self, vertex: Vertex) -> Values:
        """The covariance in this view, scaled to the chosen number of standard deviations."""
        to_view = np.eye(3)[:2]
        if self.from_side:
            outwards = vertex.position[:2] if vertex.position[:2].any() else self.up
            angle = np.arctan2(outwards[1], outwards[0]) + np.pi * (outwards @ self.up < 0)
            to_view = np.array([[0, 0, 1], [np.cos(angle), np.sin(angle), 0]])
        return (self.unit * self.camera.sigmas) ** 2 * to_view @ vertex.cov @ to_view.T

    def _name(self, vertex: Vertex, x: float, y: float) -> None:
        """Write a vertex's name beside its line of flight, unless it is lost in the primary."""
        flight = np.array([x - self.axes.across(0), y - self.axes.down(0)])
        if vertex.kind == "primary" or np.hypot(*flight) < 6:
            return
        aside = np.array([-flight[1], flight[0]]) / np.hypot(*flight)
        places = [tuple((x, y) + k * aside) for k in (19, -19, 38, -38)]
        x, y = self._free_place(places, vertex.name)
        self.axes.text(x, y + 4, vertex.name, "middle", font_weight=600, font_size=12)

    def _free_place(self, places: list[tuple[float, ...]], text: str) -> tuple[float, float]:
        """The first of the places that no earlier label covers."""
        half = text_width(text) / 2 + 4
        for x, y in places:
            if all(abs(x - u) > half + w or abs(y - v) > 17 for u, v, w in self.labelled):
                break
        self.labelled.append((x, y, half))
        return x, y
