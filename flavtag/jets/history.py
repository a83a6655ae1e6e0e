"""Every step of a clustering, and the state between any two."""

from typing import Any

import awkward as ak
import numpy as np

from flavtag.jets.clustering import Stop, cluster, empty_history, pack_inputs
from flavtag.jets.engine import BEAM
from flavtag.jets.settings import JetSettings
from flavtag.records import flat
from flavtag.records.status import warn_flags


def merge_history(
    tracks: ak.Array,
    neutrals: ak.Array,
    n_jets: int | None = None,
    settings: JetSettings | None = None,
    *,
    primary: ak.Array | None = None,
    vertices: ak.Array | None = None,
    exclude: Any = None,
) -> ak.Array:
    """The steps of `cluster_jets`, down to one cluster. `n_jets` limits the number of cores.

    Each event starts with `n_clusters`, of which the first `n_cores` hold seeds. `tracks` and
    `neutrals` give each particle's cluster then, or -1 if it is left out. In each of the `merges`,
    cluster `absorbed` joins cluster `kept`, or the beam if that is -1, at `y`, which leaves
    `n_clusters`.
    """
    particles, origins, seeds = pack_inputs(tracks, neutrals, primary, vertices, exclude)
    history = empty_history(particles)
    stop = Stop.checked(n_jets, 0.0 if n_jets is None else None)
    found = cluster(particles, origins, seeds, stop, settings or JetSettings(), history)
    warn_flags(found.status | particles.status())
    offsets, steps = history.offsets, history.steps[: history.offsets[-1]]
    merges = {
        "kept": steps["kept"].astype(np.int32),
        "absorbed": steps["absorbed"].astype(np.int32),
        "y": steps["distance"],
        "n_clusters": (offsets[1:][flat.parents(offsets)] - np.arange(len(steps))).astype(np.int32),
    }
    fields = {
        "n_clusters": history.n_clusters,
        "n_cores": history.n_cores,
        "tracks": flat.nest(particles.tracks.offsets, history.tracks),
        "neutrals": flat.nest(particles.neutrals.offsets, history.neutrals),
        "merges": flat.nest(offsets, flat.records(merges)),
    }
    return flat.wrap(flat.records(fields))


def clusters_at(history: ak.Array, n_clusters: int) -> ak.Array:
    """The cluster of each of the `tracks` and `neutrals` when `n_clusters` are left.

    It is -1 for a particle that was left out, or has gone to the beam.
    """
    events = flat.Columns(history, "histories")
    merges = flat.Collection(events["merges"], "merges")
    first = flat.offsets_from(flat.numbers(events["n_clusters"], np.int64, 0))
    kept, absorbed, left = (
        flat.numbers(merges[name], np.int64) for name in ("kept", "absorbed", "n_clusters")
    )
    done, starts = left >= n_clusters, first[flat.parents(merges.offsets)]
    # Flat indices of clusters. The last, which -1 reaches, is the beam.
    leader = np.append(np.arange(first[-1]), BEAM)
    leader[(starts + absorbed)[done]] = np.where(kept == BEAM, BEAM, starts + kept)[done]
    while not np.array_equal(further := leader[leader], leader):
        leader = further
    fields = {}
    for name in ("tracks", "neutrals"):
        offsets, content = flat.unnest(events[name], name)
        own, starts = flat.numbers(content, np.int64), first[flat.parents(offsets)]
        found = leader[np.where(own < 0, BEAM, starts + own)]
        fields[name] = flat.nest(offsets, np.where(found < 0, -1, found - starts).astype(np.int32))
    return flat.wrap(flat.records(fields))
