"""Generating collisions with Pythia 8."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flavtag.errors import FlavtagError, MissingExtraError
from flavtag.records import flat
from flavtag.truth import GeneratorRecord

_MUON = 13
_SEMILEPTONIC = (411, 421, 431, 4122, 511, 521, 531, 5122)
_CROSS_SECTION_EVENTS = 4000  # for an error of about 1%


class Generator:
    """One initialised Pythia, with electron and positron beams unless `settings` say otherwise."""

    def __init__(
        self, settings: Sequence[str], energy: float, seed: int, muon_boost: float = 1.0
    ) -> None:
        self._lines = (
            *("Print:quiet = on", "Random:setSeed = on", f"Random:seed = {seed}"),
            *("Beams:idA = 11", "Beams:idB = -11", f"Beams:eCM = {energy}"),
            *settings,
        )
        self._pythia = _configured(self._lines)
        self._muon_boost = muon_boost
        self._decay_norms = _boost_muon_decays(self._pythia, muon_boost) if muon_boost != 1 else {}
        if not self._pythia.init():
            raise FlavtagError(
                f"Pythia cannot make this process at {energy} GeV: "
                "check the energy, and that the settings switch a process on"
            )

    def beams(self) -> list[str]:
        """The settings that give another Pythia the same beams."""
        return [line for line in self._lines if line.strip().lower().startswith("beams:")]

    def cross_section_per_weight(self) -> float:
        """What one unit of event weight is worth, in mb, in a sample of one event."""
        hard = _configured((*self._lines, "PartonLevel:all = off"))
        hard.init()
        for _ in range(_CROSS_SECTION_EVENTS):
            hard.next()
        info = hard.infoPython()
        return float(info.sigmaGen() * _CROSS_SECTION_EVENTS / info.weightSum())

    def batch(self, n_events: int) -> Any:
        """Up to `n_events` events as Pythia gives them; it skips those that fail."""
        batch = self._pythia.nextBatch(n_events)
        if not len(batch):
            raise FlavtagError("Pythia failed to make any event: check the energy and the settings")
        return batch

    def generate(self, n_events: int) -> tuple[GeneratorRecord, np.ndarray]:
        """The particles, and each event's weight."""
        record, weight = generator_record(self.batch(n_events))
        return record, weight * self._decay_weights(record) if self._decay_norms else weight

    def _decay_weights(self, record: GeneratorRecord) -> np.ndarray:
        """The true chance of each event's heavy decays, over the boosted one."""
        events, codes = flat.parents(record.offsets), abs(record.pdg)
        logs = np.zeros(len(codes))
        for code, norm in self._decay_norms.items():
            logs[codes == code] = np.log(norm)
        muons = np.flatnonzero((codes == _MUON) & (record.parent >= 0))
        mothers = np.unique(record.offsets[events[muons]] + record.parent[muons])
        logs[mothers[np.isin(codes[mothers], _SEMILEPTONIC)]] -= np.log(self._muon_boost)
        return np.exp(np.bincount(events, logs, len(record.offsets) - 1))


def _configured(lines: Sequence[str]) -> Any:
    try:
        import pythia8mc
    except ImportError as error:
        raise MissingExtraError(
            "simulation needs Pythia: install flavtag's `simulate` extra"
        ) from error
    pythia = pythia8mc.Pythia("", False)
    for line in lines:
        if not pythia.readString(line, False):
            raise FlavtagError(f"Pythia does not know the setting {line!r}: see its manual")
    return pythia


def _boost_muon_decays(pythia: Any, boost: float) -> dict[int, float]:
    """Scale up the channels with a muon. Return how much each hadron's total grew."""
    norms = {}
    for code in _SEMILEPTONIC:
        entry = pythia.particleData.particleDataEntryPtr(code)
        channels = [entry.channel(k) for k in range(entry.sizeChannels())]
        # Some channels are listed twice, once for the particle and once for its antiparticle.
        of_particle = [channel for channel in channels if channel.onMode() in (1, 2)]
        before = sum(channel.bRatio() for channel in of_particle)
        for channel in channels:
            if channel.contains(_MUON) or channel.contains(-_MUON):
                channel.bRatio(boost * channel.bRatio())
        norms[code] = sum(channel.bRatio() for channel in of_particle) / before
        entry.rescaleBR(1.0)
    return norms


def generator_record(batch: Any) -> tuple[GeneratorRecord, np.ndarray]:
    """The particles, and each event's weight."""
    particles = flat.Collection(batch["prt"], "Pythia's particles")
    p4, origin = (flat.Columns(particles[name], name) for name in ("p", "vProd"))
    mother = flat.numbers(particles["mother1"], np.int64)
    record = GeneratorRecord(
        particles.offsets,
        flat.numbers(particles["id"], np.int64),
        np.where(mother > 0, mother, -1),
        flat.numbers(particles["status"], np.int64) > 0,
        np.stack([p4.floats(name) for name in ("px", "py", "pz", "e")], axis=1),
        # Pythia names a position's components like a momentum's, and omits the origin.
        np.stack([origin.optional(name, np.float64, 0.0) for name in ("px", "py", "pz")], axis=1),
    )
    offsets, weights = flat.unnest(flat.layout_of(batch["info", "weights"]))
    return record, flat.numbers(weights)[offsets[:-1]]
