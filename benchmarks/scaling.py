"""How `flavtag tag` scales with workers and with events. It needs a quiet machine, and psutil.

Memory is the peak, over the command and its workers together, of the proportional set size, which
counts a shared page once. The serial share is the command's own CPU time after start-up, over that
of all its processes: its inverse is the most that any number of workers can gain.
"""

import itertools
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from timing import Row, Target

import flavtag

N_FILES, ROW_GROUP = 10, 5000


class Cost(NamedTuple):
    wall: float
    own_cpu: float
    all_cpu: float
    megabytes: float


def tag(source, output, workers, *, memory=False):
    line = [sys.executable, "-m", "flavtag", "tag", source, "-o", output, "--jets", 2]
    line += ["--tagger", "lcfiplus"]
    start, cpu, peak = time.perf_counter(), {}, 0
    with tempfile.TemporaryFile("w+") as log:
        command = psutil.Popen([*map(str, line), "--workers", str(workers)], stdout=log, stderr=log)
        family = [command]
        while command.poll() is None:
            with suppress(psutil.Error):
                if len(family) <= workers > 1:
                    family = [command, *command.children()]
                cpu |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
                if memory:  # too slow to do while timing
                    infos = [each.memory_full_info() for each in family]
                    peak = max(peak, sum(getattr(info, "pss", info.rss) for info in infos))
            time.sleep(0.25 if memory else 0.05)
        wall = time.perf_counter() - start
        if command.returncode:
            log.seek(0)
            sys.exit(log.read())
    shutil.rmtree(output) if output.is_dir() else output.unlink()
    return Cost(wall, cpu[command.pid], sum(cpu.values()), peak / 1e6)


def write(chunk, n_events, path):
    flavtag.write(itertools.repeat(chunk, max(n_events // len(chunk), 1)), path)


def measure(plan):
    n_events = plan.pick(1000, 1_000_000)
    chunk = flavtag.simulate("zqq", plan.pick(100, ROW_GROUP), seed=778)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        tiny, big, output = (folder / f"{name}.parquet" for name in ("tiny", "big", "out"))
        flavtag.write(chunk[:10], tiny)
        write(chunk, n_events, big)
        for number in range(N_FILES):
            write(chunk, n_events // N_FILES, folder / f"part{number}.parquet")
        tag(tiny, output, 1)  # compiles, if need be
        idle = tag(tiny, output, 2)
        for sample, source, target in (
            ("one file", big, output),
            (f"{N_FILES} files to a folder", folder / "part*.parquet", folder / "out"),
        ):
            # Two workers go before and after one, so that a drift in the machine's speed cancels.
            before, one, after = (tag(source, target, workers) for workers in (2, 1, 2))
            two = Cost(*map(statistics.mean, zip(before, after, strict=True)))
            serial = max(two.own_cpu - idle.own_cpu, 0) / max(two.all_cpu - idle.all_cpu, 1)
            for name, cost in (("1 worker", one), (f"2 workers, {serial:.0%} serial", two)):
                name = f"flavtag tag, {name}"
                yield Row(name, f"Z to qq, {sample}", n_events, cost.wall, interface="Command line")
            name = f"Two workers on {n_events:,} events, {sample}"
            yield Target(name, one.wall / two.wall, 1.7, "x one worker", at_least=True)
        megabytes = tag(big, output, 2, memory=True).megabytes
        yield Target(f"Memory of two workers on {n_events:,} events", megabytes, 1000, "MB")
