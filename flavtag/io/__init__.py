"""Reading and writing files. Nothing past this package knows a file format."""

from flavtag.io.arrays import from_branches
from flavtag.io.reading import example, iterate, open_events, read
from flavtag.io.writing import check_destination, write

__all__ = [
    "check_destination",
    "example",
    "from_branches",
    "iterate",
    "open_events",
    "read",
    "write",
]
