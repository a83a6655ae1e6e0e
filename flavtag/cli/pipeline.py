"""Streaming the files on a command line through the chain, a chunk at a time."""

import argparse
import sys
import tomllib
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import awkward as ak
import numpy as np

from flavtag.chains import D0, LCFIPlus, reconstruct
from flavtag.cli import console
from flavtag.errors import FlavtagError
from flavtag.io.reading import EventFile, open_events
from flavtag.records import BeamSpot, flat
from flavtag.records.status import count_flags, describe_flags
from flavtag.tagging import Tagger, load_tagger, tag
from flavtag.truth import FLAVORS

_NO_JET_COUNT = (
    "the number of jets is not given: pass --jets N, or --chain d0 for hadron collisions"
)
_CHAIN_OPTIONS = {
    "jets": "n_jets",
    "remove_isolated": "remove_isolated",
    "stored_jets": "stored_jets",
}


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise FlavtagError(f"{path}: no such file; check the path") from None
    except UnicodeDecodeError:
        raise FlavtagError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def _import_xgboost_alone() -> None:
    """xgboost imports these wherever it finds them. That takes over a second, for nothing."""
    hidden = [name for name in ("sklearn", "pandas") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden, None))  # type: ignore[arg-type]
    try:
        import xgboost  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]


def chain_from(arguments: argparse.Namespace) -> LCFIPlus | D0:
    """The settings file's values, and on top of them the options'."""
    chain = D0() if arguments.chain == D0.name else LCFIPlus()
    if arguments.config:
        text = read_text(arguments.config)
        try:
            chain = chain.updated(tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise FlavtagError(f"{arguments.config} is not valid TOML: {error}") from None
        except FlavtagError as error:
            raise FlavtagError(f"{arguments.config}: {error}") from None
    for option, setting in _CHAIN_OPTIONS.items():
        if value := getattr(arguments, option):
            if not hasattr(chain, setting):
                flag = f"--{option.replace('_', '-')}"
                raise FlavtagError(f"{flag} does not go with the {chain.name} chain: see --chain")
            chain = chain.updated({setting: value})
    return chain


class Pipeline:
    """Chunks of reconstructed events, in the files' order. Each loop reads the files again.

    With `reuse`, files that `flavtag tag` wrote are taken as they are, unless a chain is asked for.
    """

    def __init__(self, arguments: argparse.Namespace, *, tagging: bool, reuse: bool) -> None:
        self._arguments, self._chain = arguments, chain_from(arguments)
        self._flavors = getattr(arguments, "flavors", None)
        self._reconstructs = isinstance(self._chain, D0) or self._chain.n_jets is not None
        if not self._reconstructs:
            changes = arguments.b_field or arguments.beamspot or self._chain != LCFIPlus()
            if not reuse or changes:
                raise FlavtagError(_NO_JET_COUNT)
        if self._flavors and len(self._flavors) != len(arguments.files):
            raise FlavtagError(
                f"--flavors needs one entry for each of the {len(arguments.files)} files"
            )
        self._beamspot = arguments.beamspot and BeamSpot(*arguments.beamspot)
        self._tagging = tagging
        _import_xgboost_alone()
        self._tagger: Tagger | None = None
        if tagging and arguments.tagger:
            self._tagger = load_tagger(arguments.tagger)
            if self._reconstructs and self._tagger.chain != self._chain.name:
                raise FlavtagError(
                    f"the {self._tagger.kind} tagger needs --chain {self._tagger.chain}"
                )
        # Every file is checked before any work is done.
        descriptions, self.n_events = [], 0
        for path in arguments.files:
            with self._open(path) as file:
                if not self._reconstructs and not file.has_jets:
                    raise FlavtagError(_NO_JET_COUNT)
                if arguments.output.exists() and arguments.output.samefile(path):
                    raise FlavtagError(f"{path} is also the output: give the output another name")
                descriptions.append(str(file))
                self.n_events += len(file)
        print(*descriptions, sep="\n", flush=True)
        self._flags: Counter[str] = Counter()

    def _open(self, path: Path) -> EventFile:
        b_field, collections = self._arguments.b_field, dict(self._arguments.collection)
        return open_events(path, b_field=b_field, beamspot=self._beamspot, collections=collections)

    def _process(self, events: ak.Array, file_number: int) -> ak.Array:
        if self._reconstructs:
            events = reconstruct(events, self._chain)
        if self._tagging and (self._tagger or "prob_b" not in events.jets.fields):
            events = tag(events, self._tagger)
        if self._flavors:
            events["jets", "true_flavor"] = np.int8(FLAVORS[self._flavors[file_number]])
        if len(self._arguments.files) > 1:
            events = flat.with_fields(events, {"file": np.full(len(events), file_number, np.int32)})
        return events

    def _results(self) -> Iterator[ak.Array]:
        # The only threads in flavtag. Kernels and xgboost release the interpreter's lock.
        workers = self._arguments.workers
        pending: deque[Future[ak.Array]] = deque()
        with ThreadPoolExecutor(workers) as pool:
            for number, path in enumerate(self._arguments.files):
                with self._open(path) as file:
                    for chunk in file.chunks(self._arguments.chunk_size):
                        if workers == 1:
                            yield self._process(chunk, number)
                            continue
                        pending.append(pool.submit(self._process, chunk, number))
                        if len(pending) > workers:
                            yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def __iter__(self) -> Iterator[ak.Array]:
        self._flags.clear()
        with console.bar(self.n_events, "tagging" if self._tagging else "reading") as bar:
            for events in self._results():
                self._flags += count_flags(
                    flat.Columns(events, "events").optional("status", int, 0)
                )
                yield events
                bar.update(len(events))

    def report_flags(self) -> None:
        if self._flags:
            console.say(f"warning: {describe_flags(self._flags, self.n_events)}")
