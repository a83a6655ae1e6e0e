"""A quantity in bins of |eta| and pT, with its uncertainties by source."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from flavtag.calibration.bins import Bin, Bins
from flavtag.calibration.display import Report, Shown, rounded
from flavtag.calibration.likelihood import FitResult
from flavtag.calibration.smoothing import Smooth, fit_smooth, in_quadrature
from flavtag.errors import FlavtagError


@dataclasses.dataclass(frozen=True, repr=False)
class Measurement(Shown):
    """`values` has the axes |eta|, pT and label, and is NaN in a bin that has a problem.

    `covariances` are between the labels of a bin, from sources that are independent between bins.
    `shifts` are the changes for one sigma of sources that move all bins together.
    """

    name: str
    labels: tuple[str, ...]
    bins: Bins
    values: np.ndarray
    covariances: Mapping[str, np.ndarray]
    shifts: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    reasons: Mapping[Bin, str] = dataclasses.field(default_factory=dict)  # for bins with no value
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        failed = np.asarray(~np.isfinite(self.values + self.error).all(axis=-1))
        object.__setattr__(self, "values", np.where(failed[..., np.newaxis], np.nan, self.values))
        reasons = {
            at: self.reasons.get(at, "it has too few jets") for at in self.bins if failed[at]
        }
        object.__setattr__(self, "reasons", reasons)

    @property
    def problems(self) -> tuple[str, ...]:
        """Why each bin with no value has none."""
        return tuple(f"{self.bins.name(at)}: {reason}" for at, reason in self.reasons.items())

    @property
    def is_empty(self) -> bool:
        """Whether no bin could be measured."""
        return len(self.reasons) == self.bins.jets.size

    def _variances(self) -> dict[str, np.ndarray]:
        return {name: np.diagonal(c, 0, -2, -1).clip(min=0) for name, c in self.covariances.items()}

    @property
    def errors(self) -> dict[str, np.ndarray]:
        """The uncertainty from each source."""
        independent = {name: np.sqrt(each) for name, each in self._variances().items()}
        return independent | {name: abs(shift) for name, shift in self.shifts.items()}

    @property
    def error(self) -> np.ndarray:
        """The total uncertainty."""
        return in_quadrature(self.errors)

    @property
    def covariance(self) -> np.ndarray:
        """Of the flattened `values`, from all sources."""
        blocks = np.reshape(
            sum(self.covariances.values()), (-1, len(self.labels), len(self.labels))
        )
        return block_diag(*blocks) + sum(np.outer(each, each) for each in self.shifts.values())

    @cached_property
    def smooth(self) -> Smooth:
        """The form with the best chi2 probability, fitted to the bins that have a value."""
        if self.is_empty:
            raise FlavtagError(f"no bin has a value of the {self.name}: {self.problems[0]}")
        return fit_smooth(self.bins, self.values, self._variances(), self.shifts)

    def __getitem__(self, label: str) -> Self:
        """One label, such as an operating point."""
        if label not in self.labels:
            raise FlavtagError(f"the {self.name} has no {label!r}, only: {', '.join(self.labels)}")
        one = self.selected([self.labels.index(label)])
        if not self.is_empty:  # with the form that was chosen for all labels
            one.__dict__["smooth"] = self.smooth.selected(self.labels.index(label))
        return one

    def selected(self, places: Sequence[int], **changes: Any) -> Self:
        """The measurement with only the labels at these places."""
        index = list(places)
        fields: dict[str, Any] = {
            "labels": tuple(self.labels[k] for k in index),
            "values": self.values[..., index],
            "covariances": {n: c[..., index, :][..., index] for n, c in self.covariances.items()},
            "shifts": {name: shift[..., index] for name, shift in self.shifts.items()},
        }
        return dataclasses.replace(self, **fields | changes)

    def times(self, other: Measurement, name: str, power: int = 1) -> Self:
        """The product with an independent measurement, or with a `power` of -1 the ratio."""
        with np.errstate(divide="ignore", invalid="ignore"):
            factor = other.values ** float(power)
            values = self.values * factor
            slopes = (factor, power * self.values * other.values ** (power - 1.0))
            covariances: dict[str, np.ndarray] = {}
            shifts: dict[str, np.ndarray] = {}
            for part, slope in ((self, slopes[0]), (other, slopes[1])):
                outer = slope[..., np.newaxis] * slope[..., np.newaxis, :]
                for source, covariance in part.covariances.items():
                    covariances[source] = covariances.get(source, 0.0) + outer * covariance
                for source, shift in part.shifts.items():
                    shifts[source] = shifts.get(source, 0.0) + slope * shift
        zero = {at: f"the {other.name} is 0" for at in self.bins if not other.values[at].all()}
        reasons = {**zero, **other.reasons, **self.reasons}
        notes = tuple(dict.fromkeys((*self.notes, *other.notes)))
        return type(self)(name, self.labels, self.bins, values, covariances, shifts, reasons, notes)

    def report(self) -> Report:
        error = self.error
        rows = [
            (self.bins.name(at), *map(rounded, self.values[at], error[at], strict=True))
            for at in self.bins
        ]
        return Report(self.name, self.labels, rows, self.problems, self.notes)

    def uncertainties(self) -> Report:
        """Each source's relative size, as the median over the bins."""
        used, sources = np.isfinite(self.values).all(axis=-1), self.errors | {"total": self.error}
        rows = []
        for source, errors in sources.items() if used.any() else ():
            relative = np.median(errors[used] / abs(self.values[used]).clip(min=1e-300), axis=0)
            rows.append((source, *(f"{100 * each:.1f}" for each in relative)))
        title = f"{self.name}: median uncertainty, %"
        return Report(title, self.labels, rows, self.problems)

    def to_dict(self) -> dict[str, Any]:
        """Plain lists, with None for NaN."""

        def plain(array: np.ndarray) -> Any:
            return np.where(np.isfinite(array), array, None).tolist()  # type: ignore[call-overload]

        return {
            **{"labels": self.labels, "problems": self.problems, "notes": self.notes},
            **{"eta_edges": self.bins.eta_edges, "pt_edges": self.bins.pt_edges},
            **{"values": plain(self.values), "error": plain(self.error)},
            "covariances": {name: plain(each) for name, each in self.covariances.items()},
            "shifts": {name: plain(each) for name, each in self.shifts.items()},
        }


def larger_shift(nominal: np.ndarray, variations: Sequence[np.ndarray]) -> np.ndarray:
    """The change under the variation that moves the values most. It is NaN where all failed."""
    changes = [varied - nominal for varied in variations]
    changes.sort(key=lambda change: -np.nansum(np.square(change)))
    shift = changes[0]
    for change in changes[1:]:
        shift = np.where(np.isnan(shift), -change, shift)
    return shift


def mean_shift(nominal: np.ndarray, up: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Half the difference between two opposite variations, or the change of the one that worked."""
    half = 0.5 * (up - down)
    return np.where(np.isnan(half), larger_shift(nominal, [up, down]), half)


def poor_fits(bins: Bins, fits: Mapping[Bin, FitResult], what: str) -> list[str]:
    """A note that names the bins, if there are any."""
    names = [bins.name(at) for at, fit in fits.items() if fit.is_poor]
    return [f"{what} describes the data poorly in: {'; '.join(names)}"] if names else []


def with_gaps_filled(
    bins: Bins, shifts: Mapping[str, np.ndarray], covariance: np.ndarray
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Where only a variation's fit failed, its shift is the statistical error, with a note."""
    error, notes = np.sqrt(np.diagonal(covariance, 0, -2, -1)), []
    for source, shift in shifts.items():
        gaps = np.isnan(shift).any(axis=-1) & np.isfinite(error).all(axis=-1)
        if where := [bins.name(at) for at in bins if gaps[at]]:
            notes.append(
                f"the fit for the {source} uncertainty failed, so that is set to the statistical "
                f"one, in: {'; '.join(where)}"
            )
    return {name: np.where(np.isnan(shift), error, shift) for name, shift in shifts.items()}, notes
