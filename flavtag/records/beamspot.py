"""Where the beams collide."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import awkward as ak
import numpy as np
from awkward.contents import Content

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.records import flat


@dataclasses.dataclass(frozen=True)
class BeamSpot:
    """Gaussian widths and a centre, in mm. An infinite width means that it is unknown."""

    sigma_x: float
    sigma_y: float
    sigma_z: float
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0

    def __post_init__(self) -> None:
        _check(np.array([dataclasses.astuple(self)], np.float64))


type BeamSpotLike = BeamSpot | Sequence[float] | ak.Array | None
FIELDS = tuple(field.name for field in dataclasses.fields(BeamSpot))


def _check(rows: Array) -> None:
    valid = (rows[:, :3] > 0).all(axis=1) & np.isfinite(rows[:, 3:]).all(axis=1)
    if not valid.all():
        raise FlavtagError(
            "a beam spot needs widths above 0 and a finite centre, in mm, "
            f"not {dict(zip(FIELDS, rows[~valid][0].tolist(), strict=True))}"
        )


UNKNOWN = BeamSpot(math.inf, math.inf, math.inf)


def beamspot_rows(beamspot: Any, n_events: int) -> Array:
    """One row of `FIELDS` for each event, from any of the forms that users give."""
    if beamspot is None:
        beamspot = UNKNOWN
    if isinstance(beamspot, ak.Array | Content) and beamspot.fields:
        columns = flat.Columns(beamspot, "beam spots")
        if len(columns) != n_events:
            raise FlavtagError(f"there are {len(columns)} beam spots for {n_events} events")
        widths = [flat.numbers(columns[name], missing=math.inf) for name in FIELDS[:3]]
        centre = [columns.optional(name, np.float64, 0.0) for name in FIELDS[3:]]
        rows = np.stack(widths + centre, axis=1)
        _check(rows)
        return rows
    if not isinstance(beamspot, BeamSpot):
        if np.shape(beamspot) != (3,):
            raise FlavtagError(f"beamspot must be three widths in mm or a BeamSpot, not {beamspot}")
        beamspot = BeamSpot(*beamspot)
    return np.tile(np.array(dataclasses.astuple(beamspot), np.float64), (n_events, 1))


def beamspot_column(beamspot: Any, n_events: int) -> Content:
    return flat.records(dict(zip(FIELDS, beamspot_rows(beamspot, n_events).T, strict=True)))
