"""Durham, kt and Valencia jets from plain collections."""

from typing import Any

import awkward as ak

from flavtag.jets.clustering import Stop, cluster, pack_inputs
from flavtag.jets.settings import JetSettings
from flavtag.records import flat
from flavtag.records.status import warn_flags


def cluster_jets(
    tracks: ak.Array,
    neutrals: ak.Array,
    n_jets: int | None = None,
    settings: JetSettings | None = None,
    *,
    y_cut: float | None = None,
    primary: ak.Array | None = None,
    vertices: ak.Array | None = None,
    exclude: Any = None,
) -> ak.Array:
    """Merge each event's particles until `n_jets` are left, or every y exceeds `y_cut`.

    Each event gets `jets`, by falling energy, and `y_merge`, which holds y12 to y(9,10). With beam
    jets it also gets `beam`, the indices of the `tracks` and `neutrals` that were discarded.
    Given `primary` and `vertices`, jets grow from vertices and displaced muons, which stay apart.
    `exclude` has masks named `tracks` and `neutrals` of the particles to leave out.
    """
    inputs = pack_inputs(tracks, neutrals, primary, vertices, exclude)
    found = cluster(*inputs, Stop.checked(n_jets, y_cut), settings or JetSettings())
    warn_flags(found.status | inputs[0].status())
    jets = flat.nest(found.jets.offsets, flat.records(found.jet_fields(), "Jet"))
    return flat.wrap(flat.records({"jets": jets, **found.event_fields}))


def durham(
    tracks: ak.Array,
    neutrals: ak.Array,
    n_jets: int | None = None,
    *,
    y_cut: float | None = None,
    beam_alpha: float | None = None,
    exclude: Any = None,
) -> ak.Array:
    """`cluster_jets` with the Durham distance and no seeds. A `beam_alpha` turns on beam jets."""
    settings = None if beam_alpha is None else JetSettings(beam_jets=True, beam_alpha=beam_alpha)
    return cluster_jets(tracks, neutrals, n_jets, settings, y_cut=y_cut, exclude=exclude)


def kt(
    tracks: ak.Array,
    neutrals: ak.Array,
    n_jets: int | None = None,
    *,
    y_cut: float | None = None,
    radius: float = 1.0,
    exclude: Any = None,
) -> ak.Array:
    """`cluster_jets` with the longitudinally invariant kt distance, beam jets and no seeds."""
    settings = JetSettings(algorithm="kt", radius=radius)
    return cluster_jets(tracks, neutrals, n_jets, settings, y_cut=y_cut, exclude=exclude)


def valencia(
    tracks: ak.Array,
    neutrals: ak.Array,
    n_jets: int | None = None,
    *,
    y_cut: float | None = None,
    radius: float = 1.0,
    beta: float = 1.0,
    gamma: float = 1.0,
    exclude: Any = None,
) -> ak.Array:
    """`cluster_jets` with the Valencia distance, beam jets and no seeds."""
    settings = JetSettings(algorithm="valencia", radius=radius, beta=beta, gamma=gamma)
    return cluster_jets(tracks, neutrals, n_jets, settings, y_cut=y_cut, exclude=exclude)


def durham_with_seeds(
    tracks: ak.Array,
    neutrals: ak.Array,
    primary: ak.Array,
    vertices: ak.Array,
    n_jets: int,
    settings: JetSettings | None = None,
    *,
    exclude: Any = None,
) -> ak.Array:
    """The LCFIPlus paper's jets: `cluster_jets` with seeds."""
    return cluster_jets(
        tracks, neutrals, n_jets, settings, primary=primary, vertices=vertices, exclude=exclude
    )
