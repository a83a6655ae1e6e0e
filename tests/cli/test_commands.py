from pathlib import Path

import awkward as ak
import pytest
from helpers import PARAMETERS, reference

import flavtag
from flavtag.cli import main


def test_demo(run, capsys):
    assert run("demo") == 0
    assert "Table 3" in capsys.readouterr().out
    assert Path("flavtag-demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("options", ["out.parquet", "out.parquet --chunk-size 170", "out.root"])
def test_tag_gives_what_python_gives(run, tagged, capsys, options):
    assert run(f"tag in.parquet --jets 2 -o {options}") == 0
    assert ak.array_equal(flavtag.read(options.split()[0]), tagged)
    assert capsys.readouterr().err.count("PRIMARY_IS_BEAMSPOT") == 1


def test_several_files_are_numbered(run, events):
    assert run("tag in.parquet in.parquet -o out.parquet --jets 2 --beamspot 0.01 0.01 1") == 0
    result = flavtag.read("out.parquet")
    assert result.file.tolist() == [0] * len(events) + [1] * len(events)
    assert result.beamspot.sigma_z[-1] == 1


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("tag gone.root -o out.parquet --jets 2", "gone.root: no such file"),
        ("tag in.parquet bad.toml -o out.parquet --jets 2", "bad.toml: unknown format"),
        ("tag in.parquet -o out.parquet --jets 2 --config bad.toml", "did you mean max_mass"),
        ("tag in.parquet -o out.parquet --jets 2 --config in.parquet", "UTF-8"),
        ("tag bare.parquet -o out.parquet --jets 2", "--b-field"),
        ("tag in.parquet -o out.parquet", "--jets N"),
        ("tag in.parquet -o out.parquet --jets two", "whole number"),
        ("tag in.parquet -o out.parquet --jets 2 --tagger best", "unknown tagger"),
        ("tag in.parquet -o out.parquet --jets 2 --tagger bad.toml", "not a flavtag tagger"),
        ("tag in.parquet -o in.parquet --jets 2", "also the output"),
        ("tag in.parquet -o no/out.parquet --jets 2", "create the folder"),
        ("tag in.parquet -o out.parquet --chain d0 --jets 2", "--jets does not go with"),
        ("tag in.parquet -o out.parquet --jets 2 --tagger mva-bl", "--chain d0"),
        ("tag *.root -o out.parquet --jets 2", "*.root: no file matches"),
        ("tag in.parquet -o out.parquet --jets 2 --format root", "--format does not go with"),
        ("tag in.parquet -o bad.toml/ --jets 2", "bad.toml is a file"),
        ("tag in.parquet -o . --jets 2", "among the outputs"),
        ("tag in.parquet -o out/", "--jets N"),
        ("tag in.parquet -o memory://out/ --jets 2", "write a local file"),
        ("tag in.parquet -o out/ --jets 2 --workers 2 --scheduler x", "not allowed with"),
        ("tag in.parquet -o out.parquet --chain d0 --radius 1", "--radius does not go with"),
        ("tag in.parquet -o out.parquet --jets 2 --beamspot-centre 0 0 1", "add --beamspot"),
        ("evaluate in.parquet", "--jets N"),
        ("evaluate in.parquet --jets 2 -o roc.txt", ".png"),
        ("evaluate in.parquet --jets 2 --flavors b c", "one entry for each"),
        ("train -o out.zip", "either files"),
        ("train -o out.zip --mixture out --mixture-scale 0", "not a number above 0"),
        ("train -o out.zip --mixture out --no-beam-jets", "does not go with --mixture"),
        ("simulate zxx -o out.parquet", "unknown process"),
    ],
)
def test_mistakes_get_one_line_and_no_output(run, events, capsys, command, cause):
    Path("bad.toml").write_text("[secondary]\nmax_mas = 3\n")
    ak.to_parquet(ak.Array({"tracks": events.tracks[[*PARAMETERS, "cov"]][:5]}), "bare.parquet")
    before = set(Path().iterdir())
    assert run(command) not in (0, None)
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(("last", "cause"), [("cut", "cannot be read"), ("other", "different")])
def test_a_last_input_that_spoils_the_output_is_refused_before_any_work(
    run, events, capsys, monkeypatch, last, cause
):
    Path("cut.parquet").write_bytes(Path("in.parquet").read_bytes()[:-100])
    flavtag.write(ak.with_field(events, 1, "more"), "other.parquet")
    monkeypatch.setattr("flavtag.cli.tasks.process", lambda *_: pytest.fail("work was done"))
    assert run(f"tag in.parquet {last}.parquet -o out.parquet --jets 2") == 1
    error = capsys.readouterr().err
    assert f"{last}.parquet: " in error
    assert cause in error
    assert not Path("out.parquet").exists()


def test_the_d0_chain(run, dijets, d0_tagged, capsys):
    pytest.importorskip("sklearn")
    flavtag.write(dijets, "dijets.parquet")
    assert run("tag dijets.parquet --chain d0 -o out.parquet --chunk-size 200") == 0
    assert ak.array_equal(flavtag.read("out.parquet"), flavtag.tag(d0_tagged))
    assert run("train out.parquet --rounds 3 -o own.zip") == 0
    assert flavtag.load_tagger("own.zip").kind == "mva-bl"
    assert run("evaluate dijets.parquet --chain d0 --tagger own.zip") == 0
    assert "by pT in GeV" in capsys.readouterr().out


def test_simulate_train_and_evaluate(run, capsys):
    pytest.importorskip("pythia8mc")
    assert run("train in.parquet --jets 2 --rounds 20 --depth 3 -o own.zip") == 0
    for process in ("zbb", "zuds"):
        assert run(f"simulate {process} -n 100 --seed 4 -o {process}.parquet") == 0
    assert run("tag zbb.parquet zuds.parquet --jets 2 --tagger own.zip -o out.parquet") == 0
    capsys.readouterr()
    assert run("evaluate out.parquet -o roc.pdf") == 0
    assert str(flavtag.evaluate(flavtag.read("out.parquet"))) in capsys.readouterr().out
    assert Path("roc.pdf").read_bytes().startswith(b"%PDF")
    assert run("evaluate zbb.parquet zuds.parquet --jets 2 --flavors b light") == 0
    assert ["jets", "200", "0", "200"] in map(str.split, capsys.readouterr().out.splitlines())


@pytest.mark.parametrize(
    "name",
    [
        *(f"delphes/idea_z{flavor}.root" for flavor in ("bb", "cc", "uds")),
        "public/edm4hep/test_FCC_Winter2023.root",
        "public/edm4hep/p8_ee_WW_ecm240_edm4hep.root",
        "public/edm4hep/output_jettags.root",
    ],
)
def test_other_peoples_files_need_only_the_jet_count(name, capsys):
    assert main(["tag", str(reference(name)), "-o", "out.parquet", "--jets", "2"]) == 0
    assert "tracks=" in capsys.readouterr().out
    assert ak.mean(flavtag.read("out.parquet").jets.taggable) > 0.95
