"""The whole calibration: every method that the tables have the columns for."""

import dataclasses
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import hist
import numpy as np

from flavtag._files import PathLike
from flavtag.calibration import export, mistag, tag_rates
from flavtag.calibration.bins import Samples
from flavtag.calibration.display import Report, Shown, rounded
from flavtag.calibration.efficiency import Efficiencies, measure_efficiencies
from flavtag.calibration.measurement import Measurement
from flavtag.calibration.mistag import MistagRates, measure_mistags
from flavtag.calibration.selections import LIGHT, ONLY_MVA_BL, Counts, count_jets
from flavtag.calibration.settings import METHODS, CalibrationSettings
from flavtag.calibration.threads import on_one_thread
from flavtag.errors import DataQualityWarning, FlavtagError


@dataclasses.dataclass(frozen=True, repr=False)
class NegativeTags(Shown):
    """Light-jet rates per taggable jet, from the negative tag."""

    scale_factor: Measurement
    light: Measurement
    over_systemn: Measurement | None  # with the two methods taken as independent

    def report(self) -> Report:
        return self.scale_factor.report()


@dataclasses.dataclass(frozen=True, repr=False)
class Calibration(Shown):
    """What each method gave, or None with the reason in `skipped`. It shows the paper's Table 2."""

    samples: Samples
    system8: Efficiencies | None
    systemn: MistagRates | None
    negative_tags: NegativeTags | None
    taggability: Measurement | None  # a scale factor; without it, rates are per jet
    skipped: Mapping[str, str]

    @property
    def settings(self) -> CalibrationSettings:
        """Those that it was measured with."""
        return self.samples.settings

    @property
    def _light(self) -> MistagRates | NegativeTags | None:
        return self.systemn or self.negative_tags

    @property
    def rates(self) -> dict[str, Measurement]:
        """In data, by flavour. Light jets' are from SystemN, or else from negative tags."""
        heavy = {"b": self.system8.b, "c": self.system8.c} if self.system8 else {}
        return heavy | ({"light": self._light.light} if self._light else {})

    @property
    def scale_factors(self) -> dict[str, Measurement]:
        """By flavour. Their `smooth` forms are what is exported."""
        own = self.system8
        heavy = {"b": own.scale_factor, "c": own.c_scale_factor} if own else {}
        return heavy | ({"light": self._light.scale_factor} if self._light else {})

    @property
    def measurements(self) -> dict[str, Measurement]:
        """All of them, by their place in this result."""
        found = {"taggability": self.taggability} if self.taggability else {}
        for method in METHODS:
            parts = vars(getattr(self, method)) if getattr(self, method) else {}
            found |= {f"{method}.{k}": v for k, v in parts.items() if isinstance(v, Measurement)}
        return found

    @property
    def problems(self) -> tuple[str, ...]:
        """The bins of the scale factors that could not be measured, each with the reason."""
        used = {
            each.name: each
            for each in (*map(self.scale_factors.get, ("b", "light")), self.taggability)
            if each
        }
        return tuple(
            f"{name}, {problem}" for name, each in used.items() for problem in each.problems
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """What the rates refer to, what was taken from simulation, and what did not run."""
        notes = [f"rates are per {'taggable ' * bool(self.taggability)}jet"]
        notes += [note for each in self.scale_factors.values() for note in each.notes]
        notes += [f"{method} did not run: {reason}" for method, reason in self.skipped.items()]
        if self.negative_tags and not self.systemn:
            notes.append("the light rates are from negative tags")
        if self.problems:
            notes.append("in a bin with a problem, the smooth form of the other bins is used")
        return tuple(dict.fromkeys(notes))

    def report(self) -> Report:
        points, header = self.settings.operating_points, ["cut"]
        columns = [list(points), [f"{cut:.4g}" for cut in points.values()]]
        for eta in range(len(self.settings.eta_edges) - 1):
            for flavor, rate in self.rates.items():
                bins, mean = rate.bins, np.full((2, len(points)), np.nan)
                if np.isfinite(rate.values[eta]).any():
                    mean[:] = rate.smooth.average(bins.pt[eta], bins.abseta[eta], bins.jets[eta])
                header.append(f"{flavor}, {bins.eta_name(eta)}")
                columns.append([*map(rounded, *100 * mean, strict=True)])
        title = f"{self.settings.tagger}: rates in data, %, with total uncertainties"
        return Report(title, header, list(zip(*columns, strict=True)), self.problems, self.notes)

    def to_correctionlib(self) -> dict[str, Any]:
        """The scale factors, cuts and efficiency maps, in correctionlib's schema."""
        return export.correction_set(
            self.samples, self.scale_factors, self.taggability, self.problems, self.notes
        )

    def write(self, path: PathLike) -> None:
        """As correctionlib JSON, compressed if the name ends in .gz."""
        export.write(self.to_correctionlib(), path)


@on_one_thread
def calibrate(data: Any, simulation: Any, settings: CalibrationSettings) -> Calibration:
    """Measure a tagger's rates and scale factors, from two tables of jets or their `count_jets`.

    The data's truth, if they have any, is not read.
    """
    samples = Samples(_as_counts(data, settings), _as_counts(simulation, settings), settings)
    samples.require("inclusive", "the calibration")
    obstacles = {
        "system8": samples.lacking("muonic"),
        "systemn": mistag.obstacle(samples),
        "negative_tags": samples.lacking("negative"),
    }
    asked: Collection[str] = settings.methods or METHODS
    skipped = {method: reason for method in asked if (reason := obstacles[method])}
    if skipped and (settings.methods or len(skipped) == len(asked)):
        reasons = "; ".join(f"{method} cannot run: {reason}" for method, reason in skipped.items())
        cure = "Name your columns in the settings' `columns` and `cuts`"
        cure += f". {ONLY_MVA_BL}" * (settings.columns.score == "prob_b")
        raise FlavtagError(f"{reasons}. {cure}")
    runs = set(asked) - set(skipped)
    system8 = measure_efficiencies(samples) if "system8" in runs else None
    systemn = measure_mistags(samples, system8) if "systemn" in runs else None
    negative_tags = _negative_tags(samples, systemn) if "negative_tags" in runs else None
    if ("taggable" in samples.data_counts) != ("taggable" in samples.simulated_counts):
        raise FlavtagError(f"only one table has the column {settings.columns.taggable!r}")
    taggability = None if samples.lacking("taggable") else tag_rates.taggability(samples)
    result = Calibration(samples, system8, systemn, negative_tags, taggability, skipped)
    if problems := result.problems:
        message = f"{len(problems)} bins have no value. The first is the {problems[0]}"
        warnings.warn(message, DataQualityWarning, stacklevel=2)
    return result


def _as_counts(given: Any, settings: CalibrationSettings) -> Counts:
    if isinstance(given, dict) and given and all(isinstance(v, hist.Hist) for v in given.values()):
        return given
    return count_jets(given, settings)


def _negative_tags(samples: Samples, systemn: MistagRates | None) -> NegativeTags:
    factor = tag_rates.negative_tag_scale_factor(samples)
    simulated = tag_rates.simulated_rates(samples, factor.bins, LIGHT)
    light = factor.times(simulated, "light rate from negative tags")
    name = "light rate, negative tags over SystemN"
    return NegativeTags(factor, light, light.times(systemn.light, name, -1) if systemn else None)
