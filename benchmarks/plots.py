"""Time the numbers behind the figures, and the drawing, at two sizes. The peer is scikit-learn.

python benchmarks/plots.py
"""

import io
import warnings

import awkward as ak
import numpy as np
from sklearn.metrics import roc_curve
from speed import best_times

import flavtag
from flavtag import plot, tagging


def jet_jobs(size):
    rng = np.random.default_rng(0)
    flavors, weights = rng.choice([5, 0], size), rng.lognormal(size=size)
    scores, pt = rng.normal(size=size) + 2.0 * (flavors == 5), rng.exponential(40, size)
    jets = tagging.evaluate_scores({"b": scores}, flavors, weights, pt=pt)
    return {
        "scikit-learn's `roc_curve`": lambda: roc_curve(
            flavors == 5, scores, sample_weight=weights
        ),
        "`roc`": jets.roc,
        "`rates`": lambda: jets.rates(1.0, "b", "pt", np.linspace(0, 200, 21)),
        "`histogram`": lambda: jets.histogram("prob_b", np.linspace(-4, 6, 41)),
        "`roc_figure`, to a PNG": lambda: plot.roc_figure(jets).savefig(io.BytesIO()),
    }


def event_jobs(size):
    reco = flavtag.reconstruct(flavtag.example("zqq"), flavtag.LCFIPlus(n_jets=2))
    reco = ak.to_packed(reco[np.arange(size) % len(reco)])
    names = ("match_vertices", "track_destinations", "decay_residuals", "v0_peak")
    return {f"`{name}`": lambda name=name: getattr(tagging, name)(reco) for name in names}


if __name__ == "__main__":
    warnings.simplefilter("ignore", flavtag.errors.DataQualityWarning)
    for jobs, unit, sizes in (
        (jet_jobs, "jets", (10**5, 10**6)),
        (event_jobs, "events", (3000, 30_000)),
    ):
        small, large = (best_times(jobs(size), 3) for size in sizes)
        print(f"\n| CPU ms | {sizes[0]:,} {unit} | {sizes[1]:,} |\n|---|---|---|")
        for name in small:
            print(f"| {name} | {1e3 * small[name]:.0f} | {1e3 * large[name]:.0f} |")
