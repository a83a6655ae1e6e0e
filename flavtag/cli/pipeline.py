"""Streaming the files on a command line through the chain, a part at a time, on any workers."""

import argparse
import itertools
import os
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self

import awkward as ak

from flavtag.chains import D0, LCFIPlus
from flavtag.cli import console, inputs, tasks
from flavtag.cli.folder import Folder
from flavtag.cli.recording import with_warnings
from flavtag.cli.settings import chain_from
from flavtag.cli.tasks import Contents, Done, Finish, Input, Job
from flavtag.cli.workers import ClusterLostError, start_workers
from flavtag.errors import FlavtagError
from flavtag.io import iterate, parquet_pieces, write
from flavtag.io.layout import MIXED_FIELDS
from flavtag.io.locations import is_url
from flavtag.processor.models import SharedTagger
from flavtag.records import BeamSpot
from flavtag.records.status import describe_flags
from flavtag.truth import FLAVORS

_CHUNKS_IN_A_WHOLE_FILE = 4  # at most; a task's result waits in memory


class Pending(NamedTuple):
    """A task's file, and a function that waits for its result."""

    source: Input
    wait: Callable[[], Any]
    is_ready: bool = False


def _job_from(arguments: argparse.Namespace, tagging: bool, reuse: bool) -> Job:
    chain = chain_from(arguments)
    reconstructs = isinstance(chain, D0) or chain.clusters
    changes = arguments.b_field or arguments.beamspot or chain != LCFIPlus()
    if not reconstructs and (changes or not reuse):
        raise FlavtagError(tasks.NO_JET_COUNT)
    tagger = None
    if tagging and (arguments.tagger or reconstructs):
        tagger = SharedTagger(arguments.tagger, chain.name)
        if reconstructs and tagger.chain != chain.name:
            raise FlavtagError(f"the tagger {arguments.tagger} needs --chain {tagger.chain}")
    centre = arguments.beamspot_centre or ()
    if centre and not arguments.beamspot:
        raise FlavtagError("--beamspot-centre needs the widths too: add --beamspot SX SY SZ")
    reading = {
        "b_field": arguments.b_field,
        "beamspot": arguments.beamspot and BeamSpot(*arguments.beamspot, *centre),
        "collections": dict(arguments.collection),
    }
    return Job(reading, arguments.chunk_size, chain if reconstructs else None, tagging, tagger)


class Pipeline:
    """Chunks of reconstructed events, in the files' order. Each loop reads the files again.

    With `reuse`, files that `flavtag tag` wrote are taken as they are, unless a chain is asked for.
    With `apart`, each file has an output of its own, so one that fails only joins the `failures`.
    """

    def __init__(
        self, arguments: argparse.Namespace, *, tagging: bool, reuse: bool, apart: bool = False
    ) -> None:
        self._apart, self.failures = apart, list[str]()
        self._flags: Counter[str] = Counter()
        self._said: set[str] = set()
        self._given_up: set[str] = set()
        self._contents: dict[str, Contents] = {}
        self._n_done = 0
        with ExitStack() as stack:
            # First, since workers start fastest from a process that has done nothing yet.
            self._workers = start_workers(arguments.workers, arguments.scheduler)
            stack.callback(self._workers.close)
            stack.callback(tasks.close_file)
            self.job = _job_from(arguments, tagging, reuse)
            self.sources = self._sources_from(arguments)
            if not apart:
                self._check(Path(arguments.output), joins=not reuse and len(self.sources) > 1)
            self._closer = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closer.close()

    def _sources_from(self, arguments: argparse.Namespace) -> list[Input]:
        patterns = arguments.files
        flavors = getattr(arguments, "flavors", None) or [""] * len(patterns)
        if len(flavors) != len(patterns):
            raise FlavtagError(f"--flavors needs one entry for each of the {len(patterns)} files")
        found = []
        for pattern, flavor in zip(patterns, flavors, strict=True):
            with self.blaming(pattern):
                found += [(name, FLAVORS.get(flavor)) for name in inputs.expand(pattern)]
        is_numbered = len(found) > 1 and not self._apart
        sources = []
        for number, (name, flavor) in enumerate(found):
            if arguments.scheduler and not is_url(name):
                name = os.path.abspath(name)  # a cluster's workers are in folders of their own
            sources.append(Input(name, flavor, number if is_numbered else None))
        return sources

    def _check(self, output: Path, joins: bool) -> None:
        """One bad file would spoil the result of all, so each is opened before any work is done."""
        task = tasks.inspect_for_joining if joins else tasks.inspect
        pending, first_type = (self._submit(task, source) for source in self.sources), None
        for source, wait, _ in self._ahead(pending):
            with self.blaming(source.name):
                self._contents[source.name], own_type = wait() if joins else (wait(), None)
                if own_type != (first_type := first_type or own_type):
                    raise FlavtagError(MIXED_FIELDS)
                if output.exists() and os.path.exists(source.name) and output.samefile(source.name):
                    raise FlavtagError(
                        f"{source.name} is also the output: give the output another name"
                    )
        print(
            *(self._contents[each.name].description for each in self.sources), sep="\n", flush=True
        )

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Put an error down to a file, and end the command unless the files are kept apart."""
        try:
            yield
        except Exception as error:
            is_foreseen = isinstance(error, FlavtagError | OSError)
            if isinstance(error, ClusterLostError) or not (self._apart or is_foreseen):
                raise
            message = console.naming(name, str(error) if is_foreseen else repr(error))
            if not self._apart:
                raise FlavtagError(message) from None
            self._given_up.add(name)
            self.failures.append(message)

    def _submit(self, function: Callable[..., Any], source: Input, *more: Any) -> Pending:
        wait = self._workers.submit(with_warnings, function, self.job, source, *more)

        def result() -> Any:
            value, caught = wait()
            for warning in caught:
                if str(warning) not in self._said:
                    self._said.add(str(warning))
                    warnings.warn(
                        console.naming(source.name, str(warning)), type(warning), stacklevel=1
                    )
            return value

        return Pending(source, result)

    def _ahead(self, pending: Iterable[Pending]) -> Iterator[Pending]:
        """The same tasks, with enough of the later ones started to keep every worker busy."""
        started: deque[Pending] = deque()
        for task in pending:
            started.append(task)
            while len(started) > (0 if task.is_ready else 1.5 * self._workers.count()):
                yield started.popleft()
        while started:
            yield started.popleft()

    def _beginnings(self, finish: Finish) -> Iterator[Pending]:
        """Small files go to one worker each, for as long as there are enough to go round."""
        n_workers, size = self._workers.count(), self.job.chunk_size
        n_whole = n_workers and len(self.sources) // n_workers * n_workers
        for number, source in enumerate(self.sources):
            limit = size * (_CHUNKS_IN_A_WHOLE_FILE if number < n_whole else 1)
            known = self._contents.get(source.name)
            if known and known.n_events > limit:
                yield Pending(source, partial(_given, (known, None)))
            else:
                yield self._submit(tasks.begin, source, limit, finish)

    def _tasks(self, finish: Finish) -> Iterator[Pending]:
        for source, wait, _ in self._ahead(self._beginnings(finish)):
            try:
                contents, done = wait()
                if source.name not in self._contents:
                    self._contents[source.name] = contents
                    console.tell(contents.description)
                if done:
                    yield Pending(source, partial(_given, done), is_ready=True)
                    continue
                parts = tasks.ranges(contents, self.job.chunk_size)
                for part in parts or _read_here(self.job, source.name):
                    if source.name in self._given_up:
                        break
                    yield self._submit(tasks.process, source, [part], finish)
            except Exception as error:
                yield Pending(source, partial(_raise, error))  # in its turn

    @property
    def n_events(self) -> int:
        """Of all `sources`. Those not yet opened are taken to be like the others."""
        names = [source.name for source in self.sources if source.name not in self._given_up]
        sizes = [self._contents[name].n_events for name in names if name in self._contents]
        return sum(sizes) * len(names) // max(len(sizes), 1)

    @contextmanager
    def _running(self, finish: Finish) -> Iterator[Iterator[Pending]]:
        """Every part's task. Waiting for one gives its output, and counts its events."""
        self._flags.clear()
        self._n_done = 0
        with console.bar(self.n_events, "tagging" if self.job.tagging else "reading") as bar:

            def output_of(wait: Callable[[], Done]) -> Any:
                done = wait()
                self._flags += done.flags
                self._n_done += done.n_events
                bar.total = self.n_events
                bar.update(done.n_events)
                return done.output

            pending = self._ahead(self._tasks(finish))
            yield (Pending(task.source, partial(output_of, task.wait)) for task in pending)

    def _outputs(self, pending: Iterable[Pending]) -> Iterator[Any]:
        for source, wait, _ in pending:
            with self.blaming(source.name):
                yield wait()

    def __iter__(self) -> Iterator[ak.Array]:
        with self._running(list) as pending:
            yield from itertools.chain.from_iterable(self._outputs(pending))

    def _writer(self, suffix: str) -> tuple[Finish, Callable[[Iterable[Any], Path], None]]:
        """What a worker makes of its chunks, and what makes a file of that."""
        if self._workers.count() and suffix.lower() != ".root":
            return parquet_pieces.encode, parquet_pieces.join
        return list, lambda lists, path: write(itertools.chain.from_iterable(lists), path)

    def write(self, path: Path) -> None:
        """All files into one."""
        finish, join = self._writer(path.suffix)
        with self._running(finish) as pending:
            join(self._outputs(pending), path)

    def write_each(self, folder: Folder) -> None:
        """Each file into its own. Those that succeed stay in `sources`."""

        def outputs(source: Input, parts: Iterable[Pending]) -> Iterator[Any]:
            yield from (part.wait() for part in parts)
            folder.confirm(source)

        finish, join = self._writer(folder.suffix)
        written = []
        with self._running(finish) as pending:
            for source, parts in itertools.groupby(pending, lambda task: task.source):
                with self.blaming(source.name):
                    join(outputs(source, parts), folder.destination(source))
                    written.append(source)
        self.sources = written

    def report_flags(self) -> None:
        if self._flags:
            console.say(f"warning: {describe_flags(self._flags, self._n_done)}")


def _read_here(job: Job, name: str) -> Iterator[ak.Array]:
    """For a file that can only be read from its start, such as one huge Parquet row group."""
    chunks = iterate(name, job.chunk_size, **job.reading)
    # Its warnings were given when it was checked.
    while (events := with_warnings(next, chunks, None)[0]) is not None:
        yield events


def _given(result: Any) -> Any:
    return result


def _raise(error: Exception) -> NoReturn:
    raise error
