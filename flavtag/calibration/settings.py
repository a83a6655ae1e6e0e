"""What a calibration is told: columns, cuts, bins and operating points."""

import dataclasses
import itertools
import math
import numbers
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from flavtag._settings import Settings
from flavtag.errors import FlavtagError

METHODS = ("system8", "systemn", "negative_tags")
MAX_POINTS, MAX_BINS, MAX_MASS_BINS = 30, 400, 50
_COMPARISONS = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"==": operator.eq, "!=": operator.ne},
}
_CUT = re.compile(
    r"\s*([\w.]+)\s*(?:([<>]=?|[=!]=)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?))?\s*", re.I
)


class Cut(NamedTuple):
    column: str
    compare: Callable[[Any, float], Any]
    value: float


def parse_cut(text: Any) -> Cut:
    """A column compared with a number. A name alone passes where the column is above 0."""
    match = _CUT.fullmatch(text) if isinstance(text, str) else None
    if not match:
        raise FlavtagError(
            f'{text!r} is no cut: write a list, each like "muon_pt > 4" or "passes_trigger"'
        )
    return Cut(match[1], _COMPARISONS[match[2] or ">"], float(match[3] or 0))


@dataclasses.dataclass(frozen=True, kw_only=True)
class ColumnNames(Settings):
    """The table's names for what the methods read. An empty name leaves a column out."""

    pt: str = "pt"
    eta: str = "eta"
    score: str = "prob_b"
    weight: str = "weight"
    flavor: str = "true_flavor"
    taggable: str = "taggable"
    ptrel: str = "muon_ptrel"
    vertex_mass: str = "vertex_mass"  # 0 or NaN with no vertex
    negative_score: str = "negative_prob_b"
    negative_vertex_mass: str = "negative_vertex_mass"


@dataclasses.dataclass(frozen=True, kw_only=True)
class SampleCuts(Settings):
    """The cuts that a jet must all pass to be in each sample. The defaults are the D0 paper's."""

    muonic: tuple[str, ...] = ("muon_pt > 4", "away_pt > 15")
    away_tag: tuple[str, ...] = ("away_jlip < 0.005",)  # System8's third tag
    inclusive: tuple[str, ...] = ()
    away: tuple[str, ...] = ("away_muon_pt > 4",)  # SystemN's second sample, within the inclusive
    heavy: tuple[str, ...] = ("away_muon_pt > 8", "away_vertex_mass > 1.8")  # corrects templates

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            given = getattr(self, field.name)
            cuts = tuple(given) if isinstance(given, list | tuple) else (given,)
            for cut in cuts:
                parse_cut(cut)
            object.__setattr__(self, field.name, cuts)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Variations(Settings):
    """The relative changes that give systematic uncertainties."""

    ptrel_cut: float = 0.3
    flavor_mix: float = 0.3  # of one flavour's share in a simulated sample
    charm: float = 0.05  # of the c scale factor, which is taken from b jets
    template_tilt: float = 0.1  # at either end of a template that no data can check
    long_lived: float = 0.3  # of the excess of positive over negative tags in light jets
    simulated_efficiency: float = 0.1  # of b and c efficiencies, where System8 gives none

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in self.to_dict().items():
            if not 0 < value < 1:
                raise FlavtagError(f"variation {name} must be between 0 and 1, not {value}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class CalibrationSettings(Settings):
    """A jet passes an operating point if its score is at least the cut.

    >>> CalibrationSettings(operating_points={"T": 0.7, "L": 0.05}).operating_points
    {'L': 0.05, 'T': 0.7}
    """

    tagger: str = "tagger"  # starts the names of the exported corrections
    operating_points: dict[str, float] = dataclasses.field(default_factory=dict)
    pt_edges: tuple[float, ...] = (20.0, 35.0, 60.0, 200.0)  # GeV
    eta_edges: tuple[float, ...] = (0.0, 1.1, 1.5, 2.5)  # of |eta|
    mass_edges: tuple[float, ...] = (
        0.4,
        0.6,
        0.8,
        1.0,
        1.3,
        1.6,
        2.0,
        2.5,
        3.2,
    )  # open at both ends
    ptrel_cut: float = 0.5  # GeV
    template_point: str = ""  # the mass fit's tag; by default "Loose", or else the loosest
    methods: tuple[str, ...] = ()  # these must run; by default all do that have their columns
    factors: str = "full"  # or "eq10"
    columns: ColumnNames = dataclasses.field(default_factory=ColumnNames)
    cuts: SampleCuts = dataclasses.field(default_factory=SampleCuts)
    variations: Variations = dataclasses.field(default_factory=Variations)

    def __post_init__(self) -> None:
        for name in ("pt_edges", "eta_edges", "mass_edges"):
            object.__setattr__(self, name, as_edges(getattr(self, name), name))
        object.__setattr__(self, "operating_points", as_points(self.operating_points))
        for name, kind in (
            ("columns", ColumnNames),
            ("cuts", SampleCuts),
            ("variations", Variations),
        ):
            given = getattr(self, name)
            if isinstance(given, Mapping):
                given = kind().updated(given, f"{name}.")
            if not isinstance(given, kind):
                raise FlavtagError(f"setting {name} must be a table of settings, not {given!r}")
            object.__setattr__(self, name, given)
        if not isinstance(self.tagger, str) or not re.fullmatch(r"[\w.+-]+", self.tagger):
            raise FlavtagError(f"tagger must be a name with no spaces, not {self.tagger!r}")
        if not _is_number(self.ptrel_cut) or not self.ptrel_cut > 0:
            raise FlavtagError(f"ptrel_cut must be a number above 0, not {self.ptrel_cut!r}")
        if not isinstance(self.methods, list | tuple) or any(
            m not in METHODS for m in self.methods
        ):
            raise FlavtagError(f"methods must be a list from {list(METHODS)}, not {self.methods!r}")
        object.__setattr__(self, "methods", tuple(self.methods))
        if self.factors not in ("full", "eq10"):
            raise FlavtagError(f'factors must be "full" or "eq10", not {self.factors!r}')
        if self.template_point not in ("", *self.operating_points):
            raise FlavtagError(f"template_point {self.template_point!r} is not an operating point")
        if (len(self.pt_edges) - 1) * (len(self.eta_edges) - 1) > MAX_BINS:
            raise FlavtagError(f"there may be at most {MAX_BINS} bins of pT and eta")
        if not 2 <= len(self.mass_edges) < MAX_MASS_BINS or not self.mass_edges[0] > 0:
            raise FlavtagError(f"mass_edges must be 2 to {MAX_MASS_BINS - 1} numbers above 0")

    @property
    def template_index(self) -> int:
        """How many operating points a jet passes at least, to enter the mass fit."""
        names = list(self.operating_points)
        name = self.template_point or "Loose"
        return 1 + (names.index(name) if name in names else 0)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def as_edges(given: Any, name: str) -> tuple[float, ...]:
    edges = tuple(given) if isinstance(given, Iterable) else ()
    if len(edges) < 2 or not all(map(_is_number, edges)):
        raise FlavtagError(f"{name} must be a list of at least two finite numbers, not {given!r}")
    if edges[0] < 0 or any(low >= high for low, high in itertools.pairwise(edges)):
        raise FlavtagError(f"{name} must rise, from 0 or more, but they are {list(edges)}")
    return tuple(map(float, edges))


def as_points(given: Any) -> dict[str, float]:
    """Named cuts, from the loosest to the tightest."""
    if not isinstance(given, Mapping):
        raise FlavtagError(f"operating_points must give a number for each name, not {given!r}")
    for name, cut in given.items():
        if not _is_number(cut):
            raise FlavtagError(f"operating_points need a number for each name: {name} is {cut!r}")
    if len(given) > MAX_POINTS:
        raise FlavtagError(f"there may be at most {MAX_POINTS} operating points")
    if len(set(given.values())) < len(given):
        raise FlavtagError(f"two operating points have the same cut: {dict(given)}")
    return {str(name): float(given[name]) for name in sorted(given, key=given.__getitem__)}
