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
# The same for 1.1 < |eta| < 1.5, and for 1.5 < |eta| < 2.5.
D0_TABLE_2_FORWARD = {
    "L6": ((13.9, 75.3, 38.2), (13.7, 64.8, 31.9)),
    "L5": ((11.9, 73.7, 36.0), (11.6, 62.7, 29.6)),
    "L4": ((9.4, 70.7, 32.2), (9.1, 59.1, 25.8)),
    "L3": ((8.2, 69.3, 30.4), (8.0, 57.5, 24.3)),
    "L2": ((7.2, 68.0, 28.9), (7.0, 56.1, 23.0)),
    "Loose": ((5.0, 64.3, 24.9), (4.9, 51.9, 19.4)),
    "oldLoose": ((3.8, 61.7, 22.3), (3.7, 49.0, 17.2)),
    "Medium": ((2.3, 57.4, 18.7), (2.4, 44.5, 14.1)),
    "Tight": ((1.3, 52.4, 15.3), (1.3, 39.5, 11.1)),
    "VeryTight": ((0.8, 48.3, 12.9), (0.8, 35.4, 9.1)),
    "UltraTight": ((0.4, 44.8, 11.0), (0.5, 31.9, 7.4)),
    "MegaTight": ((0.2, 41.8, 9.6), (0.4, 29.2, 6.3)),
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
