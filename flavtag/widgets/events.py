"""The event display."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.records.status import count_flags
from flavtag.widgets.base import Explorer
from flavtag.widgets.controls import arrows, choice, index_box, slider, steps, switch
from flavtag.widgets.scene import Scene, outline_of
from flavtag.widgets.selections import EVERY_EVENT, selections_for
from flavtag.widgets.svg import SIGMA, WIDTH, Picture
from flavtag.widgets.tables import draw_tables
from flavtag.widgets.views import SIDE, TOP, Camera, draw_views

# Of the view, in mm.
_WIDTHS = [round(k * 10.0**power, 2) for power in range(-1, 4) for k in (1, 1.5, 2, 3, 4, 5, 7)]
_FURTHEST_FITTED = 40.0  # mm: vertices beyond it are not of heavy flavour


def event_display(
    events: ak.Array, selections: Mapping[str, Any] | None = None, **start: Any
) -> EventDisplay:
    """Show reconstructed or tagged events of either chain, one at a time.

    `selections` adds named masks, of events or of their jets, to those that the display can step
    through. Other keywords set the controls: `selection`, `cut`, `event`, `color`, `center`,
    `width` (mm), `auto_zoom`, `sigmas`, `extend` and `min_pt`.
    """
    return EventDisplay(events, selections or {}, start)


class EventDisplay(Explorer):
    """Its `settings` are the keywords with which `event_display` gives the same picture."""

    def __init__(
        self, events: ak.Array, selections: Mapping[str, Any], start: Mapping[str, Any]
    ) -> None:
        self._selections = selections_for(events, selections)
        if not len(events):
            raise FlavtagError("there are no events to show")
        self._passing = lru_cache(1)(lambda name, cut: np.flatnonzero(self._selections[name](cut)))
        self._events, self._outline = events, outline_of(events)
        self._scene = Scene(events, 0)
        colors = ["vertex", "jet"] + ["truth"] * ("true_origin" in self._scene.columns)
        controls = {
            "cut": slider("b-tag cut", 0.8, 0.0, 1.0, 0.01, "The selection's cut on prob_b"),
            "selection": choice("Step through", list(self._selections)),
            "event": index_box("Event", len(events)),
            "color": choice("Colour by", colors),
            "center": choice("Centre on", self._centers()),
            "width": steps("Field of view", 10.0, {_length(w): w for w in _WIDTHS}),
            "auto_zoom": switch("Zoom to the vertices", True),
            "sigmas": steps("Error ellipses", 3, {f"{n} {SIGMA}": n for n in (1, 2, 3, 5, 10)}),
            "extend": switch("Extend tracks back", False, "Shows the impact parameters, in xy"),
            "min_pt": slider("Track pT [GeV]", 0.0, 0.0, 5.0, 0.1, "Hides softer prompt tracks"),
        }
        controls["cut"].disabled = "b-tagged jet" not in self._selections
        controls["min_pt"].value = 0.5 * self._scene.is_hadronic
        cells = [
            "event",
            "selection",
            arrows("event", self.previous, self.next),
            "width",
            "center",
            "auto_zoom",
        ]
        super().__init__(controls, [*cells, "sigmas", "color", "extend", "min_pt", "cut"], start)

    @property
    def event(self) -> ak.Array:
        """The event on show, as an array of one."""
        index = self.controls["event"].value
        return self._events[index : index + 1]

    @property
    def selected(self) -> Any:
        """The indices of the events that pass the selection."""
        values = self._values()
        return self._passing(values["selection"], values["cut"])

    def next(self) -> None:
        """Go to the next event that passes the selection, and from the last to the first."""
        self._go_to(np.searchsorted(self.selected, self.controls["event"].value, "right"))

    def previous(self) -> None:
        """Show the selected event before this one."""
        self._go_to(np.searchsorted(self.selected, self.controls["event"].value) - 1)

    def _go_to(self, place: Any) -> None:
        selected = self.selected
        if len(selected):
            self.controls["event"].value = int(selected[place % len(selected)])

    def _centers(self) -> list[str]:
        return ["PV", *(v.name for v in self._scene.of_kind("secondary", "pseudo", "v0"))]

    def _follow(self, name: str) -> None:
        controls = self.controls
        if name == "selection":
            self._go_to(np.searchsorted(self.selected, controls["event"].value))
        if name in ("selection", "event"):
            self._scene = Scene(self._events, controls["event"].value)
            controls["center"].options = self._centers()
            controls["center"].value = "PV"
        if name == "width":
            controls["auto_zoom"].value = False

    def _camera(self) -> Camera:
        values, scene = self._values(), self._scene
        chosen = [v for v in scene.vertices if v.name == values["center"] and v.kind != "primary"]
        center = chosen[0].position if chosen else np.zeros(3)
        if values["auto_zoom"]:
            if chosen:
                needed = 4 * values["sigmas"] * np.sqrt(abs(np.trace(chosen[0].cov))) or 1.0
            else:
                points = [v.position for v in scene.of_kind("secondary", "pseudo")]
                reach = [max(np.hypot(x, y), abs(z)) for x, y, z in points]
                needed = 2.5 * max([0.6, *(r for r in reach if r < _FURTHEST_FITTED)])
            width = next((w for w in _WIDTHS if w >= needed), _WIDTHS[-1])
            self.controls["width"].value = values["width"] = width
        return Camera(center, *(values[name] for name in Camera._fields[1:]))

    def _draw(self) -> Picture:
        scene, camera, picture = self._scene, self._camera(), Picture(0)
        title = f"Event {self.controls['event'].value}"
        flags = count_flags(scene.event.optional("status", np.int64, 0))
        picture.heading(f"{title} ({', '.join(flags)})" if flags else title, self._note())
        keys = draw_views(picture, scene, self._outline, camera)
        bottom = picture.legend(68, TOP + SIDE + 60, keys, WIDTH - 200)
        ellipses = f"ellipses at {camera.sigmas} {SIGMA}"
        picture.text(WIDTH - 14, TOP + SIDE + 60, ellipses, "end", opacity=0.7)
        picture.height = draw_tables(picture, bottom + 30, scene, camera.color)
        return picture

    def _note(self) -> str:
        values, selected = self._values(), self.selected
        numbers = {name: self._scene.value(name) for name in ("run", "event")}
        note = ", ".join(f"{name} {n}" for name, n in numbers.items() if n is not None)
        if values["selection"] == EVERY_EVENT:
            return note
        place = np.flatnonzero(selected == values["event"])
        count = f"{place[0] + 1} of {len(selected)}" if len(place) else f"{len(selected)} events"
        if len(selected) and not len(place):
            count += ", but not this one"
        return f"{values['selection']}: {count}  ·  {note}"


def _length(mm: float) -> str:
    return f"{1e3 * mm:g} µm" if mm < 1 else f"{mm:g} mm" if mm < 1e3 else f"{mm / 1e3:g} m"
