"""What the arrays are: events, tracks, vertices and jets, and the tables that kernels read."""

from flavtag.records.beamspot import BeamSpot
from flavtag.records.behaviors import behavior
from flavtag.records.events import as_events
from flavtag.records.links import take
from flavtag.records.status import Status, VertexStatus

__all__ = ["BeamSpot", "Status", "VertexStatus", "as_events", "behavior", "take"]
