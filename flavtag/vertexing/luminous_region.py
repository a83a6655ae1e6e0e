"""Measuring the beam spot from the events' own primary vertices."""

import math
from collections.abc import Iterable

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag._maths import chi2_probability
from flavtag.errors import FlavtagError
from flavtag.records import BeamSpot, as_events
from flavtag.records.covariance import full_matrices
from flavtag.records.tracks import pack_for_fits
from flavtag.records.vertices import OK, VERTEX
from flavtag.vertexing.pileup import PileupSettings, find_crossing

MIN_VERTICES = 20
_MIN_TRACKS = 5  # fewer are often those of a decay
_MAX_CHI2 = 16.0  # of a vertex to the beam spot
# The share of a Gaussian's variance that this cut leaves.
_TRIMMED = (1.0 - chi2_probability(_MAX_CHI2, 5)) / (1.0 - chi2_probability(_MAX_CHI2, 3))
_SCALE_ERROR = 0.5  # how far from 1 the factor on the vertices' covariances is expected to be
_MAX_STEPS, _TOLERANCE = 30, 1e-3  # chi2 that the next step would gain
_MAD_TO_SIGMA = 1.4826


def measure_beamspot(events: ak.Array | Iterable[ak.Array]) -> BeamSpot:
    """The centre and widths of the collisions in events, or in chunks of them, such as one run's.

    The events' own `beamspot` is not used. The vertices' resolution is taken out of the widths.
    A width too small to be measured is given as the least that could be, which is safe to use.
    """
    found = [np.empty(0, VERTEX)]
    for chunk in [events] if isinstance(events, ak.Array | ak.Record | str) else events:
        tracks = pack_for_fits(as_events(chunk)["tracks"])
        rows = find_crossing(tracks, None, PileupSettings()).primary.rows
        found.append(rows[(rows["status"] == OK) & (rows["size"] >= _MIN_TRACKS)])
    rows = np.concatenate(found)
    if len(rows) < MIN_VERTICES:
        raise FlavtagError(
            f"measuring a beam spot needs {MIN_VERTICES} events with a primary vertex of "
            f"{_MIN_TRACKS} tracks or more, but there are {len(rows)}"
        )
    points = np.stack([rows[name] for name in "xyz"], axis=1)
    centre, variances = _fit(points, full_matrices(rows["cov"]))
    return BeamSpot(*map(math.sqrt, variances), *centre.tolist())


def _fit(points: Array, covariances: Array) -> tuple[Array, Array]:
    """Maximise the likelihood by Fisher scoring.

    A vertex is Gaussian about the centre, with the beam's three variances plus a common factor
    times its own covariance. That factor is the fourth parameter: real errors are seldom exact.
    """
    centre = np.median(points, axis=0)
    spread = _MAD_TO_SIGMA * np.median(abs(points - centre), axis=0)
    parameters = np.append(spread**2, 1.0)
    for _ in range(_MAX_STEPS):
        weights = np.linalg.inv(np.diag(parameters[:3]) + parameters[3] * covariances)
        pulls = np.einsum("nij,nj->ni", weights, points - centre)
        near = np.einsum("ni,ni->n", pulls, points - centre) < _MAX_CHI2
        weights, pulls, own = weights[near], pulls[near], covariances[near]
        excess = np.einsum("ni,nj->nij", pulls, pulls / _TRIMMED) - weights
        gradient = np.append(np.einsum("nii->i", excess), np.vdot(excess, own)) / 2
        weighted = weights @ own @ weights
        information = np.empty((4, 4))
        information[:3, :3] = np.einsum("nij,nij->ij", weights, weights) / 2
        information[3, :3] = information[:3, 3] = np.einsum("nii->i", weighted) / 2
        information[3, 3] = np.vdot(weighted, own) / 2 + _SCALE_ERROR**-2
        gradient[3] += (1.0 - parameters[3]) / _SCALE_ERROR**2
        errors = np.linalg.inv(information)
        step = np.maximum(errors @ gradient, np.sqrt(np.diag(errors)) - parameters)
        parameters = parameters + step
        centre = centre + np.linalg.solve(weights.sum(axis=0), pulls.sum(axis=0))
        if step @ information @ step < _TOLERANCE:
            break
    return centre, parameters[:3]
