"""Pulls, coverage and failures of System8, the template fit and SystemN in seeded toys.

python benchmarks/calibration_toys.py [--toys 1000] [--only SystemN]
"""

import argparse
from functools import partial

import numpy as np

from flavtag.calibration import fit_templates, system8, systemn
from flavtag.calibration.toys import System8Toy, SystemNToy
from flavtag.tagging.operating_points import D0_TABLE_2

NAMES = list(D0_TABLE_2)
LOOSE, TIGHT, ALL_POINTS = NAMES.index("Loose"), NAMES.index("Tight"), list(range(len(NAMES)))
SIZES = (2e3, 1e4, 1e5, 1e6)


def efficiencies(points):
    light, b, c = np.array(list(D0_TABLE_2.values()))[points].T / 100
    return {"eff_b": tuple(b), "eff_c": tuple(c), "eff_light": tuple(light)}


def system8_pull(points, jets, rng, **options):
    """Of the b efficiency at Tight."""
    toy, k = System8Toy(jets=jets, **efficiencies(points), **options), points.index(TIGHT)
    fit = system8(*toy.draw(rng))
    return fit, np.atleast_1d((fit.eff_b - np.array(toy.eff_b)) / fit.eff_b_error)[k]


def template_pull(flavor, jets, rng, finite=False, **options):
    """Of one flavour's yield. Finite templates each have as many jets as the fit."""
    share = SystemNToy(jets=1).expected()[..., 1:].sum()
    toy = SystemNToy(jets=jets / share, template_jets=jets if finite else None, **options)
    expected = toy.expected()[..., 1:].sum(axis=(1, 2))
    data = toy._draw(expected.sum(axis=0), rng)
    templates = toy._draw(jets * toy.shapes(), rng) if finite else toy.shapes()
    fit = fit_templates(data, templates)
    return fit, ((fit.yields - expected.sum(axis=1)) / fit.errors)[flavor]


def systemn_pull(point, jets, rng, finite=False, **options):
    """Of a light rate. Finite templates each have as many jets as the mass fit."""
    options |= {"jets": jets, "template_point": LOOSE, **efficiencies(ALL_POINTS)}
    tagged = SystemNToy(**options).expected()[..., 1:].sum()
    toy = SystemNToy(template_jets=tagged if finite else None, **options)
    counts, templates, heavy = toy.draw(rng)
    composition = fit_templates(counts.sum(1).at(..., slice(1, None)), templates)
    fit = systemn(counts, heavy, composition)
    return fit, ((fit.eff_light - toy.eff_light) / fit.eff_light_error)[point]


def study(pull_of, jets, n_toys, seed=0, **options):
    """The pulls of the valid fits, and the share that is flagged."""
    rng = np.random.default_rng(seed)
    fits, pulls = zip(*(pull_of(jets, rng, **options) for _ in range(n_toys)), strict=True)
    valid = np.array([fit.valid for fit in fits])
    return np.array(pulls)[valid], 1 - valid.mean()


WEIGHTS = {"plain": {}, "weights": {"weight_spread": 0.8}}
TEMPLATES = WEIGHTS | {"finite templates": {"finite": True}}
TEMPLATES["both"] = {"weight_spread": 0.8, "finite": True}
STUDIES = {
    "System8, one point": (partial(system8_pull, [TIGHT]), WEIGHTS),
    "System8, twelve points": (partial(system8_pull, ALL_POINTS), WEIGHTS),
    "Template fit, b": (partial(template_pull, 0), TEMPLATES),
    "SystemN, Tight": (partial(systemn_pull, TIGHT), TEMPLATES),
}


def meets_bars(pulls, flagged, jets):
    return (
        abs(pulls.mean()) < 0.15
        and 0.9 <= pulls.std() <= 1.1
        and 0.635 <= np.mean(abs(pulls) < 1) <= 0.73
        and flagged <= (0.01 if jets < 1e4 else 0.005) + 1e-9
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--toys", type=int, default=1000)
    parser.add_argument("--only", default="", help="the studies whose name starts with this")
    parser.add_argument("--sizes", type=float, nargs="+", default=SIZES)
    given = parser.parse_args()
    print("| Fit | Toy | Jets | Mean pull | Width | Coverage | Flagged | Meets the bars |")
    for name, (pull_of, kinds) in STUDIES.items():
        for kind, options in kinds.items() if name.startswith(given.only) else ():
            for jets in given.sizes:
                pulls, flagged = study(pull_of, jets, given.toys, **options)
                print(
                    f"| {name} | {kind} | {jets:,.0f} | {pulls.mean():+.2f} | {pulls.std():.2f} |",
                    f"{np.mean(abs(pulls) < 1):.1%} | {flagged:.1%} |",
                    f"{'yes' if meets_bars(pulls, flagged, jets) else 'no'} |",
                    flush=True,
                )
