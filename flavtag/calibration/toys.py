"""Seeded pseudo-experiments with a known answer, to try the fits on.

The default efficiencies are the Loose and Tight points of the D0 paper's Table 2.
"""

import dataclasses

import numpy as np

from flavtag.calibration.cells import Cells, disjoint
from flavtag.calibration.factors import CorrelationFactors
from flavtag.calibration.system_eight import System8Result, system8
from flavtag.calibration.system_n import HeavyEfficiencies, SystemNResult, systemn
from flavtag.calibration.template_fit import TemplateResult, fit_templates
from flavtag.errors import FlavtagError

MASS_EDGES = np.linspace(0.0, 5.0, 11)  # GeV


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Toy:
    jets: float = 100_000
    eff_b: tuple[float, ...] = (0.638, 0.516)
    eff_c: tuple[float, ...] = (0.254, 0.154)
    eff_light: tuple[float, ...] = (0.0563, 0.014)
    weight_spread: float = 0.0  # the sigma of the logarithm of the jets' weights

    def _draw(self, expected: np.ndarray, rng: np.random.Generator) -> Cells:
        if (expected < 0).any():
            raise FlavtagError("no sample has these efficiencies and correlations: ease them")
        counts = rng.poisson(expected)
        if not self.weight_spread:
            return Cells(counts.astype(float), counts.astype(float))
        weights = rng.lognormal(-0.5 * self.weight_spread**2, self.weight_spread, counts.sum())
        ends = np.append(0, counts.cumsum())
        sums = (np.diff(np.append(0.0, each.cumsum())[ends]) for each in (weights, weights**2))
        return Cells(*(each.reshape(counts.shape) for each in sums))


@dataclasses.dataclass(frozen=True, kw_only=True)
class System8Toy(_Toy):
    """Muonic jets. Triples are for b, c and light jets; the four factors are those of Eq. 10.

    >>> System8Toy(jets=1e6).fit(seed=1).eff_b.round(1).tolist()
    [0.6, 0.5]
    """

    fraction_b: float = 0.35
    charm_share: float = 0.5  # of the other jets
    eff_ptrel: tuple[float, float, float] = (0.75, 0.40, 0.40)
    eff_away: tuple[float, float, float] = (0.25, 0.05, 0.05)
    kappa_b: float = 0.98
    beta: float = 1.02
    kappa_cl: float = 0.92
    alpha: float = 1.10
    simulated_jets: float = 200_000  # of b, and of the others, to measure the factors with

    def expected(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean cells of the b jets, and of the others."""
        factors = CorrelationFactors.eq10(
            np.full(len(self.eff_b), self.kappa_b), self.beta, self.kappa_cl, self.alpha
        ).values[[0, 1, 1]]
        tags = zip(
            (self.eff_b, self.eff_c, self.eff_light), self.eff_ptrel, self.eff_away, strict=True
        )
        b, c, light = (
            disjoint(correlated * np.einsum("j,m,n->jmn", [1, *k], [1, m], [1, n]))
            for correlated, (k, m, n) in zip(factors, tags, strict=True)
        )
        others = self.charm_share * c + (1 - self.charm_share) * light
        return self.jets * self.fraction_b * b, self.jets * (1 - self.fraction_b) * others

    def draw(self, seed: int | np.random.Generator = 0) -> tuple[Cells, CorrelationFactors]:
        """The data's cells, and the factors as a simulation of finite size gives them."""
        rng, (b, others) = np.random.default_rng(seed), self.expected()
        data = self._draw(b + others, rng)
        simulated = (self.simulated_jets * cells.clip(min=0) / cells.sum() for cells in (b, others))
        return data, CorrelationFactors.from_simulation(*map(rng.poisson, simulated))

    def fit(self, seed: int | np.random.Generator = 0) -> System8Result:
        """Draw one toy, and fit it."""
        return system8(*self.draw(seed))


@dataclasses.dataclass(frozen=True, kw_only=True)
class SystemNToy(_Toy):
    """Inclusive jets, of which some have a muon in the away jet. Triples are for b, c and light."""

    fractions: tuple[float, float] = (0.03, 0.07)  # of b and of c jets
    away_fractions: tuple[float, float] = (0.12, 0.15)
    away_share: float = 0.05
    template_point: int = 0  # the operating point that, with a vertex, leads to the mass fit
    vertex_chance: tuple[float, float, float] = (0.75, 0.55, 0.15)  # of a jet that passes it
    mean_mass: tuple[float, float, float] = (2.2, 1.2, 0.6)  # GeV
    template_jets: float | None = None  # in each template; None makes them exact
    template_mass_scale: float = 1.0  # the masses of the b and c templates, over the true ones
    efficiency_error: float = 0.02  # relative, and common to all b and c efficiencies

    def shapes(self, scale: float = 1.0) -> np.ndarray:
        """Each flavour's share in each bin of `MASS_EDGES`."""
        centres = 0.5 * (MASS_EDGES[1:] + MASS_EDGES[:-1])
        means = np.multiply(self.mean_mass, (scale, scale, 1.0))[:, np.newaxis]
        order = np.array([[5.0], [7.0], [2.0]])
        density = centres ** (order - 1) * np.exp(-order * centres / means)
        return density / density.sum(axis=1, keepdims=True)

    def expected(self) -> np.ndarray:
        """The mean counts by flavour, sample, number of points passed, and mass."""
        shares = [
            [share * f for f in (*fractions, 1 - sum(fractions))]
            for share, fractions in (
                (1 - self.away_share, self.fractions),
                (self.away_share, self.away_fractions),
            )
        ]
        between = -np.diff([self.eff_b, self.eff_c, self.eff_light], prepend=1.0, append=0.0)
        chance = np.outer(self.vertex_chance, np.arange(between.shape[1]) > self.template_point)
        masses = np.dstack([1 - chance, chance[..., np.newaxis] * self.shapes()[:, np.newaxis]])
        return self.jets * np.einsum("sf,fj,fjm->fsjm", shares, between, masses)

    def draw(self, seed: int | np.random.Generator = 0) -> tuple[Cells, Cells, HeavyEfficiencies]:
        """The data's counts, the templates, and the efficiencies as they were measured."""
        rng, shapes = np.random.default_rng(seed), self.shapes(self.template_mass_scale)
        counts = self._draw(self.expected().sum(axis=0), rng)
        templates = Cells(shapes, np.zeros_like(shapes))
        if self.template_jets:
            templates = self._draw(self.template_jets * shapes, rng)
        true = np.array([self.eff_b, self.eff_c])
        true = np.column_stack([true, true[:, self.template_point] * self.vertex_chance[:2]])
        shift = self.efficiency_error * true
        b, c = true + rng.standard_normal() * shift
        return counts, templates, HeavyEfficiencies(b, c, np.outer(shift, shift))

    def fit(self, seed: int | np.random.Generator = 0) -> tuple[TemplateResult, SystemNResult]:
        """Draw one toy, and give its mass fit and its SystemN fit."""
        counts, templates, efficiencies = self.draw(seed)
        composition = fit_templates(counts.sum(1).at(..., slice(1, None)), templates)
        return composition, systemn(counts, efficiencies, composition)
