"""The files that a command line names: paths, URLs and patterns of either."""

import glob
import hashlib
import os
from pathlib import Path, PurePath, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from flavtag.errors import FlavtagError
from flavtag.io.locations import is_url

# What file systems call a file's time of change, or its version.
_VERSION_KEYS = ("mtime", "Last-Modified", "LastModified", "ETag")


def expand(pattern: str) -> list[str]:
    """The matches in order of name. Anything else stands for itself, to fail when it is opened."""
    if not is_url(pattern):
        pattern = os.path.expanduser(pattern)
        if os.path.exists(pattern) or not any(sign in pattern for sign in "*?["):
            return [pattern]
        matches = [name for name in glob.glob(pattern, recursive=True) if not os.path.isdir(name)]
    elif "*" in pattern.partition("?")[0]:
        matches = _on_server(pattern, lambda fs, path: map(fs.unstrip_protocol, fs.glob(path)))
    else:
        return [pattern]
    if not (matches := sorted(matches)):
        raise FlavtagError(f"{pattern}: no file matches; check the pattern")
    return matches


def _on_server(url: str, ask: Any) -> Any:
    import fsspec

    try:
        return ask(*fsspec.url_to_fs(url))
    except FileNotFoundError:
        raise FlavtagError(f"{url}: no such file, or the server does not answer") from None
    except Exception as error:  # each protocol has its own
        raise FlavtagError(f"{url}: cannot be reached ({type(error).__name__}: {error})") from None


def path_of(name: str) -> PurePath:
    """The folders and name of a file, wherever it is."""
    return PurePosixPath(urlsplit(name).path) if is_url(name) else Path(identity(name))


def identity(name: str) -> str:
    """One spelling for each file. It goes into outputs, so it holds no password or token."""
    if not is_url(name):
        return str(Path(name).parent.resolve() / Path(name).name)
    parts = urlsplit(name)
    query = parts.query and digest(parts.query)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query).geturl()


def digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def state(name: str) -> str:
    """Text that changes when the file does."""
    if is_url(name):
        info = _on_server(name, lambda fs, path: fs.info(path))
        return ", ".join(str(info[key]) for key in ("size", *_VERSION_KEYS) if key in info)
    try:
        status = os.stat(name)
    except FileNotFoundError:
        raise FlavtagError(f"{name}: no such file; check the path") from None
    return f"{status.st_size}, {status.st_mtime_ns}"
