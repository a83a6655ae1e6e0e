import operator
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import awkward as ak
import pytest
from clusters import local_cluster

import flavtag
from flavtag.cli import tasks
from flavtag.cli.workers import start_workers

TAG = "tag a.parquet in.parquet --jets 2 --chunk-size 200"


@pytest.fixture(autouse=True)
def row_groups(events, tagged):
    """Workers read this file's row groups, and are handed the chunks of in.parquet's only one.

    `tagged` compiles the kernels, so that no worker has to.
    """
    flavtag.write((events[k : k + 150] for k in range(0, len(events), 150)), "a.parquet")


def assert_complete(tagged):
    assert sorted(os.listdir("out")) == ["a.parquet", "in.parquet"]
    assert all(ak.array_equal(flavtag.read(file), tagged) for file in Path("out").iterdir())


def test_two_workers_write_the_bytes_that_one_does(run, tagged, capsys):
    assert run(f"{TAG} -o one.parquet") == 0
    flags = capsys.readouterr().err.splitlines()[-1]
    assert run(f"{TAG} -o two.parquet --workers 2") == 0
    assert Path("one.parquet").read_bytes() == Path("two.parquet").read_bytes()
    assert ak.array_equal(flavtag.read("two.parquet").jets, ak.concatenate([tagged.jets] * 2))
    assert "PRIMARY_IS_BEAMSPOT" in flags
    assert flags in capsys.readouterr().err


@pytest.mark.filterwarnings("default::flavtag.errors.TaggerMismatchWarning")
def test_a_workers_warning_is_said_once(run, capsys):
    Path("a.toml").write_text("[jets]\nseeds = false\n")
    assert run(f"{TAG} -o out.root --workers 2 --config a.toml") == 0
    assert capsys.readouterr().err.count("a.parquet: these events are unlike") == 1
    assert len(flavtag.read("out.root")) == 2400


def test_small_files_go_whole_to_a_worker_each_and_a_bad_one_fails_alone(run, events, capsys):
    for number, size in enumerate((500, 0, 900, 30, 500)):
        flavtag.write(events[:size], f"part{number}.parquet")
    Path("part1a.parquet").write_bytes(b"PAR1")
    Path("part5.parquet").touch()
    for workers in (1, 2):
        options = f"-o out{workers} --workers {workers} --jets 2 --chunk-size 200"
        assert run(f"tag part*.parquet {options}") == 1
        said = capsys.readouterr()
        assert "1930 tagged events in 5 files" in said.out
        assert "2 files failed" in said.err
    one, two = ({f.name: f.read_bytes() for f in Path(out).iterdir()} for out in ("out1", "out2"))
    assert one == two


def test_a_task_that_kills_its_workers_fails_alone():
    with closing(start_workers(2, None)) as workers:
        fatal = workers.submit(signal.raise_signal, signal.SIGKILL)
        wrong = workers.submit(operator.truediv, 1, 0)
        others = [workers.submit(operator.neg, k) for k in range(4)]
        with pytest.raises(flavtag.FlavtagError, match="died"):
            fatal()
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            wrong()
        assert [wait() for wait in others] == [0, -1, -2, -3]


@pytest.fixture
def half_way():
    """The command, with two workers, once it has begun to write."""
    psutil = pytest.importorskip("psutil")
    line = [sys.executable, "-m", "flavtag", *TAG.split(), "-o", "out", "--workers", "2"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as command:
        try:
            while not any(file.stat().st_size for file in Path("out").glob(".*/*.partial")):
                assert command.poll() is None, command.stderr.read()
                time.sleep(0.005)
            children = psutil.Process(command.pid).children()
            yield command, [each for each in children if "tracker" not in str(each.cmdline())]
        finally:
            command.kill()


def test_a_killed_worker_is_replaced(half_way, tagged):
    command, (worker, _) = half_way
    worker.kill()
    said = command.communicate(timeout=300)[1]
    assert "a worker died" in said
    assert "Traceback" not in said
    assert command.returncode == 0
    assert_complete(tagged)


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_a_killed_command_leaves_no_damage_and_a_rerun_completes(half_way, run, tagged, how):
    command, _ = half_way
    getattr(command, how)()
    # The workers share its stderr, so this also waits for them to end.
    assert "Traceback" not in command.communicate(timeout=300)[1]
    assert command.returncode != 0
    left = list(Path("out").rglob("*.parquet" if how == "kill" else "*"))
    assert len(left) < 2
    assert all(ak.array_equal(flavtag.read(file), tagged) for file in left)
    assert run(f"{TAG} -o out") == 0
    assert_complete(tagged)


@pytest.fixture
def dask_cluster():
    with local_cluster() as cluster:
        yield cluster


def test_a_dask_cluster_gives_the_same_and_may_lose_a_worker(run, tagged, dask_cluster):
    address = dask_cluster.scheduler_address
    assert run(f"{TAG} -o one.parquet") == 0
    assert run(f"{TAG} -o dask.parquet --scheduler {address}") == 0
    assert Path("one.parquet").read_bytes() == Path("dask.parquet").read_bytes()

    line = [sys.executable, "-m", "flavtag", *TAG.split(), "-o", "out", "--scheduler", address]
    with subprocess.Popen(line) as command:
        while not list(Path("out").glob(".*/*.partial")):
            assert command.poll() is None
            time.sleep(0.005)
        os.kill(dask_cluster.workers[0].pid, signal.SIGKILL)
        assert command.wait(300) == 0
    assert_complete(tagged)


def test_scheduler_names_the_missing_extra(run, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert run(f"{TAG} -o out --scheduler tcp://127.0.0.1:0") == 1
    assert "flavtag[coffea]" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("n_events", "entry_points", "cuts"),
    [
        (25, None, [0, 10, 20, 25]),
        (0, None, [0, 0]),
        (0, [], [0, 0]),
        (30, [0, 4, 8, 8, 12, 28], [0, 8, 12, 28, 30]),
        (30, [0, 25], None),
    ],
)
def test_parts_begin_where_reading_can(n_events, entry_points, cuts):
    parts = tasks.ranges(tasks.Contents("", n_events, entry_points), 10)
    assert parts == (cuts and list(map(range, cuts[:-1], cuts[1:], strict=True)))
