"""`flavtag calibrate`: from two files and their settings to scale factors, tables and plots."""

import argparse
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import awkward as ak

from flavtag._files import replacing
from flavtag.calibration import Calibration, CalibrationSettings, calibrate, jet_table
from flavtag.calibration.selections import Counts, add_counts, columns_to_read, count_jets
from flavtag.cli import console
from flavtag.cli.folder import make_folder
from flavtag.cli.inputs import expand, identity
from flavtag.cli.settings import updated_from
from flavtag.errors import FlavtagError
from flavtag.io import iterate
from flavtag.io.tables import table_chunks, table_columns

# What a file of events has, and a table of jets does not.
_EVENT_COLUMNS = {"jets", "stored", "tracks", "Jet_pt"}


def run(arguments: argparse.Namespace) -> None:
    settings = updated_from(arguments.config, CalibrationSettings())
    if not settings.operating_points:
        raise FlavtagError(f"{arguments.config} has no [operating_points]: give each name's cut")
    data, simulation = expand(arguments.data), expand(arguments.simulation)
    if both := {*map(identity, data)} & {*map(identity, simulation)}:
        raise FlavtagError(f"{min(both)} is given as both data and simulation")
    make_folder(arguments.output, "btagging.json.gz")
    with console.bar(len(data) + len(simulation), "counting", " files") as bar:

        def count(paths: list[str]) -> Iterator[Counts]:
            for path in paths:
                try:
                    for table in _tables(path, settings, arguments.tree):
                        yield count_jets(table, settings)
                except FlavtagError as error:
                    raise FlavtagError(console.naming(path, str(error))) from None
                bar.update()

        of_data, of_simulation = add_counts(count(data)), add_counts(count(simulation))
    result = calibrate(of_data, of_simulation, settings)
    print(result)
    _write(result, arguments.output)


def _tables(path: str, settings: CalibrationSettings, tree: str | None) -> Iterator[ak.Array]:
    found = table_columns(path, tree)
    holding = [name for name, columns in found.items() if settings.columns.pt in columns]
    if not holding and any(_EVENT_COLUMNS & {*columns} for columns in found.values()):
        return map(jet_table, iterate(path))
    if len(candidates := holding or list(found)) != 1:
        raise FlavtagError(f"{path} has the trees {candidates}: name the one to read with --tree")
    return table_chunks(path, candidates[0], partial(columns_to_read, settings))


def _write(result: Calibration, folder: Path) -> None:
    from flavtag.plot import calibration_figures

    result.write(folder / "btagging.json.gz")
    measured = result.measurements
    reports = [result, *(r for each in measured.values() for r in (each, each.uncertainties()))]
    texts = {
        "table.txt": "\n\n".join(map(repr, reports)) + "\n",
        "measurements.json": json.dumps({name: each.to_dict() for name, each in measured.items()}),
    }
    for name, text in texts.items():
        with replacing(folder / name) as temporary:
            temporary.write_text(text, encoding="utf-8")
    for name, figure in calibration_figures(result):
        with replacing(folder / f"{name}.png") as temporary:
            figure.savefig(temporary)
    print(f"wrote btagging.json.gz, {', '.join(texts)} and the plots into {folder}")
