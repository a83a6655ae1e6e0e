"""Time what users wait for besides the chain itself: start-up, the command, the simulation.

    python benchmarks/interfaces.py

Peak memory is read with the `resource` module.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from speed import best_times

import flavtag
from flavtag.simulation import DETECTORS, PROCESSES
from flavtag.simulation.generator import Generator, generator_record
from flavtag.simulation.response import detect

CHAIN = flavtag.LCFIPlus(n_jets=2)
# A small process in between, so that the command's peak does not start from this one's.
MEASURE = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def command(label, *arguments, **environment):
    line = [sys.executable, "-c", MEASURE, sys.executable, "-m", "flavtag", *map(str, arguments)]
    start = time.perf_counter()
    done = subprocess.run(line, env=os.environ | environment, check=True, capture_output=True)
    print(f"  {label:<44}{time.perf_counter() - start:8.2f} s{int(done.stdout) / 1024:7.0f} MB")


def command_line(folder):
    print("The command line, on Z to qq in Parquet (wall time, peak memory)")
    command("--help", "--help")
    for size in (1000, 20_000, 200_000):
        source = folder / f"{size}.parquet"
        flavtag.write(flavtag.simulation.simulate_chunks("zqq", size, seed=778), source)
        tag = ("tag", source, "-o", folder / "out.parquet", "--jets", 2)
        cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
        if size == 1000:
            command("tag, 1000 events, first run", *tag, **cache)
        command(f"tag, {size} events", *tag, **cache)


def functions(folder):
    print("reconstruct and tag, on Z to qq (CPU time)")
    events = flavtag.read(folder / "200000.parquet", entry_stop=100_000)
    for size in (1, 1000, 100_000):
        jobs = {size: lambda n=size: flavtag.tag(flavtag.reconstruct(events[:n], CHAIN))}
        seconds = best_times(jobs, 3)[size]
        print(f"  {size:>7} events{1e3 * seconds:10.1f} ms{1e6 * seconds / size:10.1f} us an event")


def simulation():
    print("The detector, beside Pythia (CPU time an event)")
    for process, size in (("zbb", 2000), ("zuds", 2000), ("6b1000", 500)):
        generator, rng = Generator(*PROCESSES[process][:2], 1), np.random.default_rng(1)
        batch = generator.batch(size)
        jobs = {
            "Pythia": lambda g=generator, n=size: g.batch(n),
            "detector": lambda b=batch, r=rng: detect(*generator_record(b), DETECTORS["ild"], r),
        }
        times = best_times(jobs, 3)
        print(f"  {process:<10}", *(f"{k} {1e6 * t / size:6.0f} us " for k, t in times.items()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", flavtag.errors.DataQualityWarning)
    with tempfile.TemporaryDirectory() as temporary:
        command_line(Path(temporary))
        functions(Path(temporary))
    simulation()
