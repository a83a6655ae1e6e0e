"""What all widgets share: controls above a picture that is redrawn when they move."""

import base64
import html
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from flavtag._files import PathLike, replacing
from flavtag.errors import FlavtagError
from flavtag.widgets.controls import HTML, VBox, arrows, assign, grid
from flavtag.widgets.svg import WIDTH, Picture

_STYLE = """<style>
.flavtag-picture { line-height: normal; margin: 4px 0 0 }
.flavtag-picture .widget-html-content > svg {
  width: 100%; height: auto; display: block; color: var(--jp-content-font-color1, #1a1a1a) }
.flavtag-picture .paper { fill: var(--jp-layout-color0, #fff) }
.flavtag-picture .track:hover { stroke-width: 4; opacity: 1 }
.flavtag-picture pre { margin: 4px 12px; white-space: pre-wrap; user-select: all; opacity: 0.75 }
.flavtag-picture p { margin: 4px 12px; color: var(--jp-error-color1, #c00) }
.flavtag .widget-readout { min-width: 56px; max-width: 56px }
.flavtag .widget-slider .slider-container { margin-right: 6px }
</style>"""


class Explorer(VBox):  # type: ignore[misc]
    """A picture with its `controls`, by name. `settings` holds what they stand at."""

    def __init__(
        self, controls: dict[str, Any], cells: Sequence[Any], start: Mapping[str, Any]
    ) -> None:
        """`cells` fill rows of three, each with a control's name or a list of buttons."""
        self.controls, self.svg = controls, ""
        self._held, self._last_moved = False, ""
        self._view = HTML().add_class("flavtag-picture")
        panel = grid([controls[cell] if isinstance(cell, str) else cell for cell in cells])
        # Apart from the picture: a browser restyles the whole page for each new style sheet.
        style = HTML(_STYLE, layout={"display": "none"})
        super().__init__([style, panel, self._view], layout={"max_width": f"{WIDTH}px"})
        self.add_class("flavtag")
        for name, control in controls.items():
            control.observe(lambda _, name=name: self._moved(name), "value")
        self.set(**start)

    @property
    def settings(self) -> Any:
        """What the controls stand at."""
        return self._values()

    def set(self, **values: Any) -> None:
        """Move controls by name, as the mouse would, and redraw once."""
        for name in values:
            if name not in self.controls:
                raise FlavtagError(f"unknown control {name}: use {', '.join(self.controls)}")
        try:
            # In the controls' own order, since one can set the range of a later one.
            for name in sorted(values, key=list(self.controls).index):
                with self._holding():
                    assign(name, self.controls[name], values[name])
                    self._last_moved = name
                    self._follow(name)
        finally:
            self._redraw()

    def save(self, path: PathLike) -> None:
        """Write the picture as SVG, black on white."""
        if Path(path).suffix.lower() != ".svg":
            raise FlavtagError(f"the picture is an SVG: end its name with .svg, unlike {path}")
        with replacing(path) as temporary:
            temporary.write_text(self.svg, encoding="utf-8")

    def _draw(self) -> Picture:
        raise NotImplementedError

    def _follow(self, name: str) -> None:
        """Bring the other controls in line with one that was moved."""

    def _arrows(self, name: str, what: str = "") -> list[Any]:
        """Buttons that move a whole number by one."""
        control = self.controls[name]

        def move(step: int) -> None:
            control.value += step

        return arrows(what or name, lambda: move(-1), lambda: move(1))

    def _code(self) -> str:
        """Python that reproduces the settings, to show under the picture."""
        return ""

    def _values(self) -> dict[str, Any]:
        return {name: _tidy(control.value) for name, control in self.controls.items()}

    @contextmanager
    def _holding(self) -> Iterator[None]:
        """Controls that are moved in this block start nothing."""
        before, self._held = self._held, True
        try:
            yield
        finally:
            self._held = before

    def _moved(self, name: str) -> None:
        if self._held:
            return
        self._last_moved = name
        with suppress(FlavtagError), self._showing_errors():
            with self._holding():
                self._follow(name)
            self._redraw()

    def _redraw(self) -> None:
        with self._showing_errors(), self._holding():
            self.svg, code = self._draw().svg(), self._code()
        self._view.value = self.svg + (code and f"<pre>{html.escape(code)}</pre>")

    @contextmanager
    def _showing_errors(self) -> Iterator[None]:
        """Jupyter only logs a callback's error, and the old picture would pass for the new."""
        try:
            yield
        except Exception as error:
            self._view.value = f"<p>{html.escape(str(error))}</p>"
            notice = Picture(40)
            notice.text(12, 24, str(error))
            self.svg = notice.svg()
            raise

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Adds a still picture, for wherever no kernel runs."""
        still = re.sub("<title>[^<]*</title>", "", self.svg)
        # In a notebook that is not yet trusted, JupyterLab shows an SVG only as an <img>.
        source = f"data:image/svg+xml;base64,{base64.b64encode(still.encode()).decode()}"
        image = f'<img alt="A still picture of the {self._name()}" src="{source}">'
        return {**super()._repr_mimebundle_(**options), "image/svg+xml": still, "text/html": image}

    def _name(self) -> str:
        return next(kind.__name__ for kind in type(self).__mro__ if kind.__name__[0] != "_")

    def __repr__(self) -> str:
        return f"<flavtag's {self._name()}: run this cell in JupyterLab to move it>"


def _tidy(value: Any) -> Any:
    """A slider's steps add up to such numbers as 0.30000000000000004."""
    if isinstance(value, float) and math.isclose(round(value, 6), value, rel_tol=1e-13):
        return round(value, 6)
    return value
