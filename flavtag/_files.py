"""Writing files so that a failure leaves nothing behind."""

import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flavtag.errors import FlavtagError

type PathLike = str | os.PathLike[str]
EVENT_SUFFIXES = (".parquet", ".root")


def check_writable(path: PathLike) -> None:
    """Refuse a destination that cannot be written, before any work is spent on it."""
    path = Path(path)
    if path.is_dir():
        raise FlavtagError(f"{path} is a folder: give the name of a file to write")
    if not path.parent.is_dir():
        raise FlavtagError(f"cannot write {path}: create the folder {path.parent} first")
    if not os.access(path.parent, os.W_OK):
        raise FlavtagError(f"cannot write {path}: choose a folder that you may write to")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds.

    A killed process cannot tidy up, so the next one to write `path` removes what it left.
    """
    path = Path(path)
    check_writable(path)
    prefix = f".flavtag-{zlib.crc32(os.fsencode(path.name)):08x}-"
    for name in os.listdir(path.parent):
        if name.startswith(prefix):
            shutil.rmtree(path.parent / name, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=prefix) as folder:
        # No search for event files may find half of one. Plots take their format from the name.
        is_events = path.suffix.lower() in EVENT_SUFFIXES
        temporary = Path(folder, f"{path.stem}.partial" if is_events else path.name)
        try:
            yield temporary
            temporary.replace(path)
        except OSError:
            if os.path.isdir(folder):
                raise
            raise FlavtagError(f"another command has begun to write {path} too") from None
