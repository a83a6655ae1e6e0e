"""Seeded samples of simulated events."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.simulation.crossing import Pileup, place_in_beamspot
from flavtag.simulation.detectors import DETECTORS, Detector
from flavtag.simulation.generator import Generator
from flavtag.simulation.processes import PROCESSES, Process
from flavtag.simulation.records import join_events, take_events
from flavtag.simulation.response import detect
from flavtag.truth import BOTTOM, CHARM, GeneratorRecord, heaviest_quark

# Part of what a seed means: the detector draws its random numbers a batch at a time.
_BATCH, _BATCH_WITH_PILEUP = 2000, 500
_MORE_IN_DATA = {BOTTOM: 1.3, CHARM: 1.5}


def simulate(process: str, n_events: int, **options: Any) -> ak.Array:
    """Simulate events, with truth. The options are those of `simulate_chunks`."""
    return flat.concatenate(list(simulate_chunks(process, n_events, **options)))


def simulate_chunks(
    process: str,
    n_events: int,
    *,
    detector: str | Detector | None = None,
    seed: int = 0,
    energy: float | None = None,
    settings: Sequence[str] = (),
    pileup: float | None = None,
    data: bool = False,
    muon_boost: float | None = None,
) -> Iterator[ak.Array]:
    """Simulate events, a chunk at a time. The same arguments give the same events.

    `process` names one of `PROCESSES`, which has a usual `detector` and `energy` in GeV. `settings`
    are further lines for Pythia, and define the process if it is "custom". `pileup` changes the
    mean number of other collisions. `data` gives a stand-in for collision data, with a worse
    detector and more heavy flavour. `muon_boost` makes decays to muons that much more frequent,
    which the events' weights undo.
    """
    if process not in PROCESSES:
        raise FlavtagError(f"unknown process {process!r}: use {', '.join(PROCESSES)}")
    chosen = PROCESSES[process]
    detector = detector or chosen.detector
    if not isinstance(detector, Detector):
        if not isinstance(detector, str) or detector not in DETECTORS:
            raise FlavtagError(f"unknown detector {detector!r}: use {', '.join(DETECTORS)}")
        detector = DETECTORS[detector]
    if pileup is not None:
        detector = dataclasses.replace(detector, pileup=pileup)
    if n_events < 1 or seed < 0 or n_events % 1 or seed % 1:
        raise FlavtagError("simulate needs at least 1 event, and a seed of 0 or more, both whole")
    n_events, seed = int(n_events), int(seed)  # such as 1e3
    if muon_boost is not None:
        if not muon_boost >= 1:
            raise FlavtagError(f"muon_boost must be at least 1, not {muon_boost}")
        chosen = chosen._replace(muon_boost=muon_boost)
    lines = settings.splitlines() if isinstance(settings, str) else list(settings)
    chosen = chosen._replace(
        settings=(*chosen.settings, *lines), energy=chosen.energy if energy is None else energy
    )
    sampler = _Sampler(chosen, detector.as_data() if data else detector, n_events, seed, data)
    source = {
        **{"format": "simulation", "process": process, "energy": chosen.energy},
        **{"detector": sampler.detector.name, "seed": seed, "pythia": lines},
        "pileup": detector.pileup,
    }
    return (flat.with_fields(events, {}, source=source) for events in sampler)


class _Sampler:
    def __init__(
        self, process: Process, detector: Detector, n_events: int, seed: int, data: bool
    ) -> None:
        self.detector, self._n_events, self._data = detector, n_events, data
        self._rng, self._muon_boost = np.random.default_rng(seed), process.muon_boost
        self._generators = [
            Generator((*part, *process.settings), process.energy, self._seed(), process.muon_boost)
            for part, _ in process.parts
        ]
        self._shares, self._scales = np.array([share for _, share in process.parts]), np.ones(1)
        if len(process.parts) > 1:
            worth = np.array(
                [generator.cross_section_per_weight() for generator in self._generators]
            )
            self._scales = worth / worth.sum() / self._shares
        self._pileup = None
        if detector.pileup or detector.overlay:
            if detector.pileup and not any("2212" in line for line in self._generators[0].beams()):
                raise FlavtagError(f"the {detector.name} detector has pile-up, so it needs protons")
            self._pileup = Pileup(self._generators[0], detector, n_events, self._seed())

    def _seed(self) -> int:
        return int(self._rng.integers(1, 900_000_000))

    def _generate(self, size: int) -> tuple[GeneratorRecord, np.ndarray]:
        if len(self._generators) == 1:
            return self._generators[0].generate(size)
        records, weights = [], []
        sizes = self._rng.multinomial(size, self._shares)
        for generator, count, scale in zip(self._generators, sizes, self._scales, strict=True):
            if count:
                record, weight = generator.generate(int(count))
                records.append(record)
                weights.append(scale * weight)
        order = self._rng.permutation(sum(map(len, weights)))
        return take_events(join_events(records), order), np.concatenate(weights)[order]

    def _thin_to_data(
        self, record: GeneratorRecord, weight: np.ndarray
    ) -> tuple[GeneratorRecord, np.ndarray]:
        """Raise the heavy flavour by dropping other events: weights would give the truth away."""
        rates, quarks = np.ones(len(weight)), heaviest_quark(record.pdg)
        for flavor in (CHARM, BOTTOM):
            rates[flat.parents(record.offsets)[quarks == flavor]] = _MORE_IN_DATA[flavor]
        kept = np.flatnonzero(self._rng.random(len(weight)) * max(_MORE_IN_DATA.values()) < rates)
        return take_events(record, kept), weight[kept]

    def __iter__(self) -> Iterator[ak.Array]:
        done, batch = 0, _BATCH_WITH_PILEUP if self._pileup else _BATCH
        while done < self._n_events:
            record, weight = self._generate(min(batch, self._n_events - done))
            if self._data:
                record, weight = self._thin_to_data(record, weight)
            if len(weight):
                record = place_in_beamspot(record, self.detector, self._rng)
                if self._pileup:
                    record = self._pileup.add_to(record, self._rng)
                events = detect(record, weight, self.detector, self._rng, self._muon_boost)
                yield flat.with_fields(events, {"event": done + np.arange(len(weight))})
                done += len(weight)
