"""The bins of |eta| and pT, and the counts that were filled in them."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np

from flavtag.calibration.cells import Cells, as_cells
from flavtag.calibration.selections import UNKNOWN, Counts, made_with, needed_columns
from flavtag.calibration.settings import CalibrationSettings
from flavtag.errors import FlavtagError

type Bin = tuple[int, int]  # of |eta|, then of pT


@dataclasses.dataclass(frozen=True)
class Bins:
    """`abseta`, `pt` and `jets` are the means and the sum of weights of the data in each bin."""

    eta_edges: tuple[float, ...]
    pt_edges: tuple[float, ...]
    abseta: np.ndarray
    pt: np.ndarray
    jets: np.ndarray

    @classmethod
    def of(cls, data: Counts, sample: str) -> Self:
        """The settings' bins, with the jets of one sample of the data."""
        sums = data[f"{sample}_position"]
        eta_axis, pt_axis, _ = sums.axes
        jets, pt, abseta = np.moveaxis(sums.values(), -1, 0)
        etas, pts = np.meshgrid(eta_axis.centers, pt_axis.centers, indexing="ij")
        np.divide(abseta, jets, etas, where=jets > 0)
        np.divide(pt, jets, pts, where=jets > 0)
        return cls(tuple(eta_axis.edges.tolist()), tuple(pt_axis.edges.tolist()), etas, pts, jets)

    def __iter__(self) -> Iterator[Bin]:
        return ((eta, pt) for eta, pt in np.ndindex(self.jets.shape))

    def eta_name(self, eta: int) -> str:
        """The range of one bin of |eta|, as text."""
        return "|eta| {:g}-{:g}".format(*self.eta_edges[eta : eta + 2])

    def name(self, where: Bin) -> str:
        """The ranges of one bin, as text."""
        eta, pt = where
        return "{}, pT {:g}-{:g}".format(self.eta_name(eta), *self.pt_edges[pt : pt + 2])


@dataclasses.dataclass(frozen=True)
class Samples:
    """The counts of data and of simulation. Their first two axes are |eta| and pT."""

    data_counts: Counts
    simulated_counts: Counts
    settings: CalibrationSettings

    def __post_init__(self) -> None:
        wanted = made_with(self.settings)
        for counts in (*self.data_counts.values(), *self.simulated_counts.values()):
            used = counts.axes[2].metadata or wanted
            if other := [name for name in wanted if used[name] != wanted[name]]:
                raise FlavtagError(f"the jets were counted with other {other[0]}: count them again")

    def lacking(self, sample: str) -> str | None:
        """Why a sample cannot be used, if it cannot."""
        for name, counts in (("data", self.data_counts), ("simulation", self.simulated_counts)):
            if sample not in counts:
                columns = ", ".join(needed_columns(self.settings, sample))
                return f"the {name} table lacks some of the columns {columns}"
        return None

    def require(self, sample: str, method: str) -> None:
        if reason := self.lacking(sample):
            raise FlavtagError(f"{method} cannot run: {reason}; name yours in `columns` and `cuts`")

    def data(self, sample: str) -> Cells:
        """Summed over the flavours, so that no method can read the truth of a mock data set."""
        return as_cells(self.data_counts[sample]).sum(2)

    def simulated(self, sample: str) -> Cells:
        """With b, c and light jets on the third axis."""
        cells = as_cells(self.simulated_counts[sample])
        if cells.variances[:, :, UNKNOWN].any():
            raise FlavtagError(
                f"simulated jets need their flavour, in the column {self.settings.columns.flavor!r}"
                ": name it as columns.flavor, and give the data first and the simulation second"
            )
        return cells.map(lambda each: each[:, :, :UNKNOWN])
