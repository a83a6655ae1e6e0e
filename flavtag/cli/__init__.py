"""The `flavtag` command."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from flavtag.cli import startup
from flavtag.cli.arguments import parser
from flavtag.errors import FlavtagError


@contextmanager
def _tidying_when_terminated() -> Iterator[None]:
    """A batch system's SIGTERM acts as Ctrl-C does, so that unfinished files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    if argv is None:
        startup.preload(arguments)
    from flavtag.cli import commands, console  # late, so that --help and usage errors are instant

    try:
        with console.notices(), _tidying_when_terminated():
            getattr(commands, arguments.command)(arguments)
    except (FlavtagError, OSError) as error:
        print(f"flavtag: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("flavtag: interrupted", file=sys.stderr)
        return 130
    return 0
