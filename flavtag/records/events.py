"""The standard layout of an event, made from any input that holds enough."""

import math
import warnings
from typing import Any

import awkward as ak
import numpy as np
from awkward.contents import Content

from flavtag._jit import Array
from flavtag.errors import FlavtagError, FlavtagWarning
from flavtag.helix import CURVATURE_PER_TESLA, PARAMETERS
from flavtag.records import flat
from flavtag.records.beamspot import BeamSpotLike, beamspot_column
from flavtag.records.particles import MOMENTUM_NAMES, cartesian_columns
from flavtag.records.tracks import assumed_mass, stored_pt

NO_FIELD = (
    "the magnetic field is not stored and cannot be worked out from the tracks: "
    "give it in tesla, with b_field= or --b-field"
)
NO_TRACKS = (
    "these events hold no tracks (plain NanoAOD and mini-DSTs keep none), so they cannot be "
    "reconstructed or tagged: use the jets and tags in `stored`, or a file with tracks"
)


def as_events(
    array: Any, *, b_field: float | None = None, beamspot: BeamSpotLike = None
) -> ak.Array:
    """Complete an array of events: add what can be worked out, and mark the rest unknown.

    Only `tracks` is required, with the five helix parameters and `cov`. Other fields are kept.
    `b_field` (T) and `beamspot` take the place of the array's own.
    """
    events = flat.Columns(array, "events")
    if "stored" in events and "tracks" not in events:
        raise FlavtagError(NO_TRACKS)
    if "tracks" not in events or events.layout.purelist_depth != 1:
        raise FlavtagError(
            "events must be an array with one record per event, each with a list of `tracks`; "
            "use flavtag.read for a file, and flavtag.io.from_branches for NanoEvents"
        )
    n_events = len(events)
    tracks = flat.Collection(events["tracks"], "tracks")
    field, rescale = _field_column(events, tracks, b_field)
    if beamspot is None and "beamspot" in events:
        beamspot = events["beamspot"]
    fields: dict[str, flat.Column] = {
        "run": np.zeros(n_events, np.int64),
        "event": np.arange(n_events),
        "weight": np.ones(n_events),
        **events.fields(),
        "b_field": field,
        "beamspot": beamspot_column(beamspot, n_events),
        "tracks": _complete_tracks(tracks, field, rescale),
        "neutrals": _complete_neutrals(events),
    }
    if "heavy_hadrons" in events:  # the name that LCFIPlus's reference samples use
        fields.setdefault("true_hadrons", events["heavy_hadrons"])
    return flat.wrap(flat.records(fields), getattr(array, "attrs", None))


def field_from_tracks(pt: Array, omega: Array, charge: Array | None) -> float | None:
    """The field in T that the tracks' momenta and curvatures imply, if they imply one."""
    with np.errstate(all="ignore"):
        each = pt * (abs(omega) if charge is None else omega / charge) / CURVATURE_PER_TESLA
    each = each[np.isfinite(each) & (each != 0)]
    return round(float(np.median(each)), 3) if len(each) else None


def check_field(b_field: float, own: float | None) -> bool:
    """Check a field that the user gave. Warn, and return true, if it contradicts the input's."""
    if not math.isfinite(b_field) or b_field == 0:
        raise FlavtagError(f"b_field must be a field in tesla other than 0, not {b_field}")
    contradicts = own is not None and not math.isclose(abs(own), abs(b_field), rel_tol=0.01)
    if contradicts:
        warnings.warn(
            f"the input has a field of {own} T, but {b_field} T was given: "
            "the given one sets all track momenta",
            FlavtagWarning,
            stacklevel=4,
        )
    return contradicts


def stored_field(events: ak.Array) -> float | None:
    """The field that the tracks of these events imply, if they have momenta."""
    return _implied_field(flat.Collection(events["tracks"], "tracks"))


def _implied_field(tracks: flat.Columns) -> float | None:
    pt = stored_pt(tracks)
    charge = tracks.floats("charge") if "charge" in tracks else None
    return None if pt is None else field_from_tracks(pt, tracks.floats("omega"), charge)


def _field_column(
    events: flat.Columns, tracks: flat.Columns, given: float | None
) -> tuple[Array, bool]:
    """Each event's field, and whether the tracks' own momenta disagree with it."""
    own = None
    if "b_field" in events:
        column = events.floats("b_field")
        known = np.isfinite(column) & (column != 0)
        if given is None and known.all():
            return column, False
        own = float(np.median(column[known])) if known.any() else None
    own = own or _implied_field(tracks)
    if given is not None:
        return np.full(len(events), float(given)), check_field(given, own)
    if own is None and len(tracks):
        raise FlavtagError(NO_FIELD)
    return np.full(len(events), own or 0.0), False


def _complete_tracks(tracks: flat.Collection, b_field: Array, rescale: bool) -> Content:
    fields: dict[str, flat.Column] = {name: tracks[name] for name in (*PARAMETERS, "cov")}

    def field_of_each() -> Array:
        return np.repeat(b_field, np.diff(tracks.offsets))

    def keep_or(name: str, default: Any) -> None:
        fields[name] = tracks[name] if name in tracks else default()

    pt = None if rescale else stored_pt(tracks)
    if pt is None:
        with np.errstate(divide="ignore"):
            pt = abs(CURVATURE_PER_TESLA * field_of_each() / tracks.floats("omega"))
    is_muon = tracks.optional("is_muon", bool, False)
    is_electron = tracks.optional("is_electron", bool, False)
    fields["pt"] = pt
    keep_or("eta", lambda: np.arcsinh(tracks.floats("tan_lambda")))
    keep_or("mass", lambda: assumed_mass(is_muon, is_electron))
    keep_or(
        "charge",
        lambda: np.where(tracks.floats("omega") * field_of_each() < 0, np.int8(-1), np.int8(1)),
    )
    fields |= {"is_muon": is_muon, "is_electron": is_electron}
    has_lepton_id = "is_muon" in tracks or "is_electron" in tracks
    keep_or("has_lepton_id", lambda: np.full(len(tracks), has_lepton_id))
    for name in ("n_vertex_hits", "n_tracker_hits", "ndf"):
        keep_or(name, lambda: np.full(len(tracks), -1, np.int16))
    keep_or("chi2", lambda: np.full(len(tracks), -1, np.float32))
    return _with_other_fields(tracks, fields, "Track")


def _complete_neutrals(events: flat.Columns) -> Content:
    lists = (
        events["neutrals"]
        if "neutrals" in events
        else flat.nest(np.zeros(len(events) + 1, np.int64), ak.contents.EmptyArray())
    )
    neutrals = flat.Collection(lists, "neutrals")
    fields = cartesian_columns(neutrals)
    fields["is_photon"] = neutrals.optional("is_photon", bool, False)
    fields["has_photon_id"] = neutrals.optional("has_photon_id", bool, "is_photon" in neutrals)
    return _with_other_fields(neutrals, fields, "Neutral")


def _with_other_fields(
    source: flat.Collection, fields: dict[str, flat.Column], record_name: str
) -> Content:
    # vector refuses a record that spells its momentum twice.
    others = {n: source[n] for n in source.names if n not in fields and n not in MOMENTUM_NAMES}
    return flat.nest(source.offsets, flat.records(fields | others, record_name))
