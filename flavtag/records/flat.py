"""Between awkward arrays and the flat buffers of kernels.

This works on layouts: each of awkward's high-level calls costs more than an event's physics.
"""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np
from awkward.contents import Content, ListOffsetArray, NumpyArray, RecordArray, RegularArray
from numpy.typing import DTypeLike

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.records.behaviors import behavior

type Column = Content | Array


def layout_of(array: Any) -> Content:
    if isinstance(array, Content):
        return array
    if isinstance(array, ak.Record):
        raise FlavtagError("got one event, not an array of events: select it as events[i : i + 1]")
    return array.layout if isinstance(array, ak.Array) else ak.to_layout(array)


def offsets_from(counts: Array) -> Array:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def parents(offsets: Array) -> Array:
    """For each element, the number of the list that holds it."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def selected_offsets(offsets: Array, keep: Array) -> Array:
    """The offsets of the same lists, with only the elements in a flat mask."""
    return offsets_from(keep)[offsets]


def pick(values: Array, index: Array, missing: int = -1) -> Array:
    """`values[index]`, with `missing` where the index is -1."""
    if not len(values):
        return np.full(index.shape + values.shape[1:], missing, values.dtype)
    picked = values.take(index, axis=0)
    picked[index < 0] = missing
    return picked


def buffer(values: Any, dtype: DTypeLike | None) -> Array:
    # A read-only or strided array would make numba compile every kernel again.
    array = np.asarray(values, dtype, "C")
    return array if array.flags.behaved else array.copy()


def unnest(layout: Content, what: str = "the array") -> tuple[Array, Content]:
    """The offsets, from 0, and the content of one level of lists. A missing list is empty."""
    if layout.purelist_depth < 2 and not layout.is_unknown:
        raise FlavtagError(f"{what} must hold a list in each row, not {layout.form.type}")
    if layout.is_option:
        present = np.asarray(layout.mask_as_bool(valid_when=True))[: layout.length]
        offsets, content = unnest(layout.project(), what)
        return offsets[offsets_from(present)], content
    if layout.is_unknown:
        return np.zeros(1, np.int64), layout
    if layout.is_indexed:
        return unnest(layout.project(), what)
    if layout.is_union:
        raise FlavtagError(f"{what} mixes several types: give all events the same fields")
    if layout.is_numpy:
        layout = layout.to_RegularArray()
    is_packed = isinstance(layout, ListOffsetArray) and layout.offsets.data[0] == 0
    lists = layout if is_packed else layout.to_ListOffsetArray64(True)
    offsets = buffer(lists.offsets.data, np.int64)
    content = lists.content
    return offsets, content if content.length == offsets[-1] else content[: offsets[-1]]


def numbers(
    layout: Content, dtype: DTypeLike | None = np.float64, missing: float = np.nan
) -> Array:
    """A contiguous buffer of one number in each row, with `missing` in place of None."""
    if not layout.is_numpy:
        layout = ak.fill_none(layout, missing, axis=None, highlevel=False)
        return buffer(ak.to_numpy(layout), dtype)
    return buffer(layout.data, dtype)


class Columns:
    """The fields of flat records."""

    def __init__(self, records: Any, what: str) -> None:
        self.layout = layout_of(records)
        self.what = what
        self.names: list[str] = self.layout.fields

    def __len__(self) -> int:
        return int(self.layout.length)

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Content:
        if name not in self.names:
            if len(self) == 0 and not self.names:
                return ak.contents.EmptyArray()
            raise FlavtagError(
                f"{self.what} have no field {name!r}, only: {', '.join(self.names) or 'none'}"
            )
        return self.layout.content(name) if self.layout.is_record else self.layout[name]

    def get(self, name: str) -> Content | None:
        if name not in self.names:
            return None
        return self[name]

    def fields(self) -> dict[str, Column]:
        return {name: self[name] for name in self.names}

    def floats(self, name: str) -> Array:
        return numbers(self[name])

    def optional(self, name: str, dtype: DTypeLike, unknown: float) -> Array:
        """A column that may be absent, or hold None."""
        if name not in self:
            return np.full(len(self), unknown, dtype)
        return numbers(self[name], dtype, unknown)

    def matrix(self, name: str, width: int) -> Array:
        """A field with `width` numbers in each row. A missing row is NaN."""
        offsets, content = unnest(self[name], f"{name} of the {self.what}")
        counts, values = np.diff(offsets), numbers(content)
        complete = counts == width
        if complete.all() and values.ndim == 1:
            return values.reshape(-1, width)
        if values.ndim != 1 or counts[~complete].any():
            raise FlavtagError(
                f"{name} of the {self.what} must hold {width} numbers: the lower triangle, by rows"
            )
        result = np.full((len(self), width), np.nan)
        result[complete] = values.reshape(-1, width)
        return result

    def links(self, name: str, limits: Array) -> tuple[Array, Array]:
        """The offsets and values of lists of indices, each checked against its row's limit."""
        offsets, content = unnest(self[name], f"{name} of the {self.what}")
        indices = numbers(content, np.int64, -1)
        if ((indices < 0) | (indices >= np.repeat(limits, np.diff(offsets)))).any():
            raise FlavtagError(
                f"the {self.what} link to {name} that their event does not have: "
                f"pass the {name} unfiltered, as they were when the links were made"
            )
        return offsets, indices


class Collection(Columns):
    """The fields of a list of records in each event."""

    def __init__(self, lists: Any, what: str) -> None:
        self.offsets, content = unnest(layout_of(lists), what)
        super().__init__(content, what)
        if self.layout.purelist_depth != 1:
            raise FlavtagError(f"{what} must hold one list of records in each event")


def check_same_events(**offsets: Array) -> None:
    lengths = {name: len(values) - 1 for name, values in offsets.items()}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{length} of {name}" for name, length in lengths.items())
        raise FlavtagError(f"the inputs must cover the same events, but there are {found}")


def _content(column: Column) -> Content:
    if isinstance(column, Content):
        return column
    values = NumpyArray(np.ascontiguousarray(column).reshape(-1))
    return values if column.ndim == 1 else RegularArray(values, column.shape[1], len(column))


def records(fields: Mapping[str, Column], name: str | None = None) -> Content:
    return RecordArray(
        [_content(column) for column in fields.values()],
        list(fields),
        parameters={"__record__": name} if name else None,
    )


def nest(offsets: Array, content: Column) -> Content:
    return ListOffsetArray(ak.index.Index64(offsets), _content(content))


def wrap(layout: Column, attrs: Mapping[str, Any] | None = None) -> ak.Array:
    return ak.Array(_content(layout), behavior=behavior, attrs=attrs)


def with_fields(array: ak.Array, fields: Mapping[str, Column], **notes: Any) -> ak.Array:
    """Events with more fields, and more entries in `attrs["flavtag"]`."""
    attrs = {**array.attrs, "flavtag": notes_of(array) | notes}
    return wrap(records(Columns(array, "events").fields() | dict(fields)), attrs)


def notes_of(array: ak.Array) -> dict[str, Any]:
    """What flavtag recorded about how these events were made."""
    return dict(array.attrs.get("flavtag", {}))


def concatenate(chunks: list[ak.Array]) -> ak.Array:
    """Chunks of one source as one array, with the first one's notes."""
    if len(chunks) == 1:
        return chunks[0]
    return wrap(
        ak.concatenate([chunk.layout for chunk in chunks], highlevel=False), chunks[0].attrs
    )
