"""An RNTuple's lists of plain numbers, straight from its pages, as `baskets` reads a TTree's.

This is for the columns that uproot writes, so for skims. ROOT's split ones are left to uproot.
"""

from bisect import bisect_left, bisect_right
from typing import Any

import numpy as np
from awkward.contents import Content, NumpyArray
from awkward.forms import ListOffsetForm

from flavtag.errors import FlavtagError
from flavtag.io.baskets import inflate
from flavtag.records import flat

# By their codes in the RNTuple specification. The last is for offsets.
_PLAIN_TYPES = {
    **dict(enumerate(("i1", "u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8"), 3)),
    **{12: "<f4", 13: "<f8", 15: "<i8"},
}


def read_field(field: Any, start: int, stop: int) -> Content | None:
    """What `field.array` gives for some entries, or None for a field of another kind."""
    columns = _plain_columns(field) if hasattr(field, "ntuple") and start < stop else None
    if columns is None:
        return None
    firsts = [cluster.num_first_entry for cluster in field.ntuple.cluster_summaries]
    low, high = bisect_right(firsts, start) - 1, bisect_left(firsts, stop)
    *levels, values = (
        [_read_column(field.ntuple, cluster, column) for cluster in range(low, high)]
        for column in columns
    )
    layout = NumpyArray(np.concatenate(values))
    for ends in reversed(levels):  # each cluster counts from 0
        counts = np.concatenate([np.diff(each, prepend=0) for each in ends])
        if counts.min(initial=0) < 0 or counts.sum() != layout.length:
            raise FlavtagError(f"the field {field.path} is damaged: copy or make the file again")
        layout = flat.nest(flat.offsets_from(counts), layout)
    return layout[start - firsts[low] : stop - firsts[low]]


def _plain_columns(field: Any) -> list[Any] | None:
    """The column of each level's offsets, and then that of the numbers."""
    form, keys = field.to_akform()[0], []
    while isinstance(form, ListOffsetForm) or (form.is_record and len(form.contents) == 1):
        keys += [form.form_key] if form.is_list else []
        form = form.content if form.is_list else form.contents[0]
    if field.fields or not form.is_numpy or form.parameters or "cardinality" in form.form_key:
        return None
    records, clusters = field.ntuple.column_records, field.ntuple.page_link_list
    columns = [records[int(key.removeprefix("column-"))] for key in (*keys, form.form_key)]
    is_plain = all(
        column.type in _PLAIN_TYPES
        # ROOT can add a column, or another encoding of one, part of the way through a file.
        and not column.first_element_index
        and all(
            column.idx < len(cluster) and not cluster[column.idx].suppressed for cluster in clusters
        )
        for column in columns
    )
    return columns if is_plain else None


def _read_column(ntuple: Any, cluster: int, column: Any) -> np.ndarray:
    dtype = np.dtype(_PLAIN_TYPES[column.type])
    parts = []
    for page in ntuple.page_link_list[cluster][column.idx].pages:
        place, size = page.locator, page.num_elements * dtype.itemsize
        raw = ntuple.file.source.chunk(place.offset, place.offset + place.num_bytes).raw_data
        if len(raw) != size:
            raw = inflate(raw, size) or ntuple.read_locator(place, size)[0].raw_data
        parts.append(np.frombuffer(raw, dtype))
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, dtype), *parts])
