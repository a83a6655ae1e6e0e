"""The benchmarks' results: one file of JSON lines for each section, and tables made from them."""

import json
import os
import platform
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from timing import Row, Target

_DOCS = Path(__file__).parents[1] / "docs"
_MARKED = re.compile(r"(<!-- run\.py --docs writes from here -->\n).*(<!-- to here -->)", re.DOTALL)
_TIMINGS_HEAD = """# Timings

Every row of `python benchmarks/run.py`, which also writes this page.
[Performance](performance.md#speed) has the method and the machine. A cell gives the whole job's
time, and in round brackets its ratio to the peer's. A count in square brackets is of the events or
jets that were timed. The memory is the peak of the whole process, input included, at the last size.
"""


class Ending(NamedTuple):
    """How a section ended."""

    seconds: float
    machine: str
    problem: str  # why it stopped early, if it did
    failed: bool = False


_KINDS = {kind.__name__: kind for kind in (Row, Target, Ending)}


def machine():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    processor = named[1] if named else platform.machine()
    return f"{os.cpu_count()} cores of an {processor}, with Python {platform.python_version()}"


def as_line(result):
    return json.dumps({"kind": type(result).__name__} | result._asdict(), default=float) + "\n"


def load(folder, sections):
    """The results of each section that has any."""
    paths = {section: folder / f"{section}.jsonl" for section in sections}
    return {
        section: [
            _KINDS[each.pop("kind")](**each)
            for each in map(json.loads, path.read_text().splitlines())
        ]
        for section, path in paths.items()
        if path.exists()
    }


def _all(results, kind):
    return [each for section in results.values() for each in section if isinstance(each, kind)]


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def _duration(seconds):
    return f"{_number(seconds)} s" if seconds >= 1 else f"{_number(1e3 * seconds)} ms"


def _table(head, lines):
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (head, ["---"] * len(head), *lines))


def _cell(row, size=None):
    ratio = f" ({row.seconds / row.peer_seconds:.2f})" if row.peer_seconds else ""
    return (
        _duration(row.seconds) + ratio + (f" [{row.size:,}]" if row.size not in (0, size) else "")
    )


def describe(result):
    """One line, for the terminal."""
    if isinstance(result, Row):
        peer = f", peer {result.peer}" if result.peer else ""
        return f"{result.name}, {result.sample}: {_cell(result)}{peer}"
    if isinstance(result, Target):
        return "target: " + ", ".join(_target_cells(result))
    return f"{result.problem or 'done'}, after {result.seconds:.0f} s"


def _target_cells(target):
    bound = f"{'at least' if target.at_least else 'at most'} {_number(target.limit)} {target.unit}"
    return target.name, bound, _number(target.measured), "met" if target.met else "**missed**"


def _column(row):
    """Its order of size. A row that was cut short stays in the last."""
    return next((size for size in (1, 100, 1000) if row.size <= size), 100_000)


def _timings(rows):
    """A table of the jobs that were timed at several sizes, and one of the rest."""

    def line(row, cells):
        memory = _number(row.megabytes) if row.megabytes else ""
        return [row.name, row.sample, *cells, row.peer, memory]

    jobs, scans, rest = defaultdict(list), [], []
    for row in rows:
        jobs[row.name, row.sample].append(row)
    for same in jobs.values():
        by_column = {_column(row): row for row in same}
        if len(by_column) == len(same) > 1:
            scans.append(by_column)
        else:
            rest += [line(row, [_cell(row)]) for row in same]
    sizes = sorted({size for scan in scans for size in scan})
    lines = [
        line(scan[max(scan)], [_cell(scan[size], size) if size in scan else "" for size in sizes])
        for scan in scans
    ]
    tables = (([f"{size:,}" for size in sizes], lines), (["Time"], rest))
    return "\n".join(
        _table(["Job", "Input", *head, "Peer", "Peak MB"], body) for head, body in tables if body
    )


def targets(results):
    table = _table(["Target", "Limit", "Measured", ""], map(_target_cells, _all(results, Target)))
    problems = [
        f"- `{section}`: {each.problem}\n"
        for section, found in results.items()
        for each in found
        if isinstance(each, Ending) and each.problem
    ]
    return table + "".join(["\nNot measured in full:\n\n", *problems] if problems else [])


def worst_gaps(results, count=5):
    """The targets missed by most, and the jobs of 1,000 events or more furthest behind a peer."""

    def excess(target):
        return (target.measured / target.limit) ** (-1 if target.at_least else 1)

    missed = sorted((t for t in _all(results, Target) if not t.met), key=excess, reverse=True)
    rows = [row for row in _all(results, Row) if row.peer_seconds and row.size >= 1000]
    rows.sort(key=lambda row: row.seconds / row.peer_seconds, reverse=True)
    gaps = [(target.name, f"{excess(target):.2f} x its limit") for target in missed[:count]]
    gaps += [
        (f"{r.name}, {r.sample}, {r.size:,}", f"{r.seconds / r.peer_seconds:.2f} x {r.peer}")
        for r in rows[:count]
    ]
    return _table(["Worst gaps", ""], gaps)


def all_met(results):
    return all(t.met for t in _all(results, Target)) and not any(
        ending.failed for ending in _all(results, Ending)
    )


def write_docs(results, titles, folder=_DOCS):
    machines = " and ".join(sorted({ending.machine for ending in _all(results, Ending)}))
    summary = f"\nOn {machines}:\n\n{targets(results)}\n"
    if absent := [f"`{section}`" for section in titles if section not in results]:
        summary += f"These sections were not run: {', '.join(absent)}.\n\n"
    page = folder / "performance.md"
    page.write_text(_MARKED.sub(lambda found: found[1] + summary + found[2], page.read_text()))
    parts = [_TIMINGS_HEAD]
    for section, found in results.items():
        if rows := [each for each in found if isinstance(each, Row)]:
            parts.append(f"## {titles[section]}\n\n`run.py {section}`\n\n{_timings(rows)}")
    (folder / "timings.md").write_text("\n".join(parts))
