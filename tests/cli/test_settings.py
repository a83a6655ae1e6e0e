from pathlib import Path

import awkward as ak
import pytest

import flavtag
from flavtag.cli.arguments import parser
from flavtag.cli.settings import chain_from

CLEAN = "# d0 in \N{MICRO SIGN}m\nn_jets = 3\n\n[secondary]\nmin_distance = 0.2\n"


def chain_of(content, *options):
    Path("a.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return chain_from(parser().parse_args(["tag", "x", "-o", "y", "--config", "a.toml", *options]))


@pytest.mark.parametrize(
    "content",
    [CLEAN, CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), CLEAN.replace("\n", "\r"), CLEAN[:-1]],
)
def test_it_does_not_matter_where_a_file_was_saved(content):
    expected = flavtag.LCFIPlus(n_jets=3).updated({"secondary": {"min_distance": 0.2}})
    assert chain_of(content) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (CLEAN.encode("cp1252"), "save it as UTF-8"),
        (CLEAN.replace("n_jets", "njets"), "did you mean n_jets"),
        (CLEAN.replace("[secondary]", "[secondry]"), "did you mean secondary"),
        (CLEAN.replace("[secondary]", ""), "secondary.min_distance"),
        (CLEAN.replace("0.2", '"0.2"'), "min_distance must be a number, not '0.2'"),
        (CLEAN.replace("= 3", "= 2.5"), "n_jets must be a whole number"),
        (CLEAN.replace("0.2", "nan"), "min_distance must be 0 or more"),
        (CLEAN.replace("0.2", "0,2"), "line 5.*'min_distance = 0,2'"),
        (CLEAN.replace("= 3", "=\N{NO-BREAK SPACE}3"), r"n_jets =\\xa03"),
        ("jets = 4\n", "setting jets must be"),
    ],
)
def test_a_mistake_is_named_with_its_file(content, cause):
    with pytest.raises(flavtag.FlavtagError, match=f"a.toml.*{cause}"):
        chain_of(content, "--algorithm", "kt")


def test_options_join_the_file_and_win():
    content = "n_jets = 3\nremove_isolated = true\n[jets]\nradius = 0.9\nbeam_jets = true\n"
    chain = chain_of(content, "--jets", "4", "--algorithm", "valencia", "--no-beam-jets")
    assert (chain.n_jets, chain.remove_isolated) == (4, True)
    assert (chain.jets.algorithm, chain.jets.radius, chain.jets.beam_jets) == (
        "valencia",
        0.9,
        False,
    )


@pytest.mark.filterwarnings("default::flavtag.errors.TaggerMismatchWarning")
def test_a_file_and_the_options_reach_the_output(run, capsys):
    Path("a.toml").write_text("[jets]\nseeds = false\n")
    options = "--y-cut 0.01 --beamspot 0.01 0.01 1 --beamspot-centre 0 0 0.1 --chunk-size 600"
    assert run(f"tag in.parquet -o out.parquet --config a.toml {options}") == 0
    result = flavtag.read("out.parquet")
    assert {2, 3, 4} <= set(ak.num(result.jets).tolist())
    assert result.beamspot.z[0] == 0.1
    assert capsys.readouterr().err.count("jets.seeds is False") == 1
