"""The D0 paper's twelve operating points."""

from flavtag.tagging.roc import Roc

CENTRAL_ETA = 1.1
# From its Table 2, for central jets in data: the light-jet rate, then the b and c efficiency, in %.
D0_TABLE_2 = {
    "L6": (15.5, 74.8, 39.2),
    "L5": (13.3, 73.2, 36.8),
    "L4": (10.5, 70.2, 33.0),
    "L3": (9.2, 68.9, 31.2),
    "L2": (8.0, 67.5, 29.6),
    "Loose": (5.63, 63.8, 25.4),
    "oldLoose": (4.2, 61.1, 22.8),
    "Medium": (2.6, 56.7, 19.0),
    "Tight": (1.4, 51.6, 15.4),
    "VeryTight": (0.9, 47.4, 12.9),
    "UltraTight": (0.6, 43.4, 10.9),
    "MegaTight": (0.4, 40.4, 9.5),
}
# The paper's cuts on its own network.
D0_CUTS = dict(
    zip(
        D0_TABLE_2,
        (0.02, 0.025, 0.035, 0.042, 0.05, 0.075, 0.1, 0.15, 0.225, 0.3, 0.4, 0.5),
        strict=True,
    )
)


def d0_cuts(b_against_light: Roc) -> dict[str, float]:
    """The cuts that give the paper's light-jet rates. Its own cuts suit only its own network."""
    return {name: b_against_light.cut_for(mistag=row[0] / 100) for name, row in D0_TABLE_2.items()}
