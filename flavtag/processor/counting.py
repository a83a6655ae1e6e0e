"""Counting jets for a calibration under coffea."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import awkward as ak

import flavtag
from flavtag._files import PathLike
from flavtag.chains import D0, LCFIPlus
from flavtag.errors import FlavtagError
from flavtag.processor.base import Processor
from flavtag.tagging import Tagger
from flavtag.tagging.api import PAPERS_TAGGER

if TYPE_CHECKING:
    from flavtag.calibration import CalibrationSettings


class CountProcessor(Processor):
    """Fills the `counts` of `flavtag.calibration.count_jets`, for each dataset.

    With no `chain` it counts the jets and scores that the files hold: NanoAOD's, or those of
    `flavtag tag`. With one it tags the events first, by default with the tagger of the chain's
    paper, since `mva-bl` alone has negative tags. Other options are those of `TagProcessor`.
    """

    def __init__(
        self,
        settings: "CalibrationSettings",
        chain: LCFIPlus | D0 | None = None,
        tagger: PathLike | Tagger | None = None,
        **options: Any,
    ) -> None:
        if tagger is None and isinstance(chain, LCFIPlus | D0):
            tagger = PAPERS_TAGGER[chain.name]
        super().__init__(chain, tagger, **options)
        if not isinstance(settings, flavtag.calibration.CalibrationSettings):
            raise FlavtagError(f"settings must be a CalibrationSettings, not {settings!r}")
        if not settings.operating_points and self.tagger is not None:
            settings = settings.updated({"operating_points": self.tagger.load().operating_points})
        if not settings.operating_points:
            raise FlavtagError("the settings have no operating_points: give each a name and a cut")
        self.settings = settings

    def table(self, events: ak.Array) -> ak.Array:
        """One row for each jet of flavtag's events. A subclass may add columns, or drop rows."""
        return flavtag.calibration.jet_table(events)

    def summarise(self, events: ak.Array, metadata: Mapping[str, Any]) -> dict[str, Any]:
        return {"counts": flavtag.calibration.count_jets(self.table(events), self.settings)}
