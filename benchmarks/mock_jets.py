"""Tables of mock jets with known tag rates, which are far quicker to make than a simulation."""

import awkward as ak
import numpy as np
from scipy.stats import norm

from flavtag.calibration import CalibrationSettings

CODES = np.array([5, 4, 0])
# The mean score of b, c and light jets. Scores are normal, with a width of 1.
MEANS = {False: np.array([2.6, 1.2, 0.0]), True: np.array([2.5, 1.15, 0.15])}
CUTS = {"L": 1.2, "M": 1.7, "T": 2.2}
SETTINGS = CalibrationSettings(
    tagger="mock",
    operating_points=CUTS,
    pt_edges=(20, 40, 70, 200),
    eta_edges=(0, 1.2, 2.5),
    columns={"score": "score", "negative_score": "negative_score"},
    cuts={
        "muonic": ["muon_pt > 4"],
        "away_tag": ["away_score > 2.4"],
        "inclusive": ["jet_trigger"],
        "heavy": ["jet_trigger == 0", "away_score > 2.4"],
    },
)


def true_rates(is_data):
    """By flavour and cut, per taggable jet."""
    return norm.sf(np.array([*CUTS.values()]) - MEANS[is_data][:, np.newaxis])


def mock_jets(size, is_data, seed=0):
    """Half are inclusive jets, and half muonic ones."""
    rng = np.random.default_rng([seed, is_data])
    inclusive, luck, means = np.arange(size) % 2 == 0, rng.random(size), MEANS[is_data]
    shares = np.where(inclusive, [[0.04], [0.12]] if is_data else [[0.03], [0.1]], [[0.4], [0.65]])
    flavor = (luck > shares).sum(axis=0)
    away = np.where(rng.random(size) < 0.5, flavor, 2)

    def masses(flavor, chance):
        order, mean = np.array([5.0, 7.0, 2.0])[flavor], np.array([2.2, 1.2, 0.6])[flavor]
        return rng.gamma(order, mean / order) * (rng.random(size) < chance)

    return {
        "pt": 20 * 10 ** rng.random(size),
        "eta": rng.uniform(-2.5, 2.5, size),
        "true_flavor": CODES[flavor],
        "jet_trigger": inclusive,
        "taggable": rng.random(size) < (0.9 if is_data else 0.95),
        "score": rng.normal(means[flavor]),
        "negative_score": rng.normal(means[2] - 0.1, size=size),
        "vertex_mass": masses(flavor, np.array([0.75, 0.55, 0.1])[flavor]),
        "negative_vertex_mass": masses(np.full(size, 2), 0.1),
        "muon_pt": np.where(inclusive, 0.0, 9.0),
        "muon_ptrel": rng.gamma(3.0, np.array([0.3, 0.15, 0.13])[flavor]),
        "away_score": rng.normal(means[away]),
        "away_muon_pt": 9.0 * (rng.random(size) < np.array([0.2, 0.1, 0.03])[away]),
    }


def mock_events(size, seed=0):
    """Jagged simulated jets, four to an event on average."""
    counts = np.random.default_rng(seed).poisson(4, size)
    jets = mock_jets(2 * counts.sum(), False, seed)
    names = ("pt", "eta", "true_flavor", "score", "taggable")
    return ak.unflatten(ak.zip({name: jets[name][::2].copy() for name in names}), counts)
