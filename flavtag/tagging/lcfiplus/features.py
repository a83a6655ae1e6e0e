"""All variables, and the category, of every jet."""

import numpy as np

from flavtag._jit import Array, kernel
from flavtag._maths import momentum, unit, within
from flavtag.records import flat
from flavtag.records.vertices import VERTEX, Vertices, pack_vertices
from flavtag.tagging.inputs import JetInputs
from flavtag.tagging.lcfiplus.names import FEATURES
from flavtag.tagging.lcfiplus.track_variables import (
    ImpactTables,
    fill_near_variables,
    fill_track_variables,
)
from flavtag.tagging.lcfiplus.vertex_variables import fill_vertex_variables


def jet_features(
    inputs: JetInputs, jets: flat.Collection, tables: ImpactTables
) -> tuple[Array, Array]:
    """Rows of `FEATURES`, in which a missing value is 0, and categories 0 to 3."""
    vertices = pack_vertices(jets["vertices"], inputs.tracks, inputs.jets.events())
    features, categories = np.zeros(len(jets), FEATURES), np.zeros(len(jets), np.int8)
    _fill_features(inputs, vertices, tables, features, categories)
    return features, categories


@kernel
def _fill_features(
    inputs: JetInputs, vertices: Vertices, tables: ImpactTables, features: Array, categories: Array
) -> None:
    jets, members = inputs.jets, vertices.members
    listed, trial = np.empty(len(members), np.int64), np.empty(1, VERTEX)
    for event in range(len(jets.offsets) - 1):
        tracks = inputs.tracks.rows[within(inputs.tracks.offsets, event)]
        for jet in range(jets.offsets[event], jets.offsets[event + 1]):
            rows, own = (
                within(jets.tracks.offsets, jet),
                vertices.rows[within(vertices.offsets, jet)],
            )
            out, primary = features[jet], inputs.primary.rows[event]
            indices, impacts = jets.tracks.indices[rows], inputs.impacts[rows]
            fill_track_variables(tracks, indices, impacts, own, members, tables, out)
            fill_near_variables(tracks, indices, impacts, unit(momentum(jets.rows[jet])), out)
            categories[jet] = fill_vertex_variables(
                tracks, primary, own, members, listed, trial[0], out
            )
