"""Calibrate simulated `data` with its truth removed, and compare the result with that truth.

python benchmarks/closure.py FOLDER [--write-tables data/calibration]

The first run simulates into FOLDER, which takes about 80 CPU minutes.
"""

import argparse
from pathlib import Path

import awkward as ak
import numpy as np
from closure_samples import pieces, simulate

import flavtag
from flavtag.calibration import CalibrationSettings, add_counts, calibrate, count_jets, jet_table
from flavtag.calibration.bins import Samples
from flavtag.calibration.selections import LIGHT, B
from flavtag.calibration.tag_rates import simulated_rates

POINTS = ("Loose", "Tight")


def closure_settings():
    """The pTrel cut and the away tag gave the least uncertainty in the nominal sample alone."""
    return CalibrationSettings(
        tagger="mva-bl",
        operating_points=flavtag.load_tagger("mva-bl").operating_points,
        pt_edges=(15, 22, 31, 100),
        eta_edges=(0, 0.83, 2.5),
        ptrel_cut=0.8,
        cuts={
            "away_tag": ["away_jlip < 1e-5"],
            "muonic": ["muon_stream", "muon_pt > 4", "away_pt > 15"],
            "heavy": ["muon_stream", "away_muon_pt > 8", "away_vertex_mass > 1.8"],
            "inclusive": ["muon_stream == 0"],
        },
    )


def tables(folder, is_data):
    for piece in pieces():
        if piece.is_data == is_data and piece.path(folder).exists():
            table = jet_table(ak.from_parquet(piece.path(folder)))
            yield ak.with_field(table, piece.part != "jets", "muon_stream")


def counts(folder, settings):
    """Of the data without their truth, of the nominal sample, and of the data with their truth."""
    blind = (ak.without_field(table, "true_flavor") for table in tables(folder, True))
    return [
        add_counts(count_jets(table, settings) for table in each)
        for each in (blind, tables(folder, False), tables(folder, True))
    ]


def compare(name, measured, truth):
    """Print each bin at Loose and Tight. Return the pulls and the relative uncertainties."""
    pulls, sizes = [], []
    for point in POINTS:
        own, true = measured[point], truth[point].values[..., 0]
        value, error = own.values[..., 0], own.error[..., 0]
        pulls.append((value - true) / error)
        sizes.append(error / value)
        for at in own.bins:
            print(
                f"| {name} | {point} | {own.bins.name(at).replace('|eta|', 'eta')} |",
                f"{100 * value[at]:.2f} +- {100 * error[at]:.2f} | {100 * true[at]:.2f} |",
                f"{pulls[-1][at]:+.1f} | {sizes[-1][at]:.1%} |",
            )
    return np.ravel(pulls), np.ravel(sizes)


def distance_from_one(measurement):
    """The best common value of all bins, and its error, with their full covariance."""
    weights = np.linalg.solve(measurement.covariance, np.ones(measurement.values.size))
    return weights @ measurement.values.ravel() / weights.sum(), weights.sum() ** -0.5


def report(data, nominal, revealed, settings):
    for sample in ("muonic", "inclusive"):
        for name, each in (("data", data), ("nominal", nominal)):
            jets = each[sample].project("abseta", "pt").values()
            print(f"{sample} jets in a bin, {name}: {jets.min():,.0f} to {jets.max():,.0f}")
    result, hidden = calibrate(data, nominal, settings), Samples(data, revealed, settings)
    b, light = (simulated_rates(hidden, result.systemn.light.bins, f) for f in (B, LIGHT))
    print("| Rate | Point | Bin | Measured, % | True, % | Pull | Uncertainty |")
    found = {
        "b": compare("b", result.system8.b, b),
        "light": compare("light", result.systemn.light, light),
        "negative tags": compare("negative tags", result.negative_tags.light, light),
    }
    for name, (pulls, sizes) in found.items():
        print(
            f"{name}: {np.sum(abs(pulls) <= 2)} of {len(pulls)} within two sigma, mean pull",
            f"{pulls.mean():+.2f}, uncertainty {sizes.min():.1%} to {sizes.max():.1%}",
        )
    true_factor = light.times(result.systemn.light_simulated, "true", -1)
    for point in POINTS:
        for each in (result.systemn.scale_factor, result.negative_tags.scale_factor, true_factor):
            mean, error = distance_from_one(each[point])
            sigmas = (mean - 1) / error
            print(f"{point}, {each.name}: {mean:.3f} +- {error:.3f}, {sigmas:.1f} sigma from 1")
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    given = parser.parse_args()
    simulate(given.folder)
    report(*counts(given.folder, closure_settings()), closure_settings())
