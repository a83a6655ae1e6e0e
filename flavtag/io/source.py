"""What every reader offers."""

import abc
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import awkward as ak

from flavtag.errors import FlavtagError

# Choices that must not depend on chunking are made once, from a file's first events.
PROBE_EVENTS = 200


class Source(abc.ABC):
    """An open file of events."""

    format: str
    n_events: int
    collections: dict[str, str]  # the name chosen for each role
    b_field: float | None  # the file's own, if it gives one
    has_jets = False  # whether flavtag has reconstructed these events
    has_tracks = True  # if not, there is only what the file stored
    probe_events = PROBE_EVENTS  # fewer where the events are huge
    entry_points: list[int] | None = None  # where reading can start cheaply, if not anywhere
    shortfall: str | None = None  # what a user must know before trusting results from this file

    @abc.abstractmethod
    def chunks(self, start: int, stop: int, size: int, b_field: float | None) -> Iterator[ak.Array]:
        """Events for `as_events` to complete, in at least one chunk, which may be empty."""

    @abc.abstractmethod
    def close(self) -> None: ...


def chunk_ranges(start: int, stop: int, size: int) -> list[tuple[int, int]]:
    return [(first, min(first + size, stop)) for first in range(start, stop, size)] or [
        (stop, stop)
    ]


class Chooser:
    """Picks a collection for each role, unless the user named one."""

    def __init__(self, overrides: Mapping[str, str], roles: Sequence[str]) -> None:
        for role in overrides:
            if role not in roles:
                known = f"use {', '.join(roles)}" if roles else "this format has none to choose"
                raise FlavtagError(f"unknown kind of collection {role!r}: {known}")
        self.overrides = overrides
        self.chosen: dict[str, str] = {}

    def choose(self, role: str, candidates: Sequence[str], default: str | None) -> Any:
        name = self.overrides.get(role, default)
        if name is not None and name not in candidates:
            raise FlavtagError(
                f"no collection {name!r} can serve as {role}: "
                f"the file has {', '.join(candidates) or 'none'}"
            )
        if name is not None:
            self.chosen[role] = name
        return name


def first_of(preferred: Sequence[str], candidates: Container[str]) -> str | None:
    return next((name for name in preferred if name in candidates), None)
