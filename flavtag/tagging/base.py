"""What every tagger is, and the file that holds one."""

import abc
import dataclasses
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, Self

import awkward as ak
import numpy as np

from flavtag._files import PathLike, replacing
from flavtag._settings import Settings
from flavtag.errors import FlavtagError
from flavtag.records import flat

FORMAT_VERSION = 1
_MANIFEST = "tagger.json"
_NEEDED_INFO = ("settings", "ranges", "checksum", "n_jets")
# What any of the taggers adds to jets.
TAGGER_FIELDS = (
    *("prob_b", "prob_c", "prob_light", "prob_gluon", "prob_tau"),
    *("category", "features", "scores", "negative"),
)
OTHER_VARIABLES = "its variables are not the ones that flavtag computes: train it again"

# Told the name of a stage, the steps done, and the steps that it has at most.
type Progress = Callable[[str, int, int], None]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingSettings(Settings):
    """How a tagger learns. None stands for its own default, and it refuses another's settings."""

    n_rounds: int | None = None  # lcfiplus: at most 250 boosting rounds; mva-bl: 20 trees a forest
    max_depth: int | None = None  # lcfiplus: 6; mva-bl: 12
    n_epochs: int | None = None  # network: 6 passes over the jets
    learning_rate: float | None = None  # network: 0.005, and 0.0005 to fine-tune
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if zero := [name for name, value in self.given().items() if not value]:
            raise FlavtagError(f"setting {zero[0]} must be above 0")

    def given(self) -> dict[str, float]:
        """The settings that not every tagger has, and that are not left to their defaults."""
        return {k: v for k, v in self.to_dict().items() if v is not None and k != "seed"}


class Tagger(abc.ABC):
    """Turns reconstructed jets into scores.

    `info` holds the chain's `settings` that it was trained with, what it was `trained_on`, and its
    `validation` figures.
    """

    kind: ClassVar[str]
    chains: ClassVar[tuple[str, ...]]  # that a tagger of this kind can be made for
    settings: ClassVar[tuple[str, ...]] = ("n_rounds", "max_depth")  # of `TrainingSettings`
    info: dict[str, Any]

    @property
    def chain(self) -> str:
        """The name of the chain whose events this tagger takes."""
        return self.chains[0]

    @classmethod
    @abc.abstractmethod
    def train(
        cls, samples: Iterable[ak.Array], settings: TrainingSettings, progress: Progress
    ) -> Self:
        """Learn from chunks of reconstructed events with truth. They may be read twice."""

    @abc.abstractmethod
    def score(
        self, events: ak.Array, jets: flat.Collection
    ) -> tuple[dict[str, flat.Column], list[str]]:
        """The flat fields to add to the jets, and how these are unlike the training."""

    @abc.abstractmethod
    def to_parts(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """What to store: JSON values, and named files."""

    @classmethod
    @abc.abstractmethod
    def from_parts(cls, info: dict[str, Any], values: Any, files: Mapping[str, bytes]) -> Self:
        """The inverse of `to_parts`. It checks that stored examples still give stored scores."""

    @property
    def operating_points(self) -> dict[str, float]:
        """Named cuts on `prob_b`, the loosest first, if this kind of tagger has them."""
        return dict(self.info.get("operating_points", {}))

    def save(self, path: PathLike) -> None:
        """Write one file that holds all that the tagger needs."""
        values, files = self.to_parts()
        manifest = {"format_version": FORMAT_VERSION, "flavtag_version": version("flavtag")}
        manifest |= {"kind": self.kind, "info": self.info, "values": values}
        with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            for name, content in {_MANIFEST: json.dumps(manifest).encode(), **files}.items():
                # No time stamp, so that the same training gives the same file.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

    def __repr__(self) -> str:
        return f"<{self.kind} tagger, trained on {sum(self.info['n_jets'].values())} jets>"


def check_example(outputs: np.ndarray, stored: Any, library: str, tolerance: float = 1e-5) -> None:
    if not np.allclose(outputs, stored, rtol=0, atol=tolerance):
        raise FlavtagError(
            f"it does not give the scores stored with it: upgrade {library}, or train it again"
        )


def read_tagger(path: PathLike, kinds: Mapping[str, type[Tagger]]) -> Tagger:
    content = io.BytesIO(Path(path).read_bytes())
    try:
        with zipfile.ZipFile(content) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        manifest = json.loads(files[_MANIFEST])
        if manifest["format_version"] > FORMAT_VERSION or manifest["kind"] not in kinds:
            raise FlavtagError(f"it needs flavtag {manifest['flavtag_version']} or later: upgrade")
        if missing := [name for name in _NEEDED_INFO if name not in manifest["info"]]:
            raise KeyError(*missing)
        return kinds[manifest["kind"]].from_parts(manifest["info"], manifest["values"], files)
    except FlavtagError as error:
        raise FlavtagError(f"{path}: {error}") from None
    except Exception as error:
        raise FlavtagError(
            f"{path} is not a flavtag tagger, or is damaged: copy or train it again "
            f"({type(error).__name__}: {str(error).partition(chr(10))[0][:100]})"
        ) from error
