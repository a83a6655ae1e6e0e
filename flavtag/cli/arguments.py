"""The command line's options. Nothing heavy is imported here."""

import argparse
import math
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

_FILES = "EDM4hep, LCIO, Delphes, PHYSLITE, PFNano or Parquet: a path, a URL, or a pattern with *"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"flavtag: error: {message}; see `{self.prog} --help`\n")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def _factor(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _collection(text: str) -> tuple[str, str]:
    role, equals, name = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not like tracks=EFlowTrack")
    return role, name


def _add_reconstruction(command: argparse.ArgumentParser, n_files: str = "+") -> None:
    add = command.add_argument
    add("files", nargs=n_files, metavar="FILE", help=_FILES)
    add("--chain", choices=("lcfiplus", "d0"), help="for e+e- (the default), or hadron collisions")
    switch = partial(add, action="store_true", default=None)  # None leaves the settings file's
    switch("--stored-jets", help="with --chain d0: tag the file's own jets")
    add("--jets", type=_count, metavar="N", help="for e+e-: the number of jets in each event")
    add("--y-cut", type=float, metavar="Y", help="stop at this y; --jets is then the least number")
    add("--algorithm", choices=("durham", "kt", "valencia"), help="for e+e- (default: durham)")
    add("--radius", type=float, metavar="R", help="of kt and valencia jets")
    add(
        "--beam-jets",
        action=argparse.BooleanOptionalAction,
        help="leave out particles that are nearer to a beam (default: with kt and valencia)",
    )
    add("--b-field", type=float, metavar="T", help="in tesla, if the file does not give it")
    add("--beamspot", type=float, nargs=3, metavar=("SX", "SY", "SZ"), help="its widths in mm")
    add("--beamspot-centre", type=float, nargs=3, metavar=("X", "Y", "Z"), help="in mm, if not 0")
    switch("--remove-isolated", help="keep isolated leptons and photons out of jets")
    add("--config", type=Path, metavar="FILE.toml", help="settings of the chain's steps")
    add(
        "--collection",
        type=_collection,
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help="override one of the reader's choices; may be repeated",
    )
    place = command.add_mutually_exclusive_group().add_argument
    place("--workers", type=_count, default=1, metavar="N", help="processes (default: 1)")
    place("--scheduler", metavar="ADDRESS", help="of a dask.distributed cluster to work on")
    add(
        "--chunk-size", type=_count, default=5000, metavar="N", help="events (default: %(default)s)"
    )


def _add_tagger(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--tagger",
        metavar="NAME|PATH",
        help="network (the default), lcfiplus, mva-bl or a file",
    )


def _add_flavors(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--flavors",
        nargs="+",
        choices=("b", "c", "light"),
        help="one for each FILE, to label all its jets in place of the truth",
    )


def _add_plot(command: argparse.ArgumentParser, default: str) -> None:
    command.add_argument(
        "-o", "--output", type=Path, default=default, help="the ROC plot (default: %(default)s)"
    )


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="flavtag", description="Tell b, c and light jets apart.")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    _add_plot(command("demo", "tag the example sample, and plot the result"), "flavtag-demo.png")

    tag = command("tag", "find vertices and jets, and tag the jets")
    add = tag.add_argument
    add(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="a .parquet or .root file; or a folder, which gets a file for each FILE and "
        "which a rerun completes",
    )
    add("--format", choices=("parquet", "root"), help="of a folder's files (default: parquet)")
    _add_reconstruction(tag)
    _add_tagger(tag)

    simulate = command("simulate", "make events with Pythia 8 and a parametric detector")
    add = simulate.add_argument
    add(
        "process",
        help="zbb, zcc, zuds, zqq, zh, hbb, hcc, hss, hgg, htautau, ttbar, "
        "6b500, 6c500, 6uds500, 6b1000, 6c1000, 6uds1000, "
        "ppbar-dijet, ppbar-heavy, ppbar-muon, pp-dijet, pp-heavy, pp-muon, pp-ttbar, or custom",
    )
    add("-o", "--output", type=Path, required=True, metavar="OUT", help=".parquet or .root")
    add("-n", "--events", type=_count, default=1000, metavar="N", help="default: %(default)s")
    add("--detector", help="ild, cld, idea, d0 or lhc; the default follows the process")
    add(
        "--pileup", type=float, metavar="MEAN", help="other collisions, if not the detector's usual"
    )
    add("--data", action="store_true", help="a stand-in for data: worse tracks, more heavy flavour")
    add("--energy", type=float, metavar="GEV", help="in the centre of mass")
    add("--seed", type=int, default=0, help="default: %(default)s")
    add("--pythia", action="append", default=[], metavar="LINE", help="a setting; may be repeated")
    add("--pythia-file", type=Path, metavar="FILE", help="a file of Pythia settings")

    train = command("train", "train a tagger on files with truth")
    add = train.add_argument
    add("-o", "--output", type=Path, required=True, metavar="TAGGER.zip")
    _add_reconstruction(train, "*")
    _add_flavors(train)
    add("--tagger", metavar="KIND", help="network, or by default the chain's lcfiplus or mva-bl")
    add(
        "--fine-tune",
        metavar="network|PATH",
        help="start from the shipped network, or from one in a file",
    )
    add("--epochs", type=_count, metavar="N", help="a network's passes over the jets (default: 6)")
    add("--learning-rate", type=float, metavar="X", help="a network's highest")
    add("--rounds", type=_count, metavar="N", help="boosting rounds, or trees in a forest")
    add("--depth", type=_count, metavar="N", help="of each tree")
    add("--seed", type=int, help="of the training's random numbers")
    add(
        "--mixture",
        type=Path,
        metavar="FOLDER",
        help="in place of FILEs, simulate the shipped tagger's training mixture into this folder",
    )
    add("--mixture-scale", type=_factor, metavar="X", help="its size, over the shipped tagger's")

    evaluate = command("evaluate", "measure mistag rates and vertexing on files with truth")
    _add_plot(evaluate, "flavtag-roc.png")
    _add_reconstruction(evaluate)
    _add_flavors(evaluate)
    _add_tagger(evaluate)
    add = evaluate.add_argument
    add(
        "--compare",
        action="append",
        default=[],
        metavar="TAGGER|NAME=B[,C]",
        help="another tagger, or the jets' fields with its b and c scores; may be repeated",
    )
    add(
        "--scores",
        type=Path,
        metavar="TABLE",
        help="take those fields from this Parquet or ROOT table, with the rows of `flavtag export`",
    )

    export = command("export", "write each jet with its tracks, to train a tagger elsewhere")
    export.add_argument("-o", "--output", type=Path, required=True, metavar="JETS.parquet")
    _add_reconstruction(export)
    _add_flavors(export)
    _add_tagger(export)

    summary = "measure efficiencies, mistag rates and scale factors from data and simulation"
    add = command("calibrate", summary).add_argument
    add("data", metavar="DATA", help="a table of jets, tagged events or NanoAOD; or a pattern")
    add("simulation", metavar="SIMULATION", help="the same, with each jet's true flavour")
    add("--config", type=Path, required=True, metavar="FILE.toml", help="points, bins and cuts")
    add(
        "-o",
        "--output",
        type=Path,
        default="calibration",
        metavar="FOLDER",
        help="default: %(default)s",
    )
    add("--tree", metavar="NAME", help="the table to read from a ROOT file that has several")
    return root
