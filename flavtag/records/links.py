"""Following indices from one collection into another."""

import awkward as ak
import numpy as np
from awkward.contents import Content, IndexedArray, IndexedOptionArray

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.records import flat


def take(collection: ak.Array, indices: ak.Array) -> ak.Array:
    """The elements of each event's `collection` that `indices` name, nested like `indices`.

    >>> tracks = ak.Array([[10, 11, 12], [20, 21]])
    >>> take(tracks, ak.Array([[[2], [0, 1]], [[1]]])).tolist()
    [[[12], [10, 11]], [[21]]]
    """
    layout, links = flat.layout_of(collection), flat.layout_of(indices)
    if layout.purelist_depth == 1:  # the collection of a single event
        offsets, content = np.array([0, layout.length]), layout
        events = np.zeros(links.length, np.int64)
    else:
        offsets, content = flat.unnest(layout)
        events = np.arange(links.length)
        if layout.length != links.length:
            raise FlavtagError(
                f"the collection has {layout.length} events and the indices {links.length}: "
                "apply the same selection of events to both"
            )

    def follow(links: Content, events: Array) -> Content:
        if links.is_option:
            present = np.asarray(links.mask_as_bool(valid_when=True))[: links.length]
            index = ak.index.Index64(np.where(present, np.cumsum(present) - 1, -1))
            return IndexedOptionArray.simplified(index, follow(links.project(), events[present]))
        if links.purelist_depth > 1:
            inner_offsets, inner = flat.unnest(links)
            return flat.nest(inner_offsets, follow(inner, events[flat.parents(inner_offsets)]))
        local = ak.to_numpy(links)
        if len(local) and local.dtype.kind not in "iu":
            raise FlavtagError(f"indices must be integers, such as jets.tracks, not {local.dtype}")
        index = offsets[events] + local.astype(np.int64)
        if ((local < 0) | (index >= offsets[events + 1])).any():
            raise FlavtagError("an index lies outside its event: pass the collection unfiltered")
        return IndexedArray.simplified(ak.index.Index64(index), content)

    return ak.Array(follow(links, events), behavior=collection.behavior)
