"""SystemN (D0 paper, sections IX.1 and IX.3): light-jet rates from the counts between the cuts."""

import dataclasses
from typing import Any

import numpy as np

from flavtag.calibration.cells import Cells, as_cells, nested_tags
from flavtag.calibration.display import Report, rounded
from flavtag.calibration.likelihood import FitResult, Likelihood
from flavtag.calibration.template_fit import TemplateResult
from flavtag.calibration.threads import on_one_thread
from flavtag.errors import FlavtagError
from flavtag.truth import FLAVORS


@dataclasses.dataclass(frozen=True)
class HeavyEfficiencies:
    """The `b` and `c` efficiency of each operating point, and last that of the mass fit's tag.

    `covariance` is that of all the b values and then all the c values. Without it they are exact.
    """

    b: Any
    c: Any
    covariance: np.ndarray | None = None

    def values_and_shifts(self) -> tuple[np.ndarray, np.ndarray]:
        """The values by flavour, and on a further axis their change for each independent error."""
        values = np.array([self.b, self.c], float)
        if self.covariance is None:
            return values, np.zeros((*values.shape, 0))
        variances, directions = np.linalg.eigh(self.covariance)
        kept = variances > 1e-10 * variances.max()
        return values, (directions[:, kept] * np.sqrt(variances[kept])).reshape(*values.shape, -1)


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class SystemNResult(FitResult):
    """One entry for each operating point. A rate may be below 0, so that averages are unbiased."""

    eff_light: np.ndarray
    covariance: np.ndarray
    efficiency_covariance: np.ndarray  # the part of that from the b and c efficiencies
    yields: np.ndarray  # of b, c and light jets before any tag, in each sample

    @property
    def eff_light_error(self) -> np.ndarray:
        """One standard deviation, for each operating point."""
        return np.sqrt(np.diag(self.covariance))

    def report(self) -> Report:
        cells = map(rounded, 100 * self.eff_light, 100 * self.eff_light_error, strict=True)
        rows = [(f"point {k}", cell) for k, cell in enumerate(cells, 1)]
        notes = [self._quality()] if self._fit else []
        return Report("SystemN", ("light, %",), rows, self.problems, notes)


@on_one_thread
def systemn(
    counts: Any, efficiencies: HeavyEfficiencies, composition: TemplateResult | None = None
) -> SystemNResult:
    """Measure a tagger's light-jet rates from counts of jets, with no truth.

    `counts` has the axes sample, number of points passed, and vertex mass. The samples must be
    disjoint. Index 0 of the mass holds the jets outside the mass fit, and the others are the bins
    that `composition` was fitted to: the same jets enter both fits, and the errors allow for it.
    """
    if composition is None:
        raise FlavtagError(
            "SystemN needs the composition from fit_templates: without it the light jets' rates "
            "can absorb any number of b and c jets, however many samples there are"
        )
    table = as_cells(counts)
    _check(table, efficiencies, composition)
    cells, n_points = table.sum(2), table.values.shape[1] - 1
    if problem := _obstacle(cells, efficiencies, composition):
        return failure(len(cells.values), n_points, problem)

    model = _Model(efficiencies, composition, len(cells.values))
    names = [f"light_{k + 1}" for k in range(n_points)]
    names += [f"jets_{flavor}_{k}" for k in range(len(cells.values)) for flavor in FLAVORS]
    names += [f"efficiencies_{k}" for k in range(model.n_shifts)]
    limits = np.tile([-np.inf, np.inf], (len(names), 1))
    samples = [cells.at(k) for k in range(len(cells.values))]
    likelihood = Likelihood(samples, model.predict, names, limits, model.n_shifts, model.residuals)
    minimum = likelihood.minimise(model.linear_solution(cells.values))
    parameters, of_fit = minimum.parameters, minimum.covariance_or_nan()

    # The tagged jets move the result twice: through the counts, and through the composition.
    by_cell = likelihood.response(parameters, of_fit)[:n_points].reshape(
        n_points, *cells.values.shape
    )
    by_yield = (of_fit @ model.residuals(parameters)[1].T @ model.whitening)[:n_points]
    by_mass = (by_yield @ composition.response[model.heavy]).reshape(n_points, len(samples), -1)
    shared = np.einsum("isj,sjm,ksm->ik", by_cell, table.variances[..., 1:], by_mass)
    covariance = of_fit[:n_points, :n_points] + shared + shared.T
    yields = parameters[n_points : n_points + 3 * len(samples)].reshape(-1, 3)
    problems = minimum.problems("the sample has no light jets")
    if not problems and not yields[:, 2].sum() > 0:
        problems.append("the b and c jets alone outnumber the sample: check their efficiencies")
    if not problems and not (np.diag(covariance) > 0).all():
        problems.append("there are too few tagged jets for an error")
    return SystemNResult(
        eff_light=parameters[:n_points],
        covariance=np.full_like(covariance, np.nan) if problems else covariance,
        efficiency_covariance=likelihood.from_constraints(of_fit)[:n_points, :n_points],
        yields=yields,
        deviance=max(minimum.cost, 0.0),
        ndf=n_points * (len(samples) - 1),
        problems=tuple(problems),
        _fit=(likelihood, minimum),
    )


def _check(table: Cells, efficiencies: HeavyEfficiencies, composition: TemplateResult) -> None:
    shape = table.values.shape
    if len(shape) != 3 or shape[1] < 2:
        raise FlavtagError(
            f"counts must have the shape (samples, points + 1, mass bins + 1), not {shape}"
        )
    if not np.shape(efficiencies.b) == np.shape(efficiencies.c) == (shape[1],):
        raise FlavtagError(
            f"the b and c efficiencies need {shape[1]} entries each: one for each operating "
            "point, and one for the mass fit's tag"
        )
    fitted, tagged = composition.data.values, table.values[..., 1:].sum(axis=1)
    if fitted.size != tagged.size or not np.allclose(fitted.ravel(), tagged.ravel()):
        raise FlavtagError("the composition was not fitted to the mass bins of these counts")


def _obstacle(
    cells: Cells, efficiencies: HeavyEfficiencies, composition: TemplateResult
) -> str | None:
    if (cells.values < 0).any():
        return "a cell is negative: add jets, or check that they are disjoint"
    if not cells.values.any(axis=1).all():
        return "a sample has no jets"
    if not composition.valid:
        return f"the mass fit failed: {composition.problems[0]}"
    given = np.array([efficiencies.b, efficiencies.c])
    if not (np.isfinite(given).all() and (given[:, -1] > 0).all()):
        return "the b or c efficiency is unknown, or that of the mass fit's tag is 0"
    return None


class _Model:
    """Its parameters: light rates, each sample's jets by flavour, and the efficiencies' shifts."""

    def __init__(
        self, efficiencies: HeavyEfficiencies, composition: TemplateResult, n_samples: int
    ) -> None:
        self._values, self._shifts = efficiencies.values_and_shifts()
        self._n_points, self.n_shifts = self._values.shape[1] - 1, self._shifts.shape[-1]
        self._yields = slice(self._n_points, self._n_points + 3 * n_samples)
        # From the rates that pass each cut to those between the cuts, less the 1 in the first bin.
        self._between = np.diff(np.eye(self._n_points + 1))
        self.heavy = np.flatnonzero(np.arange(3 * n_samples) % 3 < 2)
        self._measured = composition.yields.ravel()[self.heavy]
        covariance = composition.covariance[np.ix_(self.heavy, self.heavy)]
        self.whitening = np.linalg.inv(np.linalg.cholesky(covariance))

    def _unpack(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        heavy = self._values + self._shifts @ parameters[self._yields.stop :]
        return parameters[self._yields].reshape(-1, 3), heavy

    def predict(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        yields, heavy = self._unpack(parameters)
        shares = np.vstack([heavy[:, :-1], parameters[: self._n_points]]) @ self._between.T
        shares[:, 0] += 1.0
        by_shift = np.einsum("sf,jp,fpk->sjk", yields[:, :2], self._between, self._shifts[:, :-1])
        slopes = [
            np.kron(yields[:, 2:], self._between),
            np.kron(np.eye(len(yields)), shares.T),
            by_shift.reshape(len(yields) * shares.shape[1], -1),
        ]
        return (yields @ shares).ravel(), np.hstack(slopes)

    def residuals(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Eq. 24, on the tagged yields, so that a common error of the efficiencies cancels."""
        yields, heavy = self._unpack(parameters)
        slopes, rows = np.zeros((len(self.heavy), len(parameters))), np.arange(len(self.heavy))
        slopes[rows, self._n_points + self.heavy] = np.tile(heavy[:, -1], len(yields))
        by_shift = yields[:, :2, np.newaxis] * self._shifts[:, -1]
        slopes[:, self._yields.stop :] = by_shift.reshape(len(rows), -1)
        difference = (yields[:, :2] * heavy[:, -1]).ravel() - self._measured
        return self.whitening @ difference, self.whitening @ slopes

    def linear_solution(self, cells: np.ndarray) -> np.ndarray:
        """Eq. 20 for all samples together, with Eq. 21's yields."""
        heavy = self._measured.reshape(-1, 2) / self._values[:, -1]
        light = np.maximum(cells.sum(axis=1) - heavy.sum(axis=1), 0.01 * cells.sum(axis=1))
        passing = nested_tags(self._n_points) @ cells.sum(axis=0)
        rates = (passing - heavy.sum(axis=0) @ self._values[:, :-1]) / light.sum()
        return np.concatenate(
            [rates, np.column_stack([heavy, light]).ravel(), np.zeros(self.n_shifts)]
        )


def failure(n_samples: int, n_points: int, problem: str) -> SystemNResult:
    covariance = np.full((n_points, n_points), np.nan)
    return SystemNResult(
        eff_light=np.full(n_points, np.nan),
        covariance=covariance,
        efficiency_covariance=covariance,
        yields=np.full((n_samples, 3), np.nan),
        problems=(problem,),
    )
