"""Sending a tagger to workers, each of which loads it once."""

import tempfile
import threading
from functools import lru_cache
from pathlib import Path

import awkward as ak

from flavtag._files import PathLike
from flavtag.tagging import Tagger, load_tagger, tag
from flavtag.tagging.api import KINDS

_LOADING = threading.Lock()  # a Dask worker runs several chunks at once


class SharedTagger:
    """A tagger to keep in a processor: a name, a path, a `Tagger` or None, as `tag` takes.

    A processor is unpickled for every chunk, and would load its models each time. This travels as
    the bytes of the tagger's file, which the workers need not see, and each process loads it once.

    >>> SharedTagger("lcfiplus").load().kind
    'lcfiplus'
    """

    def __init__(self, tagger: PathLike | Tagger | None, chain: str = "lcfiplus") -> None:
        self._source: str | bytes
        self._is_default, tagger = tagger is None, "network" if tagger is None else tagger
        if isinstance(tagger, str) and tagger in KINDS:
            chains = KINDS[tagger].chains
            self._source, self.chain = tagger, chain if chain in chains else chains[0]
            return
        self.chain = load_tagger(tagger).chain  # a bad file is refused here, not on a worker
        if isinstance(tagger, Tagger):
            with tempfile.TemporaryDirectory() as folder:
                tagger.save(path := Path(folder, "tagger.zip"))
                self._source = path.read_bytes()
        else:
            self._source = Path(tagger).read_bytes()

    def load(self) -> Tagger:
        """The `Tagger`, which this process keeps once it has loaded it."""
        with _LOADING:
            return _load(self._source, self.chain)

    def tag(self, events: ak.Array) -> ak.Array:
        """`flavtag.tag` with this tagger. A name, and the default, follow the events."""
        if isinstance(self._source, bytes):
            return tag(events, self.load())
        return tag(events, None if self._is_default else self._source)


@lru_cache(maxsize=8)
def _load(source: str | bytes, chain: str) -> Tagger:
    if isinstance(source, str):
        return load_tagger(source, chain)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "tagger.zip")).write_bytes(source)
        return load_tagger(path)
