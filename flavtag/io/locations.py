"""Opening a local path or a URL."""

from typing import Any, BinaryIO

from flavtag._files import PathLike
from flavtag.errors import FlavtagError, MissingExtraError


def is_url(path: PathLike) -> bool:
    return "://" in str(path)


def open_binary(path: PathLike) -> BinaryIO:
    if not is_url(path):
        return open(path, "rb")
    import fsspec

    try:
        filesystem, location = fsspec.url_to_fs(path)
        return filesystem.open(location, "rb")
    except ImportError as error:
        raise MissingExtraError(f"{path}: reading it needs another package: {error}") from None
    except FileNotFoundError as error:
        # fsspec says this of a server that does not answer, too.
        cause = f" ({error.__cause__})" if error.__cause__ else ""
        raise FileNotFoundError(f"{path}: no such file, or no answer{cause}") from None
    except (OSError, ValueError) as error:
        raise FlavtagError(f"the URL cannot be opened: {error}") from None


def open_root(path: PathLike) -> Any:
    import uproot

    # The mapping keeps a colon in the name from being taken for a tree's.
    # A memory map would count the whole file as resident.
    local = (
        {} if is_url(path) else {"handler": uproot.MultithreadedFileSource, "use_threads": False}
    )
    return uproot.open({path: None}, array_cache=None, **local)
