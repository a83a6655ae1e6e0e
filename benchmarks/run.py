"""Time everything that flavtag offers, beside its peers, and check every speed target.

It needs the `all` extra, pyacts, Chromium, and FLAVTAG_REFERENCE_DATA for outside files; a section
that lacks one says so. Each section's results replace its last ones in the output folder. The exit
status is 1 if a target is missed or a section fails. docs/performance.md has the method.
"""

import argparse
import multiprocessing
import pkgutil
import sys
import time
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import report
from timing import Plan, Skipped


class Section(NamedTuple):
    title: str
    function: str  # takes a plan, and yields rows and targets
    length: int = 0  # its rank in time: the long ones start first
    alone: bool = False  # its figures need a quiet machine


SECTIONS = {
    "startup": Section("Start-up", "interfaces:measure_startup", alone=True),
    "compiling": Section("The first run", "interfaces:measure_compiling", 2),
    "chains": Section("The chains beside their peers", "chain_speed:measure", 2),
    "acts": Section("Pile-up vertices", "chain_speed:measure_acts"),
    "z": Section("Steps at the Z pole", "event_steps:measure_z", 2),
    "six-jets": Section("Steps on six-jet events", "event_steps:measure_six_jets", 3),
    "pileup": Section("Steps with pile-up", "event_steps:measure_pileup", 4),
    "growth": Section("One large call", "growth:measure", alone=True),
    "limits": Section("Large events", "limits:measure", 1),
    "readers": Section("Other programs' files", "readers:measure", 1),
    "commands": Section("The command line", "interfaces:measure_commands", 2),
    "coffea": Section("coffea", "interfaces:measure_coffea", 1),
    "scaling": Section("Workers", "scaling:measure", alone=True),
    "training": Section("Training", "interfaces:measure_training", 1),
    "calibration": Section("Calibration", "calibration_speed:measure"),
    "plots": Section("Plots and their numbers", "plots:measure", 1),
    "widgets": Section("Making a widget", "widgets:measure"),
    "browser": Section("Moving a widget's control", "widgets:measure_browser", alone=True),
    "notebooks": Section("Notebooks", "notebooks:measure", 2),
}


def _results(name, plan):
    start, problem, failed = time.perf_counter(), "", False
    try:
        yield from pkgutil.resolve_name(SECTIONS[name].function)(plan)
    except (Skipped, ModuleNotFoundError) as reason:
        problem = f"skipped: {reason}"
    except Exception as error:
        traceback.print_exc()
        problem, failed = f"failed with {type(error).__name__}", True
    yield report.Ending(time.perf_counter() - start, report.machine(), problem, failed)


def _run_section(plan, folder, name):
    warnings.simplefilter("ignore")  # flagged events, sparse bins, and FastJet's doubts of Durham
    with (folder / f"{name}.jsonl").open("w", buffering=1) as file:
        for result in _results(name, plan):
            file.write(report.as_line(result))
            print(f"[{name}] {report.describe(result)}", flush=True)


def _prepare(plan):
    pkgutil.resolve_name("samples:prepare")(plan)


def run(names, plan, folder, jobs):
    """Each section gets a new process, so that none inherits another's memory."""
    spawn = multiprocessing.get_context("spawn")
    pool = partial(ProcessPoolExecutor, mp_context=spawn, max_tasks_per_child=1)
    names = sorted(names, key=lambda name: -SECTIONS[name].length)
    with pool(1) as workers:
        workers.submit(_prepare, plan).result()
    for alone in (True, False):
        chosen = [name for name in names if SECTIONS[name].alone == alone]
        with pool(1 if alone else jobs) as workers:
            list(workers.map(partial(_run_section, plan, folder), chosen))


def _parser():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"default: all of {', '.join(SECTIONS)}")
    add("--sizes", type=int, nargs="+", metavar="N", help="events (default: 1 1000 100000)")
    length = parser.add_mutually_exclusive_group().add_argument
    length("--quick", action="store_true", help="tiny sizes: shows that all runs, and compiles")
    length("--full", action="store_true", help="every size through every interface; takes hours")
    add("--jobs", type=int, default=2, metavar="N", help="sections at a time (default: 2)")
    cache = Path.home() / ".cache/flavtag-benchmarks"
    add("--cache", type=Path, default=cache, metavar="FOLDER", help="default: %(default)s")
    add("--output", type=Path, metavar="FOLDER", help="default: results/ in the cache")
    add("--no-run", action="store_true", help="only report the results in the output folder")
    add("--docs", action="store_true", help="then write all results in that folder into docs/")
    return parser


def main():
    options = (parser := _parser()).parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown section {min(unknown)}: use {', '.join(SECTIONS)}")
    if options.docs and options.quick:
        parser.error("a quick run's figures are not fit for the docs")
    sizes = options.sizes or ((1, 40) if options.quick else (1, 1000, 100_000))
    plan = Plan(tuple(sorted(sizes)), options.cache.resolve(), options.quick, options.full)
    folder = options.output or plan.cache / plan.pick("quick-results", "results")
    names = [name for name in SECTIONS if name in options.sections or not options.sections]
    if not options.no_run:
        for each in (plan.cache, folder):
            each.mkdir(parents=True, exist_ok=True)
        run(names, plan, folder, options.jobs)
    results = report.load(folder, names)
    if not results:
        parser.error(f"there are no results in {folder}")
    print(f"\n{report.targets(results)}\n{report.worst_gaps(results)}\nEvery row is in {folder}")
    if options.docs:
        titles = {name: section.title for name, section in SECTIONS.items()}
        report.write_docs(report.load(folder, SECTIONS), titles)
    return 0 if report.all_met(results) else 1


if __name__ == "__main__":
    sys.exit(main())
