"""numba's options, set once for the whole package."""

import hashlib
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.extending import register_jitable
from numpy.typing import NDArray

type Array = NDArray[Any]
# One element of a structured array. Compiled code gets a pointer, and reads fields as attributes.
type Row = Any

# Fused multiply-adds only: full fastmath would remove the tests for NaN.
_MATH: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
# Kernels also freeze numbers from these, which hold no compiled code themselves.
_CONSTANTS = ("masses.py", "status.py")


def kernel_sources() -> dict[Path, bytes]:
    """The files in which an edit makes every kernel compile again. This is one of them."""
    sources = {path: path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))}
    return {
        path: source
        for path, source in sources.items()
        if b"flavtag._jit" in source or path.name in _CONSTANTS
    }


@cache
def _sources_digest() -> str:
    return hashlib.sha256(b"".join(kernel_sources().values())).hexdigest()[:12]


@cache
def _warn_of_no_cache() -> None:
    warnings.warn(
        "neither flavtag's folder nor your cache folder can be written, so every run compiles "
        "anew: set NUMBA_CACHE_DIR to a folder that can",
        stacklevel=3,
    )


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop over events that Python calls, and cache it on disk."""
    # numba checks only the kernel's own file, not those of its helpers, but it names the cache
    # after the function.
    function.__qualname__ += "_" + _sources_digest()
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_MATH)(function))
    except RuntimeError:  # numba found nowhere to write
        _warn_of_no_cache()
        return cast(Function, numba.njit(nogil=True, **_MATH)(function))


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a function callable from kernels. It cannot allocate, so it counts no references."""
    return cast(Function, register_jitable(_nrt=False, **_MATH)(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A `helper` that is merged into its callers, so that unused results cost nothing."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_MATH)(function))
