"""What the System8 and SystemN explorers share: controls on a toy, and a fit's verdict."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from flavtag.widgets.controls import index_box, slider, steps
from flavtag.widgets.svg import SIGMA, Picture, signed
from flavtag.widgets.tiles import Tile, with_error

N_OTHER_SAMPLES = 12
_N_SEEDS = 10**9
_FAILED = "#d62728"


class Knob(NamedTuple):
    """A slider on a field of a toy, or on one `entry` of that field."""

    label: str
    field: str
    range: tuple[float, float, float] | None = None  # from, to and the step
    counts: Sequence[float] = ()  # in place of a range; infinity stands for the toy's None
    entry: int | None = None
    tip: str = ""


def counts_between(low: float, high: float) -> list[float]:
    return [n for power in range(9) for k in (1, 2, 5) if low <= (n := k * 10**power) <= high]


def _count_name(count: float) -> str:
    if count == np.inf:
        return "exact"
    if count < 1e4:
        return f"{count:g}"
    return f"{count / 1e6:g} M" if count >= 1e6 else f"{count / 1e3:g} k"


def toy_controls(toy: Any, knobs: Mapping[str, Knob]) -> dict[str, Any]:
    controls = {}
    for name, knob in knobs.items():
        value = getattr(toy, knob.field)
        value = value if knob.entry is None else value[knob.entry]
        if knob.range:
            controls[name] = slider(knob.label, value, *knob.range, tip=knob.tip)
        else:
            value = value or np.inf
            counts = sorted({*knob.counts, value})
            controls[name] = steps(knob.label, value, {_count_name(n): n for n in counts}, knob.tip)
    return controls | {"seed": index_box("Sample number", _N_SEEDS)}


def adjusted(toy: Any, knobs: Mapping[str, Knob], values: Mapping[str, Any]) -> Any:
    for name, knob in knobs.items():
        value = None if values[name] == np.inf else values[name]
        if knob.entry is not None:
            entries = list(getattr(toy, knob.field))
            entries[knob.entry] = value
            value = tuple(entries)
        toy = dataclasses.replace(toy, **{knob.field: value})
    return toy


def toy_code(toy: Any) -> str:
    defaults = dataclasses.asdict(type(toy)())
    changes = [f"{k}={v!r}" for k, v in dataclasses.asdict(toy).items() if v != defaults[k]]
    return f"flavtag.calibration.toys.{type(toy).__name__}({', '.join(changes)})"


def size_control() -> Any:
    """For the user's own counts: what a larger or smaller sample like them would give."""
    factors = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
    return steps("Sample size", 1, {f"\N{MULTIPLICATION SIGN} {n:g}": n for n in factors})


def rate_tile(label: str, rate: float, error: float, true: float, name: str, color: str) -> Tile:
    """A fitted share, and how far it is from the `true` one, which goes by `name`."""
    note = f"{name} {100 * true:.3g}%" if np.isfinite(true) else ""
    if note and np.isfinite(rate) and error > 0:
        note += signed(f", {(rate - true) / error:+.1f} {SIGMA} off")
    return Tile(label, with_error(100 * rate, 100 * error, "%"), note, color)


def draw_verdict(picture: Picture, title: str, n_jets: float, result: Any) -> None:
    """The heading, and at the foot of the page why the fit failed, if it did."""
    quality = f", deviance {result.deviance:.1f} for {result.ndf} dof" if result.ndf else ""
    picture.heading(title, f"{n_jets:,.0f} jets{quality * result.valid}")
    for problem in result.problems:
        picture.text(
            12, picture.height + 12, f"Not valid: {problem}", fill=_FAILED, font_weight=600
        )
        picture.height += 20


def steady_reach(least: float, *needed: float) -> float:
    """Half the range of an axis. It grows by doubling only, so that errors are seen to change."""
    most = max([least, *filter(np.isfinite, needed)])
    return float(least * 2 ** np.ceil(np.log2(most / least)))
