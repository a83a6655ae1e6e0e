"""What can go wrong in an event or a vertex fit. Neither ever ends a job.

The values are plain integers, because awkward arrays cannot be compared with enums.
"""

import warnings
from collections import Counter

import numpy as np

from flavtag._jit import Array
from flavtag.errors import DataQualityWarning


class Status:
    """The bits of an event's `status`."""

    BAD_TRACKS = 1
    BAD_NEUTRALS = 2
    NO_PRIMARY = 4
    PRIMARY_IS_BEAMSPOT = 8
    FEW_PARTICLES = 16
    TOO_LARGE = 32
    DUPLICATE_TRACKS = 64
    LOST_TRACKS = 128


class VertexStatus:
    """A vertex's `status`."""

    OK = 0
    BEAMSPOT = 1  # too few tracks, so the beam spot stands in
    NOT_CONVERGED = 2
    SINGULAR = 3  # the tracks do not fix a point, as when they are parallel
    TOO_FEW_TRACKS = 4
    TOO_MANY_TRACKS = 5


_MEANINGS = {
    "BAD_TRACKS": "tracks with an invalid helix or covariance were left out",
    "BAD_NEUTRALS": "neutrals with an invalid momentum were left out",
    "NO_PRIMARY": "no primary vertex, so the jets are untaggable",
    "PRIMARY_IS_BEAMSPOT": "too few tracks, so the beam spot is the primary vertex",
    "FEW_PARTICLES": "fewer particles than the jets asked for",
    "TOO_LARGE": "past the limits on an event's size, so nothing is tagged",
    "DUPLICATE_TRACKS": "copies of earlier tracks were left out",
    "LOST_TRACKS": "the file's jets have lost most links to tracks, so the scores lean to light",
}


def count_flags(status: Array) -> Counter[str]:
    return +Counter(
        {name: int(np.count_nonzero(status & getattr(Status, name))) for name in _MEANINGS}
    )


def describe_flags(counts: Counter[str], n_events: int) -> str:
    parts = [f"{n} {name} ({_MEANINGS[name]})" for name, n in counts.items()]
    return f"of {n_events} events, these are flagged: {'; '.join(parts)}"


def warn_flags(status: Array) -> None:
    if status.any():
        message = describe_flags(count_flags(status), len(status))
        warnings.warn(message, DataQualityWarning, stacklevel=3)
