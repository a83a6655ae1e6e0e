"""A Poisson likelihood over cells, with unit Gaussian constraints, and its minimum."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from flavtag._jit import Array
from flavtag.calibration.cells import Cells

# Below this many jets the cost goes on as a parabola, so that a prediction may dip under zero.
_FLOOR = 0.01
_TYPICAL_JETS = 10
_MAX_STEPS, _TOLERANCE = 200, 1e-6


class Minimum(NamedTuple):
    """`covariance` is None if the cells do not fix every parameter."""

    parameters: Array
    cost: float
    covariance: Array | None
    converged: bool


class Likelihood:
    """`model` gives the flat predictions and their Jacobian. The last parameters are constrained.

    A weighted cell counts as its effective number of jets.
    """

    def __init__(
        self,
        cells: Cells,
        model: Callable[[Array], tuple[Array, Array]],
        names: Sequence[str],
        limits: Array,
        n_constrained: int,
    ) -> None:
        values, variances = cells.values.ravel(), cells.variances.ravel()
        # A few jets say little about a cell's weights, so some typical jets are added to each.
        typical = variances.sum() / values.sum()
        self._scale = (values + _TYPICAL_JETS * typical) / (variances + _TYPICAL_JETS * typical**2)
        self._counts, self._model = self._scale * values, model
        self.names, self.limits = list(names), limits
        self._prior = (np.arange(len(names)) >= len(names) - n_constrained).astype(float)

    def _evaluate(self, parameters: Array) -> tuple[float, Array, Array, Array]:
        """The cost, half its gradient, the scaled Jacobian, and the scaled predictions."""
        predicted, jacobian = self._model(parameters)
        predicted, jacobian = predicted * self._scale, jacobian * self._scale[:, np.newaxis]
        counts, safe = self._counts, np.maximum(predicted, _FLOOR)
        below, slope = predicted - safe, 1.0 - counts / safe
        curvature = (counts + _FLOOR) / _FLOOR**2
        terms = safe - counts + counts * np.log(np.where(counts > 0, counts, 1.0) / safe)
        cost = (2.0 * terms + below * (2.0 * slope + curvature * below)).sum()
        gradient = (slope + curvature * below) @ jacobian + self._prior * parameters
        return float(cost + self._prior @ parameters**2), gradient, jacobian, safe

    def cost(self, parameters: Array) -> float:
        """The deviance, plus the squares of the constrained parameters."""
        return self._evaluate(np.asarray(parameters))[0]

    def gradient(self, parameters: Array) -> Array:
        return 2.0 * self._evaluate(np.asarray(parameters))[1]

    def _information(self, jacobian: Array, weights: Array) -> Array:
        return (jacobian.T * weights) @ jacobian + np.diag(self._prior)

    def minimise(self, start: Array) -> Minimum:
        """Fisher scoring within the limits. Its errors hold where Minuit's Hessian is unsteady."""
        low, high = self.limits.T
        parameters, converged = start.clip(low, high), False
        cost, gradient, jacobian, predicted = self._evaluate(parameters)
        for _ in range(_MAX_STEPS):
            # A cell far above its prediction curves the cost more than is expected of it.
            information = self._information(
                jacobian, np.maximum(self._counts / predicted, 1.0) / predicted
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
        covariance = _inverse(self._information(jacobian, 1.0 / predicted))
        return Minimum(parameters, cost, covariance, converged)

    def minuit(self, minimum: Minimum) -> Any:
        from iminuit import Minuit

        minuit = Minuit(self.cost, minimum.parameters, grad=self.gradient, name=self.names)
        minuit.errordef, minuit.tol = Minuit.LEAST_SQUARES, 1e-3
        minuit.limits = self.limits.tolist()
        if minimum.covariance is not None:
            minuit.errors = np.sqrt(np.diag(minimum.covariance))
        return minuit.migrad()


def _step(information: Array, gradient: Array, free: Array, at_low: Array, at_high: Array) -> Array:
    """Newton's step, without the parameters that it would push through their limits."""
    while True:
        step, block = np.zeros(len(gradient)), information[np.ix_(free, free)]
        damping = np.diag(1e-12 * np.diag(block) + 1e-300)
        step[free] = np.linalg.solve(block + damping, gradient[free])
        blocked = (at_low & (step > 0)) | (at_high & (step < 0))
        if not blocked.any():
            return step
        free = free & ~blocked


def _inverse(information: Array) -> Array | None:
    scale = np.sqrt(np.diag(information)).clip(min=1e-150)
    eigenvalues, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    if not eigenvalues[0] > 1e-12:
        return None
    return (vectors / eigenvalues) @ vectors.T / np.outer(scale, scale)
