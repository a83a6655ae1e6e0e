"""Keeping the warnings of a task, so that the command can give them."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from flavtag.cli.console import FLAGS_WARNING
from flavtag.errors import FlavtagWarning


class _ThreadState(threading.local):
    warnings: list[Warning] | None = None


_here = _ThreadState()


class _Recorder:
    """Collects each thread's warnings. `catch_warnings` alone is one for a whole process."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    def _begin(self) -> None:
        self._undo.enter_context(warnings.catch_warnings())
        show = warnings.showwarning

        def record(message: Any, *rest: Any, **options: Any) -> None:
            if _here.warnings is None:
                show(message, *rest, **options)
            else:
                _here.warnings.append(message)

        warnings.showwarning = record
        warnings.simplefilter("always", FlavtagWarning)
        warnings.filterwarnings("ignore", FLAGS_WARNING)

    @contextmanager
    def recording(self) -> Iterator[list[Warning]]:
        with self._lock:
            if not self._users:
                self._begin()
            self._users += 1
        try:
            _here.warnings = []
            yield _here.warnings
        finally:
            _here.warnings = None
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()


_recorder = _Recorder()


def with_warnings(function: Callable[..., Any], *arguments: Any) -> tuple[Any, list[Warning]]:
    """A result, and the warnings that a worker would otherwise keep to itself."""
    with _recorder.recording() as caught:
        return function(*arguments), caught
