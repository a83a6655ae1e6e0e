"""How the benchmarks time a job, and what they report. `run.py` calls each `measure(plan)`."""

import gc
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

_LONG = 0.05  # seconds


class Plan(NamedTuple):
    """What a run was asked for."""

    sizes: tuple[int, ...]  # in events
    cache: Path  # for samples that later runs can use again
    quick: bool = False  # only show that everything runs: the figures mean little
    full: bool = False  # cut nothing short to save time

    def pick(self, quick, usual, full=None):
        return quick if self.quick else full if self.full and full is not None else usual


class Row(NamedTuple):
    """One timed job, and its peer on the same input."""

    name: str
    sample: str
    size: int  # in events, unless the sample says otherwise
    seconds: float
    megabytes: float | None = None  # the peak of the whole process
    peer: str = ""
    peer_seconds: float | None = None
    interface: str = "Python"


class Target(NamedTuple):
    """A figure that flavtag must keep to."""

    name: str
    measured: float
    limit: float
    unit: str  # such as "s", "MB" or "x uproot"
    at_least: bool = False

    @property
    def met(self):
        return self.measured >= self.limit if self.at_least else self.measured <= self.limit


class Cost(NamedTuple):
    seconds: float
    megabytes: float | None


def cost_of(job):
    """The CPU time of one call, and on Linux this process's peak resident memory during it."""
    on_linux = sys.platform == "linux"
    if on_linux:
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    start = time.process_time()
    job()
    seconds = time.process_time() - start
    if not on_linux:
        return Cost(seconds, None)
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return Cost(seconds, int(peak) * 1024 / 1e6)


def costs_of(jobs, repeats=5, patience=float("inf")):
    """Each named job's costs, the quickest first. They take turns, so all meet the same machine.

    No new turn begins after `patience` seconds.
    """
    costs, start = {name: [] for name in jobs}, time.process_time()
    for _ in range(repeats):
        for name, job in jobs.items():
            costs[name].append(cost := cost_of(job))
            if cost.seconds > _LONG:
                gc.collect()  # or the next job pays for this one's garbage
        if time.process_time() - start > patience:
            break
    return {name: sorted(each) for name, each in costs.items()}


def best_times(jobs, repeats=5, patience=float("inf")):
    """The least CPU time of each named job."""
    return {name: each[0].seconds for name, each in costs_of(jobs, repeats, patience).items()}


def timed_row(name, sample, size, job, peer=None, repeats=5, patience=0.5):
    """The median of a few calls. `peer` is a name and a job."""
    peer_name, peer_job = peer or ("", None)
    costs = costs_of({"ours": job} | ({"peer": peer_job} if peer else {}), repeats, patience)
    middle = {whose: each[(len(each) - 1) // 2] for whose, each in costs.items()}
    return Row(name, sample, size, *middle["ours"], peer_name, peer and middle["peer"].seconds)


# A child's peak starts from its parent's, so a small process stands in between.
_PARENT = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def cost_of_python(*arguments, **environment):
    """The wall time and the peak memory of a new interpreter."""
    line = [sys.executable, "-c", _PARENT, sys.executable, *map(str, arguments)]
    done = subprocess.run(line, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, peak = map(float, done.stdout.split())
    return Cost(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)


def reference_data():
    """The folder of outside files. Without it, the section that asks is skipped."""
    if not (folder := os.environ.get("FLAVTAG_REFERENCE_DATA")):
        raise Skipped("FLAVTAG_REFERENCE_DATA is not set")
    return Path(folder)


class Skipped(Exception):
    """The rest of a section needs something that this machine lacks."""
