"""A short run of benchmarks/calibration_toys.py. Its limits are three errors of 250 toys."""

import numpy as np
import pytest
from calibration_toys import ALL_POINTS, STUDIES, efficiencies, study

from flavtag.calibration import CorrelationFactors, system8
from flavtag.calibration.toys import System8Toy


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.parametrize("kind", [0, -1], ids=["plain", "hardest"])
def test_pulls(name, kind):
    pull_of, kinds = STUDIES[name]
    pulls, flagged = study(pull_of, 3e4, 250, **list(kinds.values())[kind])
    assert flagged <= 0.005
    assert abs(pulls.mean()) < 0.19
    assert pulls.std() == pytest.approx(1, abs=0.135)


def test_the_joint_system8_has_its_degrees_of_freedom():
    toy = System8Toy(jets=1e5, **efficiencies(ALL_POINTS))
    assert np.mean([toy.fit(seed).deviance for seed in range(300)]) == pytest.approx(22, abs=1.2)


def test_the_joint_system8_gains_at_the_tightest_point():
    def error(points):
        b, others = System8Toy(jets=1e5, **efficiencies(points)).expected()
        factors = CorrelationFactors.from_simulation(*(2e5 * c / c.sum() for c in (b, others)))
        return np.atleast_1d(system8(b + others, factors).eff_b_error)[-1]

    assert error(ALL_POINTS) <= 0.85 * error(ALL_POINTS[-1:])
