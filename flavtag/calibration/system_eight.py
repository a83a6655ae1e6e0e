"""System8 (D0 paper, section VIII.1), as a likelihood over disjoint cells."""

import dataclasses
from functools import cached_property, partial
from typing import Any

import numpy as np

from flavtag._jit import Array
from flavtag.calibration.cells import as_cells, disjoint, overlapping
from flavtag.calibration.factors import CorrelationFactors
from flavtag.calibration.likelihood import Likelihood, Minimum
from flavtag.errors import FlavtagError

_FLAVORS = ("b", "cl")
_NO_SOLUTION = "the tags are not all positively correlated, so b jets cannot lead in all three"


@dataclasses.dataclass(frozen=True, repr=False)
class System8Result:
    """Efficiencies are numbers for one operating point, and arrays for several.

    `problems` says in words why a result is not `valid`; what could not be computed is NaN.
    """

    eff_b: Any
    eff_b_error: Any
    eff_cl: Any  # of c and light jets together
    eff_cl_error: Any
    covariance: Array  # of every eff_b, and then every eff_cl
    fraction_b: float
    eff_ptrel: tuple[float, float]  # b, cl
    eff_away: tuple[float, float]
    deviance: float
    ndf: int
    problems: tuple[str, ...]
    _fit: tuple[Likelihood, Minimum] | None = None

    @property
    def valid(self) -> bool:
        return not self.problems

    @cached_property
    def minuit(self) -> Any:
        """The same likelihood in iminuit, at its minimum: for profiles, contours and MINOS."""
        if self._fit is None:
            raise FlavtagError(f"no fit was made: {self.problems[0]}")
        return self._fit[0].minuit(self._fit[1])

    def __repr__(self) -> str:
        columns = map(np.atleast_1d, (self.eff_b, self.eff_b_error, self.eff_cl, self.eff_cl_error))
        rows = [
            f"  point {k}: b {b:.4f} +- {db:.4f}, cl {cl:.4f} +- {dcl:.4f}"
            for k, (b, db, cl, dcl) in enumerate(zip(*columns, strict=True), 1)
        ]
        verdict = "valid" if self.valid else "NOT valid: " + "; ".join(self.problems)
        fit = f"  b fraction {self.fraction_b:.4f}, deviance {self.deviance:.1f} for {self.ndf} dof"
        return "\n".join([f"System8, {verdict}", *rows, fit])


def system8(cells: Any, factors: CorrelationFactors | None = None) -> System8Result:
    """Measure a tagger's b efficiency from counts of muonic jets, with no truth.

    `cells` is an array or a `Hist` with the axes tagger, pTrel and away tag, on which index 1
    passes. With more than two bins along the tagger, its operating points are fitted together.
    The correlation `factors` are 1 unless given.

    >>> result = system8([[[17094, 1446], [15735, 2324]], [[3718, 705], [6804, 1880]]])
    >>> round(result.eff_b, 2), result.valid
    (0.51, True)
    """
    counts = as_cells(cells)
    n_points = len(counts.values) - 1
    factors = factors or CorrelationFactors.eq10(np.ones(n_points))
    if factors.values.shape[1:] != counts.values.shape:
        raise FlavtagError(f"the factors are not for {n_points} operating points, as the cells are")
    if (counts.values < 0).any():
        return _failure(n_points, "a cell is negative: add jets, or check that they are disjoint")
    if not counts.values.any():
        return _failure(n_points, "there are no jets")
    start = _starting_values(counts.values)
    if start is None:
        return _failure(n_points, _NO_SOLUTION)

    n_shifts = factors.shifts.shape[-1]
    own = (*(f"jets_{{}}_{k}" for k in range(n_points + 1)), "ptrel_{}", "away_{}")
    names = [name.format(flavor) for flavor in _FLAVORS for name in own]
    names += [f"factors_{k}" for k in range(n_shifts)]
    limits = 2 * ([(0.0, np.inf)] * (n_points + 1) + [(0.0, 1.0)] * 2)
    limits += [(-np.inf, np.inf)] * n_shifts
    likelihood = Likelihood(counts, partial(_predict, factors), names, np.array(limits), n_shifts)
    minimum = likelihood.minimise(np.append(start, np.zeros(n_shifts)))
    return _result(likelihood, minimum, n_points)


def _predict(factors: CorrelationFactors, parameters: Array) -> tuple[Array, Array]:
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


def _closed_form(counts: Array) -> tuple[float, Array] | None:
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


def _starting_values(cells: Array) -> Array | None:
    counts = overlapping(cells)
    found = [s for k in range(1, len(cells)) if (s := _closed_form(counts[[0, k]])) is not None]
    if not found:
        return None
    tags = np.median([efficiencies[:, 1:] for _, efficiencies in found], axis=0).clip(1e-3, 0.999)
    shapes = np.array([np.outer([1 - m, m], [1 - n, n]).ravel() for m, n in tags])
    weights = 1.0 / np.sqrt(cells.sum(axis=0).ravel() + 1.0)
    jets = np.linalg.lstsq((shapes * weights).T, (cells.reshape(-1, 4) * weights).T)[0]
    return np.hstack([np.maximum(jets, 1e-3 * cells.sum(axis=(1, 2))), tags]).ravel()


def _result(likelihood: Likelihood, minimum: Minimum, n_points: int) -> System8Result:
    fitted = minimum.parameters[: 2 * (n_points + 3)].reshape(2, -1)
    jets, tags, totals = fitted[:, :-2], fitted[:, -2:], fitted[:, :-2].sum(axis=1)
    if not totals.all():
        return _failure(n_points, "the cells are those of one flavour alone")
    is_above = np.triu(np.ones((n_points + 1, n_points + 1)))[1:]
    efficiencies = jets @ is_above.T / totals[:, np.newaxis]
    jacobian: Array = np.zeros((2, n_points, len(minimum.parameters)))
    for flavor, first in enumerate((0, n_points + 3)):
        change = (is_above - efficiencies[flavor, :, np.newaxis]) / totals[flavor]
        jacobian[flavor, :, first : first + n_points + 1] = change
    jacobian = jacobian.reshape(2 * n_points, -1)
    covariance, problems = np.full((2 * n_points, 2 * n_points), np.nan), []
    if minimum.covariance is None:
        problems.append("the system is degenerate: a tag does not tell the flavours apart")
    else:
        covariance = jacobian @ minimum.covariance @ jacobian.T
    if not minimum.converged:
        problems.append("the fit did not converge")
    if (tags[0] <= tags[1]).any() or efficiencies[0].sum() <= efficiencies[1].sum():
        problems.append("b jets do not lead in all three tags, so the flavours may be swapped")
    errors = np.sqrt(np.diag(covariance)).reshape(2, -1)
    b, cl, b_error, cl_error = map(_one_or_many, (*efficiencies, *errors))
    ptrel, away = map(tuple, tags.T.tolist())
    return System8Result(
        *(b, b_error, cl, cl_error, covariance, float(totals[0] / totals.sum()), ptrel, away),
        *(max(minimum.cost, 0.0), 2 * (n_points - 1), tuple(problems), (likelihood, minimum)),
    )


def _one_or_many(values: Array) -> Any:
    return float(values[0]) if len(values) == 1 else values


def _failure(n_points: int, problem: str) -> System8Result:
    each, pair = _one_or_many(np.full(n_points, np.nan)), (np.nan, np.nan)
    covariance = np.full((2 * n_points, 2 * n_points), np.nan)
    return System8Result(
        each, each, each, each, covariance, np.nan, pair, pair, np.nan, 0, (problem,)
    )
