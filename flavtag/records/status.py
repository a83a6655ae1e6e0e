"""What can go wrong in an event or a vertex fit. Neither ever ends a job."""

import enum
import warnings
from collections import Counter

import numpy as np

from flavtag._jit import Array
from flavtag.errors import DataQualityWarning


class Status(enum.IntFlag):
    """The bits of an event's `status`."""

    BAD_TRACKS = 1
    BAD_NEUTRALS = 2
    NO_PRIMARY = 4
    PRIMARY_IS_BEAMSPOT = 8
    FEW_PARTICLES = 16
    TOO_LARGE = 32


class VertexStatus(enum.IntEnum):
    """A vertex's `status`."""

    OK = 0
    BEAMSPOT = 1  # too few tracks, so the beam spot stands in
    NOT_CONVERGED = 2
    SINGULAR = 3  # the tracks do not fix a point, as when they are parallel
    TOO_FEW_TRACKS = 4
    TOO_MANY_TRACKS = 5


_MEANINGS = {
    Status.BAD_TRACKS: "tracks with an invalid helix or covariance were left out",
    Status.BAD_NEUTRALS: "neutrals with an invalid momentum were left out",
    Status.NO_PRIMARY: "no primary vertex was found, so the jets are untaggable",
    Status.PRIMARY_IS_BEAMSPOT: "too few tracks, so the beam spot is the primary vertex",
    Status.FEW_PARTICLES: "fewer particles than the jets asked for",
    Status.TOO_LARGE: "past the limits on an event's size, so nothing is tagged",
}


def count_flags(status: Array) -> Counter[Status]:
    return +Counter({flag: int(np.count_nonzero(status & flag.value)) for flag in Status})


def describe_flags(counts: Counter[Status], n_events: int) -> str:
    parts = [f"{n} {flag.name} ({_MEANINGS[flag]})" for flag, n in counts.items()]
    return f"of {n_events} events, these are flagged: {'; '.join(parts)}"


def warn_flags(status: Array) -> None:
    if status.any():
        message = describe_flags(count_flags(status), len(status))
        warnings.warn(message, DataQualityWarning, stacklevel=3)
