"""Smooth forms in pT and |eta|, chosen by their chi2 probability (D0 paper, section IX.2.3)."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from flavtag.calibration.bins import Bins

ACCEPTABLE = 0.01  # chi2 probability


class Form(NamedTuple):
    """A polynomial in pT or its logarithm, and in |eta|. It is flat beyond the outermost bins."""

    is_logarithmic: bool
    terms: tuple[tuple[int, int], ...]  # the powers of the two
    pt_range: tuple[float, float]
    eta_range: tuple[float, float]

    def basis(self, pt: Any, eta: Any) -> np.ndarray:
        x, y = np.broadcast_arrays(
            np.clip(pt, *self.pt_range), np.clip(np.abs(eta), *self.eta_range)
        )
        x = x / self.pt_range[0]
        x = np.log(x) if self.is_logarithmic else x
        return np.stack([x**i * y**j for i, j in self.terms], axis=-1)

    def expression(self) -> str:
        """The same as a TFormula of pT and |eta|, with a parameter for each term."""
        x = "(min(max(x,{0!r}),{1!r})/{0!r})".format(*self.pt_range)
        y = "min(max(y,{!r}),{!r})".format(*self.eta_range)
        return self._sum("log" * self.is_logarithmic + x, y, "[{}]", "*", "+")

    def __str__(self) -> str:
        return self._sum("log pT" if self.is_logarithmic else "pT", "|eta|", "a{}", " x ", " + ")

    def _sum(self, x: str, y: str, coefficient: str, times: str, plus: str) -> str:
        terms = enumerate(self.terms)
        return plus.join(
            times.join([coefficient.format(k), *[x] * i, *[y] * j]) for k, (i, j) in terms
        )


@dataclasses.dataclass(frozen=True)
class Smooth:
    """One form, fitted for each label. Results have the labels on their last axis."""

    form: Form
    probability: float  # the geometric mean over the labels; NaN with no degree of freedom
    coefficients: np.ndarray  # by label and term
    covariances: Mapping[str, np.ndarray]  # of each label's coefficients, by independent source
    shifts: Mapping[str, np.ndarray]  # of the coefficients, by coherent source

    def __call__(self, pt: Any, eta: Any) -> np.ndarray:
        return self.form.basis(pt, eta) @ self.coefficients.T

    def errors(self, pt: Any, eta: Any) -> dict[str, np.ndarray]:
        """The change for one sigma of each source."""
        return self._errors(self.form.basis(pt, eta))

    def error(self, pt: Any, eta: Any) -> np.ndarray:
        """The half-width of the total band."""
        return in_quadrature(self.errors(pt, eta))

    def average(
        self, pt: np.ndarray, eta: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean over some jets, and its total error."""
        basis = np.average(self.form.basis(pt, eta), axis=0, weights=weights)
        return basis @ self.coefficients.T, in_quadrature(self._errors(basis))

    def selected(self, label: int) -> Smooth:
        covariances, shifts = (
            {name: each[[label]] for name, each in parts.items()}
            for parts in (self.covariances, self.shifts)
        )
        return Smooth(self.form, self.probability, self.coefficients[[label]], covariances, shifts)

    def _errors(self, basis: np.ndarray) -> dict[str, np.ndarray]:
        variances = {
            name: np.einsum("...i,lij,...j->...l", basis, covariance, basis)
            for name, covariance in self.covariances.items()
        }
        shifts = {name: basis @ shift.T for name, shift in self.shifts.items()}
        return {name: np.sqrt(each.clip(min=0)) for name, each in variances.items()} | shifts


def in_quadrature(errors: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.sqrt(sum(np.square(each) for each in errors.values()))


class _Fit(NamedTuple):
    form: Form
    projector: np.ndarray  # from the bins' values to the coefficients, for each label
    residuals: np.ndarray
    probability: float


def fit_smooth(
    bins: Bins,
    values: np.ndarray,
    variances: Mapping[str, np.ndarray],
    shifts: Mapping[str, np.ndarray],
) -> Smooth:
    """All labels get the same form, so that operating points keep their order."""
    used = np.asarray(np.isfinite(values).all(axis=-1))
    pt, eta, measured = bins.pt[used], bins.abseta[used], values[used].T
    weights = 1.0 / np.sqrt(np.sum([each[used].T for each in variances.values()], axis=0) + 1e-24)
    fits = []
    for form in _forms(used, pt, eta):
        basis = form.basis(pt, eta)
        projector = np.linalg.pinv(weights[..., np.newaxis] * basis) * weights[:, np.newaxis]
        residuals = measured - np.einsum("bk,lkc,lc->lb", basis, projector, measured)
        ndf, probability = len(pt) - len(form.terms), np.nan
        if ndf:
            chances = chdtrc(ndf, np.square(residuals * weights).sum(axis=1))
            probability = float(np.exp(np.log(chances.clip(min=1e-300)).mean()))
        fits.append(_Fit(form, projector, residuals, probability))
    # A form with as many terms as bins is taken only if no other is acceptable.
    best = max(
        fits, key=lambda f: (np.nan_to_num(f.probability, nan=ACCEPTABLE), len(f.form.terms))
    )

    def project(per_bin: np.ndarray) -> np.ndarray:
        return np.einsum("lkb,bl->lk", best.projector, per_bin[used])

    moved = {name: project(shift) for name, shift in shifts.items()}
    if best.probability < ACCEPTABLE:
        moved["form"] = np.outer(best.residuals.std(axis=1), np.eye(len(best.form.terms))[0])
    covariances = {
        name: np.einsum("lib,bl,ljb->lij", best.projector, each[used], best.projector)
        for name, each in variances.items()
    }
    return Smooth(best.form, best.probability, project(values), covariances, moved)


def _forms(used: np.ndarray, pt: np.ndarray, eta: np.ndarray) -> Iterator[Form]:
    ranges = [(round(float(each.min()), 3), round(float(each.max()), 3)) for each in (pt, eta)]
    rows, columns = np.nonzero(used)
    in_pt = ((False, 0), (False, 1), (True, 1), (True, 2))
    for (is_logarithmic, pt_order), eta_order in itertools.product(in_pt, range(3)):
        product = tuple(itertools.product(range(pt_order + 1), range(eta_order + 1)))
        for terms in dict.fromkeys([tuple(t for t in product if 0 in t), product]):
            # The means differ a little along a row, which must not pass for a lever arm.
            by_index = np.array([columns**i * rows**j for i, j in terms], float)
            if np.linalg.matrix_rank(by_index) == len(terms):
                yield Form(is_logarithmic, terms, *ranges)
