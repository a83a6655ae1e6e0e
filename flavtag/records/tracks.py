"""Tracks as kernels read them."""

import math
from typing import Any, NamedTuple

import numpy as np

from flavtag._jit import Array, Row, helper, inline, kernel
from flavtag._maths import hash_slot
from flavtag.errors import FlavtagError
from flavtag.helix import PARAMETERS, is_positive_definite
from flavtag.records import flat
from flavtag.records.covariance import check_triangle
from flavtag.records.masses import ELECTRON_MASS, MUON_MASS, PION_MASS
from flavtag.records.particles import HUGE
from flavtag.records.status import Status

# Past this an event is flagged at once. Pile-up 200 at the LHC gives about 4,000.
MAX_TRACKS = 10_000

_HELIX = ("d0", "cos_phi", "sin_phi", "omega", "radius", "z0", "tan_lambda")
TRACK = np.dtype(
    [
        *((name, "f8") for name in _HELIX),  # radius is 1 / omega, with its sign
        ("cov", "f8", (15,)),
        *((name, "f8") for name in ("px", "py", "pz", "energy", "pt")),
        ("n_vertex_hits", "i2"),  # -1 if unknown
        ("charge", "i1"),
        ("is_muon", "?"),
        ("is_electron", "?"),
        ("has_momentum", "?"),  # fit for a jet
        ("usable", "?"),  # fit for a vertex too
        ("is_copy", "?"),  # of an earlier track, and so fit for neither
    ],
    align=True,
)


class Tracks(NamedTuple):
    """The tracks of many events."""

    offsets: Array
    rows: Array  # of TRACK

    def status(self, needed: str = "usable") -> Array:
        """Each event's flags for the tracks that lack what is `needed`, and so are left out."""
        status = np.zeros(len(self.offsets) - 1, np.int16)
        left_out = np.flatnonzero(~self.rows[needed])
        flags = np.where(self.rows["is_copy"][left_out], Status.DUPLICATE_TRACKS, Status.BAD_TRACKS)
        np.bitwise_or.at(status, np.searchsorted(self.offsets, left_out, "right") - 1, flags)
        return status


def stored_pt(tracks: flat.Columns) -> Array | None:
    if "pt" in tracks:
        return tracks.floats("pt")
    return np.sqrt(tracks.floats("px") ** 2 + tracks.floats("py") ** 2) if "px" in tracks else None


def assumed_mass(is_muon: Array, is_electron: Array) -> Array:
    return np.select([is_muon, is_electron], [MUON_MASS, ELECTRON_MASS], PION_MASS)


def pack_tracks(tracks: Any) -> Tracks:
    """Flatten tracks once. Steps take the result in place of the array, and share it."""
    if isinstance(tracks, Tracks):
        return tracks
    source = flat.Collection(tracks, "tracks")
    if len(source) and "pt" not in source and "px" not in source:
        raise FlavtagError(
            "these tracks have no momenta: take them from flavtag.read, or from flavtag.as_events"
        )
    return Tracks(source.offsets, track_rows(source))


def has_covariance(tracks: Any) -> bool:
    """False if a reader marked `cov` as a stand-in, which holds only the errors on d0 and z0."""
    if isinstance(tracks, Tracks):
        return True
    source = flat.Collection(tracks, "tracks")
    if "has_covariance" not in source:
        return True
    # With no tracks to tell, the column's presence does, so that all chunks of a file agree.
    return len(source) > 0 and bool(source.optional("has_covariance", bool, True).all())


def check_covariance(tracks: Any) -> None:
    if not has_covariance(tracks):
        raise FlavtagError(
            "these tracks have errors on their impact parameters but no covariance, as in PFNano, "
            "so no vertex can be fitted: use the D0 chain, which gives them the impact-parameter "
            "taggers"
        )


def pack_for_fits(tracks: Any) -> Tracks:
    check_covariance(tracks)
    return pack_tracks(tracks)


def track_rows(source: flat.Columns) -> Array:
    """The rows of flat tracks. Without momenta they serve geometry only."""
    rows = np.empty(len(source), TRACK)
    pt = stored_pt(source)
    is_muon, is_electron = (source.optional(n, bool, False) for n in ("is_muon", "is_electron"))
    mass = source.floats("mass") if "mass" in source else assumed_mass(is_muon, is_electron)
    cov = source.matrix("cov", 15)
    _fill_rows(
        rows,
        source.offsets if isinstance(source, flat.Collection) else np.arange(len(source) + 1),
        tuple(source.floats(name) for name in PARAMETERS),
        cov,
        np.zeros(len(source)) if pt is None else pt,
        mass * (pt is not None),
        source.optional("charge", np.int8, 0),
        source.optional("n_vertex_hits", np.int16, -1),
        is_muon,
        is_electron,
    )
    check_triangle(cov, rows["usable"], "tracks")
    return rows


@kernel
def _fill_rows(
    rows: Array,
    offsets: Array,
    helix: tuple[Array, ...],
    cov: Array,
    pt: Array,
    mass: Array,
    charge: Array,
    n_vertex_hits: Array,
    is_muon: Array,
    is_electron: Array,
) -> None:
    d0, phi, omega, z0, tan_lambda = helix
    scratch, seen, group = np.empty((5, 5)), np.full(64, -1), -1
    for i in range(len(rows)):
        while i == offsets[group + 1]:
            group += 1
            while len(seen) < 4 * (offsets[group + 1] - i):
                seen = np.full(2 * len(seen), -1)
        row = rows[i]
        row.d0, row.omega, row.z0, row.tan_lambda = d0[i], omega[i], z0[i], tan_lambda[i]
        row.cos_phi, row.sin_phi, row.radius = math.cos(phi[i]), math.sin(phi[i]), 1.0 / omega[i]
        for k in range(15):
            row.cov[k] = cov[i, k]
        row.pt = pt[i]
        row.px, row.py, row.pz = pt[i] * row.cos_phi, pt[i] * row.sin_phi, pt[i] * tan_lambda[i]
        row.energy = math.sqrt(pt[i] * pt[i] + row.pz * row.pz + mass[i] * mass[i])
        # With no charge given, the field is taken to point along +z.
        row.charge = charge[i] if charge[i] else (omega[i] > 0.0) - (omega[i] < 0.0)
        row.n_vertex_hits = n_vertex_hits[i]
        row.is_muon, row.is_electron = is_muon[i], is_electron[i]
        row.has_momentum = row.energy < HUGE and math.isfinite(row.px) and pt[i] >= 0.0
        row.usable = (
            row.has_momentum
            and abs(d0[i]) + abs(z0[i]) + abs(omega[i]) < HUGE
            and math.isfinite(row.radius)
            and is_positive_definite(row.cov, scratch)
        )
        row.is_copy = row.usable and _was_seen(rows, i, offsets[group], seen)
        if row.is_copy:
            row.has_momentum = row.usable = False


@inline
def _helix(row: Row) -> tuple[float, ...]:
    return row.d0, row.cos_phi, row.sin_phi, row.omega, row.z0, row.tan_lambda


@helper
def _was_seen(rows: Array, i: int, first: int, seen: Array) -> bool:
    """Look for a track's helix in a hash table, where entries before `first` count as empty."""
    slot = hash_slot(_helix(rows[i]), len(seen))
    while seen[slot] >= first:
        if _helix(rows[seen[slot]]) == _helix(rows[i]):
            return True
        slot = (slot + 1) % len(seen)
    seen[slot] = i
    return False
