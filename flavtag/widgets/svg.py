"""Figures written straight as SVG.

A matplotlib figure takes longer to draw than 1,000 events take to reconstruct. These take a few
milliseconds, follow the notebook's theme, and have tooltips. Lengths on the page are in pixels.
"""

import html
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

type Values = NDArray[Any]

WIDTH = 900
INK, GREY = "currentColor", "#8c8c8c"
# For jets and vertices: unlike the flavours' colours, and clear on white and on black.
PALETTE = ("#E69F00", "#B565D9", "#3FA9E0", "#E0608F", "#8FA626", "#22B5A8", "#A9754F", "#7C83F0")
SIGMA = "\N{GREEK SMALL LETTER SIGMA}"
ROW_HEIGHT = 20
_CHARACTER_WIDTH = 6.9
# Private-use characters stand for the tags of a subscript until the text has been escaped.
_SUB, _END = "\ue000", "\ue001"
_TAGS = str.maketrans({_SUB: '<tspan baseline-shift="-20%" font-size="76%">', _END: "</tspan>"})
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_MARKERS = {
    "circle": "m-{r} 0a{r} {r} 0 1 0 {d} 0a{r} {r} 0 1 0-{d} 0",
    "diamond": "m-{r} 0l{r}-{r}l{r} {r}l-{r} {r}z",
    "square": "m-{r}-{r}h{d}v{d}h-{d}z",
    "cross": "m-{r}-{r}l{d} {d}m-{d} 0l{d}-{d}",
}


def palette(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def sub(text: str) -> str:
    """A subscript, for use within any label."""
    return _SUB + text + _END


def signed(text: str) -> str:
    """A formatted number with a true minus sign."""
    return text.replace("-", "\N{MINUS SIGN}")


def power_of_ten(power: int) -> str:
    return "10" + str(power).translate(_SUPERSCRIPTS)


def text_width(text: str) -> float:
    return _CHARACTER_WIDTH * len(text.replace(_SUB, "").replace(_END, ""))


class Key(NamedTuple):
    """An entry of a legend. Its `shape` is a marker, "line", "dashes" or "band"."""

    label: str
    color: str
    shape: str = "line"


class Picture:
    """A page. Keywords are SVG attributes, and `tip` is shown under the pointer."""

    def __init__(self, height: float) -> None:
        self.height = height
        self._parts: list[str | Picture] = []

    def _add(self, tag: str, content: str = "", tip: str = "", **style: Any) -> None:
        attributes = "".join(
            f' {name.rstrip("_").replace("_", "-")}="{_attribute(value)}"'
            for name, value in style.items()
        )
        title = f"<title>{html.escape(tip)}</title>" if tip else ""
        self._parts.append(f"<{tag}{attributes}>{content}{title}</{tag}>")

    def text(self, x: float, y: float, text: str, anchor: str = "start", **style: Any) -> None:
        content = html.escape(text).translate(_TAGS)
        self._add("text", content, x=x, y=y, text_anchor=anchor, **style)

    def heading(self, text: str, note: str = "") -> None:
        self.text(12, 22, text, font_size=15, font_weight=600)
        self.text(WIDTH - 12, 22, note, "end", opacity=0.7)

    def box(self, x: float, y: float, width: float, height: float, **style: Any) -> None:
        self._add("rect", x=x, y=y, width=width, height=height, **style)

    def path(self, steps: str, color: str, **style: Any) -> None:
        if steps:
            self._add("path", d=steps, **{"fill": "none", "stroke": color} | style)

    def marker(
        self, x: float, y: float, color: str, shape: str = "circle", size: float = 4, **style: Any
    ) -> None:
        self.path(_marker(x, y, shape, size), color, **{"fill": color, "stroke_width": 1.5} | style)

    def tag(self, x: float, y: float, text: str, color: str) -> None:
        """A label in a frame, centred on a point."""
        width = text_width(text) + 8
        frame = {"class_": "paper", "fill": "#fff", "stroke": color, "rx": 4, "opacity": 0.92}
        self.box(x - width / 2, y - 9, width, 18, **frame)
        self.text(x, y + 4, text, "middle", font_size=12)

    def key(self, x: float, y: float, key: Key) -> None:
        if key.shape in _MARKERS:
            self.marker(x + 9, y - 4.5, key.color, key.shape)
        elif key.shape == "band":
            self.box(x, y - 10, 18, 11, fill=key.color, opacity=0.8)
        else:
            dashes = "5 3" if key.shape == "dashes" else "none"
            self.path(f"M{x} {y - 4.5}h18", key.color, stroke_width=2.2, stroke_dasharray=dashes)
        self.text(x + 24, y, key.label)

    def legend(self, x: float, y: float, keys: Iterable[Key], width: float = 0) -> float:
        """Keys in rows of some width, or else in a column. Return the last row's height."""
        left = x
        for key in keys:
            needed = text_width(key.label) + 24
            if x > left and x + needed > left + width:
                x, y = left, y + ROW_HEIGHT - 2
            self.key(x, y, key)
            x += needed + 12
        return y

    def table(
        self,
        x: float,
        y: float,
        widths: Sequence[float],
        rows: Sequence[Sequence[str | Key]],
    ) -> None:
        """The first row is the header. The first column is set left, and the others right."""
        ends = x + np.cumsum(widths)
        self.path(f"M{x} {y + 6}H{ends[-1]}", INK, opacity=0.35)
        for number, (first, *others) in enumerate(rows):
            line = y + ROW_HEIGHT * number + (3 if number else 0)
            style: dict[str, Any] = {} if number else {"opacity": 0.7}
            if isinstance(first, Key):
                self.key(x, line, first)
            else:
                self.text(x, line, first, **style)
            for end, cell in zip(ends[1:], others, strict=True):
                self.text(end, line, str(cell), "end", **style)

    def axes(self, frame: tuple[float, float, float, float], x: Scale, y: Scale) -> Axes:
        """A panel with this left, top, width and height."""
        axes = Axes(frame, x, y)
        self._parts.append(axes)
        left, top, width, height = frame
        ticks = []
        for value, label in x.ticks(width / 62):
            place = left + axes.across(value)
            length = 6 if label else 3
            ticks.append(f"M{place:.1f} {top}v{length}M{place:.1f} {top + height}v-{length}")
            if label:
                self.text(place, top + height + 16, label, "middle", font_size=12)
        for value, label in y.ticks(height / 45):
            place = top + axes.down(value)
            length = 6 if label else 3
            ticks.append(f"M{left} {place:.1f}h{length}M{left + width} {place:.1f}h-{length}")
            if label:
                self.text(left - 5, place + 4, label, "end", font_size=12)
        self.path(f"M{left} {top}h{width}v{height}h-{width}z{''.join(ticks)}", INK, opacity=0.8)
        self.text(left + width, top + height + 35, x.label, "end", font_size=14)
        self.text(-top, left - 48, y.label, "end", font_size=14, transform="rotate(-90)")
        return axes

    def _content(self) -> str:
        return "".join(part if isinstance(part, str) else part.svg() for part in self._parts)

    def svg(self) -> str:
        """Black on white, unless a style sheet sets `color` and the fill of `.paper`."""
        size = f'width="{WIDTH}" height="{self.height:.0f}"'
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} '
            f'viewBox="0 0 {WIDTH} {self.height:.0f}" color="#1a1a1a" fill="currentColor" '
            'font-family="Helvetica, Arial, sans-serif" font-size="13" stroke-linejoin="round">'
            f'<rect class="paper" {size} fill="#fff"/>{self._content()}</svg>'
        )


class Scale(NamedTuple):
    """One axis. `names` label the whole numbers from 0, in place of ticks."""

    label: str
    low: float
    high: float
    log: bool = False
    names: Sequence[str] = ()

    def fraction(self, values: Any) -> Any:
        if self.log:
            values = np.maximum(values, 1e-3 * self.low)
            return np.log(values / self.low) / np.log(self.high / self.low)
        return (np.asarray(values, float) - self.low) / (self.high - self.low)

    def ticks(self, room: float) -> list[tuple[float, str]]:
        """Where they are and what they say, with about `room` labels."""
        if self.names:
            return list(enumerate(self.names))
        if self.log:
            ticks = self._log_ticks(room)
        else:
            locator = MaxNLocator(max(round(room), 2), steps=[1, 2, 5, 10])
            values = np.round(locator.tick_values(self.low, self.high), 10) + 0.0
            ticks = [(value, signed(f"{value:.10g}")) for value in values]
        return [tick for tick in ticks if -1e-9 <= self.fraction(tick[0]) <= 1 + 1e-9]

    def _log_ticks(self, room: float) -> list[tuple[float, str]]:
        powers = range(int(np.floor(np.log10(self.low))), int(np.log10(self.high)) + 1)
        every = int(np.ceil(len(powers) / (1.5 * room)))
        is_plain = self.low >= 0.01 and self.high < 1e4
        named = (2, 5) if is_plain and 3 * np.log10(self.high / self.low) < 2 * room else ()
        ticks = []
        for power in powers:
            value = 10.0**power
            label = f"{value:g}" if is_plain or power in (0, 1) else power_of_ten(power)
            ticks.append((value, "" if power % every else label))
            if every == 1:
                ticks += [(k * value, f"{k * value:g}" * (k in named)) for k in range(2, 10)]
        return ticks


class Axes(Picture):
    """A panel that clips. Its own methods take data, and those of `Picture` its pixels."""

    def __init__(self, frame: tuple[float, float, float, float], x: Scale, y: Scale) -> None:
        self.left, self.top, self.width, height = frame
        super().__init__(height)
        self.x, self.y = x, y

    def across(self, x: Any) -> Any:
        return self.width * self.x.fraction(x)

    def down(self, y: Any) -> Any:
        return self.height * (1.0 - self.y.fraction(y))

    def _polylines(self, x: Any, y: Any) -> list[str]:
        """The steps of a path for each row of points, without those that are not finite."""
        points = np.stack(np.broadcast_arrays(self.across(x), self.down(y)), axis=-1)
        points = points.reshape(-1, *points.shape[-2:]) if points.size else points[:0]
        rows = [row[np.isfinite(row).all(axis=1)] for row in points]
        return [("M" + "%.1f %.1f " * len(row)) % tuple(row.flat) for row in rows if len(row)]

    def line(self, x: Any, y: Any, color: str, **style: Any) -> None:
        """One line, or one for each row."""
        self.path("".join(self._polylines(x, y)), color, **{"stroke_width": 2} | style)

    def segments(self, start: Sequence[Any], end: Sequence[Any], color: str, **style: Any) -> None:
        """Straight lines between two sets of (x, y)."""
        x0, x1, y0, y1 = np.broadcast_arrays(start[0], end[0], start[1], end[1])
        self.line(np.stack([x0, x1], axis=-1), np.stack([y0, y1], axis=-1), color, **style)

    def vertical(self, x: float, top: float | None = None, **style: Any) -> None:
        style = {"stroke_width": 1.2, "stroke_dasharray": "5 4"} | style
        self.line(x, [self.y.low, top or self.y.high], INK, **style)

    def horizontal(self, y: float, color: str = INK, **style: Any) -> None:
        style = {"stroke_width": 1.2, "stroke_dasharray": "5 4"} | style
        self.line([self.x.low, self.x.high], y, color, **style)

    def band(self, x: Any, low: Any, high: Any, color: str, opacity: float = 0.2) -> None:
        x, low, high = np.broadcast_arrays(x, low, high)
        outline = np.append(x, x[::-1]), np.append(low, high[::-1])
        self.line(*outline, "none", fill=color, opacity=opacity)

    def histogram(self, edges: Values, counts: Values, color: str, **style: Any) -> None:
        self.line(np.repeat(edges, 2), np.pad(np.repeat(counts, 2), 1), color, **style)

    def stack(self, edges: Values, layers: Iterable[tuple[Values, str]]) -> None:
        """Filled histograms, each on top of the last."""
        x, floor = np.repeat(edges, 2)[1:-1], np.zeros(2 * len(edges) - 2)
        for counts, color in layers:
            top = floor + np.repeat(counts, 2)
            self.band(x, floor, top, color, 0.8)
            floor = top

    def point(self, x: float, y: float, color: str, *marker: Any, **style: Any) -> None:
        if np.isfinite(x + y):
            self.marker(self.across(x), self.down(y), color, *marker, **style)

    def points(self, x: Any, y: Any, sizes: Any, color: str, **style: Any) -> None:
        """Discs with radii in pixels."""
        rows = np.stack(np.broadcast_arrays(self.across(x), self.down(y), sizes), axis=-1)
        discs = rows.reshape(-1, 3)[np.isfinite(rows).all(axis=-1).ravel()].tolist()
        steps = "".join(_marker(x, y, "circle", size) for x, y, size in discs)
        self.path(steps, color, **{"fill": color} | style)

    def measurements(self, x: Any, y: Any, errors: Any, color: str, size: float = 2.5) -> None:
        x, y, errors = np.broadcast_arrays(*map(np.atleast_1d, (x, y, errors)))
        self.segments((x, y - errors), (x, y + errors), color, stroke_width=1.4)
        self.points(x, y, size, color)

    def ellipse(self, x: float, y: float, cov: Values, color: str, **style: Any) -> None:
        """The contour at one standard deviation of a 2 x 2 covariance."""
        if np.isfinite(cov).all():
            variances, axes = np.linalg.eigh(cov)
            turn = np.linspace(0, 2 * np.pi, 41)
            dx, dy = axes * np.sqrt(variances.clip(min=0)) @ [np.cos(turn), np.sin(turn)]
            style = {"fill": color, "fill_opacity": 0.25, "stroke_width": 1.3} | style
            self.line(x + dx, y + dy, color, **style)

    def svg(self) -> str:
        frame = f'x="{self.left}" y="{self.top}" width="{self.width}" height="{self.height}"'
        return f"<svg {frame}>{self._content()}</svg>"


def _marker(x: float, y: float, shape: str, size: float) -> str:
    size = round(size, 1)
    return f"M{x:.1f} {y:.1f}" + _MARKERS[shape].format(r=f"{size:g}", d=f"{2 * size:g}")


def _attribute(value: Any) -> str:
    return html.escape(value) if isinstance(value, str) else f"{value:.5g}"
