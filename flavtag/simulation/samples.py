"""Seeded samples of simulated events."""

from collections.abc import Iterator, Sequence

import awkward as ak
import numpy as np

from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.simulation.detectors import DETECTORS, Detector
from flavtag.simulation.generator import Generator, generator_record
from flavtag.simulation.response import detect

# Part of what a seed means: the detector draws its random numbers a batch at a time.
_BATCH = 2000


def simulate(
    process: str,
    n_events: int,
    *,
    detector: str | Detector = "ild",
    seed: int = 0,
    energy: float | None = None,
    settings: Sequence[str] = (),
) -> ak.Array:
    """Simulate events, with truth. The same arguments give the same events.

    `process` names one of `PROCESSES`; `settings` are further lines for Pythia, and define the
    process if it is "custom". `energy` is the centre-of-mass energy in GeV.
    """
    options = {"detector": detector, "seed": seed, "energy": energy, "settings": settings}
    return flat.concatenate(list(simulate_chunks(process, n_events, **options)))  # type: ignore[arg-type]


def simulate_chunks(
    process: str,
    n_events: int,
    *,
    detector: str | Detector = "ild",
    seed: int = 0,
    energy: float | None = None,
    settings: Sequence[str] = (),
) -> Iterator[ak.Array]:
    """The events of `simulate`, a few thousand at a time."""
    if isinstance(detector, str):
        if detector not in DETECTORS:
            raise FlavtagError(f"unknown detector {detector!r}: use {', '.join(DETECTORS)}")
        detector = DETECTORS[detector]
    if n_events < 1 or seed < 0:
        raise FlavtagError("simulate needs at least 1 event, and a seed of 0 or more")
    if isinstance(settings, str):
        settings = settings.splitlines()
    rng = np.random.default_rng(seed)
    generator = Generator(process, energy, settings, int(rng.integers(1, 900_000_000)))
    source = {
        **{"format": "simulation", "process": process, "energy": generator.energy},
        **{"detector": detector.name, "seed": int(seed), "pythia": list(settings)},
    }
    chunks = _chunks(generator, detector, rng, n_events)
    return (flat.with_fields(events, {}, source=source) for events in chunks)


def _chunks(
    generator: Generator, detector: Detector, rng: np.random.Generator, n_events: int
) -> Iterator[ak.Array]:
    done = 0
    while done < n_events:
        record, weight = generator_record(generator.generate(min(_BATCH, n_events - done)))
        yield detect(record, detector, rng, event=done + np.arange(len(weight)), weight=weight)
        done += len(weight)
