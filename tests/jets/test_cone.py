import itertools

import awkward as ak
import numpy as np
import pytest

from flavtag.errors import DataQualityWarning
from flavtag.jets import ConeSettings, midpoint_cone


def massless(pt, rapidity, phi):
    return np.array(
        [pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(rapidity), pt * np.cosh(rapidity)]
    )


def cluster(particles, settings):
    array = ak.Array([[dict(zip(("px", "py", "pz", "energy"), p, strict=True)) for p in particles]])
    return [set(indices) for indices in midpoint_cone(array, settings).constituents[0].tolist()]


def plain_midpoint_cone(particles, settings):
    """The algorithm as it is usually written down, on sets."""

    def total(members):
        return particles[sorted(members)].sum(axis=0)

    def pt(members):
        return np.hypot(*total(members)[:2])

    def distance(a, b):
        rapidities = [0.5 * np.log((p[3] + p[2]) / (p[3] - p[2])) for p in (a.T, b.T)]
        turn = np.angle((a.T[0] + 1j * a.T[1]) / (b.T[0] + 1j * b.T[1]))
        return np.hypot(rapidities[0] - rapidities[1], turn)

    def stable_cone(axis):
        members = None
        while True:
            inside = frozenset(np.flatnonzero(distance(particles, axis) < settings.radius).tolist())
            if inside == members or not inside:
                return inside
            members, axis = inside, total(inside)

    def hard_enough(cones):
        return {cone for cone in cones if cone and pt(cone) >= settings.min_cone_pt}

    cones = hard_enough(
        stable_cone(p) for p in particles if np.hypot(*p[:2]) > settings.min_seed_pt
    )
    cones |= hard_enough(
        stable_cone(total(a) + total(b))
        for a, b in itertools.combinations(cones, 2)
        if settings.radius < distance(total(a), total(b)) < 2 * settings.radius
    )
    waiting, jets = list(cones), []
    while waiting:
        hard, *waiting = sorted(waiting, key=pt, reverse=True)
        soft = next((cone for cone in waiting if cone & hard), None)
        if soft is None:
            jets.append(hard)
            continue
        waiting.remove(soft)
        if pt(hard & soft) > settings.merge_fraction * pt(soft):
            waiting.append(hard | soft)
        else:
            to_soft = {
                k
                for k in hard & soft
                if distance(particles[k], total(soft)) < distance(particles[k], total(hard))
            }
            waiting += [cone for cone in (hard - to_soft, (soft - hard) | to_soft) if cone]
    return [set(jet) for jet in sorted(jets, key=pt, reverse=True) if pt(jet) >= settings.min_pt]


@pytest.mark.parametrize(
    "settings",
    [
        ConeSettings(),
        ConeSettings(radius=0.7, min_seed_pt=0, min_cone_pt=0, merge_fraction=0.75, min_pt=2),
    ],
)
def test_it_equals_the_plain_algorithm(dijets, settings):
    n_jets = 0
    for event in dijets[:25]:
        columns = [
            ak.concatenate([getattr(event.tracks, k), getattr(event.neutrals, k)])
            for k in ("px", "py", "pz", "energy")
        ]
        particles = np.stack([column.to_numpy() for column in columns], axis=1).astype(float)
        particles[:, 3] = np.maximum(particles[:, 3], np.linalg.norm(particles[:, :3], axis=1))
        expected = plain_midpoint_cone(particles, settings)
        assert cluster(particles, settings) == expected
        n_jets += len(expected)
    assert n_jets > 50


@pytest.mark.parametrize("second_pt", [100.0, 70.0, 30.0])
@pytest.mark.parametrize("gap", [0.55, 0.7, 0.85, 0.98])
def test_a_soft_particle_between_two_hard_ones_changes_nothing(second_pt, gap):
    settings = ConeSettings(min_seed_pt=0, min_cone_pt=0)
    hard = [massless(100.0, 0.3, 3.0), massless(second_pt, 0.3, 3.0 + gap)]
    alone = cluster(hard, settings)
    assert len(alone) == (1 if gap * 100 / (100 + second_pt) < 0.5 else 2)
    for place in (0.3, 0.5, 0.7):
        with_soft = cluster([*hard, massless(1e-6, 0.3, 3.0 + place * gap)], settings)
        assert [jet - {2} for jet in with_soft] == alone


def test_empty_events_and_particles_along_the_beam():
    particles = [np.array([0, 0, 50.0, 50.0]), np.full(4, np.nan), massless(20.0, 0, 0)]
    with pytest.warns(DataQualityWarning, match="1 BAD_NEUTRALS"):
        assert cluster(particles, None) == [{2}]
    assert midpoint_cone(ak.Array([[], []])).tolist() == [[], []]
