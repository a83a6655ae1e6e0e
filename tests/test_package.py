import re
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import flavtag

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def python(code, folder=None):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_help_imports_nothing_heavy():
    code = "import sys, flavtag.cli; flavtag.cli.parser(); print('numpy' in sys.modules)"
    assert python(code) == "False"


def test_an_edit_to_a_helper_in_another_file_is_not_served_from_the_cache(tmp_path):
    package = tmp_path / "flavtag"
    package.mkdir()
    (package / "__init__.py").touch()
    shutil.copy(Path(flavtag.__file__).with_name("_jit.py"), package)
    (package / "outer.py").write_text(
        "from flavtag._jit import kernel\nfrom flavtag.inner import value\n"
        "@kernel\ndef call():\n    return value()\n"
    )
    code = "from flavtag.outer import call; print(call(), sum(call.stats.cache_hits.values()))"
    results = []
    for value in (1, 1, 22):
        (package / "inner.py").write_text(
            f"from flavtag._jit import helper\n@helper\ndef value():\n    return {value}\n"
        )
        results.append(python(code, tmp_path))
    assert results == ["1 0", "1 1", "22 0"]


def installed_with(requirements):
    """The names of the packages that these requirements bring on this machine."""
    found, waiting = set(), [(Requirement(text), "") for text in requirements]
    while waiting:
        needed, extra = waiting.pop()
        if needed.marker is None or needed.marker.evaluate({"extra": extra}):
            wanted = {(canonicalize_name(needed.name), each) for each in {"", *needed.extras}}
            for name, each in wanted - found:
                found.add((name, each))
                waiting += [(Requirement(text), each) for text in metadata.requires(name) or ()]
    return {name for name, _ in found}


def under_the_gpl(names):
    def licences(info):
        # The rest of a long text is the notices of bundled libraries, such as gfortran's runtime.
        texts = [info.get("License-Expression", ""), info.get("License", "").partition("\n")[0]]
        return " ".join([*texts, *info.get_all("Classifier", [])])

    pattern = re.compile(r"(?<!L)GPL|GNU General Public")  # iminuit's Minuit2 is under the LGPL
    return {name for name in names if pattern.search(licences(metadata.metadata(name)))}


def test_the_base_install_has_no_gpl_package_and_no_pytorch():
    names = installed_with(PROJECT["dependencies"])
    assert "llvmlite" in names  # by way of numba
    assert "torch" not in names
    assert not under_the_gpl(names)
    assert under_the_gpl(["pythia8mc"])


def test_the_base_install_imports_and_each_missing_extra_is_named(tmp_path):
    code = """
import sys
for name in "coffea dask distributed fastjet IPython ipywidgets pythia8mc sklearn torch".split():
    sys.modules[name] = None
import flavtag
from flavtag.cli import main
for name in set(flavtag.__all__) - {"widgets"}:
    getattr(flavtag, name)
for feature in (
    lambda: flavtag.widgets.event_display,
    lambda: flavtag.simulate("zqq", 1),
    lambda: flavtag.train([], "mva-bl"),
):
    try:
        feature()
    except flavtag.errors.MissingExtraError as error:
        print(error)
sys.stderr = sys.stdout
flavtag.write(flavtag.example()[:1], "z.parquet")
main("tag z.parquet -o tagged.parquet --jets 2 --scheduler never-contacted".split())
"""
    extras = ("notebook", "simulate", "train", "coffea")
    for extra, message in zip(extras, python(code, tmp_path).splitlines(), strict=True):
        assert extra in PROJECT["optional-dependencies"]
        assert f"`{extra}`" in message or f"flavtag[{extra}]" in message


def test_the_citation_is_of_this_version():
    assert f"\nversion: {PROJECT['version']}\n" in (ROOT / "CITATION.cff").read_text()
