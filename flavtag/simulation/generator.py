"""Generating collisions with Pythia 8."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError, MissingExtraError
from flavtag.records import flat
from flavtag.truth import GeneratorRecord


class Process(NamedTuple):
    """Pythia's settings for a process, and how it is usually run."""

    settings: tuple[str, ...]
    energy: float  # GeV in the centre of mass
    n_jets: int | None


_QUARKS = {"b": "5", "c": "4", "uds": "1 2 3", "q": "1 2 3 4 5"}


def _z_to(flavor: str) -> tuple[str, ...]:
    return "23:onMode = off", f"23:onIfAny = {_QUARKS[flavor]}"


def _z_pole(flavor: str) -> Process:
    return Process(("WeakSingleBoson:ffbar2gmZ = on", "PDF:lepton = off", *_z_to(flavor)), 91.2, 2)


def _six_jets(flavor: str, energy: int) -> Process:
    # Pythia has no ZZZ. A narrow, heavy scalar made with one Z and decaying to two gives three.
    scalar = (f"25:m0 = {0.6 * energy}", "25:mWidth = 2", "25:doForceWidth = on")
    decays = ("25:onMode = off", "25:onIfMatch = 23 23", *_z_to(flavor))
    return Process(("HiggsSM:ffbar2HZ = on", "PDF:lepton = off", *scalar, *decays), energy, 6)


PROCESSES = {
    "zbb": _z_pole("b"),
    "zcc": _z_pole("c"),
    "zuds": _z_pole("uds"),
    "zqq": _z_pole("q"),
    "zh": Process(
        ("HiggsSM:ffbar2HZ = on", "25:onMode = off", "25:onIfAny = 4 5 21", *_z_to("q")), 240.0, 4
    ),
    "ttbar": Process(
        ("Top:ffbar2ttbar(s:gmZ) = on", "24:onMode = off", "24:onIfAny = 1 2 3 4 5"), 500.0, 6
    ),
    **{
        f"6{flavor}{energy}": _six_jets(flavor, energy)
        for energy in (500, 1000)
        for flavor in ("b", "c", "uds")
    },
    "custom": Process((), 91.2, None),
}


class Generator:
    """One initialised Pythia, with electron and positron beams unless `settings` say otherwise."""

    def __init__(
        self, process: str, energy: float | None, settings: Sequence[str], seed: int
    ) -> None:
        if process not in PROCESSES:
            raise FlavtagError(f"unknown process {process!r}: use {', '.join(PROCESSES)}")
        try:
            import pythia8mc
        except ImportError as error:
            raise MissingExtraError(
                "simulation needs Pythia: install flavtag's `simulate` extra"
            ) from error
        self.energy = PROCESSES[process].energy if energy is None else energy
        self._pythia = pythia8mc.Pythia("", False)
        for line in (
            *("Print:quiet = on", "Random:setSeed = on", f"Random:seed = {seed}"),
            *("Beams:idA = 11", "Beams:idB = -11", f"Beams:eCM = {self.energy}"),
            *PROCESSES[process].settings,
            *settings,
        ):
            if not self._pythia.readString(line, False):
                raise FlavtagError(f"Pythia does not know the setting {line!r}: see its manual")
        if not self._pythia.init():
            raise FlavtagError(
                f"Pythia cannot make {process!r} at {self.energy} GeV: "
                "check the energy, and that the settings switch a process on"
            )

    def generate(self, n_events: int) -> Any:
        """Up to `n_events` events as Pythia gives them; it skips those that fail."""
        batch = self._pythia.nextBatch(n_events)
        if n_events and not len(batch):
            raise FlavtagError("Pythia failed to make any event: check the energy and the settings")
        return batch


def generator_record(batch: Any) -> tuple[GeneratorRecord, Array]:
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
