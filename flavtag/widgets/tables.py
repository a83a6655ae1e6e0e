"""The tables of an event's jets and vertices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import vector

from flavtag.records.particles import eta_phi
from flavtag.truth import FLAVORS
from flavtag.widgets.scene import Scene, Vertex
from flavtag.widgets.svg import INK, ROW_HEIGHT, Key, Picture, palette, signed, sub
from flavtag.widgets.tiles import NONE, with_error

_MAX_ROWS = 12
_FLAVOR_NAMES = {code: name for name, code in FLAVORS.items()}


def draw_tables(picture: Picture, top: float, scene: Scene, color: str) -> float:
    """Jets on the left and vertices on the right. Return where the longer one ends."""
    ends = draw_jet_table(picture, top, scene, color, 416)
    rows = _shortened(_vertex_rows(scene, color))
    picture.table(470, top, [70, 40, 54, 112, 84, 56], rows)
    return max(ends, top + ROW_HEIGHT * len(rows))


def draw_jet_table(picture: Picture, top: float, scene: Scene, color: str, width: float) -> float:
    """Return where it ends."""
    rows = _shortened(_jet_rows(scene, color))
    columns = len(rows[0]) - 1
    picture.table(20, top, [70] + [(width - 70) / max(columns, 5)] * columns, rows)
    return top + ROW_HEIGHT * len(rows)


def _shortened(rows: list[list[Any]]) -> Sequence[Sequence[Any]]:
    if len(rows) <= _MAX_ROWS + 1:
        return rows
    return [*rows[:_MAX_ROWS], [f"and {len(rows) - _MAX_ROWS} more", *[""] * (len(rows[0]) - 1)]]


def _jet_rows(scene: Scene, color: str) -> list[list[Any]]:
    axes, fields = scene.axes, scene.jets[0] if scene.jets else {}
    columns = {"E [GeV]": [f"{energy:.1f}" for energy in axes["energy"]]}
    if scene.is_hadronic:
        columns = {
            f"p{sub('T')} [GeV]": [f"{pt:.1f}" for pt in np.hypot(axes["px"], axes["py"])],
            "η": [signed(f"{eta:.2f}") for eta in eta_phi(axes)[0]],
        }
    columns["Tracks"] = [str(len(jet["tracks"])) for jet in scene.jets]
    if "prob_b" not in fields:
        columns["Vertices"] = [str(len(jet["vertices"])) for jet in scene.jets]
    for flavor in FLAVORS:
        if f"prob_{flavor}" in fields:
            columns["P" + sub(flavor)] = [f"{jet[f'prob_{flavor}']:.3f}" for jet in scene.jets]
    if "true_flavor" in fields:
        columns["Truth"] = [_FLAVOR_NAMES.get(jet["true_flavor"], NONE) for jet in scene.jets]
    names = [
        Key(f"jet {j + 1}", palette(j)) if color == "jet" else f"jet {j + 1}"
        for j in range(len(axes))
    ]
    return [["Jet", *columns], *map(list, zip(names, *columns.values(), strict=True))]


def _vertex_rows(scene: Scene, color: str) -> list[list[Any]]:
    rows: list[list[Any]] = [["Vertex", "Jet", "Tracks", "Distance [mm]", "Mass [GeV]", "P(χ²)"]]
    for vertex in scene.of_kind("primary", "secondary", "pseudo", "v0"):
        fields, is_decay = vertex.fields, vertex.kind != "primary"
        is_fitted = len(fields["tracks"]) > 1
        rows.append(
            [
                Key(vertex.name, vertex.color if color == "vertex" else INK, vertex.shape),
                str(vertex.jet + 1) if vertex.jet >= 0 else NONE,
                str(len(fields["tracks"])),
                _distance(vertex, scene.vertices[0]) if is_decay else NONE,
                f"{abs(vector.obj(**fields['p4']).mass):.3f}" if is_decay and is_fitted else NONE,
                _probability(fields["probability"]) if is_fitted else NONE,
            ]
        )
    return rows


def _probability(value: float) -> str:
    return f"{value:.2f}" if value >= 0.01 else "< 0.01"


def _distance(vertex: Vertex, primary: Vertex) -> str:
    distance = float(np.linalg.norm(vertex.position))
    if vertex.kind == "pseudo" or not distance:
        return with_error(distance, 0.0)
    variance = vertex.position @ (vertex.cov + primary.cov) @ vertex.position
    return with_error(distance, math.sqrt(abs(variance)) / distance)
