"""The composition and the light-jet rates in every bin, from SystemN (D0 paper, section IX)."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from flavtag.calibration.bins import Bin, Bins, Samples
from flavtag.calibration.cells import Cells, nested_tags, rates
from flavtag.calibration.display import Report, Shown
from flavtag.calibration.efficiency import Efficiencies
from flavtag.calibration.measurement import Measurement, larger_shift, poor_fits, with_gaps_filled
from flavtag.calibration.selections import LIGHT, B, C
from flavtag.calibration.smoothing import in_quadrature
from flavtag.calibration.system_n import HeavyEfficiencies, SystemNResult, systemn
from flavtag.calibration.tag_rates import simulated_rates, tag_matrix
from flavtag.calibration.template_fit import TemplateResult, fit_templates
from flavtag.calibration.templates import TemplateMaker, Templates
from flavtag.errors import FlavtagError
from flavtag.truth import FLAVORS

type _Calibrated = tuple[Measurement, Measurement]
_NO_SYSTEM8 = "the b and c efficiencies are the simulation's, as System8 gave none"


@dataclasses.dataclass(frozen=True, repr=False)
class MistagRates(Shown):
    """Rates per taggable jet, and each flavour's share of the inclusive sample."""

    scale_factor: Measurement
    light: Measurement
    light_simulated: Measurement
    fractions: Measurement
    fits: Mapping[Bin, SystemNResult]
    mass_fits: Mapping[Bin, TemplateResult]
    templates: Mapping[Bin, Templates]

    def report(self) -> Report:
        return self.scale_factor.report()


def obstacle(samples: Samples) -> str | None:
    """Why SystemN cannot run, if it cannot."""
    if reason := samples.lacking("inclusive"):
        return reason
    if all(
        c.variances[..., 1:].any()
        for c in (samples.data("inclusive"), samples.simulated("inclusive"))
    ):
        return None
    name = samples.settings.columns.vertex_mass
    return f"the composition needs tagged jets with a vertex mass, as {name!r} in both tables"


def measure_mistags(samples: Samples, efficiencies: Efficiencies | None = None) -> MistagRates:
    if reason := obstacle(samples):
        raise FlavtagError(f"SystemN cannot run: {reason}")
    bins, data = Bins.of(samples.data_counts, "inclusive"), samples.data("inclusive")
    heavy, make_templates = _Heavy(samples, bins, efficiencies), TemplateMaker(samples, bins)
    templates = {at: make_templates(at) for at in bins}
    solved = {at: _solve_bin(data.at(*at), templates[at], heavy, at) for at in bins}

    def gathered(parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.reshape(parts, (*bins.jets.shape, *parts[0].shape))

    def varied(source: str) -> list[np.ndarray]:
        by_bin = [each.varied[source] for each in solved.values()]
        return [
            gathered([each[min(k, len(each) - 1)] for each in by_bin])
            for k in range(max(map(len, by_bin)))
        ]

    values = gathered([each.values for each in solved.values()])
    statistic, of_system8 = (gathered([s.covariances[k] for s in solved.values()]) for k in (0, 1))
    shifts = {source: larger_shift(values, varied(source)) for source in templates[0, 0].varied}
    shifts["system8_systematic"] = in_quadrature(
        {str(k): each - values for k, each in enumerate(varied("system8_systematic"))}
    )
    shifts, notes = with_gaps_filled(bins, shifts, statistic)
    fits, mass_fits = ({at: getattr(s, k) for at, s in solved.items()} for k in ("fit", "mass_fit"))
    notes += poor_fits(bins, mass_fits, "the mass fit") + poor_fits(bins, fits, "SystemN")
    reasons = {at: "; ".join(each.fit.problems) for at, each in solved.items()} | heavy.reasons
    points = tuple(samples.settings.operating_points)
    both = Measurement(
        *("light rate", (*points, *FLAVORS), bins, values),
        *({"statistic": statistic, "system8": of_system8}, shifts, reasons),
        (*heavy.notes, *_template_notes(bins, templates), *notes),
    )
    light = both.selected(range(len(points)))
    fractions = both.selected(
        range(len(points), len(both.labels)), name="share of the inclusive jets"
    )
    simulated = simulated_rates(samples, bins, LIGHT)
    factor = light.times(simulated, "light scale factor", -1)
    if not factor.is_empty:
        closure = _closure(data.sum(2, 4), fractions, [*heavy.of_points(), (factor, simulated)])
        light = dataclasses.replace(
            light, shifts={**light.shifts, "closure": closure * light.values}
        )
    return MistagRates(
        *(light.times(simulated, factor.name, -1), light, simulated, fractions),
        *(fits, mass_fits, templates),
    )


class _Heavy:
    """The b and c efficiencies of the inclusive sample, for the points and the mass fit's tag."""

    def __init__(self, samples: Samples, bins: Bins, measured: Efficiencies | None) -> None:
        self._charm = samples.settings.variations.charm
        self._simulated = [simulated_rates(samples, bins, f, with_mass_fit=True) for f in (B, C)]
        scale_factor, self.notes = measured.with_mass_fit if measured else None, []
        if scale_factor is None:
            scale_factor, self.notes = _assumed_scale_factor(samples, bins), [_NO_SYSTEM8]
        self._scale_factor = dataclasses.replace(scale_factor, bins=bins)
        self.reasons = {
            at: f"the b or c efficiency is unknown: {reason}"
            for part in (*self._simulated, scale_factor)
            for at, reason in part.reasons.items()
        }

    def of_points(self) -> list[_Calibrated]:
        """The scale factor and the simulated rate, for b and for c jets."""
        points = range(len(self._scale_factor.labels) - 1)
        factor = self._scale_factor.selected(points)
        return [(factor, each.selected(points)) for each in self._simulated]

    def at(self, at: Bin) -> list[HeavyEfficiencies]:
        """As measured, and then moved by each systematic uncertainty."""
        factor, simulated = (
            self._scale_factor,
            np.array([each.values[at] for each in self._simulated]),
        )
        slopes, outer = np.vstack([*map(np.diag, simulated)]), np.outer(*[factor.values[at]] * 2)
        covariance = slopes @ sum(each[at] for each in factor.covariances.values()) @ slopes.T
        covariance += block_diag(
            *(outer * s.covariances["simulation"][at] for s in self._simulated)
        )
        shifts = [0.0, *(shift[at] for shift in factor.shifts.values())]
        moved = [(factor.values[at] + shift) * simulated for shift in shifts]
        # A change of the c jets' tag for the mass fit as well would cancel.
        moved.append(moved[0].copy())
        moved[-1][C, :-1] *= 1.0 + self._charm
        return [HeavyEfficiencies(b, c, covariance) for b, c in moved]


def _assumed_scale_factor(samples: Samples, bins: Bins) -> Measurement:
    """1, with separate errors for the points and for the mass fit's tag: a common one cancels."""
    labels, size = (
        tag_matrix(samples.settings, True)[0],
        samples.settings.variations.simulated_efficiency,
    )
    ones = np.ones((*bins.jets.shape, len(labels)))
    of_tag = ones * np.eye(len(labels))[-1]
    covariances = {"statistic": np.zeros((*ones.shape, len(labels)))}
    shifts = {"points": size * (ones - of_tag), "tag": size * of_tag}
    return Measurement("assumed scale factor", labels, bins, ones, covariances, shifts)


class _Solved(NamedTuple):
    """The values are the light rates, and then the three fractions."""

    mass_fit: TemplateResult
    fit: SystemNResult
    values: np.ndarray
    covariances: tuple[
        np.ndarray, np.ndarray
    ]  # from the counts and templates; from the efficiencies
    varied: dict[str, list[np.ndarray]]


def _solve_bin(counts: Cells, templates: Templates, heavy: _Heavy, at: Bin) -> _Solved:
    # With no muons there is no away sample, and one sample is enough.
    counts = counts.at(slice(None) if counts.values[1].any() else slice(1))
    masses, (measured, *moved) = counts.sum(1).at(..., slice(1, None)), heavy.at(at)
    total = counts.values.sum()

    def solve(
        mass_fit: TemplateResult, given: HeavyEfficiencies
    ) -> tuple[SystemNResult, np.ndarray]:
        fit = systemn(counts, given, mass_fit)
        if not fit.valid:
            return fit, np.full(len(fit.eff_light) + 3, np.nan)
        shares = mass_fit.yields.sum(axis=0)[:LIGHT] / (given.b[-1], given.c[-1]) / total  # Eq. 21
        return fit, np.array([*fit.eff_light, *shares, 1.0 - shares.sum()])

    mass_fit = fit_templates(masses, templates.nominal)
    fit, values = solve(mass_fit, measured)
    varied = {
        source: [solve(fit_templates(masses, each), measured)[1] for each in variations]
        for source, variations in templates.varied.items()
    }
    varied["system8_systematic"] = [solve(mass_fit, each)[1] for each in moved]

    assert measured.covariance is not None
    tags = [len(measured.b) - 1, -1]
    to_three = np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, -1.0]])
    with np.errstate(divide="ignore", invalid="ignore"):
        per_tag = to_three / (measured.b[-1], measured.c[-1])
        by_yield = np.tile(np.column_stack([per_tag, np.zeros(3)]), len(masses.values)) / total
        by_tag = per_tag * values[-3:-1]
        of_yields = by_yield @ mass_fit.covariance @ by_yield.T
        of_tags = by_tag @ measured.covariance[np.ix_(tags, tags)] @ by_tag.T
    covariances = (
        block_diag(fit.covariance - fit.efficiency_covariance, of_yields),
        block_diag(fit.efficiency_covariance, of_tags),
    )
    return _Solved(mass_fit, fit, values, covariances, varied)


def _closure(counts: Cells, fractions: Measurement, by_flavor: list[_Calibrated]) -> np.ndarray:
    """The rms over the bins of how far the smooth forms miss the number of tagged jets."""
    bins, tagged = fractions.bins, rates(counts, nested_tags(counts.values.shape[-1] - 1))[0]
    shares = fractions.smooth(bins.pt, bins.abseta)
    chances = [factor.smooth(bins.pt, bins.abseta) * rate.values for factor, rate in by_flavor]
    predicted = np.einsum("epf,fepl->epl", shares, chances)
    used = np.isfinite(by_flavor[LIGHT][0].values).all(axis=-1)
    return np.sqrt(np.square(tagged[used] / predicted[used] - 1.0).mean(axis=0))


def _template_notes(bins: Bins, templates: Mapping[Bin, Templates]) -> list[str]:
    places = defaultdict(list)
    for at, each in templates.items():
        for note in each.notes:
            places[note].append(bins.name(at))
    return [
        note
        if len(names) == len(templates)
        else f"{note}, for lack of jets, in: {'; '.join(names)}"
        for note, names in places.items()
    ]
