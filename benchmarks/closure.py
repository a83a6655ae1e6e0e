"""Calibrate simulated `data` with its truth removed, and compare the result with that truth.

python benchmarks/closure.py FOLDER [--write-tables data/calibration]

The first run simulates into FOLDER, which takes about 75 CPU minutes.
"""

import argparse
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow
import pyarrow.parquet
from closure_samples import pieces, simulate

from flavtag.calibration import CalibrationSettings, add_counts, calibrate, count_jets, jet_table
from flavtag.calibration.bins import Samples
from flavtag.calibration.selections import LIGHT, B, C
from flavtag.calibration.settings import parse_cut
from flavtag.calibration.tag_rates import simulated_rates
from flavtag.cli.settings import updated_from

POINTS = ("Loose", "Tight")
SETTINGS = Path(__file__).parents[1] / "data" / "calibration" / "settings.toml"
# The compact tables' columns are rounded down to these steps, and moved to the middle of the step.
STEPS = {"pt": 0.5, "eta": 0.05, "vertex_mass": 0.1, "muon_ptrel": 0.08, "prob_b": 1 / 256}


def closure_settings():
    """Those of the compact tables, with the cuts that made their sample columns."""
    cuts = {
        "muonic": ["muon_stream", "muon_pt > 4", "away_pt > 15"],
        "away_tag": ["away_jlip < 1e-5"],
        "inclusive": ["muon_stream == 0"],
        "away": ["away_muon_pt > 4"],
        "heavy": ["muon_stream", "away_muon_pt > 4", "away_muon_ptrel > 0.8"],
    }
    return updated_from(SETTINGS, CalibrationSettings()).updated({"cuts": cuts})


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
    b, c, light = (simulated_rates(hidden, result.systemn.light.bins, f) for f in (B, C, LIGHT))
    print("| Rate | Point | Bin | Measured, % | True, % | Pull | Uncertainty |")
    found = {
        "b": compare("b", result.system8.b, b),
        "c": compare("c", result.system8.c, c),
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


def compact(table, settings):
    """Only what the calibration reads, and 0 in the columns that it does not read for a jet."""
    jets, loosest = (
        {k: ak.to_numpy(table[k]) for k in table.fields},
        min(settings.operating_points.values()),
    )
    samples = {
        name: np.all([cut.compare(jets[cut.column], cut.value) for cut in map(parse_cut, cuts)], 0)
        for name, cuts in settings.cuts.to_dict().items()
    }
    samples["away"] &= samples["inclusive"]
    samples["away_tag"] &= samples["muonic"]
    kept = (samples["inclusive"] | samples["muonic"] | samples["heavy"]) & (abs(jets["eta"]) < 2.5)
    kept &= (jets["pt"] >= 15) & (jets["pt"] < 100)

    has_negative_tag = samples["inclusive"] & (jets["negative_prob_b"] >= loosest)
    read = {"prob_b": jets["prob_b"] >= loosest, "muon_ptrel": samples["muonic"]}
    read |= dict.fromkeys(("negative_prob_b", "negative_vertex_mass"), has_negative_tag)
    columns = {}
    for name in dict.fromkeys([*STEPS, *read]):
        step, values = STEPS[name.removeprefix("negative_")], abs(jets[name]) * read.get(name, 1)
        columns[name] = np.where(values > 0, (np.floor(values / step) + 0.5) * step, 0)
    columns = {name: values.astype(np.float32) for name, values in columns.items()}
    columns |= samples | {name: jets[name] for name in ("taggable", "true_flavor")}
    return pyarrow.table({name: values[kept] for name, values in columns.items()})


def write_tables(folder, destination):
    settings = closure_settings()
    for name, is_data in (("data", True), ("simulation", False)):
        table = pyarrow.concat_tables(compact(each, settings) for each in tables(folder, is_data))
        # Sorted rows pack into far fewer bytes.
        order = ("inclusive", "pt", "eta", "prob_b")
        table = table.sort_by([(column, "ascending") for column in order])
        if is_data:
            table = table.rename_columns({"true_flavor": "hidden_flavor"})
        options = {"compression": "zstd", "compression_level": 15}
        pyarrow.parquet.write_table(table, destination / f"{name}.parquet", **options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write-tables", type=Path, metavar="FOLDER", help="also the compact ones")
    given = parser.parse_args()
    simulate(given.folder)
    report(*counts(given.folder, closure_settings()), closure_settings())
    if given.write_tables:
        write_tables(given.folder, given.write_tables)
