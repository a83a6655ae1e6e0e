import subprocess
import sys

import awkward as ak

import flavtag

_COMMAND = """
import sys
from flavtag.cli import main
assert main() == 0
print(*sorted({"sympy", "sklearn", "pandas", "scipy.linalg", "xgboost"} & set(sys.modules)))
"""


def test_a_command_imports_only_what_it_uses_and_ends_quietly(run):
    options = "tag in.parquet --jets 2 --tagger lcfiplus -o"
    assert run(f"{options} here.parquet") == 0
    line = [sys.executable, "-c", _COMMAND, *options.split(), "apart.parquet"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "xgboost"
    assert "Exception" not in done.stderr
    assert "numba" not in done.stderr.lower()
    assert ak.array_equal(flavtag.read("apart.parquet"), flavtag.read("here.parquet"))
