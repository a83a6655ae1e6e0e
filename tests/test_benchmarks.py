import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
import report
import run
from timing import Plan, Row, Skipped, Target

import flavtag

BENCHMARKS = Path(run.__file__).parent


def results_then(error):
    def measure(plan):
        yield Row("sort", "Cards", 1, 0.002, 100.0, "by hand", 0.008)
        yield Row("sort", "Cards", 4000, 3.0, 250.0, "by hand", 1.0)
        yield Target("Sorting", 3.0, 1.5, "x by hand")
        yield Target("Shuffling", 9.0, 5, "x as fast", at_least=True)
        raise error

    return measure


@pytest.mark.parametrize(
    ("error", "remark"), [(Skipped("no cards"), "skipped: no cards"), (KeyError(), "failed")]
)
def test_a_section_that_stops_still_reaches_the_docs(monkeypatch, tmp_path, error, remark):
    monkeypatch.setattr(pkgutil, "resolve_name", lambda name: results_then(error))
    lines = map(report.as_line, run._results("z", Plan((1,), tmp_path)))
    (tmp_path / "z.jsonl").write_text("".join(lines))
    results = report.load(tmp_path, run.SECTIONS)
    assert not report.all_met(results)
    assert "| Sorting | 2.00 x its limit |" in report.worst_gaps(results)

    before = (BENCHMARKS.parent / "docs/performance.md").read_text()
    (tmp_path / "performance.md").write_text(before)
    report.write_docs(results, {"z": "Cards"}, tmp_path)
    after = (tmp_path / "performance.md").read_text()
    assert "| Sorting | at most 1.5 x by hand | 3 | **missed** |" in after
    assert "| Shuffling | at least 5 x as fast | 9 | met |" in after
    assert f"- `z`: {remark}" in after
    assert after.endswith(before[before.index("<!-- to here -->") :])
    row = "| sort | Cards | 2 ms (0.25) | 3 s (3.00) [4,000] | by hand | 250 |"
    assert row in (tmp_path / "timings.md").read_text()


def test_every_public_function_is_in_a_benchmark():
    sources = "".join(path.read_text() for path in BENCHMARKS.glob("*.py"))
    used = set(re.findall(r"\.(\w+)", sources))
    used |= {"check_destination", "from_branches", "open_events", "simulate"}  # by the commands
    for part in ("", "io", "vertexing", "jets", "tagging", "calibration", "plot", "widgets"):
        module = importlib.import_module(f"flavtag.{part}") if part else flavtag
        functions = {name for name in module.__all__ if inspect.isfunction(getattr(module, name))}
        assert not functions - used
