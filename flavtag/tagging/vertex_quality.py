"""Checks of the vertexing: residuals and pulls, V0 mass peaks, and where the tracks end up."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.records import VertexStatus, flat
from flavtag.tagging.histograms import category_hist
from flavtag.tagging.rates import event_weights
from flavtag.tagging.vertex_counts import ORIGINS, vertex_members
from flavtag.tagging.vertex_matching import masses, positions, true_positions, true_tracks
from flavtag.truth import FROM_BOTTOM, FROM_CHARM
from flavtag.vertexing import LOOSE_V0, TIGHT_V0, V0Cuts, V0Settings, find_v0s, fit_vertex
from flavtag.vertexing.v0 import K_SHORT, LAMBDA

if TYPE_CHECKING:
    from hist import Hist

# Each one's code, its decay, and the half-width in GeV that a mass plot shows.
_V0S = {"k_short": (K_SHORT, "π⁺π⁻", 0.03), "lambda": (LAMBDA, "pπ", 0.018)}
_DIAGONAL = [0, 2, 5]


class Residuals(NamedTuple):
    """Fitted minus true positions, with a row for each vertex and columns for x, y and z."""

    residuals: np.ndarray  # mm
    pulls: np.ndarray  # the same, over the fit's errors

    def resolution(self) -> np.ndarray:
        """In x, y and z, half the width in mm of the central 68%. Tails do not move it."""
        return _half_width(self.residuals)

    def pull_width(self) -> np.ndarray:
        """The same for the pulls: 1 if the errors are right."""
        return _half_width(self.pulls)

    def residual_hist(self, bins: Any = None) -> "Hist[Any]":
        """In µm, by coordinate. The default bins span about five times the worst resolution."""
        reach = float(f"{5e3 * np.fmax.reduce(self.resolution(), initial=1e-6):.0e}")
        return _by_coordinate(1e3 * self.residuals, bins, reach, "Fitted minus true position [µm]")

    def pull_hist(self, bins: Any = None) -> "Hist[Any]":
        """The residuals over their errors, by coordinate."""
        return _by_coordinate(self.pulls, bins, 5.0, "Pull: residual over its error")


def _half_width(rows: np.ndarray) -> np.ndarray:
    if not len(rows):
        return np.full(3, np.nan)
    return np.diff(np.percentile(rows, (15.87, 84.13), axis=0), axis=0)[0] / 2


def _by_coordinate(rows: np.ndarray, bins: Any, reach: float, label: str) -> "Hist[Any]":
    bins = np.linspace(-reach, reach, 41) if bins is None else bins
    coordinates = np.broadcast_to(np.arange(3), rows.shape)
    return category_hist(rows, coordinates, {"x": 0, "y": 1, "z": 2}, bins, label=label, fold=False)


def _residuals(fitted: flat.Columns, truth: np.ndarray) -> Residuals:
    good = fitted.optional("status", np.int64, VertexStatus.OK) == VertexStatus.OK
    good &= np.isfinite(truth).all(axis=1)
    residuals = (positions(fitted.layout, len(fitted)) - truth)[good]
    return Residuals(residuals, residuals / np.sqrt(fitted.matrix("cov", 6)[good][:, _DIAGONAL]))


def primary_residuals(reco: ak.Array) -> Residuals:
    """The fitted primary vertices against the true collision points."""
    events = flat.Columns(reco, "events")
    truth = positions(events["true_pv"], len(events))
    return _residuals(flat.Columns(events["primary"], "primary vertices"), truth)


def decay_residuals(events: ak.Array) -> Residuals:
    """Fit the tracks of each true b and c decay. This tests the fitter, apart from any finder."""
    tracks = true_tracks(flat.Columns(events, "events"))
    origins, parents = (tracks.optional(f"true_{n}", np.int64, -1) for n in ("origin", "parent"))
    heavy = np.flatnonzero(np.isin(origins, (FROM_BOTTOM, FROM_CHARM)))
    keys = flat.parents(tracks.offsets)[heavy] * (parents.max(initial=0) + 1) + parents[heavy]
    sizes = np.unique(keys, return_counts=True)[1]
    members = heavy[np.argsort(keys, kind="stable")][np.repeat(sizes >= 2, sizes)]
    offsets = flat.offsets_from(sizes[sizes >= 2])
    fitted = fit_vertex(flat.wrap(flat.nest(offsets, tracks.layout[members])))
    truth = true_positions(tracks)[members[offsets[:-1]]]
    return _residuals(flat.Columns(fitted, "vertices"), truth)


class V0Peak(NamedTuple):
    """The mass of pairs of tracks that pass a V0's other cuts."""

    hist: "Hist[Any]"  # of "true decays" and "other pairs", or of "pairs" without truth
    windows: dict[str, tuple[float, float]]  # GeV


def v0_peak(
    reco: ak.Array,
    species: str = "k_short",
    cuts: dict[str, V0Cuts] | None = None,
    n_bins: int = 60,
) -> V0Peak:
    """Search for "k_short" or "lambda" again with a wide mass window, to show the sidebands too.

    The first of the named `cuts` selects the pairs, and each gives a window. The default is the
    LCFIPlus chain's tight and loose set. K_S candidates are left out of the Lambda's pairs.
    """
    if species not in _V0S:
        raise FlavtagError(f"species must be one of {', '.join(_V0S)}, not {species!r}")
    (code, decay, shown), cuts = _V0S[species], cuts or {"tight": TIGHT_V0, "loose": LOOSE_V0}
    spans = {
        name: (getattr(each, f"{species}_mass"), getattr(each, f"{species}_window"))
        for name, each in cuts.items()
    }
    centre = next(iter(spans.values()))[0]
    shown = max(shown, *(1.8 * half for _, half in spans.values()))
    wide = dataclasses.replace(next(iter(cuts.values())), **{f"{species}_window": shown})
    events = flat.Columns(reco, "events")
    found = find_v0s(
        flat.wrap(events["tracks"]), flat.wrap(events["primary"]), V0Settings(cuts=wide)
    )
    tracks, v0s = flat.Collection(events["tracks"], "tracks"), flat.Collection(found, "V0s")
    names, kinds = {"pairs": 0}, np.zeros(len(v0s), int)
    if "true_parent" in tracks and "true_parent_pdg" in tracks:
        first, second = vertex_members(v0s, tracks)[1].reshape(-1, 2).T
        parent, pdg = (tracks.optional(f"true_parent{n}", np.int64, -1) for n in ("", "_pdg"))
        names = {"true decays": 1, "other pairs": 0}
        kinds = ((parent[first] == parent[second]) & (abs(pdg[first]) == code)).astype(int)
    kinds[v0s.optional("species", np.int64, 0) != code] = -1
    edges = np.linspace(centre - shown, centre + shown, n_bins + 1)
    weights = event_weights(events)[flat.parents(v0s.offsets)]
    return V0Peak(
        category_hist(masses(v0s), kinds, names, edges, weights, label=f"{decay} mass [GeV]"),
        {name: (mass - half, mass + half) for name, (mass, half) in spans.items()},
    )


def track_destinations(reco: ak.Array) -> "Hist[Any]":
    """Count the tracks by their true origin, and by the kind of vertex that holds them."""
    import hist

    events = flat.Columns(reco, "events")
    tracks = true_tracks(events)
    collections = {
        "primary": flat.nest(np.arange(len(events) + 1), events["primary"]),
        **({"pile-up": events["pileup"]} if "pileup" in events else {}),
        "secondary": events["vertices"],
        "V0": events["v0s"],
    }
    places = np.full(len(tracks), len(collections))
    for place, vertices in enumerate(collections.values()):  # a later one wins a shared track
        places[vertex_members(flat.Collection(vertices, "vertices"), tracks)[1]] = place
    origins = tracks.optional("true_origin", np.int64, -1)
    names = [*ORIGINS, "pile-up"][: max(len(ORIGINS), origins.max(initial=0) + 1)]
    result: hist.Hist[Any] = hist.Hist(
        hist.axis.StrCategory(names, name="origin", label="True origin"),
        hist.axis.StrCategory([*collections, "none"], name="vertex", label="Vertex found"),
    )
    cells = np.ravel_multi_index((origins[origins >= 0], places[origins >= 0]), result.shape)
    result[...] = np.bincount(cells, minlength=np.prod(result.shape)).reshape(result.shape)
    return result
