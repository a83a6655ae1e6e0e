"""The user's events and chain, as the explorers that rerun a step take them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import awkward as ak

from flavtag._settings import leaves
from flavtag.chains import D0, LCFIPlus
from flavtag.errors import DataQualityWarning, FlavtagError
from flavtag.records import as_events, flat
from flavtag.simulation.detectors import DETECTORS, Detector
from flavtag.tagging.inputs import chain_of, jets_of


def detector_of(events: ak.Array) -> Detector | None:
    """Only events from flavtag's simulation name their detector."""
    name = str(flat.notes_of(events).get("source", {}).get("detector"))
    return DETECTORS.get(name.removesuffix(", data"))


def complete(events: ak.Array, most: int | None = None) -> ak.Array:
    if not isinstance(events, ak.Array):
        raise FlavtagError(
            f"events must be an array, as from flavtag.read, not a {type(events).__name__}"
        )
    events = as_events(events[:most])
    if not len(events):
        raise FlavtagError("there are no events to explore")
    return events


def starting_chain(events: ak.Array, chain: Any) -> LCFIPlus | D0:
    """The given chain, or else the one that made these events or suits their simulation."""
    if isinstance(chain, LCFIPlus | D0):
        return chain
    if chain is not None:
        raise FlavtagError(f"chain must be like LCFIPlus(n_jets=2) or D0(), not {chain!r}")
    notes = flat.notes_of(events)
    if "chain" in notes:
        return (D0() if notes["chain"] == D0.name else LCFIPlus()).updated(notes["settings"])
    if "primary" in events.fields and "jets" in events.fields:
        return D0() if chain_of(jets_of(events)) == D0.name else LCFIPlus()
    detector = detector_of(events)
    return D0() if detector and detector.pileup else LCFIPlus()


def chain_code(chain: LCFIPlus | D0) -> str:
    """Python that makes this chain."""
    defaults = dict(leaves(type(chain)().to_dict()))
    changes: dict[str, Any] = {}
    for path, value in leaves(chain.to_dict()):
        if value != defaults[path]:
            *groups, name = path.split(".")
            group = changes
            for key in groups:
                group = group.setdefault(key, {})
            group[name] = value
    nested = {name: value for name, value in changes.items() if isinstance(value, dict)}
    plain = ", ".join(f"{name}={value!r}" for name, value in changes.items() if name not in nested)
    return f"flavtag.{type(chain).__name__}({plain})" + (f".updated({nested})" if nested else "")


@contextmanager
def ignoring_flags() -> Iterator[None]:
    """A warning for each move of a slider would bury the picture."""
    with warnings.catch_warnings(action="ignore", category=DataQualityWarning):
        yield
