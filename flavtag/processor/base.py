"""What both processors do first."""

from collections.abc import Callable, Mapping
from typing import Any

import awkward as ak
import numpy as np

from flavtag._files import PathLike
from flavtag.chains import D0, LCFIPlus, reconstruct
from flavtag.errors import FlavtagError
from flavtag.io import from_branches
from flavtag.processor.models import SharedTagger
from flavtag.records import flat
from flavtag.records.beamspot import BeamSpotLike
from flavtag.records.status import count_flags
from flavtag.tagging import Tagger

type Selection = Callable[[ak.Array], Any]


class Processor:
    """Takes a chunk of NanoEvents through a chain, and gives results that add up, by dataset.

    coffea accepts any callable, so nothing here imports it.
    """

    def __init__(
        self,
        chain: LCFIPlus | D0 | None,
        tagger: PathLike | Tagger | None = None,
        *,
        select: Selection | None = None,
        b_field: float | None = None,
        beamspot: BeamSpotLike = None,
        collections: Mapping[str, str] | None = None,
    ) -> None:
        self.chain, self.select, self.tagger = chain, select, None
        self._reading: Any = {"b_field": b_field, "beamspot": beamspot, "collections": collections}
        if chain is None:
            if tagger is not None:
                raise FlavtagError("a tagger needs a chain to find its vertices: give chain= too")
            return
        if not isinstance(chain, LCFIPlus | D0) or not getattr(chain, "clusters", True):
            raise FlavtagError("chain must make jets, as LCFIPlus(n_jets=2) and D0() do")
        self.tagger = SharedTagger(tagger, chain.name)
        if self.tagger.chain != chain.name:
            raise FlavtagError(
                f"this tagger is for the {self.tagger.chain} chain, not {chain.name}"
            )

    def __call__(self, events: ak.Array) -> dict[str, Any]:
        return self.process(events)

    def process(self, events: ak.Array) -> dict[str, Any]:
        """The results for one chunk, under the name of its dataset."""
        metadata = getattr(events, "metadata", None) or {}
        # Before the selection, while the entry numbers are known.
        ours = from_branches(events, **self._reading)
        totals: dict[str, Any] = {"n_read": len(ours), "weight_read": float(weights_of(ours).sum())}
        if self.select is not None:
            ours = ours[_mask(self.select(events), len(ours))]
        if self.chain is not None and self.tagger is not None:
            ours = self.tagger.tag(reconstruct(ours, self.chain))
        status = flat.Columns(ours, "events").optional("status", int, 0)
        totals |= {"n_events": len(ours), "flags": dict(count_flags(status))}
        return {metadata.get("dataset", "events"): totals | self.summarise(ours, metadata)}

    def summarise(self, events: ak.Array, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """More results for a chunk of flavtag's events. A subclass may add its own."""
        return {}


def weights_of(events: ak.Array) -> Any:
    return flat.Columns(events, "events").optional("weight", np.float64, 1.0)


def _mask(passed: Any, n_events: int) -> Any:
    passed = flat.layout_of(passed)
    if passed.purelist_depth == 1 and passed.length == n_events:
        mask = ak.to_numpy(ak.fill_none(passed, False))
        if mask.dtype == bool:
            return mask
    raise FlavtagError(f"select must give true or false for each event, not {passed.form.type}")
