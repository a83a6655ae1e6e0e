"""What several test files need. The geometry here shares no code with flavtag's."""

import os
import warnings
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

import flavtag
from flavtag.tagging.api import PAPERS_TAGGER

DATA = Path(__file__).parent / "data"
PAPER_BEAMSPOT = (639e-6, 5.7e-6, 91.3e-3)
PARAMETERS = ("d0", "phi", "omega", "z0", "tan_lambda")
TWO_JETS = flavtag.LCFIPlus(n_jets=2)
B_FIELD = 3.5
LOWER = np.tril_indices(5)


def reference(relative):
    folder = os.environ.get("FLAVTAG_REFERENCE_DATA")
    if not folder:
        pytest.skip("set FLAVTAG_REFERENCE_DATA to the folder of reference files to run this")
    return Path(folder, relative)


def quietly(function, *args, **kwargs):
    """Call, allowing flagged events: about 1% of Z to bb have no prompt pair of tracks."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", flavtag.errors.DataQualityWarning)
        return function(*args, **kwargs)


def run_chain(events, chain=TWO_JETS, tagger=None, **options):
    """With the tagger of the chain's paper, whose variables show more of the chain's results."""
    reco = quietly(flavtag.reconstruct, events, chain, **options)
    return flavtag.tag(reco, tagger or PAPERS_TAGGER[chain.name])


def flat(array):
    return ak.to_numpy(ak.flatten(array, axis=None))


def as_sets(lists):
    return {frozenset(indices) for indices in lists}


def full_matrix(packed):
    size = {6: 3, 15: 5}[np.shape(packed)[-1]]
    matrix = np.zeros((*np.shape(packed)[:-1], size, size))
    rows, columns = np.tril_indices(size)
    matrix[..., rows, columns] = matrix[..., columns, rows] = packed
    return matrix


def helix_through(point, momentum, charge, reference_point=(0, 0, 0)):
    """LCIO parameters of a particle made at a point."""
    x, y, z = np.subtract(point, reference_point)
    pt, direction = np.hypot(*momentum[:2]), np.arctan2(momentum[1], momentum[0])
    omega = charge * 2.99792458e-4 * B_FIELD / pt
    centre = np.array([x + np.sin(direction) / omega, y - np.cos(direction) / omega])
    phi = np.arctan2(centre[0] * charge, -centre[1] * charge)
    turn = (phi - direction + np.pi) % (2 * np.pi) - np.pi
    dip = momentum[2] / pt
    return np.array(
        [1 / omega - charge * np.hypot(*centre), phi, omega, z - dip * turn / omega, dip]
    )


def track_covariance():
    """Errors like a vertex detector's, with every pair of parameters correlated."""
    sigma = np.array([0.01, 6e-4, 3e-7, 0.012, 7e-4])
    correlation = np.full((5, 5), 0.05) + 0.95 * np.eye(5)
    correlation[0, 1] = correlation[1, 0] = correlation[3, 4] = correlation[4, 3] = -0.85
    return correlation * np.outer(sigma, sigma)


def make_track(point, momentum, charge=1, rng=None, **fields):
    helix, cov = helix_through(point, np.asarray(momentum, float), charge), track_covariance()
    if rng is not None:
        helix = helix + np.linalg.cholesky(cov) @ rng.standard_normal(5)
    return dict(zip(PARAMETERS, helix.tolist(), strict=True), cov=cov[LOWER].tolist(), **fields)


def make_events(tracks, **options):
    return flavtag.as_events(ak.Array([{"tracks": t} for t in tracks]), b_field=B_FIELD, **options)


def prompt_tracks(n=8, **fields):
    """Soft tracks from the origin, far in angle from the x axis."""
    angles = np.linspace(1.0, 5.3, n)
    return [
        make_track((0, 0, 0), (np.cos(a), np.sin(a), np.sin(3 * a)), (-1) ** k, **fields)
        for k, a in enumerate(angles)
    ]


def with_track_fields(events, **fields):
    for name, values in fields.items():
        events = ak.with_field(events, values, ("tracks", name))
    return events
