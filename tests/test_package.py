import shutil
import subprocess
import sys
from pathlib import Path

import flavtag


def python(code, folder=None):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_public_names():
    assert set(flavtag.__all__) == {
        *("read", "iterate", "write", "example", "as_events", "simulate", "take"),
        *("reconstruct", "tag", "train", "evaluate", "load_tagger", "measure_beamspot"),
        *(
            "D0",
            "LCFIPlus",
            "BeamSpot",
            "Tagger",
            "Status",
            "VertexStatus",
            "FlavtagError",
            "behavior",
        ),
        *(
            "calibration",
            "errors",
            "io",
            "jets",
            "plot",
            "processor",
            "simulation",
            "tagging",
            "truth",
            "vertexing",
            "widgets",
        ),
    }
    assert all(getattr(flavtag, name) is not None for name in flavtag.__all__)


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
