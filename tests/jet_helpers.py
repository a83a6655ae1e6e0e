"""Particles and jets in the forms that tests compare."""

import awkward as ak
import numpy as np


def constituents(events, jets):
    """Indices into the tracks followed by the neutrals."""
    return ak.concatenate([jets.tracks, jets.neutrals + ak.num(events.tracks)], axis=2)


def particles_of(events):
    parts = [
        ak.zip({"px": p.px, "py": p.py, "pz": p.pz, "E": p.energy})
        for p in (events.tracks, events.neutrals)
    ]
    return ak.values_astype(ak.concatenate(parts, axis=1), np.float64)


def as_neutrals(events):
    """No tracks, and neutrals from each event's rows of px, py, pz and energy."""
    rows = np.concatenate([np.reshape(event, (-1, 4)) for event in events]).astype(float)
    neutrals = ak.zip(dict(zip(("px", "py", "pz", "energy"), rows.T, strict=True)))
    return ak.Array([[]] * len(events)), ak.unflatten(neutrals, list(map(len, events)))
