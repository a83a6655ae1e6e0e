"""Four-momenta as kernels read them."""

import math
from typing import Any, NamedTuple

import numpy as np
from awkward.contents import NumpyArray

from flavtag._jit import Array, Row, inline, kernel
from flavtag._maths import dot, momentum, norm
from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.records.status import Status

HUGE = 1e9  # in GeV or mm: beyond it, a number is a placeholder
CARTESIAN = ("px", "py", "pz", "energy")
MOMENTUM_NAMES = frozenset((*CARTESIAN, "e", "E", "pt", "phi", "eta", "theta", "mass", "m", "M"))
MOMENTUM = np.dtype([(name, "f8") for name in CARTESIAN])


class Momenta(NamedTuple):
    """The particles or jets of many events."""

    offsets: Array
    rows: Array  # of MOMENTUM

    def valid(self) -> Array:
        """Which have a finite momentum and a positive energy."""
        valid = np.empty(len(self.rows), bool)
        _check_momenta(self.rows, valid)
        return valid

    def status(self) -> Array:
        """Each event's flag for those that are not valid."""
        bad = np.diff(np.searchsorted(np.flatnonzero(~self.valid()), self.offsets)) > 0
        return bad * np.int16(Status.BAD_NEUTRALS)


@inline
def is_valid(p4: Row) -> bool:
    return p4.energy > 0.0 and abs(p4.px) + abs(p4.py) + abs(p4.pz) + p4.energy < HUGE


@kernel
def _check_momenta(rows: Array, valid: Array) -> None:
    for k in range(len(rows)):
        valid[k] = is_valid(rows[k])


def cartesian_columns(source: flat.Columns) -> dict[str, flat.Column]:
    """`CARTESIAN` from any of the ways in which vector spells a four-momentum."""
    if not source.names and not len(source):
        return {name: np.empty(0) for name in CARTESIAN}
    energy = next((name for name in ("energy", "e", "E") if name in source), None)
    if energy and all(name in source for name in CARTESIAN[:3]):
        return {"px": source["px"], "py": source["py"], "pz": source["pz"]} | {
            "energy": source[energy]
        }
    given = {name: source.floats(name) for name in source.names if name in MOMENTUM_NAMES}
    try:
        p4 = flat.wrap(flat.records(given, "Momentum4D"))
        return {name: NumpyArray(np.asarray(getattr(p4, name))) for name in CARTESIAN}
    except (ValueError, TypeError, AttributeError) as error:
        raise FlavtagError(
            f"{source.what} need px, py, pz and energy, or pt, phi, eta and mass; "
            f"they have: {', '.join(source.names)}"
        ) from error


def momentum_rows(source: flat.Columns) -> Array:
    rows = np.empty(len(source), MOMENTUM)
    for name, column in cartesian_columns(source).items():
        # A plain buffer is converted as it is assigned, which saves a pass.
        rows[name] = column.data if isinstance(column, NumpyArray) else _floats(column)
    return rows


def _floats(column: flat.Column) -> Array:
    return column if isinstance(column, np.ndarray) else flat.numbers(column)


def pack_momenta(particles: Any, what: str) -> Momenta:
    if isinstance(particles, Momenta):
        return particles
    source = flat.Collection(particles, what)
    return Momenta(source.offsets, momentum_rows(source))


def momentum_fields(rows: Array) -> dict[str, flat.Column]:
    return {name: rows[name] for name in CARTESIAN}


def nearest_in_angle(offsets: Array, rows: Array, axes: Momenta, min_cos: float) -> Array:
    """For each particle, the flat index of its event's nearest axis, or -1 if none is near."""
    momenta = np.empty(len(rows), MOMENTUM)
    for name in CARTESIAN:
        momenta[name] = rows[name]
    nearest = np.full(len(rows), -1)
    _nearest_in_angle(Momenta(offsets, momenta), axes, min_cos, nearest)
    return nearest


@kernel
def _nearest_in_angle(particles: Momenta, axes: Momenta, min_cos: float, nearest: Array) -> None:
    for event in range(len(axes.offsets) - 1):
        for p in range(particles.offsets[event], particles.offsets[event + 1]):
            own = momentum(particles.rows[p])
            best = min_cos * norm(own)
            for a in range(axes.offsets[event], axes.offsets[event + 1]):
                axis = momentum(axes.rows[a])
                along = dot(own, axis) / norm(axis)
                if along > best:
                    nearest[p], best = a, along


def eta_phi(rows: Array) -> Array:
    """The (2, n) pseudorapidities and azimuths of anything with px, py and pz."""
    px, py, pz = (np.ascontiguousarray(rows[name]) for name in CARTESIAN[:3])
    with np.errstate(all="ignore"):
        return np.stack([np.arcsinh(pz / np.sqrt(px * px + py * py)), np.arctan2(py, px)])


@inline
def delta_r2(eta_a: float, phi_a: float, eta_b: float, phi_b: float) -> float:
    turn = abs(phi_a - phi_b)
    return (eta_a - eta_b) ** 2 + min(turn, 2.0 * math.pi - turn) ** 2


def nearest_in_delta_r(offsets: Array, rows: Array, axes: Momenta, cone: float) -> Array:
    """Like `nearest_in_angle`, for axes within a delta R."""
    nearest = np.full(len(rows), -1)
    _nearest_in_delta_r(
        offsets, eta_phi(rows), axes.offsets, eta_phi(axes.rows), float(cone), nearest
    )
    return nearest


@kernel
def _nearest_in_delta_r(
    offsets: Array, own: Array, axis_offsets: Array, axes: Array, cone: float, nearest: Array
) -> None:
    for event in range(len(offsets) - 1):
        for p in range(offsets[event], offsets[event + 1]):
            best = cone * cone
            for a in range(axis_offsets[event], axis_offsets[event + 1]):
                distance = delta_r2(own[0, p], own[1, p], axes[0, a], axes[1, a])
                if distance < best:
                    nearest[p], best = a, distance
