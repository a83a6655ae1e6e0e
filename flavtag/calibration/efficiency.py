"""The b and c efficiencies in every bin, from System8 (D0 paper, section VIII)."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from flavtag.calibration import system_eight
from flavtag.calibration.bins import Bin, Bins, Samples
from flavtag.calibration.cells import Cells, rates
from flavtag.calibration.display import Report, Shown
from flavtag.calibration.factors import CorrelationFactors
from flavtag.calibration.measurement import Measurement, mean_shift, poor_fits, with_gaps_filled
from flavtag.calibration.selections import B, C
from flavtag.calibration.system_eight import System8Result, system8
from flavtag.calibration.tag_rates import counted, simulated_rates, tag_matrix
from flavtag.errors import FlavtagError

_LOWER_PTREL, _PTREL, _HIGHER_PTREL = 1, 2, 3  # the first bin of the pTrel axis that passes


@dataclasses.dataclass(frozen=True, repr=False)
class Efficiencies(Shown):
    """Rates per taggable jet. `b` and `c` are the scale factor times the simulation's."""

    scale_factor: Measurement
    c_scale_factor: Measurement  # the same, with a further uncertainty
    muonic: Measurement
    muonic_simulated: Measurement
    b: Measurement
    b_simulated: Measurement
    c: Measurement
    c_simulated: Measurement
    fits: Mapping[Bin, System8Result]
    with_mass_fit: Measurement | None  # the scale factor again, with that of the mass fit's tag

    def report(self) -> Report:
        return self.scale_factor.report()


def measure_efficiencies(samples: Samples) -> Efficiencies:
    samples.require("muonic", "System8")
    samples.require("inclusive", "System8")
    bins, fitter = Bins.of(samples.data_counts, "muonic"), _Fitter(samples)
    fits = {
        at: fitter.fit(fitter.data.at(*at).sum(0), fitter.simulated.at(*at).sum(1)) for at in bins
    }
    size = len(fitter.labels)
    values = np.reshape([_efficiencies(fit) for fit in fits.values()], (*bins.jets.shape, size))
    total, of_factors = (
        np.reshape(
            [getattr(fit, name)[:size, :size] for fit in fits.values()], (*values.shape, size)
        )
        for name in ("covariance", "factor_covariance")
    )
    shifts, notes = with_gaps_filled(bins, fitter.systematics(bins, values), total)
    notes += poor_fits(bins, fits, "System8")
    muonic = Measurement(
        "b efficiency of muonic jets",
        *(fitter.labels, bins, values, {"statistic": total - of_factors, "factors": of_factors}),
        *(shifts, {at: "; ".join(fit.problems) for at, fit in fits.items()}, tuple(notes)),
    )
    true_b = fitter.simulated.at(slice(None), slice(None), B).sum(2, 4, 5)
    name = "b efficiency of simulated muonic jets"
    simulated = counted(name, fitter.labels, bins, true_b, fitter.tags, "simulation")
    every = muonic.times(simulated, "b scale factor", -1)

    points = range(len(samples.settings.operating_points))
    scale_factor, (b, c) = (
        every.selected(points),
        (simulated_rates(samples, bins, f) for f in (B, C)),
    )
    charm = {"charm": samples.settings.variations.charm * scale_factor.values}
    of_c = dataclasses.replace(
        scale_factor, name="c scale factor", shifts={**scale_factor.shifts, **charm}
    )
    return Efficiencies(
        *(scale_factor, of_c, muonic.selected(points), simulated.selected(points)),
        *(scale_factor.times(b, "b efficiency"), b, of_c.times(c, "c efficiency"), c),
        *(fits, every if size > len(points) else None),
    )


def _efficiencies(fit: System8Result) -> np.ndarray:
    return np.atleast_1d(fit.eff_b) * (1.0 if fit.valid else np.nan)


def _others(simulated: Cells) -> Cells:
    """The c and light jets. If none passes every tag, half a jet stands for that upper limit."""
    others = simulated.at(slice(C, None)).sum(0)
    if others.values.sum() > 0 and not others.values[-1, 1, 1] > 0:
        typical = others.variances.sum() / others.values.sum()
        others.values[-1, 1, 1], others.variances[-1, 1, 1] = 0.5 * typical, typical**2
    return others


class _Fitter:
    """After the bin's axes come flavour (in simulation), half, tagger, pTrel and away."""

    def __init__(self, samples: Samples) -> None:
        self._settings = settings = samples.settings
        data, simulated = samples.data("muonic"), samples.simulated("muonic")
        # The mass fit's tag is measured in the same fit, so that their covariance is known.
        has_vertices = all(c.variances[..., 1, :, :, :].any() for c in (data, simulated))
        self.labels, self.tags = tag_matrix(settings, has_vertices)

        def along_tagger(cells: np.ndarray) -> np.ndarray:
            if not has_vertices:
                return cells.sum(axis=-4)
            inside = cells[..., 1, settings.template_index :, :, :]
            return np.concatenate([cells[..., 0, :, :, :], inside], axis=-3)

        self.data, self.simulated = data.map(along_tagger), simulated.map(along_tagger)

    def fit(self, data: Cells, simulated: Cells, ptrel: int = _PTREL) -> System8Result:
        data, simulated = (
            cells.map(lambda c: np.add.reduceat(c, [0, ptrel], axis=-2))
            for cells in (data, simulated)
        )
        if not data.variances.any():
            return system_eight.failure(len(self.tags), "the data have no muonic jets")
        try:
            factors = CorrelationFactors.from_simulation(simulated.at(B), _others(simulated))
        except FlavtagError as error:
            return system_eight.failure(len(self.tags), str(error))
        if self._settings.factors == "eq10":
            factors = factors.as_eq10()
        return system8(data, factors, tags=self.tags)

    def _closure(self, simulated: Cells) -> np.ndarray:
        """The relative bias, when each half of the simulation is fitted with the other's factors.

        The halves' fluctuations enter the two fits with opposite signs, which leaves the bias.
        """
        ratios = []
        for half in (0, 1):
            own, other = (simulated.at(slice(None), k) for k in (half, 1 - half))
            truth = rates(own.at(B).sum(1, 2), self.tags)[0]
            with np.errstate(divide="ignore", invalid="ignore"):
                ratios.append(_efficiencies(self.fit(own.sum(0), other)) / truth)
        return np.mean(ratios, axis=0) - 1.0

    def systematics(self, bins: Bins, nominal: np.ndarray) -> dict[str, np.ndarray]:
        step = self._settings.variations.flavor_mix
        is_charm = (np.arange(3) == C).reshape(3, 1, 1, 1)
        varied = np.full((5, *nominal.shape), np.nan)
        for at in bins:
            if np.isfinite(nominal[at]).all():
                data, simulated = self.data.at(*at).sum(0), self.simulated.at(*at).sum(1)
                fits = [self.fit(data, simulated, cut) for cut in (_LOWER_PTREL, _HIGHER_PTREL)]
                fits += [self.fit(data, simulated.scaled(1 + s * is_charm)) for s in (step, -step)]
                closure = nominal[at] * self._closure(self.simulated.at(*at))
                varied[:, at[0], at[1]] = [*map(_efficiencies, fits), closure]
        return {
            "ptrel_cut": mean_shift(nominal, varied[1], varied[0]),
            "flavor_mix": mean_shift(nominal, varied[2], varied[3]),
            "closure": varied[4],
        }
