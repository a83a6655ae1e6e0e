"""The tables of an event's jets and vertices, and the numbers in all tables."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import vector

from flavtag.records.particles import eta_phi
from flavtag.tagging.rates import Rate
from flavtag.truth import FLAVORS
from flavtag.widgets.scene import Scene, Vertex, palette
from flavtag.widgets.svg import (
    GREY,
    INK,
    ROW_HEIGHT,
    WIDTH,
    Key,
    Picture,
    power_of_ten,
    signed,
    sub,
)

NONE = "\N{EN DASH}"
_MAX_ROWS = 12
_FLAVOR_NAMES = {code: name for name, code in FLAVORS.items()}


class Tile(NamedTuple):
    """A headline number."""

    label: str
    value: str
    note: str = ""
    color: str = GREY


def with_error(
    value: float,
    error: float,
    unit: str = "",
) -> str:
    """A measurement, rounded to two digits of an error that starts with 1 or 2, else to one."""
    if not math.isfinite(value):
        return NONE
    if not 0 < error < math.inf:
        return signed(f"{value:.3g}{unit}")
    decimals = min(max(-math.floor(math.log10(error / 3)), 0), 5)
    return signed(f"{value:.{decimals}f} ± {error:.{decimals}f}{unit}")


def three_digits(value: float) -> str:
    if value == 0 or 1e-3 <= value < 1e3:
        return f"{value:.3g}"
    digits, power = f"{value:.2e}".split("e")
    return f"{digits} \N{MULTIPLICATION SIGN} {power_of_ten(int(power))}"


def probability(value: float) -> str:
    return f"{value:.2f}" if value >= 0.01 else "< 0.01"


def percent(rate: Rate) -> str:
    """A share with its error, or its upper bound where nothing passed."""
    if rate.rate == 0:
        return f"< {100 * rate.high:.2g}%"
    return with_error(100 * rate.rate, 50 * (rate.high - rate.low), "%")


def draw_tiles(picture: Picture, top: float, tiles: Sequence[Tile]) -> None:
    """The headline numbers, side by side."""
    width = (WIDTH - 14) / len(tiles)
    for number, tile in enumerate(tiles):
        left = 12 + number * width
        picture.box(left, top, width - 10, 68, fill=GREY, opacity=0.1, rx=4)
        picture.box(left, top, 4, 68, fill=tile.color)
        picture.text(left + 14, top + 18, tile.label)
        picture.text(left + 14, top + 42, tile.value, font_size=20, font_weight=600)
        picture.text(left + 14, top + 60, tile.note, font_size=12, opacity=0.7)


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
        shape = {"pseudo": "diamond", "v0": "square"}.get(vertex.kind, "circle")
        is_fitted = len(fields["tracks"]) > 1
        rows.append(
            [
                Key(vertex.name, vertex.color if color == "vertex" else INK, shape),
                str(vertex.jet + 1) if vertex.jet >= 0 else NONE,
                str(len(fields["tracks"])),
                _distance(vertex, scene.vertices[0]) if is_decay else NONE,
                f"{abs(vector.obj(**fields['p4']).mass):.3f}" if is_decay and is_fitted else NONE,
                probability(fields["probability"]) if is_fitted else NONE,
            ]
        )
    return rows


def _distance(vertex: Vertex, primary: Vertex) -> str:
    distance = float(np.linalg.norm(vertex.position))
    if vertex.kind == "pseudo" or not distance:
        return with_error(distance, 0.0)
    variance = vertex.position @ (vertex.cov + primary.cov) @ vertex.position
    return with_error(distance, math.sqrt(abs(variance)) / distance)
