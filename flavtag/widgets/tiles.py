"""Headline numbers, and how the widgets write a number."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from flavtag.tagging.rates import Rate
from flavtag.tagging.report import decimals_for, format_rate
from flavtag.widgets.svg import GREY, WIDTH, Picture, power_of_ten, signed

NONE = "\N{EN DASH}"


class Tile(NamedTuple):
    """A headline number."""

    label: str
    value: str
    note: str = ""
    color: str = GREY


def with_error(value: float, error: float, unit: str = "") -> str:
    """A measurement, rounded to its error."""
    if not math.isfinite(value):
        return NONE
    if not 0 < error < math.inf:
        return signed(f"{value:.3g}{unit}")
    decimals = decimals_for(error)
    return signed(f"{value:.{decimals}f} ± {error:.{decimals}f}{unit}")


def three_digits(value: float) -> str:
    if value == 0 or 1e-3 <= value < 1e3:
        return f"{value:.3g}"
    digits, power = f"{value:.2e}".split("e")
    return f"{digits} \N{MULTIPLICATION SIGN} {power_of_ten(int(power))}"


def percent(rate: Rate) -> str:
    """A share with its error, or its upper bound where nothing passed."""
    return NONE if math.isnan(rate.rate) else f"{format_rate(*rate)}%"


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
