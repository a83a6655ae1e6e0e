"""The clustering explorer for the D0 chain's cone jets."""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np

from flavtag.chains import D0, reconstruct
from flavtag.chains.d0 import cone_inputs
from flavtag.jets.cone import cone_jets
from flavtag.jets.particles import select_particles
from flavtag.records import flat
from flavtag.records.vertices import pack_vertices
from flavtag.widgets.base import Explorer
from flavtag.widgets.controls import index_box, slider
from flavtag.widgets.inputs import chain_code, ignoring_flags
from flavtag.widgets.scene import Scene
from flavtag.widgets.sky import SkyMap, four_momenta
from flavtag.widgets.svg import GREY, Key, Picture, palette, sub
from flavtag.widgets.tables import draw_jet_table

_CUTS: dict[str, tuple[Any, ...]] = {
    "radius": ("Radius", 0.2, 1.2, 0.05),
    "merge_fraction": ("Merge fraction", 0.05, 1.0, 0.05, "Cones that share this much pT merge"),
    "min_seed_pt": ("Seed pT [GeV]", 0.0, 5.0, 0.25),
    "min_pt": ("Jet pT [GeV]", 3.0, 100.0, 1.0),
}


class ConeExplorer(Explorer):
    """Its `settings` are the chain with the chosen cone, for `flavtag.reconstruct`."""

    def __init__(self, events: ak.Array, chain: D0, start: Mapping[str, Any]) -> None:
        self._events, self._chain = events, chain
        self.controls = controls = {"event": index_box("Event", len(events))}
        for name, (label, *options) in _CUTS.items():
            controls[name] = slider(label, getattr(chain.jets, name), *options)
        cells = [
            "event",
            "radius",
            self._arrows("event"),
            "min_pt",
            "merge_fraction",
            "min_seed_pt",
        ]
        super().__init__(controls, cells, start)

    @property
    def settings(self) -> D0:
        values = self._values()
        return self._chain.updated({"stored_jets": False, "jets": {k: values[k] for k in _CUTS}})

    def _code(self) -> str:
        return chain_code(self.settings)

    def _draw(self) -> Picture:
        chain, index, picture = self.settings, self.controls["event"].value, Picture(0)
        with ignoring_flags():
            reco = reconstruct(self._events[index : index + 1], chain)
        particles = select_particles(reco.tracks, reco.neutrals)
        pileup = pack_vertices(reco.pileup, particles.tracks)
        inputs = cone_inputs(flat.Columns(reco, "events"), particles, pileup)
        members = ak.to_list(cone_jets(inputs, chain.jets)[0].tracks.column())
        scene = Scene(reco, 0)
        momenta = four_momenta(inputs.rows)
        kind = "towers" if "towers" in reco.fields else "particles"
        title = f"Event {index}: midpoint cone jets with R = {chain.jets.radius:g}"
        picture.heading(title, f"{len(momenta)} {kind}, with area for p{sub('T')}")
        sky = SkyMap(picture, (64, 40, 660, 410), momenta, True)
        is_free = np.ones(len(momenta), bool)
        is_free[[k for jet in members for k in jet]] = False
        sky.particles(momenta[is_free], GREY, fill_opacity=0.4, stroke_width=0.5)
        axes = zip(*sky.place(four_momenta(scene.axes)), strict=True)
        for number, (x, y) in enumerate(axes):
            sky.particles(momenta[members[number]], palette(number))
            cone = chain.jets.radius**2 * np.eye(2)
            for turn in (-2 * np.pi, 0, 2 * np.pi):
                sky.axes.ellipse(x, y + turn, cone, palette(number), fill_opacity=0.08)
        picture.legend(744, 56, [Key("in no jet", GREY, "circle"), *sky.landmarks(scene)])
        picture.height = draw_jet_table(picture, 510, scene, "jet", 704)
        return picture
