"""System8 (D0 paper, section VIII.1), as a likelihood over disjoint cells."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from flavtag.calibration.cells import as_system8_cells, disjoint, nested_tags, overlapping
from flavtag.calibration.display import Report, rounded
from flavtag.calibration.factors import CorrelationFactors
from flavtag.calibration.likelihood import FitResult, Likelihood, Minimum
from flavtag.calibration.threads import on_one_thread
from flavtag.errors import FlavtagError

_FLAVORS = ("b", "cl")
_NO_SOLUTION = "the tags are not all positively correlated, so b jets cannot lead in all three"


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class System8Result(FitResult):
    """Efficiencies are numbers for one operating point, and arrays for several."""

    eff_b: Any
    eff_b_error: Any
    eff_cl: Any  # of c and light jets together
    eff_cl_error: Any
    covariance: np.ndarray  # of every eff_b, and then every eff_cl
    factor_covariance: np.ndarray  # the part of that from the errors of the correlation factors
    fraction_b: float = np.nan
    eff_ptrel: tuple[float, float] = (np.nan, np.nan)  # b, cl
    eff_away: tuple[float, float] = (np.nan, np.nan)

    def report(self) -> Report:
        columns = map(np.atleast_1d, (self.eff_b, self.eff_b_error, self.eff_cl, self.eff_cl_error))
        rows = [
            (f"point {k}", rounded(b, b_error), rounded(cl, cl_error))
            for k, (b, b_error, cl, cl_error) in enumerate(zip(*columns, strict=True), 1)
        ]
        notes = [f"b fraction {self.fraction_b:.4f}, {self._quality()}"] if self._fit else []
        return Report("System8", ("b", "c and light"), rows, self.problems, notes)


@on_one_thread
def system8(
    cells: Any, factors: CorrelationFactors | None = None, *, tags: np.ndarray | None = None
) -> System8Result:
    """Measure a tagger's b efficiency from counts of muonic jets, with no truth.

    `cells` is an array or a `Hist` with the axes tagger, pTrel and away tag, on which index 1
    passes. With more than two bins along the tagger, its operating points are fitted together.
    The correlation `factors` are 1 unless given. For tags that are not nested cuts, each row of
    `tags` has a 1 for the tagger's bins that one efficiency includes.

    >>> result = system8([[[17094, 1446], [15735, 2324]], [[3718, 705], [6804, 1880]]])
    >>> round(result.eff_b, 2), result.valid
    (0.51, True)
    """
    counts = as_system8_cells(cells)
    n_points = len(counts.values) - 1
    tags = nested_tags(n_points) if tags is None else np.array(tags, float, ndmin=2)
    if tags.shape[1:] != (n_points + 1,):
        raise FlavtagError(f"each row of tags needs {n_points + 1} entries, one for each bin")
    factors = factors or CorrelationFactors.eq10(np.ones(n_points))
    if factors.values.shape[1:] != counts.values.shape:
        raise FlavtagError(f"the factors are not for {n_points} operating points, as the cells are")
    if (counts.values < 0).any():
        return failure(len(tags), "a cell is negative: add jets, or check that they are disjoint")
    if not counts.values.any():
        return failure(len(tags), "there are no jets")
    start = _starting_values(counts.values)
    if start is None:
        return failure(len(tags), _NO_SOLUTION)

    n_shifts = factors.shifts.shape[-1]
    own = (*(f"jets_{{}}_{k}" for k in range(n_points + 1)), "ptrel_{}", "away_{}")
    names = [name.format(flavor) for flavor in _FLAVORS for name in own]
    names += [f"factors_{k}" for k in range(n_shifts)]
    limits = 2 * ([(0.0, np.inf)] * (n_points + 1) + [(0.0, 1.0)] * 2)
    limits += [(-np.inf, np.inf)] * n_shifts
    likelihood = Likelihood([counts], partial(_predict, factors), names, np.array(limits), n_shifts)
    minimum = likelihood.minimise(np.append(start, np.zeros(n_shifts)))
    return _result(likelihood, minimum, tags)


def _predict(factors: CorrelationFactors, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each flavour has its jets in each tagger bin, then its pTrel and away efficiencies."""
    n_bins = factors.values.shape[1]
    n_own = n_bins + 2
    values = factors.values + factors.shifts @ parameters[2 * n_own :]
    # The overlapping counts, and after them their derivatives.
    counts = np.zeros((n_bins, 2, 2, 1 + len(parameters)))
    is_above = np.triu(np.ones((n_bins, n_bins)))
    for flavor, first in enumerate((0, n_own)):
        *jets, ptrel, away = parameters[first : first + n_own]
        passing = (is_above @ jets)[:, np.newaxis, np.newaxis]
        chances = np.array([[1.0, away], [ptrel, ptrel * away]])
        own, correlated = counts[..., 1 + first : 1 + first + n_own], passing * values[flavor]
        counts[..., 0] += correlated * chances
        own[..., :n_bins] = np.einsum("jmn,jk->jmnk", values[flavor] * chances, is_above)
        own[:, 1, :, n_bins] = correlated[:, 1, :] * (1.0, away)
        own[:, :, 1, n_bins + 1] = correlated[:, :, 1] * (1.0, ptrel)
        counts[..., 1 + 2 * n_own :] += (passing * chances)[..., np.newaxis] * factors.shifts[
            flavor
        ]
    cells = disjoint(counts).reshape(4 * n_bins, -1)
    return cells[:, 0], cells[:, 1:]


def _closed_form(counts: np.ndarray) -> tuple[float, np.ndarray] | None:
    """For independent tags: the b fraction, and the efficiencies by flavour and tag."""
    (_, n), (m, mn) = counts[0] / counts[0, 0, 0]
    (k, kn), (km, kmn) = counts[1] / counts[0, 0, 0]
    # Each tag's entry is the covariance of the other two.
    covariances = np.array([mn - m * n, kn - k * n, km - k * m])
    if (covariances <= 0).any():
        return None
    skew = (kmn - k * mn - m * kn - n * km + 2 * k * m * n) / np.sqrt(covariances.prod())
    fraction = 0.5 * (1.0 - skew / np.sqrt(4.0 + skew**2))
    gaps = np.sqrt(covariances.prod() / (fraction * (1.0 - fraction))) / covariances
    return fraction, np.array([k, m, n]) + np.outer([1.0 - fraction, -fraction], gaps)


def _starting_values(cells: np.ndarray) -> np.ndarray | None:
    counts = overlapping(cells)
    found = [s for k in range(1, len(cells)) if (s := _closed_form(counts[[0, k]])) is not None]
    if not found:
        return None
    tags = np.median([efficiencies[:, 1:] for _, efficiencies in found], axis=0).clip(1e-3, 0.999)
    shapes = np.array([np.outer([1 - m, m], [1 - n, n]).ravel() for m, n in tags])
    weights = 1.0 / np.sqrt(cells.sum(axis=0).ravel() + 1.0)
    jets = np.linalg.lstsq((shapes * weights).T, (cells.reshape(-1, 4) * weights).T)[0]
    return np.hstack([np.maximum(jets, 1e-3 * cells.sum(axis=(1, 2))), tags]).ravel()


def _result(likelihood: Likelihood, minimum: Minimum, tags: np.ndarray) -> System8Result:
    n_tags, n_bins = tags.shape
    fitted = minimum.parameters[: 2 * (n_bins + 2)].reshape(2, -1)
    jets, others, totals = fitted[:, :-2], fitted[:, -2:], fitted[:, :-2].sum(axis=1)
    if not totals.all():
        return failure(n_tags, "the cells are those of one flavour alone")
    efficiencies = jets @ tags.T / totals[:, np.newaxis]
    jacobian: np.ndarray = np.zeros((2, n_tags, len(minimum.parameters)))
    for flavor, first in enumerate((0, n_bins + 2)):
        change = (tags - efficiencies[flavor, :, np.newaxis]) / totals[flavor]
        jacobian[flavor, :, first : first + n_bins] = change
    jacobian, of_fit = jacobian.reshape(2 * n_tags, -1), minimum.covariance_or_nan()
    covariance = jacobian @ of_fit @ jacobian.T
    problems = minimum.problems("a tag does not tell the flavours apart")
    if (others[0] <= others[1]).any() or efficiencies[0].sum() <= efficiencies[1].sum():
        problems.append("b jets do not lead in all three tags, so the flavours may be swapped")
    errors = np.sqrt(np.diag(covariance)).reshape(2, -1)
    ptrel, away = map(tuple, others.T.tolist())
    return System8Result(
        eff_b=_one_or_many(efficiencies[0]),
        eff_b_error=_one_or_many(errors[0]),
        eff_cl=_one_or_many(efficiencies[1]),
        eff_cl_error=_one_or_many(errors[1]),
        covariance=covariance,
        factor_covariance=jacobian @ likelihood.from_constraints(of_fit) @ jacobian.T,
        fraction_b=float(totals[0] / totals.sum()),
        eff_ptrel=ptrel,
        eff_away=away,
        deviance=max(minimum.cost, 0.0),
        ndf=2 * (n_bins - 2),
        problems=tuple(problems),
        _fit=(likelihood, minimum),
    )


def _one_or_many(values: np.ndarray) -> Any:
    return float(values[0]) if len(values) == 1 else values


def failure(n_tags: int, problem: str) -> System8Result:
    each, covariance = _one_or_many(np.full(n_tags, np.nan)), np.full((2 * n_tags,) * 2, np.nan)
    return System8Result(
        **dict.fromkeys(("eff_b", "eff_b_error", "eff_cl", "eff_cl_error"), each),
        covariance=covariance,
        factor_covariance=covariance,
        problems=(problem,),
    )
