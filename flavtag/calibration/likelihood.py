"""A Poisson likelihood over cells, with Gaussian constraints, and its minimum."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from flavtag.calibration.cells import Cells
from flavtag.calibration.display import Shown
from flavtag.errors import FlavtagError

# From the parameters, a flat array and its Jacobian.
type Model = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

# Below this many jets the cost goes on as a parabola, so that a prediction may dip under zero.
_FLOOR = 0.01
_TYPICAL_JETS, _CHANCE = 10, 16.0
_POOR = 1e-3  # chi2 probability
_MAX_STEPS, _TOLERANCE = 200, 1e-6


class Minimum(NamedTuple):
    """`covariance` is None if the cells do not fix every parameter."""

    parameters: np.ndarray
    cost: float
    covariance: np.ndarray | None
    converged: bool

    def problems(self, if_degenerate: str) -> list[str]:
        degenerate = [f"the system is degenerate: {if_degenerate}"] * (self.covariance is None)
        return degenerate + ["the fit did not converge"] * (not self.converged)

    def covariance_or_nan(self) -> np.ndarray:
        size = len(self.parameters)
        return np.full((size, size), np.nan) if self.covariance is None else self.covariance


class Likelihood:
    """`model` predicts the cells of all `samples`. The last parameters have unit constraints.

    `residuals` are further constraints, in units of their errors. A weighted cell counts as its
    effective number of jets.
    """

    def __init__(
        self,
        samples: Sequence[Cells],
        model: Model,
        names: Sequence[str],
        limits: np.ndarray,
        n_constrained: int = 0,
        residuals: Model | None = None,
    ) -> None:
        self._scale = np.concatenate([_effective_scale(cells) for cells in samples])
        self._counts = self._scale * np.concatenate([cells.values.ravel() for cells in samples])
        self._model, self._residuals = model, residuals
        self.names, self.limits = list(names), limits
        self._prior = (np.arange(len(names)) >= len(names) - n_constrained).astype(float)

    def _evaluate(self, parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The cost, half its gradient, the scaled Jacobian, and the scaled predictions."""
        predicted, jacobian = self._model(parameters)
        predicted, jacobian = predicted * self._scale, jacobian * self._scale[:, np.newaxis]
        counts, safe = self._counts, np.maximum(predicted, _FLOOR)
        below, slope = predicted - safe, 1.0 - counts / safe
        curvature = (counts + _FLOOR) / _FLOOR**2
        terms = safe - counts + counts * np.log(np.where(counts > 0, counts, 1.0) / safe)
        cost = (2.0 * terms + below * (2.0 * slope + curvature * below)).sum()
        gradient = (slope + curvature * below) @ jacobian + self._prior * parameters
        if self._residuals:
            residuals, slopes = self._residuals(parameters)
            cost, gradient = cost + residuals @ residuals, gradient + residuals @ slopes
        return float(cost + self._prior @ parameters**2), gradient, jacobian, safe

    def cost(self, parameters: np.ndarray) -> float:
        """The deviance, plus the squares of the constraints."""
        return self._evaluate(np.asarray(parameters))[0]

    def gradient(self, parameters: np.ndarray) -> np.ndarray:
        return 2.0 * self._evaluate(np.asarray(parameters))[1]

    def _information(
        self, parameters: np.ndarray, jacobian: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        information = (jacobian.T * weights) @ jacobian + np.diag(self._prior)
        if self._residuals:
            slopes = self._residuals(parameters)[1]
            information += slopes.T @ slopes
        return information

    def response(self, parameters: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """How the minimum moves with the sum of weights in each cell."""
        _, _, jacobian, predicted = self._evaluate(parameters)
        return covariance @ (jacobian.T * (self._scale / predicted))

    def from_constraints(self, covariance: np.ndarray) -> np.ndarray:
        """The part of the covariance that the constrained parameters bring."""
        return (covariance * self._prior) @ covariance

    def minimise(self, start: np.ndarray) -> Minimum:
        """Fisher scoring within the limits. Its errors hold where Minuit's Hessian is unsteady."""
        low, high = self.limits.T
        parameters, converged = start.clip(low, high), False
        cost, gradient, jacobian, predicted = self._evaluate(parameters)
        for _ in range(_MAX_STEPS):
            # A cell far above its prediction curves the cost more than is expected of it.
            information = self._information(
                parameters, jacobian, np.maximum(self._counts / predicted, 1.0) / predicted
            )
            free = ~(
                ((parameters <= low) & (gradient > 0)) | ((parameters >= high) & (gradient < 0))
            )
            step = _step(information, gradient, free, parameters <= low, parameters >= high)
            converged = bool(step @ gradient < _TOLERANCE)
            if converged:
                break
            for scale in 0.5 ** np.arange(30):
                trial = (parameters - scale * step).clip(low, high)
                if (result := self._evaluate(trial))[0] < cost:
                    break
            else:
                break
            parameters, (cost, gradient, jacobian, predicted) = trial, result
        covariance = _inverse(self._information(parameters, jacobian, 1.0 / predicted))
        return Minimum(parameters, cost, covariance, converged)

    def minuit(self, minimum: Minimum) -> Any:
        from iminuit import Minuit

        minuit = Minuit(self.cost, minimum.parameters, grad=self.gradient, name=self.names)
        minuit.errordef, minuit.tol = Minuit.LEAST_SQUARES, 1e-3
        minuit.limits = self.limits.tolist()
        if minimum.covariance is not None:
            minuit.errors = np.sqrt(np.diag(minimum.covariance))
        return minuit.migrad()


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class FitResult(Shown):
    """`problems` says in words why a result is not `valid`; what could not be computed is NaN."""

    deviance: float = np.nan
    ndf: int = 0
    problems: tuple[str, ...] = ()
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

    @property
    def is_poor(self) -> bool:
        """Whether the deviance is unlikely. The fit stays valid: enough jets refute any model."""
        return bool(self.ndf and chdtrc(self.ndf, self.deviance) < _POOR)

    def _quality(self) -> str:
        return f"deviance {self.deviance:.1f} for {self.ndf} dof" + ", a poor fit" * self.is_poor


def _effective_scale(cells: Cells) -> np.ndarray:
    values, variances = cells.values.ravel(), cells.variances.ravel()
    # A few jets say little about a cell's weights, so some typical jets are added to each.
    typical = variances.sum() / values.sum()
    values, variances = values + _TYPICAL_JETS * typical, variances + _TYPICAL_JETS * typical**2
    # A cell that happens to hold a heavy jet would count for less, and so bias the fit. Hence a
    # difference from the typical weight is believed only as far as it stands out from chance.
    difference = np.log(variances / values / typical)
    evidence = difference**2 * values**2 / variances
    return np.exp(-difference * evidence / (evidence + _CHANCE)) / typical


def _step(
    information: np.ndarray,
    gradient: np.ndarray,
    free: np.ndarray,
    at_low: np.ndarray,
    at_high: np.ndarray,
) -> np.ndarray:
    """Newton's step, without the parameters that it would push through their limits."""
    while True:
        step, block = np.zeros(len(gradient)), information[np.ix_(free, free)]
        damping = np.diag(1e-12 * np.diag(block) + 1e-300)
        step[free] = np.linalg.solve(block + damping, gradient[free])
        blocked = (at_low & (step > 0)) | (at_high & (step < 0))
        if not blocked.any():
            return step
        free = free & ~blocked


def _inverse(information: np.ndarray) -> np.ndarray | None:
    scale = np.sqrt(np.diag(information)).clip(min=1e-150)
    eigenvalues, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    if not eigenvalues[0] > 1e-12:
        return None
    return (vectors / eigenvalues) @ vectors.T / np.outer(scale, scale)
