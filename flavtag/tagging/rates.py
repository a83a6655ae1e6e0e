"""The share of things that pass, with its interval, whole or in bins of any variable."""

from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.records import flat

_PARTON_CODES = (-5, -4, -3, -2, 1, 2, 3, 21)


class Rates(NamedTuple):
    """The share that passes in each bin, with its 68% interval. An empty bin is NaN."""

    rate: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def over(self, reference: Rates) -> Rates:
        """These rates and their interval over a reference's rates, and NaN where those are 0."""
        base = np.where(reference.rate > 0, reference.rate, np.nan)
        return Rates(self.rate / base, self.low / base, self.high / base)

    def inverted(self) -> Rates:
        """Rejections. Where nothing passes, only the lower bound is finite."""
        with np.errstate(divide="ignore"):
            return Rates(*(1.0 / each.clip(min=0.0) for each in (self.rate, self.high, self.low)))


class Rate(NamedTuple):
    """One share, with its 68% interval. It is NaN where there was nothing to count."""

    rate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{100 * self.rate:.1f} ± {50 * (self.high - self.low):.1f}%"


def wilson_interval(
    rate: np.ndarray, n_jets: Any, sigmas: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    rate, pull = rate.clip(0.0, 1.0), sigmas**2 / n_jets
    centre, half = rate + pull / 2, np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    # Rounding must not leave a rate of 0 or 1 outside its own interval.
    low, high = (centre - half) / (1 + pull), (centre + half) / (1 + pull)
    return low.clip(0.0, rate), high.clip(rate, 1.0)


def rates_from_sums(passed: Any, total: Any, squares: Any) -> Rates:
    """From the sums of the passing weights, of all weights, and of all squared weights."""
    total = np.where(np.asarray(total) > 0, total, np.nan)
    rate = np.asarray(passed / total)
    return Rates(rate, *wilson_interval(rate, total**2 / squares))


def event_weights(events: flat.Columns) -> np.ndarray:
    weights = events.optional("weight", np.float64, 1.0)
    return weights if weights.any() else np.ones(len(weights))  # some files never fill them


def flat_values(values: Any) -> np.ndarray:
    """Numbers at any depth of lists as one flat array, with NaN for None."""
    if not isinstance(values, np.ndarray) or np.ma.isMaskedArray(values):
        if names := ak.fields(values):
            raise FlavtagError(f"give one number each, not records of {', '.join(names)}")
        values = ak.to_numpy(ak.flatten(ak.fill_none(values, np.nan, axis=-1), axis=None))
    if values.dtype.kind in "US":
        raise FlavtagError("give numbers, not text: flavours are 5 for b, 4 for c and 0 for light")
    return values.ravel().astype(float, copy=False)


def check_flavors(flavors: Any) -> None:
    """Refuse parton codes and class numbers, whose jets would silently go uncounted."""
    codes = flat_values(flavors)
    if len(odd := codes[np.isin(codes, _PARTON_CODES)]):
        raise FlavtagError(
            f"a jet has the flavour {odd[0]:g}: give 5 for b, 4 for c and 0 for light jets, "
            "or -1 to leave a jet out"
        )


def aligned(weights: Any, **columns: Any) -> list[np.ndarray]:
    """The columns and then the weights, flat. Weights may be None, or one for each event."""
    first = next(iter(columns.values()))
    if isinstance(first, ak.Array) and first.ndim > 1 and weights is not None:
        try:
            weights = ak.broadcast_arrays(weights, ak.fill_none(first, np.nan, axis=-1))[0]
        except ValueError:
            raise FlavtagError("give one weight for each event, or one for each value") from None
    found = {name: flat_values(column) for name, column in columns.items()}
    size = len(next(iter(found.values())))
    found["weights"] = np.ones(size) if weights is None else flat_values(weights)
    if any(len(column) != size for column in found.values()):
        sizes = ", ".join(f"{len(column)} {name}" for name, column in found.items())
        raise FlavtagError(f"the inputs must be equally long, but there are {sizes}")
    if not np.isfinite(found["weights"]).all():
        raise FlavtagError("some weights are NaN or infinite: leave those events out")
    return list(found.values())


def checked_edges(edges: Any) -> np.ndarray:
    edges = np.asarray(edges, float)
    if edges.ndim != 1 or len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise FlavtagError(f"bin edges must be two or more rising numbers, not {edges}")
    return edges


def bin_numbers(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Each value's bin, or the number of bins if it has none. The last bin holds its upper edge."""
    bins = np.searchsorted(edges[1:-1], values, side="right")
    return np.where((values >= edges[0]) & (values <= edges[-1]), bins, len(edges) - 1)


def rate_of(passed: Any, weights: Any = None) -> Rate:
    """The weighted share of true values.

    >>> print(rate_of([True, True, True, False] * 100))
    75.0 ± 2.2%
    """
    passed, weights = aligned(weights, decisions=passed)
    sums = (weights * (passed > 0)).sum(), weights.sum(), (weights**2).sum()
    return Rate(*map(float, rates_from_sums(*sums)))


def binned_rates(passed: Any, values: Any, edges: Any, weights: Any = None) -> Rates:
    """The weighted share of true `passed` in bins of `values`, with Wilson's interval.

    >>> binned_rates([True, False, True], [1.0, 2.0, 7.0], [0, 5, 10, 20]).rate.tolist()
    [0.5, 1.0, nan]
    """
    values, passed, weights = aligned(weights, values=values, decisions=passed)
    edges = checked_edges(edges)
    bins, summed = bin_numbers(values, edges), (weights * (passed > 0), weights, weights**2)
    return rates_from_sums(*(np.bincount(bins, each, len(edges))[:-1] for each in summed))
