"""The front door to every chain."""

from typing import Any

import awkward as ak

from flavtag.chains.lcfiplus import LCFIPlus, run_lcfiplus
from flavtag.errors import FlavtagError
from flavtag.records import as_events, flat
from flavtag.records.beamspot import BeamSpotLike
from flavtag.records.status import warn_flags


def reconstruct(
    events: ak.Array,
    chain: LCFIPlus,
    *,
    jets: ak.Array | None = None,
    exclude: Any = None,
    b_field: float | None = None,
    beamspot: BeamSpotLike = None,
) -> ak.Array:
    """Add `primary`, `vertices`, `v0s`, `jets`, `excluded`, `y_merge` and `status` to events.

    `jets` are your own, to use in place of the chain's clustering. `exclude` holds masks named
    `tracks` and `neutrals` of particles to leave out of jets; all indices stay valid. `b_field`
    and `beamspot` take the place of the events' own.
    """
    if not isinstance(chain, LCFIPlus):
        raise FlavtagError(f"chain must be like flavtag.LCFIPlus(n_jets=2), not {chain!r}")
    events = as_events(events, b_field=b_field, beamspot=beamspot)
    fields = run_lcfiplus(flat.Columns(events, "events"), chain, jets, exclude)
    warn_flags(fields["status"])
    return flat.with_fields(events, fields, chain=chain.name, settings=chain.to_dict(), tagger=None)
