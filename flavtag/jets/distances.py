"""The Durham, kt and Valencia distances.

Each is the lesser of two clusters' weights times the squared gap between their directions, and each
has a distance to the beam.
"""

import math
from typing import NamedTuple

from flavtag._jit import Row, inline
from flavtag._maths import AT_REST, Vector, momentum, plus, rapidity, unit

ALGORITHMS = ("durham", "kt", "valencia")
KT, VALENCIA = ALGORITHMS.index("kt"), ALGORITHMS.index("valencia")
_MAX_RAPIDITY = 100.0  # stands in for that of a massless particle along the beam


class Metric(NamedTuple):
    """An algorithm and its parameters, as kernels read them."""

    algorithm: int
    has_beam: bool
    beam_alpha: float
    radius: float
    beta: float
    gamma: float


@inline
def _power(base: float, exponent: float) -> float:
    return base if exponent == 1.0 else base**exponent


@inline
def energy_scale(metric: Metric, energy: float) -> float:
    """An energy in the unit of the distances."""
    return _power(energy**2, metric.beta)


@inline
def describe(metric: Metric, p4: Row) -> tuple[Vector, float, float]:
    """A cluster's direction, its weight, and its distance to the beam.

    The direction is a unit vector, or for kt the rapidity and the azimuth.
    """
    if metric.algorithm == KT:
        pt2, along = p4.px**2 + p4.py**2, rapidity(plus(AT_REST, p4))
        if not abs(along) < _MAX_RAPIDITY:
            along = math.copysign(_MAX_RAPIDITY, p4.pz)
        return (along, math.atan2(p4.py, p4.px), 0.0), pt2 / metric.radius**2, pt2
    x, y, z = direction = unit(momentum(p4))
    if metric.algorithm == VALENCIA:
        scale = energy_scale(metric, p4.energy)
        return direction, scale / metric.radius**2, scale * _power(x * x + y * y, metric.gamma)
    scale = p4.energy**2
    return direction, scale, 2.0 * scale * max(1.0 - abs(z), 0.0) * metric.beam_alpha**2


@inline
def gap_on_sphere(a: Vector, b: Vector) -> float:
    """2 (1 - cos), exact also at tiny angles."""
    return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2
