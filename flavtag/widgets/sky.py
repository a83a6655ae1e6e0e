"""An event's particles on a map of directions, for the clustering explorers."""

from typing import Any

import numpy as np

from flavtag.plot.style import COLORS
from flavtag.records import flat
from flavtag.records.particles import CARTESIAN, eta_phi, momentum_rows
from flavtag.truth import BOTTOM, heaviest_quark
from flavtag.widgets.scene import Scene
from flavtag.widgets.svg import INK, Key, Picture, Scale, Values

_TURN = 2 * np.pi


def four_momenta(*tables: Values) -> Values:
    """One (n, 4) array from tables with px, py, pz and energy."""
    return np.concatenate([np.stack([rows[k] for k in CARTESIAN], axis=1) for rows in tables])


class SkyMap:
    """The polar angle against the azimuth, or at a hadron collider the azimuth against eta.

    The azimuth starts where there is the least energy, so that the edge cuts no jet.
    """

    def __init__(self, picture: Picture, frame: Any, particles: Values, is_hadronic: bool) -> None:
        self._is_hadronic = is_hadronic
        particles = particles[np.isfinite(particles).all(axis=1)]
        edges = np.linspace(-_TURN, 0, 24, endpoint=False) + np.pi / 2
        nearness = np.exp(6 * np.cos(edges[:, np.newaxis] - self._angles(particles)[0]))
        self._edge = edges[np.argmin(nearness @ self._hardness(particles))]
        phi = Scale("φ [rad]", self._edge, self._edge + _TURN)
        if is_hadronic:
            reach = np.pi * frame[2] / frame[3]  # so that cones are round
            self.axes = picture.axes(frame, Scale("η", -reach, reach), phi)
        else:
            self.axes = picture.axes(frame, phi, Scale("θ [rad]", 0, np.pi))
        self._scale = 13 / np.sqrt(self._hardness(particles).max(initial=1.0))

    def _angles(self, momenta: Values) -> tuple[Values, Values]:
        eta, phi = eta_phi(dict(zip(CARTESIAN, momenta.T, strict=False)))  # type: ignore[arg-type]
        return phi, eta if self._is_hadronic else np.pi / 2 - np.arctan(np.sinh(eta))

    def _hardness(self, momenta: Values) -> Values:
        return np.hypot(momenta[:, 0], momenta[:, 1]) if self._is_hadronic else momenta[:, 3]

    def place(self, directions: Values) -> tuple[Values, Values]:
        phi, other = self._angles(directions)
        phi = self._edge + (phi - self._edge) % _TURN
        return (other, phi) if self._is_hadronic else (phi, other)

    def particles(self, momenta: Values, color: str, **style: Any) -> None:
        """Discs whose area grows with the energy, or with pT."""
        sizes = np.maximum(self._scale * np.sqrt(self._hardness(momenta)), 1.3)
        style = {"fill_opacity": 0.55, "stroke_width": 0.8} | style
        self.axes.points(*self.place(momenta), sizes, color, **style)

    def links(self, starts: Values, ends: Values, color: str, **style: Any) -> None:
        """Lines between directions, each the short way round. Only with the azimuth across."""
        (x0, y0), (x1, y1) = self.place(starts), self.place(ends)
        turns = np.nan_to_num(np.round((x1 - x0) / _TURN)) * _TURN
        self.axes.segments((x0, y0), (x1 - turns, y1), color, **style)
        cut = turns != 0
        self.axes.segments(((x0 + turns)[cut], y0[cut]), (x1[cut], y1[cut]), color, **style)

    def landmarks(self, scene: Scene) -> list[Key]:
        """The directions of the vertices and of the true b hadrons."""
        flights = [vertex.position for vertex in scene.of_kind("secondary")]
        marks = {Key("vertex", INK, "diamond"): np.reshape(flights, (-1, 3))}
        if "true_hadrons" in scene.event:
            hadrons = flat.Collection(scene.event["true_hadrons"], "true hadrons")
            is_b = heaviest_quark(hadrons.optional("pdg", np.int64, 0)) == BOTTOM
            key = Key("true b hadron", COLORS["b"], "cross")
            marks[key] = four_momenta(momentum_rows(hadrons))[is_b]
        for key, directions in reversed(marks.items()):
            size, width = (7, 2.5) if key.shape == "cross" else (3, 1)
            for x, y in zip(*self.place(directions), strict=True):
                self.axes.point(x, y, key.color, key.shape, size, stroke_width=width)
        return [key for key, directions in marks.items() if len(directions)]
