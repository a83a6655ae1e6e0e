"""Each notebook's time and peak memory, against what Binder guarantees."""

import contextlib
import runpy
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil
from timing import Row, Target

RUNNER = runpy.run_path(str(Path(__file__).parents[1] / "notebooks/run.py"))


def _cost(path):
    """Wall seconds, and the peak MB of the kernel with all its workers."""
    start, peak = time.perf_counter(), 0
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(RUNNER["execute"], path)
        while wait([job], timeout=0.05).not_done:
            resident = 0
            for child in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    resident += child.memory_info().rss
            peak = max(peak, resident)
        job.result()
    return time.perf_counter() - start, peak / 1e6


def measure(plan):
    paths, rows = RUNNER["all_notebooks"](), []
    for path in plan.pick(paths[:1], paths):
        rows.append(Row(path.stem, "Its own", 0, *_cost(path), interface="Notebooks"))
        yield rows[-1]
    yield Target("The slowest notebook", max(row.seconds for row in rows), 90, "s")
    yield Target("The largest notebook", max(row.megabytes for row in rows), 1000, "MB")
