"""Reading and writing files. Nothing past this package knows a file format."""

from flavtag.io.parquet import write
from flavtag.io.reading import example, iterate, open_events, read

__all__ = ["example", "iterate", "open_events", "read", "write"]
