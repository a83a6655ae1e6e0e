"""The vertex-mass templates of one bin, and their variations (D0 paper, sections IX.2 and IX.4)."""

from typing import NamedTuple

import numpy as np

from flavtag.calibration.bins import Bin, Bins, Samples
from flavtag.calibration.cells import Cells
from flavtag.calibration.selections import LIGHT
from flavtag.calibration.smoothing import Smooth, fit_smooth

# With fewer effective jets than this, a sample says nothing about a shape.
_MIN_JETS = 20
UNCORRECTED = "the b and c templates are the simulation's, with no correction from data"
SIMULATED_LIGHT = "the light template is the simulation's, not that of negative tags"


class Templates(NamedTuple):
    """Each has the b, c and light counts in the bins of mass."""

    nominal: Cells
    simulated: Cells
    varied: dict[str, list[Cells]]
    notes: list[str]


class TemplateMaker:
    def __init__(self, samples: Samples, bins: Bins) -> None:
        self._variations, self._bins = samples.settings.variations, bins
        self._simulated = _tagged(samples.simulated("inclusive").sum(3, 4))
        self._negative = None
        if "negative" in samples.data_counts:
            self._negative = _tagged(samples.data("negative").sum(2))
        self._corrections: list[Smooth] = []  # as simulated, and with other mixes of flavours
        if not samples.lacking("heavy"):
            data, simulated = _tagged(samples.data("heavy")), _tagged(samples.simulated("heavy"))
            for step in (0.0, self._variations.flavor_mix, -self._variations.flavor_mix):
                mixed = simulated.scaled([[1], [1 + step], [1 + step]]).sum(2)
                if correction := _log_ratio_of_shapes(bins, data, mixed):
                    self._corrections.append(correction)

    def __call__(self, at: Bin) -> Templates:
        simulated, notes = self._simulated.at(*at), []
        plain_heavy, plain_light = simulated.at(slice(LIGHT)), simulated.at(slice(LIGHT, None))
        if self._corrections:
            place = self._bins.pt[at], self._bins.abseta[at]
            heavy, *mixes = (_corrected(plain_heavy, each, *place) for each in self._corrections)
            of_heavy = [plain_heavy], mixes or [heavy]
        else:
            heavy, of_heavy = plain_heavy, ([self._tilted(plain_heavy)], [plain_heavy])
            notes.append(UNCORRECTED)
        if self._negative is not None and _has_shape(self._negative.at(*at)):
            light, other_light = self._negative.at(*at, np.newaxis), plain_light
        else:
            light, other_light = plain_light, self._tilted(plain_light)
            notes.append(SIMULATED_LIGHT)
        varied = {
            "heavy_template": [_joined(each, light) for each in of_heavy[0]],
            "heavy_template_mix": [_joined(each, light) for each in of_heavy[1]],
            "light_template": [_joined(heavy, other_light)],
        }
        return Templates(_joined(heavy, light), simulated, varied, notes)

    def _tilted(self, cells: Cells) -> Cells:
        """The stand-in for a shape's error where no data can check it."""
        tilt = 1.0 + self._variations.template_tilt * np.linspace(-1, 1, cells.values.shape[-1])
        return cells.scaled(tilt)


def _tagged(cells: Cells) -> Cells:
    return cells.at(..., slice(1, None))


def _has_shape(cells: Cells) -> bool:
    return bool(cells.values.sum() > 0 and _effective_jets(cells) >= _MIN_JETS)


def _effective_jets(cells: Cells) -> float:
    return float(cells.values.sum() ** 2 / cells.variances.sum())


def _joined(heavy: Cells, light: Cells) -> Cells:
    return Cells(*map(np.vstack, zip(heavy, light, strict=True)))


def _log_ratio_of_shapes(bins: Bins, data: Cells, simulated: Cells) -> Smooth | None:
    """For each bin of mass. It is smooth in pT and eta, as one bin's noise would swamp the fit."""
    values, variances = np.full((2, *data.values.shape), np.nan)
    for at in bins:
        pair = data.at(*at), simulated.at(*at)
        if all(map(_has_shape, pair)):
            shapes = np.array([each.values.clip(min=0) / each.values.sum() for each in pair])
            jets = np.array([_effective_jets(each) for each in pair])
            # Over the common shape, so that a sparse bin gives neither infinity nor a bias.
            common = (jets @ shapes / jets.sum()).clip(min=1e-9)
            values[at], variances[at] = (shapes[0] - shapes[1]) / common, (1 / jets).sum() / common
    if np.isnan(values).all():
        return None
    return fit_smooth(bins, values, {"statistic": variances}, {})


def _corrected(templates: Cells, log_ratio: Smooth, pt: float, eta: float) -> Cells:
    ratio = np.exp(log_ratio(pt, eta).clip(-1, 1))
    values, relative = templates.values * ratio, log_ratio.error(pt, eta).clip(max=1)
    return Cells(values, templates.variances * ratio**2 + (values * relative) ** 2)
