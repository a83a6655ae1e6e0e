"""The kinds of event that the display can jump to."""

from collections.abc import Callable, Mapping
from typing import Any

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.tagging.inputs import jets_of
from flavtag.truth import BOTTOM, CHARM, LIGHT
from flavtag.widgets.svg import Values

EVERY_EVENT = "any event"
# From the cut on prob_b to a mask of events.
type Selection = Callable[[float], Values]


def selections_for(events: ak.Array, own: Mapping[str, Any]) -> dict[str, Selection]:
    """The user's own selections, and those that these events have the fields for."""
    columns, jets = flat.Columns(events, "events"), jets_of(events)
    found: dict[str, Selection] = {EVERY_EVENT: _fixed(np.ones(len(events), bool))}
    found |= {str(name): _fixed(_event_mask(name, own[name], len(events))) for name in own}

    def with_jet(mask: Values) -> Values:
        return np.diff(flat.selected_offsets(jets.offsets, mask)) > 0

    known: dict[str, Selection] = {}
    if "prob_b" in jets:
        score = jets.floats("prob_b")
        known["b-tagged jet"] = lambda cut: with_jet(score >= cut)
        if "true_flavor" in jets:
            flavor = jets.optional("true_flavor", np.int64, -1)
            light, charm = flavor == LIGHT, flavor == CHARM
            known["mistagged jet"] = lambda cut: with_jet((light | charm) & (score >= cut))
            known["mistagged light jet"] = lambda cut: with_jet(light & (score >= cut))
            known["mistagged c jet"] = lambda cut: with_jet(charm & (score >= cut))
            known["missed b jet"] = lambda cut: with_jet((flavor == BOTTOM) & ~(score >= cut))
    n_vertices = np.diff(flat.unnest(jets["vertices"])[0])
    known["jet with a vertex"] = _fixed(with_jet(n_vertices > 0))
    known["jet with two vertices"] = _fixed(with_jet(n_vertices > 1))
    if "v0s" in columns:
        known["V0"] = _fixed(np.diff(flat.unnest(columns["v0s"])[0]) > 0)
    known["flagged event"] = _fixed(columns.optional("status", np.int64, 0) != 0)
    return found | {name: known[name] for name in known if name not in found}


def _fixed(mask: Values) -> Selection:
    return lambda _: mask


def _event_mask(name: str, mask: Any, n_events: int) -> Values:
    """A mask of events, or of their jets or tracks, of which any one then selects its event."""
    wanted = f"selection {name!r} must hold true or false for each of the {n_events} events"
    try:
        mask = ak.fill_none(ak.Array(mask), False, axis=-1)
        is_boolean = ak.to_numpy(ak.flatten(mask, axis=None)).dtype == bool
    except (TypeError, ValueError) as error:
        raise FlavtagError(wanted) from error
    if len(mask) != n_events or not is_boolean:
        raise FlavtagError(f"{wanted}, or for their jets, but it is {mask.type}")
    while mask.ndim > 1:
        mask = ak.fill_none(ak.any(mask, axis=-1), False, axis=-1)
    return ak.to_numpy(mask)
