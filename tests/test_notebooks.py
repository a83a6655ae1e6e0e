import os
import re
import runpy
from pathlib import Path

import pytest

nbformat = pytest.importorskip("nbformat", reason="install the test extra to run the notebooks")
pytest.importorskip("ipykernel", reason="install the notebook extra to run the notebooks")

ROOT = Path(__file__).parents[1]
RUNNER = runpy.run_path(str(ROOT / "notebooks/run.py"))
each_notebook = pytest.mark.parametrize("path", RUNNER["all_notebooks"](), ids=lambda p: p.stem)
MACHINE_PATH = re.compile(r"(?<![\w.:/])/(home|Users|root|tmp|work|usr|opt|var)/|site-packages")


@pytest.fixture
def pythia_was_imported(tmp_path, monkeypatch):
    """A stand-in for Pythia that leaves a mark, even if a notebook catches the error."""
    stub, mark = tmp_path / "pythia8mc.py", tmp_path / "imported"
    stub.write_text(f"open({str(mark)!r}, 'w').close()\nraise ImportError('no Pythia here')\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    return mark.exists


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def test_there_are_notebooks():
    assert len(RUNNER["all_notebooks"]()) >= 5


@each_notebook
def test_it_runs_without_pythia_and_leaves_nothing_behind(path, pythia_was_imported):
    before = set(path.parent.iterdir())
    notebook = RUNNER["execute"](path)
    assert not pythia_was_imported()
    assert not [text for text in RUNNER["clean"](notebook) if "Warning" in text]
    assert any("image/png" in output.get("data", {}) for output in outputs_of(notebook))
    assert set(path.parent.iterdir()) <= before | {path.parent / "__pycache__"}


@each_notebook
def test_it_is_committed_run_small_and_static(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)), "run: python notebooks/run.py"
    assert path.stat().st_size <= 1_000_000
    assert "widgets" not in notebook.metadata
    for output in outputs_of(notebook):
        assert output.output_type != "error"
        data = dict(output.get("data", {}))
        assert RUNNER["WIDGET_VIEW"] not in data
        data.pop("image/png", None)
        assert not MACHINE_PATH.search(f"{output.get('text')} {data}")


def test_an_import_of_pythia_is_noticed_and_widgets_are_cleaned(tmp_path, pythia_was_imported):
    code = [
        "try:\n    import pythia8mc\nexcept ImportError:\n    import warnings; warnings.warn('x')",
        "import ipywidgets\nipywidgets.IntSlider()",
    ]
    path = tmp_path / "bad.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, code))), path)
    notebook = RUNNER["execute"](path)
    assert pythia_was_imported()
    (warning,) = RUNNER["clean"](notebook)
    assert "UserWarning" in warning
    assert [list(output.data) for output in outputs_of(notebook)] == [["text/plain"]]


def test_the_data_folder_is_small_and_documented():
    files = [path for path in (ROOT / "data").rglob("*") if path.suffix not in ("", ".py", ".pyc")]
    sizes = [path.stat().st_size for path in files]
    assert max(sizes) <= 8e6
    assert sum(sizes) <= 40e6
    described = " ".join(path.read_text() for path in files if path.name == "README.md")
    assert not [p.name for p in files if p.name != "README.md" and p.name not in described]
