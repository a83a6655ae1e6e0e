"""Whether an event costs more in one large call than in calls of 1,000 events.

Both take the same events. Half of the small calls come before the large one and half after, so
that a drift in the machine's speed cancels. 100,000 events with pile-up need 12 GB of memory.
"""

from functools import partial

from samples import SAMPLES
from timing import Row, Target, cost_of

import flavtag

_SMALL = 1000


def _chain(events, chain):
    flavtag.tag(flavtag.reconstruct(events, chain))


def _in_small_calls(events, chain, starts):
    parts = [events[start : start + _SMALL] for start in starts]
    return sum(cost_of(partial(_chain, part, chain)).seconds for part in parts)


def measure(plan):
    size = max(plan.sizes)
    for sample in SAMPLES:
        events, starts = sample.events(plan, size), range(0, size, _SMALL)
        _chain(events[:_SMALL], sample.chain)  # loads its kernels
        small = _in_small_calls(events, sample.chain, starts[::2])
        large = cost_of(partial(_chain, events, sample.chain))
        small += _in_small_calls(events, sample.chain, starts[1::2])
        yield Row("reconstruct and tag", sample.name, size, *large, "calls of 1,000 events", small)
        if size > _SMALL:
            name = f"Time an event at {size:,} events over that at 1,000, {sample.name}"
            yield Target(name, large.seconds / small, 1.0, "x")
