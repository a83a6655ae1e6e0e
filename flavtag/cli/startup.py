"""Shortening the start and the end of a command's own process, which are most of a small job.

More workers cannot speed either up. None of this is done to a program that calls `main` itself.
"""

import atexit
import gc
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


def preload(arguments: Namespace) -> None:
    """Import what the command needs, without what its libraries import only because it is there."""
    gc.disable()  # modules are never garbage, and searching them for it is a quarter of their cost
    if arguments.command != "calibrate":
        _start_numba()
    with _hiding("sympy", "sklearn", "pandas"):  # from vector and xgboost
        for name in ("flavtag.cli.commands", *_further_modules(arguments)):
            import_module(name)
    gc.freeze()
    gc.enable()
    atexit.register(_leave_the_garbage)


def _further_modules(arguments: Namespace) -> Iterator[str]:
    if arguments.command == "calibrate":
        yield from ("flavtag.cli.calibrate", "flavtag.plot.calibration")
    # Only the papers' taggers, which are also the ones trained by default, are trees.
    default = "trees" if arguments.command == "train" and not arguments.fine_tune else "network"
    names = [getattr(arguments, "tagger", None) or default, *getattr(arguments, "compare", ())]
    if any(name != "network" and "=" not in name for name in names):
        yield "xgboost"
    if getattr(arguments, "workers", 1) > 1:  # or each forked worker would keep a copy
        yield from ("pyarrow.parquet", "uproot")


def _start_numba() -> None:
    """What the first kernel would do, but for the extensions and the BLAS that none uses."""
    with _hiding("awkward", "vector", "scipy", "cffi"):
        from numba.core import entrypoints, registry

        with warnings.catch_warnings(action="ignore"):  # that the first two failed to load
            entrypoints.init_all()
        registry.cpu_target.target_context.refresh()


@contextmanager
def _hiding(*names: str) -> Iterator[None]:
    hidden = [name for name in names if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden, None))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def _leave_the_garbage() -> None:
    """Python's last search for garbage takes half a second, and every file is closed by then."""
    gc.freeze()
    sys.modules.pop("xgboost.core", None)  # or it is emptied before the models that call it go
