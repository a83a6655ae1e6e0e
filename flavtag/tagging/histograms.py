"""Histograms by flavour or any other category, and data over simulation."""

import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from flavtag.errors import FlavtagError
from flavtag.tagging.rates import aligned, check_flavors, checked_edges
from flavtag.truth import FLAVORS

if TYPE_CHECKING:
    from hist import Hist

_CORE = (0.5, 99.0)  # the percentiles that chosen bins span
_ROUND_STEPS = np.array([1, 1.5, 2, 2.5, 4, 5, 10])


def choose_edges(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Up to about `n_bins` bins of a round width over the bulk of the values."""
    if n_bins < 1:
        raise FlavtagError(f"a histogram needs at least 1 bin, not {n_bins}")
    finite = values[np.isfinite(values)]
    if not len(finite):
        return np.linspace(0.0, 1.0, n_bins + 1)
    low, high = np.percentile(finite, _CORE, method="nearest")
    if (finite == finite.round()).all():
        step = np.ceil((high - low + 2) / n_bins)
        return np.arange(low - 0.5, high + 1 + step, step)
    if finite.min() >= 0 and finite.max() <= 1 and high - low > 0.5:
        return np.linspace(0.0, 1.0, n_bins + 1)  # a probability
    least = (high - low or max(1.0, abs(low))) / n_bins
    steps = 10.0 ** np.floor(np.log10(least)) * _ROUND_STEPS
    step = steps[np.argmax(steps >= least)]
    return step * np.arange(np.floor(low / step), np.floor(high / step) + 2)


def category_hist(
    values: Any,
    codes: Any,
    names: Mapping[str, int],
    bins: Any = 40,
    weights: Any = None,
    *,
    label: str = "",
    fold: bool = True,
) -> "Hist[Any]":
    """A histogram with the axes "category" and "x". Entries with no named code are left out.

    `bins` is the edges, or about how many to choose. With `fold`, the first and last bin also hold
    what lies beyond them. NaN goes in the overflow bin.
    """
    import hist

    values, codes, weights = aligned(weights, values=values, labels=codes)
    by_number = isinstance(bins, numbers.Integral)
    edges = checked_edges(choose_edges(values, bins) if by_number else bins)
    if not np.isfinite(edges).all():
        raise FlavtagError("a histogram needs finite edges; its outer bins take what lies beyond")
    inside = values.clip(edges[0], np.nextafter(edges[-1], -np.inf))
    values = inside if fold else np.where(values == edges[-1], inside, values)
    result = hist.Hist(
        hist.axis.StrCategory(list(names), name="category", overflow=False),
        hist.axis.Variable(edges, name="x", label=label),
        storage=hist.storage.Weight(),
    )
    for name, code in names.items():
        chosen = codes == code
        result.fill(name, values[chosen], weight=weights[chosen])
    return result


def flavor_hist(
    values: Any, flavors: Any, bins: Any = 40, weights: Any = None, **options: Any
) -> "Hist[Any]":
    """`category_hist` for b, c and light jets, whose `flavors` are 5, 4 and 0.

    >>> flavor_hist([0.9, 1.0, 0.1], [5, 5, 0], [0, 0.5, 1])["b", :].values().tolist()
    [0.0, 2.0]
    """
    check_flavors(flavors)
    return category_hist(values, flavors, FLAVORS, bins, weights, **options)


def plain_hist(values: Any, bins: Any = 40, weights: Any = None, **options: Any) -> "Hist[Any]":
    """`category_hist` without categories, as for data."""
    values, weights = aligned(weights, values=values)
    both = category_hist(values, np.zeros(len(values)), {"all": 0}, bins, weights, **options)
    return both.project("x")


class Counts(NamedTuple):
    """One category's sums of weights, and of their squares, in each bin."""

    values: np.ndarray
    variances: np.ndarray
    hidden: float  # the weight in the flow bins

    @classmethod
    def sum_of(cls, parts: Mapping[str, "Counts"]) -> "Counts":
        return cls(*map(np.add.reduce, zip(*parts.values(), strict=True)))

    def scaled(self, factor: float) -> "Counts":
        return Counts(factor * self.values, factor**2 * self.variances, factor * self.hidden)


def split_hist(histogram: "Hist[Any]") -> tuple[Any, dict[str, Counts]]:
    """The numeric axis of any histogram of one variable, and its counts by category or by ""."""
    axes = list(getattr(histogram, "axes", ()))
    numeric = [k for k, axis in enumerate(axes) if "Category" not in type(axis).__name__]
    if len(numeric) != 1 or len(axes) > 2:
        raise FlavtagError(
            "give a Hist with one numeric axis and at most one of categories, as flavor_hist makes"
        )
    if len(axes) == 1:
        parts: dict[str, Any] = {"": histogram}
    else:
        other = 1 - numeric[0]
        # A category of flavour codes, as coffea users fill, gets the flavours' names.
        codes: dict[Any, str] = {code: name for name, code in FLAVORS.items()}
        codes = codes if set(axes[other]) <= set(codes) else {}
        parts = {codes.get(c, str(c)): histogram[{other: k}] for k, c in enumerate(axes[other])}
    if any(part.variances() is None for part in parts.values()):
        raise FlavtagError("this Hist has weights but no errors: make it with storage='weight'")
    return axes[numeric[0]], {
        name: Counts(p.values(), p.variances(), p.values(flow=True).sum() - p.values().sum())
        for name, p in parts.items()
    }


class DataRatio(NamedTuple):
    """Data over simulation in each bin. It is NaN where the simulation is not positive."""

    ratio: np.ndarray
    error: np.ndarray  # from the data
    simulation_error: np.ndarray  # relative, for a band round 1
    scale: float  # what the simulation was multiplied by


def data_ratio(data: "Hist[Any]", simulation: "Hist[Any]", normalize: bool = True) -> DataRatio:
    """Compare two histograms, summed over any categories. `normalize` makes their totals equal."""
    (axis, seen), (other_axis, expected) = split_hist(data), split_hist(simulation)
    if len(axis) != len(other_axis) or not np.allclose(axis.edges, other_axis.edges, atol=0):
        raise FlavtagError("data and simulation must have the same bins")
    if not seen or not expected:
        raise FlavtagError("data and simulation must each have at least one category")
    top, bottom = Counts.sum_of(seen), Counts.sum_of(expected)
    scale = 1.0
    if normalize:
        if not (top.values.sum() > 0 and bottom.values.sum() > 0):
            raise FlavtagError("an empty histogram cannot be normalised: pass normalize=False")
        scale = float(top.values.sum() / bottom.values.sum())
    base = np.where(bottom.values > 0, bottom.values, np.nan)
    errors = np.sqrt(top.variances) / (scale * base), np.sqrt(bottom.variances) / base
    return DataRatio(top.values / (scale * base), *errors, scale)
