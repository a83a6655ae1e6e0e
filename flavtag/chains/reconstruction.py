"""The front door to every chain."""

from typing import Any

import awkward as ak
import numpy as np

from flavtag.chains.d0 import D0
from flavtag.chains.lcfiplus import LCFIPlus
from flavtag.errors import FlavtagError
from flavtag.records import as_events, flat
from flavtag.records.beamspot import BeamSpotLike
from flavtag.records.blocks import blocks_of, joined
from flavtag.records.status import warn_flags

_OF_SOME_CHAINS = ("y_merge", "beam", "pileup")


def reconstruct(
    events: ak.Array,
    chain: LCFIPlus | D0,
    *,
    jets: ak.Array | None = None,
    exclude: Any = None,
    b_field: float | None = None,
    beamspot: BeamSpotLike = None,
) -> ak.Array:
    """Add `primary`, `vertices`, `v0s`, `jets`, `status` and the chain's own fields to events.

    `jets` are your own, to use in place of the chain's clustering. `exclude` holds masks named
    `tracks` and `neutrals` of particles to leave out of jets; all indices stay valid. `b_field`
    and `beamspot` take the place of the events' own.
    """
    if not isinstance(chain, LCFIPlus | D0):
        raise FlavtagError(f"chain must be like LCFIPlus(n_jets=2) or D0(), not {chain!r}")
    events = as_events(events, b_field=b_field, beamspot=beamspot)
    # Joining blocks would copy every field of the user's jets, and load those that are lazy.
    blocks = blocks_of(events, len(events) if jets is None and exclude is None else 1)
    parts = [chain.run(flat.Columns(block, "events"), jets, exclude) for block in blocks]
    warn_flags(np.concatenate([part["status"] for part in parts]))
    fields = joined(parts)
    for name in _OF_SOME_CHAINS:
        if name in events.fields and name not in fields and "excluded" in events.fields:
            events = ak.without_field(events, name)  # an earlier run of another chain left it
    return flat.with_fields(events, fields, chain=chain.name, settings=chain.to_dict(), tagger=None)
