"""Sliders, switches and buttons, and the grid that holds them."""

import numbers
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from flavtag.errors import FlavtagError, MissingExtraError

try:
    import ipywidgets
except ImportError as error:
    raise MissingExtraError(
        "widgets need ipywidgets: install flavtag's `notebook` extra"
    ) from error

VBox, HTML = ipywidgets.VBox, ipywidgets.HTML
_LABELS = {"description_width": "106px"}
_FEWEST_WEIGHTED = 30  # as an effective number


class _ExactSlider(ipywidgets.FloatSlider):  # type: ignore[misc]
    """Keeps a value that lies between two steps.

    The browser rounds each value that it is sent to a step, and sends it back as if it had been
    chosen. That would move a named cut, and fight the user's hand on a linked slider.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._sent: deque[float] = deque(maxlen=64)
        self._is_receiving = False
        self.observe(self._note, "value")

    def _note(self, change: Any) -> None:
        if not self._is_receiving:
            self._sent.append(change["new"])

    def set_state(self, sync_data: dict[str, Any]) -> None:
        value = sync_data.get("value")
        if value is not None and self._is_echo(value):
            sync_data = {name: sync_data[name] for name in sync_data if name != "value"}
        self._is_receiving = True
        try:
            super().set_state(sync_data)
        finally:
            self._is_receiving = False

    def _is_echo(self, value: float) -> bool:
        reach = 0.501 * self.step
        while self._sent:
            if 0 < abs(value - self._sent.popleft()) < reach:
                return True
        return abs(value - self.value) < reach


def _cell(**options: Any) -> dict[str, Any]:
    layout = ipywidgets.Layout(width="auto", min_width="0")
    return {"layout": layout, "style": _LABELS} | options


def slider(label: str, value: float, low: float, high: float, step: float, tip: str = "") -> Any:
    """A slider whose range takes in `value`. It holds whole numbers if `step` is one."""
    options = _cell(description=label, tooltip=tip or label, value=value, step=step)
    options |= {"min": min(low, value), "max": max(high, value)}
    if isinstance(step, int):
        return ipywidgets.IntSlider(**options)
    decimals = len(f"{step:g}".partition(".")[2])
    return _ExactSlider(readout_format=f".{decimals}f", **options)


def steps(label: str, value: Any, options: Mapping[str, Any], tip: str = "") -> Any:
    """A slider through named values."""
    cell = _cell(description=label, tooltip=tip or label, value=value)
    return ipywidgets.SelectionSlider(options=list(options.items()), **cell)


def choice(label: str, options: Sequence[Any], tip: str = "") -> Any:
    return ipywidgets.Dropdown(options=options, **_cell(description=label, tooltip=tip or label))


def index_box(label: str, size: int) -> Any:
    return ipywidgets.BoundedIntText(0, min=0, max=size - 1, **_cell(description=label))


def switch(label: str, value: bool, tip: str = "") -> Any:
    return ipywidgets.Checkbox(value, **_cell(description=label, tooltip=tip or label))


class Weighting:
    """Whether to use event weights, as a switch and in words.

    It starts off if a few heavy events would be all that the picture showed of one of the groups.
    """

    def __init__(self, *groups: np.ndarray) -> None:
        uneven = [weights for weights in groups if len(weights) and np.ptp(weights) > 0]
        self.matters = bool(uneven)
        is_noise = any(w.sum() ** 2 / (w @ w) < min(_FEWEST_WEIGHTED, len(w) / 2) for w in uneven)
        self.control = switch("Use event weights", not is_noise)

    def note(self) -> str:
        return (", weighted" if self.control.value else ", unweighted") if self.matters else ""


def button(label: str, action: Any, icon: str = "") -> Any:
    made = ipywidgets.Button(description=label, icon=icon, layout={"flex": "1", "width": "auto"})
    made.on_click(lambda _: action())
    return made


def arrows(what: str, back: Any, on: Any) -> list[Any]:
    return [button("Back", back, "chevron-left"), button(f"Next {what}", on, "chevron-right")]


def grid(cells: Sequence[Any]) -> Any:
    """Controls and lists of buttons, three to a row where there is room."""
    children = [
        ipywidgets.HBox(cell, layout={"margin": "0 0 0 24px"}) if isinstance(cell, list) else cell
        for cell in cells
    ]
    columns = "repeat(auto-fill, minmax(280px, 1fr))"
    return ipywidgets.GridBox(children, layout={"grid_template_columns": columns})


def assign(name: str, control: Any, value: Any) -> None:
    """Set a control, where ipywidgets would clip or round the value without a word."""
    if hasattr(control, "options"):
        known = [each[1] if isinstance(each, tuple) else each for each in control.options]
        allowed, wanted = value in known, f"one of {', '.join(map(repr, known))}"
    elif isinstance(control.value, bool):
        allowed, wanted = value in (True, False), "true or false"
    else:
        whole = isinstance(control.value, int)
        number = isinstance(value, numbers.Integral if whole else numbers.Real)
        allowed = number and control.min <= value <= control.max
        wanted = f"a {'whole ' * whole}number from {control.min:g} to {control.max:g}"
    if not allowed:
        raise FlavtagError(f"{name} must be {wanted}, not {value!r}")
    control.value = value if hasattr(control, "options") else type(control.value)(value)
