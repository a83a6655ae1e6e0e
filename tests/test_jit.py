import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import flavtag
from flavtag import _jit

PACKAGE = Path(flavtag.__file__).parent


def file_of(module):
    path = PACKAGE.parent.joinpath(*module.split("."))
    return next((p for p in (path / "__init__.py", path.with_suffix(".py")) if p.is_file()), None)


def names_in(*nodes):
    """Each name that is read, with the attribute taken of it or None."""
    found = [each for node in nodes for each in ast.walk(node)]
    owners = {each.value: each.attr for each in found if isinstance(each, ast.Attribute)}
    return {(each.id, owners.get(each)) for each in found if isinstance(each, ast.Name)}


def files_that_kernels_read():
    """Follow every name in compiled code to its definition, and on through the names in that."""
    trees = {path: ast.parse(path.read_bytes()).body for path in PACKAGE.rglob("*.py")}
    waiting = {
        (path, node.name, None)
        for path, tree in trees.items()
        for node in tree
        if names_in(*getattr(node, "decorator_list", ()))
        & {("kernel", None), ("helper", None), ("inline", None)}
    }
    seen, files = set(), set()
    while waiting:
        path, name, attribute = entry = waiting.pop()
        seen.add(entry)
        for node in trees[path]:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("flavtag"):
                for alias in node.names:
                    if (alias.asname or alias.name) == name:
                        module = file_of(f"{node.module}.{alias.name}")
                        origin = file_of(node.module), alias.name, attribute
                        waiting.add((module, attribute, None) if module else origin)
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                if (name, None) in names_in(*getattr(node, "targets", None) or [node.target]):
                    files.add(path)
                    waiting |= {(path, *each) for each in names_in(node.value)}
            elif getattr(node, "name", None) == name:
                files.add(path)
                # Kernels call no methods, so of a class only its constants count.
                body = [each for each in node.body if not isinstance(each, ast.FunctionDef)]
                waiting |= {(path, *each) for each in names_in(*body)}
        waiting -= seen
    return files


def test_the_cache_is_keyed_on_every_file_that_kernels_read():
    files = files_that_kernels_read()
    assert {PACKAGE / "records/masses.py", PACKAGE / "jets/engine.py"} <= files
    assert files - _jit.kernel_sources().keys() == set()
    assert PACKAGE / "_jit.py" in _jit.kernel_sources()


def test_kernels_run_with_nowhere_to_keep_them(tmp_path):
    package = tmp_path / "flavtag"
    package.mkdir()
    shutil.copy(PACKAGE / "_jit.py", package)
    (package / "__init__.py").write_text(
        "from flavtag._jit import kernel\n"
        "@kernel\ndef one():\n    return 1\n@kernel\ndef two():\n    return 2\n"
    )
    (blocked := package / "__pycache__").touch()  # no folder can be made there, even by root
    done = subprocess.run(
        [sys.executable, "-c", "import flavtag; print(flavtag.one(), flavtag.two())"],
        env=os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked)),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "1 2\n", done.stderr
    assert done.stderr.count("set NUMBA_CACHE_DIR") == 1
