"""How `flavtag tag` scales with workers and with events. It needs a quiet machine, and psutil.

    python benchmarks/scaling.py [N_EVENTS for the timings, 200000] [for the memory, 1000000]

Memory is the peak, over the command and its workers together, of the proportional set size, which
counts a shared page once. The serial share is the command's own CPU time after start-up, over that
of all its processes: its inverse is the most that any number of workers can gain.
"""

import itertools
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import flavtag

N_FILES, DISTINCT, ROW_GROUP = 10, 20_000, 5000


class Cost(NamedTuple):
    wall: float
    own_cpu: float
    all_cpu: float
    megabytes: float
    largest_megabytes: float


def tag(source, output, workers, *, memory=False):
    line = [sys.executable, "-m", "flavtag", "tag", source, "-o", output, "--jets", 2]
    start, cpu, peak, largest = time.perf_counter(), {}, 0, 0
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
                    largest = max(largest, *(info.rss for info in infos))
            time.sleep(0.25 if memory else 0.05)
        wall = time.perf_counter() - start
        if command.returncode:
            log.seek(0)
            sys.exit(log.read())
    shutil.rmtree(output) if output.is_dir() else output.unlink()
    return Cost(wall, cpu[command.pid], sum(cpu.values()), peak / 1e6, largest / 1e6)


def write(chunks, n_events, path):
    flavtag.write(itertools.islice(itertools.cycle(chunks), max(n_events // ROW_GROUP, 1)), path)


def main(folder, n_events=200_000, n_for_memory=1_000_000):
    events = flavtag.simulate("zqq", DISTINCT, seed=778)
    chunks = [events[start : start + ROW_GROUP] for start in range(0, DISTINCT, ROW_GROUP)]
    flavtag.write(events[:10], tiny := folder / "tiny.parquet")
    write(chunks, n_events, folder / "big.parquet")
    for number in range(N_FILES):
        write(chunks, n_events // N_FILES, folder / f"part{number}.parquet")

    tag(tiny, folder / "out.parquet", 1)  # compiles, if need be
    idle = tag(tiny, folder / "out.parquet", 2)
    print(f"{n_events} Z to qq events in Parquet. Wall time includes start-up, {idle.wall:.1f} s.")
    print(f"{'':32}{'1 worker':>10}{'2 workers':>11}{'speed-up':>10}{'CPU ratio':>11}{'serial':>8}")
    for label, source, output in (
        ("one file to Parquet", "big.parquet", "out.parquet"),
        (f"{N_FILES} files to a folder", "part*.parquet", "out"),
    ):
        one, two = (tag(folder / source, folder / output, workers) for workers in (1, 2))
        serial = (two.own_cpu - idle.own_cpu) / (two.all_cpu - idle.all_cpu)
        print(
            f"{label:32}{one.wall:8.1f} s{two.wall:9.1f} s{one.wall / two.wall:10.2f}"
            f"{two.all_cpu / one.all_cpu:11.2f}{serial:8.1%}",
            flush=True,
        )
    if n_for_memory:
        write(chunks, n_for_memory, folder / "big.parquet")
        cost = tag(folder / "big.parquet", folder / "out.parquet", 2, memory=True)
        print(
            f"{n_for_memory} events, 2 workers: {cost.wall:.0f} s, {cost.megabytes:.0f} MB in all, "
            f"{cost.largest_megabytes:.0f} MB resident in the largest process"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *map(int, sys.argv[1:]))
