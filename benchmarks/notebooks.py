"""Time each notebook and measure its peak memory, against what Binder guarantees.

    python benchmarks/notebooks.py [NOTEBOOK ...]

The kernels must be compiled already, so run it twice after a change. The exit status is 1 if a
notebook passes a limit.
"""

import argparse
import contextlib
import runpy
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil

RUNNER = runpy.run_path(str(Path(__file__).parents[1] / "notebooks/run.py"))
MAX_SECONDS, MAX_MEGABYTES = 90, 1000


def measure(path):
    """Wall and CPU seconds, and the peak MB of the kernel with all its workers."""
    start, cpu, peak = time.perf_counter(), {}, 0
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(RUNNER["execute"], path)
        while wait([job], timeout=0.05).not_done:
            resident = 0
            for child in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    resident += child.memory_info().rss
                    cpu[child.pid] = sum(child.cpu_times()[:2])
            peak = max(peak, resident)
        job.result()
    return time.perf_counter() - start, sum(cpu.values()), peak / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("notebooks", nargs="*", type=Path, metavar="NOTEBOOK")
    print("| Notebook | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
    missed = False
    for path in parser.parse_args().notebooks or RUNNER["all_notebooks"]():
        seconds, cpu_seconds, megabytes = measure(path)
        print(f"| {path.stem} | {seconds:.0f} | {cpu_seconds:.0f} | {megabytes:.0f} |", flush=True)
        missed |= seconds > MAX_SECONDS or megabytes > MAX_MEGABYTES
    raise SystemExit(int(missed))
