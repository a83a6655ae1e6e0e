"""The processes that have a name."""

from typing import Any, NamedTuple


class Process(NamedTuple):
    """Pythia's settings for a process, and how it is usually run."""

    settings: tuple[str, ...]
    energy: float  # GeV in the centre of mass
    n_jets: int | None  # for the LCFIPlus chain
    detector: str = "ild"
    # Parts that together make the process: each one's settings, and its share of the events.
    # Unequal sampling is undone by the events' weights.
    parts: tuple[tuple[tuple[str, ...], float], ...] = (((), 1.0),)
    muon_boost: float = 1.0  # how much oftener heavy hadrons, pions and kaons give muons


_QUARKS = {"b": "5", "c": "4", "uds": "1 2 3", "q": "1 2 3 4 5"}
_HIGGS_DECAYS = {"bb": 5, "cc": 4, "ss": 3, "gg": 21, "tautau": 15}


def _z_to(flavor: str) -> tuple[str, ...]:
    return "23:onMode = off", f"23:onIfAny = {_QUARKS[flavor]}"


def _z_pole(flavor: str) -> Process:
    return Process(("WeakSingleBoson:ffbar2gmZ = on", "PDF:lepton = off", *_z_to(flavor)), 91.2, 2)


def _higgs(daughter: int) -> Process:
    """With a Z that decays to neutrinos, so that both jets are the Higgs boson's."""
    decays = ("25:onMode = off", f"25:onIfMatch = {daughter} {daughter}")
    invisible = ("23:onMode = off", "23:onIfAny = 12 14 16")
    return Process(("HiggsSM:ffbar2HZ = on", *decays, *invisible), 240.0, 2)


def _six_jets(flavor: str, energy: int) -> Process:
    # Pythia has no ZZZ. A narrow, heavy scalar made with one Z and decaying to two gives three.
    scalar = (f"25:m0 = {0.6 * energy}", "25:mWidth = 2", "25:doForceWidth = on")
    decays = ("25:onMode = off", "25:onIfMatch = 23 23", *_z_to(flavor))
    return Process(("HiggsSM:ffbar2HZ = on", "PDF:lepton = off", *scalar, *decays), energy, 6)


_BEAMS = {"ppbar": (-2212, 1960.0, "d0"), "pp": (2212, 13000.0, "lhc")}
_LIGHT_QCD = tuple(
    f"HardQCD:{name} = on"
    for name in ("gg2gg", "gg2qqbar", "qg2qg", "qq2qq", "qqbar2gg", "qqbar2qqbarNew")
)
_ENRICHED = (
    (_LIGHT_QCD, 0.45),
    (("HardQCD:hardccbar = on",), 0.15),
    (("HardQCD:hardbbbar = on",), 0.4),
)
# Events are spread over pT, and weighted back to the falling spectrum.
_DIJETS = (
    "PhaseSpace:pTHatMin = 20",
    "PhaseSpace:bias2Selection = on",
    "PhaseSpace:bias2SelectionRef = 20",
)


def _hadronic(beams: str, *settings: str, **options: Any) -> Process:
    other, energy, detector = _BEAMS[beams]
    return Process(
        ("Beams:idA = 2212", f"Beams:idB = {other}", *settings), energy, None, detector, **options
    )


PROCESSES = {
    "zbb": _z_pole("b"),
    "zcc": _z_pole("c"),
    "zuds": _z_pole("uds"),
    "zqq": _z_pole("q"),
    "zh": Process(
        ("HiggsSM:ffbar2HZ = on", "25:onMode = off", "25:onIfAny = 4 5 21", *_z_to("q")), 240.0, 4
    ),
    **{f"h{name}": _higgs(code) for name, code in _HIGGS_DECAYS.items()},
    "ttbar": Process(
        ("Top:ffbar2ttbar(s:gmZ) = on", "24:onMode = off", "24:onIfAny = 1 2 3 4 5"), 500.0, 6
    ),
    **{
        f"6{flavor}{energy}": _six_jets(flavor, energy)
        for energy in (500, 1000)
        for flavor in ("b", "c", "uds")
    },
    **{f"{b}-dijet": _hadronic(b, *_DIJETS, "HardQCD:all = on") for b in _BEAMS},
    **{f"{b}-heavy": _hadronic(b, *_DIJETS, parts=_ENRICHED) for b in _BEAMS},
    **{f"{b}-muon": _hadronic(b, *_DIJETS, parts=_ENRICHED, muon_boost=5.0) for b in _BEAMS},
    "pp-ttbar": _hadronic("pp", "Top:gg2ttbar = on", "Top:qqbar2ttbar = on"),
    "custom": Process((), 91.2, None),
}
