"""The events that the benchmarks time. No tagger or kernel was tuned on these seeds."""

from typing import NamedTuple

import awkward as ak
import numpy as np

import flavtag
from flavtag.records import flat
from flavtag.tagging.api import KINDS

_FIRST_SEED = 864_200
# How many distinct events there are of each process. Larger samples repeat them.
_DISTINCT = {
    **dict.fromkeys(("zqq", "zbb", "zuds"), 4000),
    **dict.fromkeys(("ttbar", "ppbar-dijet", "pp-ttbar"), 1000),
    **dict.fromkeys(("6b1000", "6c1000", "6uds1000"), 334),
}


def simulated(plan, process):
    """Made once, and then read from the cache."""
    size, seed = _DISTINCT[process], _FIRST_SEED + list(_DISTINCT).index(process)
    path = plan.cache / f"{process}-{size}-{seed}.parquet"
    if not path.exists():
        flavtag.write(flavtag.simulation.simulate_chunks(process, size, seed=seed), path)
    return flavtag.read(path)


def prepare(plan):
    """Fill the cache, before sections that run side by side both try to."""
    for process in _DISTINCT:
        simulated(plan, process)


def repeated(events, size):
    return ak.to_packed(events[np.arange(size) % len(events)])


class Sample(NamedTuple):
    name: str
    processes: tuple[str, ...]
    chain: flavtag.LCFIPlus | flavtag.D0
    chunk: int  # the most events to hold in memory

    def events(self, plan, size):
        events = flat.concatenate([simulated(plan, process) for process in self.processes])
        return repeated(events[np.random.default_rng(0).permutation(len(events))], size)

    def file(self, plan, size, suffix):
        path = plan.cache / f"{self.processes[0]}-file-{size}{suffix}"
        if not path.exists():
            chunk = self.events(plan, min(size, 5000))
            flavtag.write((chunk[: size - done] for done in range(0, size, len(chunk))), path)
        return path

    def file_sizes(self, plan):
        """A file that is too large for memory takes minutes, so it is left to a full run."""
        return [size for size in plan.sizes if plan.full or size <= self.chunk]

    def taggers(self, plan):
        """The shipped taggers that take this chain's jets, the default first."""
        reco, kinds = flavtag.reconstruct(self.events(plan, 1), self.chain), []
        for kind in (None, *KINDS):
            try:
                kinds.append(flavtag.tag(reco, kind).attrs["flavtag"]["tagger"]["kind"])
            except flavtag.FlavtagError:
                if kind is None:
                    raise
        return list(dict.fromkeys(kinds))


Z = Sample("Z to qq", ("zqq",), flavtag.LCFIPlus(n_jets=2), 100_000)
SIX_JETS = Sample(
    "Six jets at 1 TeV", ("6b1000", "6c1000", "6uds1000"), flavtag.LCFIPlus(n_jets=6), 5000
)
PILEUP = Sample("tt at pile-up 20", ("pp-ttbar",), flavtag.D0(), 2000)
SAMPLES = Z, SIX_JETS, PILEUP
