"""The counts behind Tables 2 and 3 of the LCFIPlus paper."""

import numpy as np

from flavtag.records import flat
from flavtag.truth import FLAVORS

ORIGINS = ("primary", "bottom", "charm", "other")
TRACK_ROWS = ("tracks", "in a secondary vertex", "of one b decay chain", "of one parent")
VERTEX_ROWS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (2, 0))


def vertex_members(
    vertices: flat.Collection, tracks: flat.Collection
) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of the vertices' tracks, and their places among the tracks of all events."""
    events = flat.parents(vertices.offsets)
    offsets, local = vertices.links("tracks", np.diff(tracks.offsets)[events])
    return offsets, tracks.offsets[events[flat.parents(offsets)]] + local


def count_vertices(jets: flat.Collection, flavors: np.ndarray) -> np.ndarray:
    vertices = flat.Collection(jets["vertices"], "vertices")
    is_pseudo = np.diff(flat.unnest(vertices["tracks"])[0]) == 1
    n_pseudo = np.diff(flat.selected_offsets(vertices.offsets, is_pseudo))
    n_fitted = np.diff(vertices.offsets) - n_pseudo
    in_row = [(n_fitted == fitted) & (n_pseudo == pseudo) for fitted, pseudo in VERTEX_ROWS]
    return np.array([[np.sum(row & (flavors == f)) for f in FLAVORS.values()] for row in in_row])


def count_tracks(events: flat.Columns, chosen: np.ndarray) -> np.ndarray:
    tracks = flat.Collection(events["tracks"], "tracks")
    if "true_origin" not in tracks:
        return np.zeros((len(TRACK_ROWS), len(ORIGINS)), np.int64)
    origins = np.where(
        chosen[flat.parents(tracks.offsets)], tracks.optional("true_origin", np.int64, -1), -1
    )
    offsets, members = vertex_members(flat.Collection(events["vertices"], "vertices"), tracks)
    of_members = flat.parents(offsets)

    def sharing(name: str) -> np.ndarray:
        """The members of the vertices whose tracks all have one and the same such ancestor."""
        ancestors = tracks.optional(name, np.int64, -1)[members]
        odd = (ancestors != ancestors[offsets[of_members]]) | (ancestors < 0)
        return members[~np.isin(of_members, of_members[odd])]

    rows = (
        origins,
        *(origins[m] for m in (members, sharing("true_b_ancestor"), sharing("true_parent"))),
    )
    n = len(ORIGINS)  # tracks of other collisions come after these, and have no column
    return np.array([np.bincount(row[row >= 0], minlength=n)[:n] for row in rows])
