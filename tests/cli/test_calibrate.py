import json

import awkward as ak
import numpy as np
import pytest
import uproot
from mock_jets import mock_jets

import flavtag
from flavtag.calibration import ScaleFactors
from flavtag.cli import main

CONFIG = """\ufefftagger = "mock"
pt_edges = [20, 200]
eta_edges = [0, 2.5]
methods = ["negative_tags"]
[operating_points]
T = 2.2
[columns]
score = "score"
negative_score = "negative_score"
"""


@pytest.fixture
def folder(folder, tmp_path):
    (tmp_path / "c.toml").write_text(CONFIG, encoding="utf-8", newline="\r\n")
    for name, is_data in (("data", True), ("mc", False)):
        ak.to_parquet(ak.zip(mock_jets(20_000, is_data)), f"{name}.parquet")
    return tmp_path


def calibrate(data="data.parquet", simulation="mc.parquet", output="out", *more):
    return main(["calibrate", data, simulation, "--config", "c.toml", "-o", output, *more])


def test_it_writes_the_corrections_the_tables_and_the_plots(folder, capsys):
    assert calibrate() == 0
    assert "rates in data" in capsys.readouterr().out
    stored = json.loads((folder / "out/measurements.json").read_text())
    jet = ak.Array([[{"pt": 50.0, "eta": 1.0, "true_flavor": 0}]])
    expected = [stored[k]["values"][0][0][0] for k in ("negative_tags.scale_factor", "taggability")]
    assert ScaleFactors("out/btagging.json.gz").of_jets(jet, "T")[0, 0] == pytest.approx(
        np.prod(expected)
    )
    assert "long_lived" in (folder / "out/table.txt").read_text()
    assert (folder / "out/light_scale_factor.png").stat().st_size > 5000


def test_root_files_and_patterns_give_the_same(folder, capsys):
    data, simulation = mock_jets(20_000, True), mock_jets(20_000, False)
    for k, part in enumerate((slice(5000), slice(5000, None))):
        with uproot.recreate(f"data{k}.root") as file:
            file.mktree("jets", {name: values[part] for name, values in data.items()})
    with uproot.recreate("mc.root") as file:
        file["jets"] = file["other"] = simulation
    assert calibrate("data?.root", "mc.root", "root") == 1
    assert "--tree" in capsys.readouterr().err
    assert calibrate() == calibrate("data?.root", "mc.root", "root", "--tree", "jets") == 0
    assert (folder / "root/table.txt").read_text() == (folder / "out/table.txt").read_text()


def test_tagged_events_need_no_table(folder, d0_tagged):
    flavtag.write(d0_tagged[::2], "data.parquet")
    flavtag.write(d0_tagged[1::2], "mc.parquet")
    config = CONFIG.partition("[columns]")[0].replace("2.2", "0.2")
    (folder / "c.toml").write_text(config, encoding="utf-8")
    assert calibrate() == 0
    assert ScaleFactors("out/btagging.json.gz").cuts == {"T": 0.2}


@pytest.mark.parametrize(
    ("change", "files", "cause"),
    [
        (('= "score"', '= "scor"'), (), "data.parquet: the table has no column 'scor'"),
        (("[20, 200]", "[200, 20]"), (), "c.toml: pt_edges must rise"),
        (("T = 2.2", ""), (), "no [operating_points]"),
        (("[20, 200]", "[500, 600]"), (), "no scale factor was measured"),
        (("", ""), ("mc.parquet",), "both data and simulation"),
        (("", ""), ("c.toml",), "neither a Parquet nor a ROOT"),
        (("", ""), ("gone.root",), "no such file"),
        (("", ""), ("in.parquet",), "in.parquet: these events have no jets"),
        (("", ""), ("data.parquet", "mc.parquet", "c.toml"), "c.toml is a file"),
    ],
)
@pytest.mark.filterwarnings("default::flavtag.errors.DataQualityWarning")
def test_mistakes_are_named(folder, capsys, change, files, cause):
    (folder / "c.toml").write_text(CONFIG.replace(*change), encoding="utf-8")
    assert calibrate(*files) == 1
    assert cause in capsys.readouterr().err
    assert not list(folder.glob("out/*"))
