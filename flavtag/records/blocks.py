"""Working through many events a block at a time.

A step's temporary arrays are several times the size of its result. Those of a block are used again
for the next one, where those of all events would be new memory, which costs as much as the physics.
"""

from collections.abc import Sequence
from itertools import pairwise

import awkward as ak
import numpy as np

from flavtag.records import flat

BLOCK_TRACKS = 100_000


def blocks_of(events: ak.Array, most: int) -> list[ak.Array]:
    """At least one block, and no more than `most`, with about equally many tracks in each."""
    offsets, _ = flat.unnest(flat.Columns(events, "events")["tracks"], "tracks")
    n_blocks = min(most, offsets[-1] // BLOCK_TRACKS)
    if n_blocks < 2:
        return [events]
    # Every block starts at an event with tracks, or at the first.
    shares = np.arange(1, n_blocks) * offsets[-1] // n_blocks
    starts = np.searchsorted(offsets, shares, "right") - 1
    edges = [0, *np.unique(starts[offsets[starts] > 0]).tolist(), len(events)]
    return [flat.wrap(events.layout[start:stop], events.attrs) for start, stop in pairwise(edges)]


def joined(parts: Sequence[dict[str, flat.Column]]) -> dict[str, flat.Column]:
    """The columns of all blocks, end to end."""
    if len(parts) == 1:
        return parts[0]
    whole = ak.concatenate([flat.records(part) for part in parts], highlevel=False)
    return flat.Columns(whole, "blocks").fields()
