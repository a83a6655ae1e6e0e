"""Found vertices against true decays: efficiency, purity and mass."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.tagging.histograms import category_hist
from flavtag.tagging.rates import Rate, Rates, binned_rates, event_weights, rate_of
from flavtag.tagging.vertex_counts import vertex_members
from flavtag.truth import FROM_BOTTOM, FROM_CHARM, FROM_OTHER

if TYPE_CHECKING:
    from hist import Hist

# What a vertex is. "other" is a strange or tau decay, a conversion or an interaction.
VERTEX_KINDS = ("bottom", "charm", "other", "fake")
_BOTTOM, _CHARM, _OTHER, _FAKE = range(4)


class FoundVertices(NamedTuple):
    """One row for each found vertex."""

    kind: np.ndarray  # an index into VERTEX_KINDS
    mass: np.ndarray  # GeV
    n_tracks: np.ndarray
    distance: np.ndarray  # mm from the true collision point
    weight: np.ndarray


class TrueDecays(NamedTuple):
    """One row for each b or c decay that left two or more tracks."""

    kind: np.ndarray
    is_found: np.ndarray
    n_tracks: np.ndarray
    distance: np.ndarray  # mm from the true collision point to where its first track was made
    weight: np.ndarray


@dataclasses.dataclass(frozen=True)
class VertexMatches:
    """What `match_vertices` found. Rates use the event weights."""

    vertices: FoundVertices
    decays: TrueDecays

    def efficiency(self, kind: str | None = None) -> Rate:
        """The share of true "bottom" or "charm" decays, or of both, that have a vertex."""
        chosen = self._decays_of(kind)
        return rate_of(self.decays.is_found[chosen], self.decays.weight[chosen])

    def purity(self) -> Rate:
        """The share of the vertices that are b or c decays."""
        return rate_of(self.vertices.kind <= _CHARM, self.vertices.weight)

    def efficiency_by(self, variable: str, edges: Any, kind: str | None = None) -> Rates:
        """`efficiency` in bins of the decays' "distance" or "n_tracks"."""
        chosen, decays = self._decays_of(kind), self.decays
        values = _column(decays, variable, "distance", "n_tracks")[chosen]
        return binned_rates(decays.is_found[chosen], values, edges, decays.weight[chosen])

    def purity_by(self, variable: str, edges: Any) -> Rates:
        """`purity` in bins of the vertices' "distance", "n_tracks" or "mass"."""
        values = _column(self.vertices, variable, "distance", "n_tracks", "mass")
        return binned_rates(self.vertices.kind <= _CHARM, values, edges, self.vertices.weight)

    def mass_hist(self, bins: Any = 30) -> "Hist[Any]":
        """The weighted vertices of each kind in bins of mass. The last bin holds the overflow."""
        found, kinds = self.vertices, {name: k for k, name in enumerate(VERTEX_KINDS)}
        label = "Vertex mass [GeV]"
        return category_hist(found.mass, found.kind, kinds, bins, found.weight, label=label)

    def mass_counts(self, edges: Any) -> dict[str, np.ndarray]:
        """The heights of `mass_hist`."""
        return dict(zip(VERTEX_KINDS, self.mass_hist(edges).values(), strict=True))

    def _decays_of(self, kind: str | None) -> np.ndarray:
        if kind is None:
            return np.ones(len(self.decays.kind), bool)
        if kind not in VERTEX_KINDS[:_OTHER]:
            raise FlavtagError(f"kind must be 'bottom', 'charm' or None, not {kind!r}")
        return self.decays.kind == VERTEX_KINDS.index(kind)

    def __repr__(self) -> str:
        lines = [
            f"{count} {kind} decays, efficiency {self.efficiency(kind)}"
            for kind in VERTEX_KINDS[:_OTHER]
            if (count := self._decays_of(kind).sum())
        ]
        purity = f", purity {self.purity()}" if len(self.vertices.kind) else ""
        return "\n".join([*lines, f"{len(self.vertices.kind)} vertices{purity}"])


def _column(table: Any, name: str, *allowed: str) -> np.ndarray:
    if name not in allowed:
        raise FlavtagError(f"the variable must be one of {', '.join(allowed)}, not {name!r}")
    return getattr(table, name)


def match_vertices(
    events: ak.Array,
    vertices: ak.Array | None = None,
    *,
    min_purity: float = 0.65,
    min_share: float = 0.0,
    cascades: bool = True,
) -> VertexMatches:
    """Match `vertices`, by default the events' own, to true decays by the tracks that they share.

    A vertex belongs to the decay that gave most of its tracks, if those are at least two,
    `min_purity` of its own tracks, and `min_share` of the decay's. Otherwise it is a fake.
    With `cascades`, a b hadron and the c hadrons that it decays to count as one decay.
    """
    if not (0 <= min_purity <= 1 and 0 <= min_share <= 1):
        raise FlavtagError("min_purity and min_share are shares, from 0 to 1")
    fields = flat.Columns(events, "events")
    tracks = true_tracks(fields)
    found = flat.Collection(fields["vertices"] if vertices is None else vertices, "vertices")
    flat.check_same_events(events=tracks.offsets, vertices=found.offsets)
    weights = event_weights(fields)
    track_events, vertex_events = flat.parents(tracks.offsets), flat.parents(found.offsets)

    displaced, kinds, ancestors = _displaced_tracks(tracks, cascades)
    keys = track_events[displaced] * (ancestors.max(initial=0) + 1) + ancestors
    _, first, numbers, sizes = np.unique(keys, True, True, True)
    decay_of_track = np.full(len(tracks), -1)
    decay_of_track[displaced] = numbers

    offsets, members = vertex_members(found, tracks)
    decay, shared = _commonest(offsets, decay_of_track[members])
    matched = (shared >= 2) & (shared >= min_purity * np.diff(offsets))
    matched &= shared >= min_share * flat.pick(sizes, decay, 0)
    decay[~matched] = -1
    is_found = np.bincount(decay[matched], minlength=len(sizes)) > 0

    origins = positions(fields.get("true_pv"), len(fields))
    made_at = true_positions(tracks)
    flights = np.linalg.norm(made_at[displaced] - origins[track_events[displaced]], axis=1)
    distances = np.full(len(sizes), np.nan)
    np.fmin.at(distances, numbers, flights)
    decay_weights = weights[track_events[displaced[first]]]
    findable = (sizes >= 2) & (kinds[first] <= _CHARM)
    columns = kinds[first], is_found, sizes, distances, decay_weights
    return VertexMatches(
        FoundVertices(
            flat.pick(kinds[first], decay, _FAKE),
            masses(found),
            np.diff(offsets),
            np.linalg.norm(positions(found.layout, len(found)) - origins[vertex_events], axis=1),
            weights[vertex_events],
        ),
        TrueDecays(*(column[findable] for column in columns)),
    )


def _displaced_tracks(
    tracks: flat.Collection, cascades: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tracks from decays in flight, with their decay's kind and generator index."""
    origins, ancestors = (tracks.optional(f"true_{n}", np.int64, -1) for n in ("origin", "parent"))
    kinds = np.select(
        [origins == FROM_BOTTOM, origins == FROM_CHARM, origins == FROM_OTHER], range(3), _FAKE
    )
    if cascades:
        b_ancestors = tracks.optional("true_b_ancestor", np.int64, -1)
        in_cascade = (kinds <= _CHARM) & (b_ancestors >= 0)
        kinds[in_cascade] = _BOTTOM
        ancestors = np.where(in_cascade, b_ancestors, ancestors)
    displaced = np.flatnonzero((kinds != _FAKE) & (ancestors >= 0))
    return displaced, kinds[displaced], ancestors[displaced]


def _commonest(offsets: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each list's commonest label from 0 up, and its count; -1 and 0 where it has none."""
    base = labels.max(initial=0) + 1
    pairs, counts = np.unique(
        (flat.parents(offsets) * base + labels)[labels >= 0], return_counts=True
    )
    lists, labels = np.divmod(pairs, base)
    best, most = np.full(len(offsets) - 1, -1), np.zeros(len(offsets) - 1, int)
    np.maximum.at(most, lists, counts)
    wins = counts == most[lists]
    np.maximum.at(best, lists[wins], labels[wins])
    return best, most


def true_tracks(events: flat.Columns) -> flat.Collection:
    tracks = flat.Collection(events["tracks"], "tracks")
    if "true_origin" not in tracks or "true_parent" not in tracks:
        raise FlavtagError("this needs tracks with truth: use simulated events")
    return tracks


def true_positions(tracks: flat.Collection) -> np.ndarray:
    return np.stack([tracks.optional(f"true_{k}", np.float64, np.nan) for k in "xyz"], axis=1)


def positions(records: Any, size: int) -> np.ndarray:
    if records is None:
        return np.full((size, 3), np.nan)
    columns = flat.Columns(records, "vertices")
    return np.stack([columns.floats(name) for name in "xyz"], axis=1)


def masses(vertices: flat.Collection) -> np.ndarray:
    p4 = flat.Columns(vertices["p4"], "vertex momenta")
    squared = p4.floats("energy") ** 2 - sum(p4.floats(name) ** 2 for name in ("px", "py", "pz"))
    return np.sqrt(squared.clip(min=0.0))
