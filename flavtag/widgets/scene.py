"""One reconstructed event, unpacked for drawing."""

from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from flavtag import truth
from flavtag.plot.style import ORIGIN_COLORS
from flavtag.records import flat
from flavtag.records.particles import momentum_rows
from flavtag.records.status import VertexStatus
from flavtag.records.tracks import track_rows
from flavtag.tagging.inputs import chain_of
from flavtag.widgets.inputs import detector_of
from flavtag.widgets.svg import GREY, INK, Key, Values, palette, sub

_FAINT = "#a0a0a0"
_V0_COLOR, _PILEUP_COLOR = "#7d9bb0", "#c2a878"
_V0_NAMES = {310: "K" + sub("S"), 3122: "Λ", 22: "\N{GREEK SMALL LETTER GAMMA}"}
_ORIGINS = {
    truth.FROM_PRIMARY: Key("prompt", GREY),
    truth.FROM_BOTTOM: Key("from b hadron", ORIGIN_COLORS["bottom"]),
    truth.FROM_CHARM: Key("from c hadron", ORIGIN_COLORS["charm"]),
    truth.FROM_OTHER: Key("other decay", ORIGIN_COLORS["other"]),
    truth.FROM_PILEUP: Key("pile-up", _PILEUP_COLOR),
}
_UPPER = [[0, 1, 3], [1, 2, 4], [3, 4, 5]]
_JET_FIELDS = ("tracks", "vertices", "taggable", "true_flavor", "prob_b", "prob_c", "prob_light")


class Vertex(NamedTuple):
    """A vertex with its look. `position` is from the primary vertex."""

    name: str
    kind: str  # primary, secondary, pseudo, v0 or pileup
    color: str
    position: Values
    cov: Values
    fields: dict[str, Any]
    jet: int = -1

    @property
    def shape(self) -> str:
        return {"pseudo": "diamond", "v0": "square"}.get(self.kind, "circle")


class Outline(NamedTuple):
    """The tracker's size in mm, and the radii of its layers where they are known."""

    radius: float = 1800.0
    half_length: float = 2200.0
    layers: tuple[float, ...] = ()


def outline_of(events: ak.Array) -> Outline:
    detector = detector_of(events)
    if detector is None:
        return Outline()
    radii = tuple(layer.radius for layer in detector.layers)
    return Outline(radii[-1], detector.half_length, radii)


class Scene:
    """Positions are from the primary vertex, or from the origin in an event without one."""

    def __init__(self, events: ak.Array, index: int) -> None:
        self.event = event = flat.Columns(flat.layout_of(events)[index : index + 1], "events")
        self.columns = flat.Collection(event["tracks"], "tracks")
        self.tracks = track_rows(self.columns)
        jets = flat.Collection(event["jets"], "jets")
        self.is_hadronic = chain_of(jets) == "d0"
        self.axes = momentum_rows(jets)
        known = {name: jets[name].to_list() for name in _JET_FIELDS if name in jets}
        self.jets = [{name: known[name][j] for name in known} for j in range(len(jets))]

        primary = self.value("primary")
        self.is_located = primary is not None and primary["status"] <= VertexStatus.BEAMSPOT
        self.origin = _position(primary) if self.is_located else np.zeros(3)
        self.vertices: list[Vertex] = []
        if self.is_located:
            self._add("PV", "primary", INK, primary)
        self._add_secondaries()
        for number, v0 in enumerate(self.value("v0s") or []):
            name = f"{_V0_NAMES.get(v0['species'], 'V0')} {number + 1}"
            self._add(name, "v0", _V0_COLOR, v0)
        for collision in self.value("pileup") or []:
            self._add("pile-up", "pileup", _PILEUP_COLOR, collision)

        # Each track's vertex and jet, or -1. A decay claims a track before a collision does.
        self.vertex_of, self.jet_of = np.full((2, len(self.tracks)), -1)
        for number in np.argsort([v.kind in ("secondary", "pseudo") for v in self.vertices]):
            self.vertex_of[self.vertices[number].fields["tracks"]] = number
        for number, jet in enumerate(self.jets):
            self.jet_of[jet["tracks"]] = number
        self.starts = np.array([*(v.position for v in self.vertices), np.zeros(3)])[self.vertex_of]

    def value(self, name: str) -> Any:
        """A field of the event as plain Python, or None."""
        return self.event[name].to_list()[0] if name in self.event else None

    def of_kind(self, *kinds: str) -> list[Vertex]:
        return [vertex for vertex in self.vertices if vertex.kind in kinds]

    def coloring(self, by: str) -> tuple[list[Key], Values]:
        """The keys of a legend, and each track's place among them. The last is for the rest."""
        if by == "jet":
            keys = [Key(f"jet {j + 1}", palette(j)) for j in range(len(self.jets))]
            return [*keys, Key("in no jet", _FAINT, "dashes")], self.jet_of
        if by == "truth":
            keys = [*_ORIGINS.values(), Key("no true particle", _FAINT, "dashes")]
            return keys, self.columns.optional("true_origin", np.int64, truth.NO_LINK)
        looks = {
            "primary": Key("primary", GREY),
            "v0": Key("V0", _V0_COLOR),
            "pileup": Key("pile-up", _PILEUP_COLOR),
        }
        keys = [looks.get(v.kind, Key(v.name, v.color)) for v in self.vertices]
        return [*keys, Key("in no vertex", _FAINT, "dashes")], self.vertex_of

    def true_decays(self) -> list[tuple[Values, str]]:
        """Where the b and c hadrons that left tracks decayed, with their colours."""
        if "true_x" not in self.columns:
            return []
        origins = self.columns.optional("true_origin", np.int64, truth.NO_LINK)
        points = np.stack([self.columns.floats(f"true_{axis}") for axis in "xyz"], axis=1)
        return [
            (point - self.origin, _ORIGINS[origin].color)
            for origin in (truth.FROM_BOTTOM, truth.FROM_CHARM)
            for point in np.unique(points[origins == origin], axis=0)
        ]

    def _add_secondaries(self) -> None:
        """The jets' vertices, then those of the finder's that no jet has taken a track of."""
        found = [(v, j) for j, jet in enumerate(self.jets) for v in jet["vertices"]]
        taken = {track for vertex, _ in found for track in vertex["tracks"]}
        found += [(v, -1) for v in self.value("vertices") or [] if taken.isdisjoint(v["tracks"])]
        for number, (vertex, jet) in enumerate(found):
            kind = "pseudo" if len(vertex["tracks"]) == 1 else "secondary"
            self._add(f"V{number + 1}", kind, palette(number), vertex, jet)

    def _add(self, name: str, kind: str, color: str, fields: dict[str, Any], jet: int = -1) -> None:
        position, cov = _position(fields) - self.origin, np.array(fields["cov"])[_UPPER]
        self.vertices.append(Vertex(name, kind, color, position, cov, fields, jet))


def _position(vertex: dict[str, Any]) -> Values:
    return np.array([vertex[axis] for axis in "xyz"])
