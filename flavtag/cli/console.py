"""What the command line says while it works."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event
from tqdm import tqdm

# Flags are counted over all chunks, and reported at the end.
FLAGS_WARNING = r"of \d+ events, these are flagged"


def say(message: object) -> None:
    tqdm.write(f"flavtag: {message}", sys.stderr)


def tell(result: str) -> None:
    """Print to standard output, around any bar."""
    tqdm.write(result, sys.stdout)


def naming(file: str, message: str) -> str:
    """The message, with the file that it is about."""
    return message if file in message else f"{file}: {message}"


def bar(total: int, description: str, unit: str = " events") -> tqdm[Any]:
    interval = 0.1 if sys.stderr.isatty() else 30.0  # keeps batch logs short
    return tqdm(total=total, desc=description, unit=unit, mininterval=interval)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    is_due = False

    def on_start(self, _: Any) -> None:
        if _CompileNotice.is_due:
            _CompileNotice.is_due = False
            say("compiling, which takes up to a minute on the first run only")

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def notices(compiling: bool = True) -> Iterator[None]:
    """Say when numba compiles, and show each warning as one line."""
    _CompileNotice.is_due = compiling
    with warnings.catch_warnings(), event.install_listener("numba:run_pass", _CompileNotice()):
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        warnings.filterwarnings("ignore", FLAGS_WARNING)
        yield


class Stages:
    """A bar for each stage of a training."""

    def __init__(self) -> None:
        self._stage = ""
        self._bar: tqdm[Any] | None = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self._bar is None or stage != self._stage or done < self._bar.n:
            self.close()
            self._stage, self._bar = stage, bar(total, stage, " steps")
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
