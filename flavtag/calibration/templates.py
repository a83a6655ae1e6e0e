"""The vertex-mass templates of one bin, and their variations (D0 paper, sections IX.2 and IX.4)."""

from typing import NamedTuple

import numpy as np

from flavtag._jit import Array
from flavtag.calibration.bins import Bin, Samples
from flavtag.calibration.cells import Cells
from flavtag.calibration.selections import LIGHT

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
    def __init__(self, samples: Samples) -> None:
        self._variations = samples.settings.variations
        self._simulated = _tagged(samples.simulated("inclusive").sum(3, 4))
        self._heavy = self._negative = None
        if not samples.lacking("heavy"):
            self._heavy = _tagged(samples.data("heavy")), _tagged(samples.simulated("heavy"))
        if "negative" in samples.data_counts:
            self._negative = _tagged(samples.data("negative").sum(2))

    def __call__(self, at: Bin) -> Templates:
        simulated, notes = self._simulated.at(*at), []
        plain_heavy, plain_light = simulated.at(slice(LIGHT)), simulated.at(slice(LIGHT, None))
        control = [cells.at(*at) for cells in self._heavy or ()]
        if control and all(map(_has_shape, control)):
            data, predicted = control
            heavy = _corrected(plain_heavy, data, predicted.sum(0))
            step = self._variations.flavor_mix
            mixes = [predicted.scaled([1, 1 + s, 1 + s]).sum(0) for s in (step, -step)]
            of_heavy = [plain_heavy], [_corrected(plain_heavy, data, mix) for mix in mixes]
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
        return Cells(cells.values * tilt, cells.variances * tilt**2)


def _tagged(cells: Cells) -> Cells:
    return cells.at(..., slice(1, None))


def _has_shape(cells: Cells) -> bool:
    total = cells.values.sum()
    return bool(total > 0 and total**2 >= _MIN_JETS * cells.variances.sum())


def _joined(heavy: Cells, light: Cells) -> Cells:
    return Cells(*map(np.vstack, zip(heavy, light, strict=True)))


def _corrected(templates: Cells, data: Cells, predicted: Cells) -> Cells:
    """Times the heavy-flavour sample's ratio of shapes, whose errors add to the templates'."""
    known = (data.values > 0) & (predicted.values > 0)
    ratio: Array = np.ones(len(known))
    relative: Array = np.zeros(len(known))
    data, predicted = data.at(known), predicted.at(known)
    ratio[known] = data.values / data.values.sum() / predicted.values * predicted.values.sum()
    relative[known] = data.variances / data.values**2 + predicted.variances / predicted.values**2
    values = templates.values * ratio
    return Cells(values, templates.variances * ratio**2 + values**2 * relative)
