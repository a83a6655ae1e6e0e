"""Shortening the imports, which are most of a small job, and which more workers cannot speed up."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Modules are never garbage, and searching them for it is a quarter of their cost."""
    was_on, n_modules = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > n_modules:
            gc.freeze()
            atexit.register(gc.unfreeze)  # or xgboost is torn down before its models
        if was_on:
            gc.enable()


def import_xgboost_alone() -> None:
    """xgboost imports these wherever it finds them. That takes over a second, for nothing."""
    hidden = [name for name in ("sklearn", "pandas") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden, None))  # type: ignore[arg-type]
    try:
        with importing():
            import xgboost  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]


def import_for_workers() -> None:
    """What each forked worker would load for itself, and so keep a copy of."""
    with importing():
        import pyarrow.parquet  # noqa: F401
        import uproot  # noqa: F401
        from numba.core.registry import cpu_target

        cpu_target.target_context.refresh()
