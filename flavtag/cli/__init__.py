"""The `flavtag` command."""

import sys
from collections.abc import Sequence

from flavtag.cli.arguments import parser
from flavtag.errors import FlavtagError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    # Imported late, so that --help and usage errors are instant.
    from flavtag.cli import commands, console

    try:
        with console.notices():
            getattr(commands, arguments.command)(arguments)
    except (FlavtagError, OSError) as error:
        print(f"flavtag: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("flavtag: interrupted", file=sys.stderr)
        return 130
    return 0
