"""Flavour yields from the vertex mass (D0 paper, section IX.2.3).

The templates' bins are Poisson cells too, as in Barlow and Beeston's method.
"""

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from flavtag.calibration.cells import Cells, as_cells
from flavtag.calibration.display import Report, rounded
from flavtag.calibration.likelihood import FitResult, Likelihood
from flavtag.calibration.threads import on_one_thread
from flavtag.errors import FlavtagError
from flavtag.truth import FLAVORS


@dataclasses.dataclass(frozen=True, repr=False, kw_only=True)
class TemplateResult(FitResult):
    """`yields` has b, c and light jets on its last axis, and the samples, if several, before it."""

    yields: np.ndarray
    covariance: np.ndarray  # of the flattened yields, with the templates' statistics
    data: Cells
    shapes: np.ndarray  # the templates as fitted, each with a sum of 1
    shape_variances: np.ndarray
    response: np.ndarray  # how the flattened yields move with each bin of the flattened data

    @property
    def errors(self) -> np.ndarray:
        """One standard deviation of each of the `yields`."""
        return np.sqrt(np.diag(self.covariance)).reshape(self.yields.shape)

    def report(self) -> Report:
        pairs = zip(self.yields.reshape(-1, 3), self.errors.reshape(-1, 3), strict=True)
        rows = [
            (f"sample {k}", *map(rounded, *pair, strict=True)) for k, pair in enumerate(pairs, 1)
        ]
        notes = [self._quality()] if self._fit else []
        return Report("Template fit", list(FLAVORS), rows, self.problems, notes)


@on_one_thread
def fit_templates(data: Any, templates: Any) -> TemplateResult:
    """Fit the counts of b, c and light `templates` to a histogram, or to several at once.

    Each is an array or a `Hist`. Templates are counts, whose statistical errors enter the fit;
    those whose variances are all 0, or whose sum is exactly 1, are taken as exact shapes.

    >>> fit = fit_templates([230, 260, 210], [[0.1, 0.3, 0.6], [0.3, 0.6, 0.1], [0.7, 0.25, 0.05]])
    >>> fit.yields.round().tolist()
    [300.0, 200.0, 200.0]
    """
    observed, given = as_cells(data), as_cells(templates)
    n_bins = given.values.shape[-1]
    if given.values.shape != (3, n_bins) or observed.values.shape[-1:] != (n_bins,) or n_bins < 3:
        raise FlavtagError(
            "there must be a b, a c and a light template, with the data's bins, which must be at "
            f"least 3: their shape is {given.values.shape}, and the data's {observed.values.shape}"
        )
    # Negative weights can take a sparse bin below zero, where no template can be.
    counts, rows = given.values.clip(min=0.0), observed.values.reshape(-1, n_bins)
    totals = counts.sum(axis=1)
    if problem := _obstacle(rows, totals):
        return _failure(observed, problem)
    uncertain = np.flatnonzero(given.variances.any(axis=1) & (abs(totals - 1.0) > 1e-9))
    samples = [observed, *(Cells(counts[f], given.variances[f]) for f in uncertain)]
    names = [
        f"{flavor}_{k}" if len(rows) > 1 else flavor for k in range(len(rows)) for flavor in FLAVORS
    ]
    names += [f"template_{list(FLAVORS)[f]}_{m}" for f in uncertain for m in range(n_bins)]
    model = partial(_predict, counts, uncertain)
    likelihood = Likelihood(samples, model, names, np.tile([0.0, np.inf], (len(names), 1)))

    shapes = counts / totals[:, np.newaxis]
    start = np.maximum(np.linalg.lstsq(shapes.T, rows.T)[0], 0.02 * rows.sum(axis=1)).T
    floor = 0.01 * given.variances.sum(axis=1, keepdims=True) / totals[:, np.newaxis]
    minimum = likelihood.minimise(np.append(start, np.maximum(counts, floor)[uncertain]))
    n_yields, covariance = start.size, minimum.covariance_or_nan()
    counts[uncertain] = minimum.parameters[n_yields:].reshape(-1, n_bins)
    problems = minimum.problems("the templates are too much alike")
    if rows[:, ~counts.any(axis=0)].any():
        problems.append("the data have jets in a bin where all templates are empty")
    return TemplateResult(
        yields=minimum.parameters[:n_yields].reshape(*observed.values.shape[:-1], 3),
        covariance=covariance[:n_yields, :n_yields],
        data=observed,
        shapes=counts / counts.sum(axis=1, keepdims=True),
        shape_variances=given.variances
        * np.isin(range(3), uncertain)[:, np.newaxis]
        / totals[:, np.newaxis] ** 2,
        response=likelihood.response(minimum.parameters, covariance)[:n_yields, : rows.size],
        deviance=max(minimum.cost, 0.0),
        ndf=len(rows) * (n_bins - 3),
        problems=tuple(problems),
        _fit=(likelihood, minimum),
    )


def _obstacle(rows: np.ndarray, totals: np.ndarray) -> str | None:
    if not totals.all():
        return f"the {list(FLAVORS)[np.argmin(totals)]} template is empty"
    if (rows < 0).any():
        return "a bin of the data is negative: add jets, or merge bins"
    return None if rows.any() else "there are no jets to fit"


def _predict(
    templates: np.ndarray, uncertain: np.ndarray, parameters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The parameters are each sample's yields, and then the true bins of uncertain templates."""
    n_bins = templates.shape[1]
    n_yields = len(parameters) - len(uncertain) * n_bins
    yields, contents = parameters[:n_yields].reshape(-1, 3), templates.copy()
    contents[uncertain] = parameters[n_yields:].reshape(-1, n_bins)
    totals = contents.sum(axis=1).clip(min=1e-300)
    shapes, n_data = contents / totals[:, np.newaxis], len(yields) * n_bins
    jacobian = np.eye(n_data + len(parameters) - n_yields, len(parameters), n_yields - n_data)
    jacobian[:n_data, :n_yields] = np.kron(np.eye(len(yields)), shapes.T)
    by_content = np.eye(n_bins) - shapes[uncertain, :, np.newaxis]
    slopes = np.einsum("sf,fmk->smfk", (yields / totals)[:, uncertain], by_content)
    jacobian[:n_data, n_yields:] = slopes.reshape(n_data, -1)
    return np.append(yields @ shapes, parameters[n_yields:]), jacobian


def _failure(data: Cells, problem: str) -> TemplateResult:
    yields = np.full((*data.values.shape[:-1], 3), np.nan)
    return TemplateResult(
        yields=yields,
        covariance=np.full((yields.size, yields.size), np.nan),
        data=data,
        shapes=np.full((3, data.values.shape[-1]), np.nan),
        shape_variances=np.full((3, data.values.shape[-1]), np.nan),
        response=np.full((yields.size, data.values.size), np.nan),
        problems=(problem,),
    )
