"""Writing files so that a failure leaves nothing behind."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from flavtag.errors import FlavtagError

PathLike: TypeAlias = str | os.PathLike[str]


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
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    path = Path(path)
    check_writable(path)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".flavtag-") as folder:
        temporary = Path(folder, path.name)
        yield temporary
        temporary.replace(path)
