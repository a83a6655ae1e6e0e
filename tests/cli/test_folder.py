import functools
import http.server
import os
import shutil
import threading
from pathlib import Path

import awkward as ak
import pytest

import flavtag
from flavtag.cli import folder, inputs, tasks


@pytest.fixture(autouse=True)
def parts(events):
    for name, start in (("a/x", 0), ("a/y", 30), ("b/x", 60)):
        Path(name).parent.mkdir(exist_ok=True)
        flavtag.write(events[start : start + 30], f"{name}.parquet")


def first_events():
    return {file.name: flavtag.read(file).event[0] for file in Path("out").iterdir()}


def versions():
    return {file.name: file.stat().st_mtime_ns for file in Path("out").iterdir()}


def rewritten_by(run, command):
    before = versions()
    assert run(command) == 0
    return {name for name, stamp in versions().items() if before.get(name) != stamp}


@pytest.mark.parametrize("kind", ["parquet", "root"])
def test_each_input_gets_a_file_and_a_rerun_skips_it(run, tagged, capsys, kind):
    command = f"tag a/*.parquet a/../a/x.parquet -o out --jets 2 --format {kind}"
    assert run(command) == 0
    assert first_events() == {f"x.{kind}": 0, f"y.{kind}": 30}
    assert ak.array_equal(flavtag.read(f"out/y.{kind}"), tagged[30:60])
    assert rewritten_by(run, f"{command} --chunk-size 7") == set()
    assert "skipped 2 files" in capsys.readouterr().out


def test_a_rerun_does_what_is_missing_damaged_or_changed(run, events):
    command = "tag a/*.parquet -o out --jets 2"
    assert run(command) == 0
    Path("out/x.parquet").unlink()
    assert rewritten_by(run, command) == {"x.parquet"}
    for size in (1000, 0):
        os.truncate("out/y.parquet", size)
        assert rewritten_by(run, command) == {"y.parquet"}
    flavtag.write(events[5:35], "a/x.parquet")
    assert rewritten_by(run, command) == {"x.parquet"}
    assert first_events() == {"x.parquet": 5, "y.parquet": 30}


@pytest.mark.filterwarnings("ignore::flavtag.errors.FlavtagWarning")
@pytest.mark.parametrize(
    "change", ["--jets 3", "--beamspot 1 1 1", "--b-field 3", "--tagger t.zip"]
)
def test_other_settings_make_other_outputs(run, change):
    shutil.copy(Path(__file__).parents[1] / "data/lcfiplus_tagger_v1.zip", "t.zip")
    assert run("tag a/x.parquet -o out --jets 2") == 0
    assert rewritten_by(run, f"tag a/x.parquet -o out --jets 2 {change}") == {"x.parquet"}
    assert rewritten_by(run, f"tag a/x.parquet -o out --jets 2 {change}") == set()


def test_inputs_of_one_name_keep_their_own_outputs(run):
    shutil.copytree("b", "c/a")
    assert run("tag [ab]/*.parquet -o out --jets 2") == 0
    assert first_events() == {"x--a.parquet": 0, "y.parquet": 30, "x--b.parquet": 60}
    assert rewritten_by(run, "tag b/x.parquet -o out --jets 2") == set()
    (third,) = rewritten_by(run, "tag */x.parquet c/**/*.parquet -o out/ --jets 2")
    assert first_events()[third] == 60


def test_a_later_command_overwrites_neither_an_output_nor_a_strangers_file(run, events):
    assert run("tag a/x.parquet -o out --jets 2") == 0
    flavtag.write(events[99:100], "out/y.parquet")
    assert run("tag b/x.parquet a/y.parquet -o out --jets 2") == 0
    expected = {"x.parquet": 0, "x--b.parquet": 60, "y.parquet": 99, "y--a.parquet": 30}
    assert first_events() == expected


@pytest.mark.parametrize("step", ["begin", "_process_chunk"])
def test_an_output_that_another_command_wrote_meanwhile_is_kept(
    run, events, monkeypatch, capsys, step
):
    original = getattr(tasks, step)

    def interrupted(*arguments):
        flavtag.write(events[99:100], "out/x.parquet")
        return original(*arguments)

    monkeypatch.setattr(tasks, step, interrupted)
    assert run("tag a/x.parquet -o out --jets 2") == 1
    assert first_events() == {"x.parquet": 99}
    assert "another command" in capsys.readouterr().err


def test_moved_inputs_are_not_tagged_twice(run):
    assert run("tag ?/*.parquet -o out --jets 2") == 0
    Path("a").rename("c")
    assert rewritten_by(run, "tag ?/*.parquet -o out --jets 2") == set()


def test_unreadable_files_are_reported_last_and_the_rest_are_done(run, events, capsys):
    Path("a/cut.parquet").write_bytes(Path("a/x.parquet").read_bytes()[:5000])
    flavtag.write((events[k : k + 300] for k in (0, 300, 600)), "a/hole.parquet")
    with open("a/hole.parquet", "r+b") as file:  # past the events that opening looks at
        file.seek(os.path.getsize("a/hole.parquet") // 2)
        file.write(bytes(300_000))
    assert run("tag gone.root a/*.parquet z*.root -o out --jets 2 --chunk-size 300") == 1
    assert first_events() == {"x.parquet": 0, "y.parquet": 30}
    *errors, last = capsys.readouterr().err.splitlines()[-5:]
    names = {"gone.root", "z*.root", "a/cut.parquet", "a/hole.parquet"}
    assert {line.split(": ")[2] for line in errors} == names
    assert "4 files failed" in last


def test_a_file_of_no_events_gets_an_output_of_the_same_type(run, events, tagged):
    flavtag.write(events[:0], "a/none.parquet")
    assert run("tag a/none.parquet -o out --jets 2") == 0
    assert flavtag.read("out/none.parquet").type == tagged[:0].type
    assert rewritten_by(run, "tag a/none.parquet -o out --jets 2") == set()


@pytest.mark.parametrize(
    ("output", "expected"),
    [("a", True), ("new", True), ("v1.2/", True), ("new.parquet", False), ("a/x.parquet", False)],
)
def test_what_counts_as_a_folder(output, expected):
    assert folder.is_folder(output) is expected


def test_a_name_with_brackets_is_no_pattern():
    Path("a/x.parquet").rename("a/[y].parquet")
    assert inputs.expand("a/[y].parquet") == ["a/[y].parquet"]


def test_secrets_in_a_url_are_not_recorded():
    one, other = (inputs.identity(f"https://me:secret@127.0.0.1/x.root?key={k}") for k in "AB")
    assert one != other
    assert not any(secret in one for secret in ("secret", "key="))


class RangeHandler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        path, span = Path(self.translate_path(self.path)), self.headers["Range"]
        if not (span and path.is_file()):
            return super().do_GET()
        content = path.read_bytes()
        first, last = map(int, span.removeprefix("bytes=").split("-"))
        part = content[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        return self.wfile.write(part)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    pytest.importorskip("aiohttp")
    handler = functools.partial(RangeHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_urls_and_their_patterns(run, server, events, tagged, capsys):
    flavtag.write(events[90:120], "b/z.root")
    command = f"tag {server}/a/*.parquet {server}/b/z.root -o out --jets 2"
    assert run(command.replace("tag", f"tag {server}/gone.root")) == 1
    assert f"{server}/gone.root: no such file" in capsys.readouterr().err
    assert first_events() == {"x.parquet": 0, "y.parquet": 30, "z.parquet": 90}
    assert ak.array_equal(flavtag.read("out/z.parquet"), tagged[90:120])
    assert rewritten_by(run, command) == set()
    flavtag.write(events[5:25], "a/x.parquet")
    assert rewritten_by(run, command) == {"x.parquet"}
