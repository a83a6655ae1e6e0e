"""Install flavtag as users do, in new virtual environments, and run `flavtag demo` in each.

For each Python it installs from the built wheel and from a git URL of this repository, and runs the
demo with the environment read-only and then writable. Both are of the last commit. Each first run
compiles, so a Python takes about five minutes. A read-only mount needs Linux's `unshare`, and the
wheel needs `build`. The exit status is 1 if anything fails.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1].resolve()
MAX_WHEEL_MEGABYTES = 20
# A mount, since root ignores permissions.
_READ_ONLY = 'mount --bind -o ro "$0" "$0" && exec "$@"'


def _call(*line, **options):
    done = subprocess.run([*map(str, line)], capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, line))}\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def _outside_environment():
    """Nothing of the checkout or of its compiled kernels may show through."""
    dropped = ("PYTHON", "NUMBA", "XDG_CACHE")
    return {name: value for name, value in os.environ.items() if not name.startswith(dropped)}


def build_wheel(folder):
    """By way of the source distribution, which tests that too."""
    _call("git", "clone", "--quiet", ROOT, folder / "source")
    _call(sys.executable, "-m", "build", "--outdir", folder, folder / "source")
    (wheel,), (source,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    megabytes, source_megabytes = (each.stat().st_size / 1e6 for each in (wheel, source))
    print(f"The wheel has {megabytes:.1f} MB, and the sdist {source_megabytes:.1f} MB.\n")
    tracked = set(_call("git", "-C", folder / "source", "ls-files", "flavtag").splitlines())
    with zipfile.ZipFile(wheel) as archive:
        if missing := (tracked | {"flavtag/py.typed"}) - set(archive.namelist()):
            sys.exit(f"The wheel lacks {', '.join(sorted(missing))}")
    if megabytes > MAX_WHEEL_MEGABYTES:
        sys.exit(f"The wheel may have at most {MAX_WHEEL_MEGABYTES} MB")
    return wheel


def demo(venv, home, read_only):
    """The seconds that it takes, for a user with a new home folder."""
    home.mkdir()
    options = {"cwd": home, "env": _outside_environment() | {"HOME": str(home)}}
    within = ("unshare", "--map-root-user", "--mount", "sh", "-c", _READ_ONLY, venv) * read_only
    (package,) = venv.glob("lib/*/site-packages/flavtag")
    probe = '! touch "$0"' if read_only else 'touch "$0"'
    _call(*within, "sh", "-c", probe, package / "probe", **options)
    start = time.perf_counter()
    _call(*within, venv / "bin/flavtag", "demo", **options)
    if not (home / "flavtag-demo.png").stat().st_size:
        sys.exit("The demo's plot is empty")
    return time.perf_counter() - start


def check(python, source, modes):
    with tempfile.TemporaryDirectory() as folder:
        venv, options = Path(folder, "venv"), {"env": _outside_environment(), "cwd": folder}
        _call(python, "-m", "venv", venv, **options)
        install = venv / "bin/pip", "install", "--no-compile", "--only-binary", ":all:", source
        _call(*install, **options)
        for mode in modes:
            yield mode, demo(venv, Path(folder, mode), mode == "read-only")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*", default=[sys.executable], metavar="PYTHON")
    parser.add_argument("--quick", action="store_true", help="wheel read-only, and git writable")
    options, modes = parser.parse_args(), ["read-only", "writable"]
    commit = _call("git", "-C", ROOT, "rev-parse", "HEAD")
    with tempfile.TemporaryDirectory() as folder:
        sources = {"wheel": build_wheel(Path(folder)), "git": f"git+{ROOT.as_uri()}@{commit}"}
        print("| Python | From | Environment | First `flavtag demo` |\n|---|---|---|---|")
        for python in options.pythons:
            python = os.path.abspath(python) if os.sep in python else python
            version = _call(python, "--version").split()[1]
            for (name, source), one_mode in zip(sources.items(), modes, strict=True):
                for mode, seconds in check(python, source, [one_mode] if options.quick else modes):
                    print(f"| {version} | {name} | {mode} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
