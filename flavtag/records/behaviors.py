"""vector's algebra for flavtag's records, carried by each array and never registered globally."""

import itertools
from typing import Any

from vector.backends import awkward as vector_awkward

_KINDS = {
    "Momentum4D": ("Track", "Neutral", "Jet"),
    "Vector3D": ("Vertex",),
}


class _Behavior(dict[Any, Any]):
    """Pickles by name, because the lambdas in vector's table cannot be pickled."""

    def __reduce__(self) -> str:
        return "behavior"


def _keys_for_our_records(key: Any) -> list[Any]:
    if isinstance(key, tuple):
        return list(itertools.product(*map(_keys_for_our_records, key)))
    return [key, *_KINDS.get(key, ())]


behavior = _Behavior(
    (our_key, value)
    for key, value in vector_awkward.behavior.items()
    for our_key in _keys_for_our_records(key)
)
