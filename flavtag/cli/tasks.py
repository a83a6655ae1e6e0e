"""What a worker does: look into a file, or take a part of one through the chain."""

import dataclasses
import itertools
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from flavtag.chains import D0, LCFIPlus, reconstruct
from flavtag.errors import FlavtagError
from flavtag.io.reading import EventFile, open_events
from flavtag.processor.models import SharedTagger
from flavtag.records import flat
from flavtag.records.events import NO_TRACKS
from flavtag.records.status import count_flags
from flavtag.tagging import tag

MADE_FROM = "made_from"  # the note by which a rerun knows an output
NO_JET_COUNT = (
    "no number of jets is given: pass --jets N, --y-cut Y, or --chain d0 for hadron collisions"
)
# Makes a task's output of its chunks.
type Finish = Callable[[Iterable[ak.Array]], Any]


@dataclasses.dataclass(frozen=True)
class Job:
    """What is the same for all tasks of a command."""

    reading: dict[str, Any]  # the options of `open_events`
    chunk_size: int
    chain: LCFIPlus | D0 | None  # None takes the files' own jets
    tagging: bool
    tagger: SharedTagger | None
    token: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)


@dataclasses.dataclass(frozen=True)
class Input:
    """A file, and what its events are to be marked with."""

    name: str
    flavor: int | None = None
    number: int | None = None
    made_from: dict[str, str] | None = None


class Contents(NamedTuple):
    description: str
    n_events: int
    entry_points: list[int] | None


class Done(NamedTuple):
    output: Any
    n_events: int
    flags: Counter[str]


def inspect(job: Job, source: Input) -> Contents:
    file = _opened(job, source.name)
    if not file.has_tracks:
        raise FlavtagError(NO_TRACKS)
    if job.chain is None and not file.has_jets:
        raise FlavtagError(NO_JET_COUNT)
    return Contents(str(file), len(file), file.entry_points)


def inspect_for_joining(job: Job, source: Input) -> tuple[Contents, Any]:
    """Also the type of its results, which the files in one output must share."""
    contents = inspect(job, source)
    no_events = next(_opened(job, source.name).chunks(1, 0, 0))
    return contents, _process_chunk(job, source, no_events).type.content


def begin(job: Job, source: Input, limit: int, finish: Finish) -> tuple[Contents, Done | None]:
    """Look into a file, and do it whole if it has at most `limit` events.

    Opening a ROOT file costs as much as tagging thousands of events, so once must do.
    """
    contents = inspect(job, source)
    if contents.n_events > limit:
        return contents, None
    parts = ranges(contents, job.chunk_size) or [range(contents.n_events)]
    return contents, process(job, source, parts, finish)


def process(job: Job, source: Input, parts: Sequence[range | ak.Array], finish: Finish) -> Done:
    """Work on ranges of the file's entries, or on events that were read for us."""
    flags: Counter[str] = Counter()

    def results() -> Iterator[ak.Array]:
        for part in parts:
            chunks: Iterable[ak.Array] = [part]
            if isinstance(part, range):
                chunks = _opened(job, source.name).chunks(job.chunk_size, part.start, part.stop)
            for chunk in chunks:
                events = _process_chunk(job, source, chunk)
                flags.update(count_flags(flat.Columns(events, "events").optional("status", int, 0)))
                yield events

    return Done(finish(results()), sum(map(len, parts)), flags)


def _process_chunk(job: Job, source: Input, events: ak.Array) -> ak.Array:
    if job.chain is not None:
        events = reconstruct(events, job.chain)
    if job.tagging and (job.tagger or "prob_b" not in events.jets.fields):
        events = job.tagger.tag(events) if job.tagger else tag(events)
    if source.flavor is not None:
        events["jets", "true_flavor"] = np.int8(source.flavor)
    if source.number is not None:
        events = flat.with_fields(events, {"file": np.full(len(events), source.number, np.int32)})
    if source.made_from or MADE_FROM in flat.notes_of(events):
        events = flat.with_fields(events, {}, **{MADE_FROM: source.made_from})
    return events


class _ThreadState(threading.local):
    key: tuple[str, str] | None = None
    file: EventFile

    def __init__(self) -> None:
        self.closer = ExitStack()


_here = _ThreadState()


def _opened(job: Job, name: str) -> EventFile:
    """The last file stays open, since the next task is likely to be in it too."""
    if _here.key != (job.token, name):
        close_file()
        _here.file = _here.closer.enter_context(open_events(name, **job.reading))
        _here.key = job.token, name
    return _here.file


def close_file() -> None:
    _here.key = None
    _here.closer.close()


def ranges(contents: Contents, chunk_size: int) -> list[range] | None:
    """Parts of about a chunk that can be read apart, or None if the file has no such parts."""
    n_events, cuts = contents.n_events, [0]
    if contents.entry_points is None:
        cuts += range(chunk_size, n_events, chunk_size)
    else:
        for point, following in itertools.pairwise([*contents.entry_points, n_events]):
            if following - cuts[-1] > chunk_size and cuts[-1] < point < n_events:
                cuts.append(point)
    parts = [range(*edges) for edges in itertools.pairwise([*cuts, n_events])]
    return parts if max(map(len, parts)) <= 2 * chunk_size else None
