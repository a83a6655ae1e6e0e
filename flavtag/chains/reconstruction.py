"""The front door to every chain."""

from typing import Any

import awkward as ak

from flavtag.chains.d0 import D0
from flavtag.chains.lcfiplus import LCFIPlus
from flavtag.errors import FlavtagError
from flavtag.records import as_events, flat
from flavtag.records.beamspot import BeamSpotLike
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
    fields = chain.run(flat.Columns(events, "events"), jets, exclude)
    warn_flags(fields["status"])
    for name in _OF_SOME_CHAINS:
        if name in events.fields and name not in fields and "excluded" in events.fields:
            events = ak.without_field(events, name)  # an earlier run of another chain left it
    return flat.with_fields(events, fields, chain=chain.name, settings=chain.to_dict(), tagger=None)
