"""From events to the table that calibration reads: one row for each jet."""

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.records.particles import MOMENTUM_NAMES, eta_phi, momentum_rows

# What is taken from the D0 chain's `scores` and `negative`, besides the chosen vertex's mass.
_SCORES = ("prob_b", "nn", "jlip", "csip")


def jet_table(events: ak.Array, *, vertices: str = "svt3", min_delta_phi: float = 2.5) -> ak.Array:
    """The jets of tagged events, or of a NanoAOD file as `flavtag.read` gives it.

    A row has the jet's `pt`, `eta` and other numbers, and its event's. `away_*` are those of the
    hardest jet more than `min_delta_phi` away, or NaN. `vertex_mass` is from the set `vertices`.

    `muon_ptrel` is measured from the jet with the muon in it. A particle-flow jet, as in NanoAOD,
    holds its muon already; to a calorimeter jet, as at D0, the muon has been added.
    """
    columns = flat.Columns(events, "events")
    holder = columns
    if "jets" not in columns and "stored" in columns:
        holder = flat.Columns(columns["stored"], "stored collections")
    if "jets" not in holder:
        raise FlavtagError("these events have no jets: reconstruct and tag them first")
    jets = flat.Collection(holder["jets"], "jets")
    momenta = momentum_rows(jets)
    pt, (eta, phi) = np.hypot(momenta["px"], momenta["py"]), eta_phi(momenta)
    own = {"pt": pt, "eta": eta, "phi": phi}
    own |= {k: v for k, v in _numbers_of(jets).items() if k not in MOMENTUM_NAMES}
    for group, prefix in (("scores", ""), ("negative", "negative_")):
        if group in jets:
            scores = flat.Columns(jets[group], group)
            own |= {prefix + k: flat.numbers(scores[k], None) for k in _SCORES if k in scores}
            own[f"{prefix}vertex_mass"] = flat.numbers(scores[f"{vertices}_mass"], None)
    away, of_event = _away_jets(jets.offsets, pt, phi, min_delta_phi), flat.parents(jets.offsets)
    table = {name: values[of_event] for name, values in _numbers_of(columns).items()} | own
    for name, values in own.items():
        if not name.startswith(("true_", "negative_")):
            as_float = values.astype(np.result_type(values, np.float32))
            table[f"away_{name}"] = np.where(away >= 0, as_float[away], np.nan)
    return flat.wrap(flat.records(table))


def _numbers_of(source: flat.Columns) -> dict[str, np.ndarray]:
    """The fields that hold one number in each row."""
    fields = {name: source[name] for name in source.names}
    return {
        name: flat.numbers(field, None)
        for name, field in fields.items()
        if field.purelist_depth == 1 and not field.fields and not field.parameter("__array__")
    }


def _away_jets(
    offsets: np.ndarray, pt: np.ndarray, phi: np.ndarray, min_delta_phi: float
) -> np.ndarray:
    """For each jet, the flat index of the hardest jet opposite it, or -1."""
    events = flat.parents(offsets)
    first, count = offsets[events], np.diff(offsets)[events]
    away, hardest, active = np.full(len(pt), -1), np.zeros(len(pt)), np.arange(len(pt))
    for rank in range(count.max(initial=0)):
        active = active[count[active] > rank]
        other = first[active] + rank
        turn = abs(phi[active] - phi[other])
        better = (np.minimum(turn, 2 * np.pi - turn) > min_delta_phi) & (
            pt[other] > hardest[active]
        )
        away[active[better]], hardest[active[better]] = other[better], pt[other[better]]
    return away
