"""Cutting and joining generator records."""

from collections.abc import Sequence

import numpy as np

from flavtag.records import flat
from flavtag.truth import GeneratorRecord


def take_events(record: GeneratorRecord, events: np.ndarray) -> GeneratorRecord:
    counts = np.diff(record.offsets)[events]
    offsets = flat.offsets_from(counts)
    rows = np.arange(offsets[-1]) + np.repeat(record.offsets[events] - offsets[:-1], counts)
    return _take_rows(record, offsets, rows)


def take_particles(record: GeneratorRecord, keep: np.ndarray) -> GeneratorRecord:
    """Only the particles in a mask. Their `parent`s no longer hold."""
    return _take_rows(record, flat.selected_offsets(record.offsets, keep), np.flatnonzero(keep))


def _take_rows(record: GeneratorRecord, offsets: np.ndarray, rows: np.ndarray) -> GeneratorRecord:
    return GeneratorRecord(offsets, *(column.take(rows, axis=0) for column in record[1:]))


def join_events(records: Sequence[GeneratorRecord]) -> GeneratorRecord:
    offsets = flat.offsets_from(np.concatenate([np.diff(record.offsets) for record in records]))
    return GeneratorRecord(
        offsets, *map(np.concatenate, zip(*(r[1:] for r in records), strict=True))
    )


def append_particles(record: GeneratorRecord, more: GeneratorRecord) -> GeneratorRecord:
    """Each event's particles, followed by its particles in `more`."""
    events = np.concatenate([flat.parents(record.offsets), flat.parents(more.offsets)])
    order = np.argsort(events, kind="stable")
    return _take_rows(join_events([record, more]), record.offsets + more.offsets, order)
