"""Tagging and training, for every kind of tagger."""

import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import resources
from pathlib import Path

import awkward as ak

from flavtag._files import PathLike
from flavtag._settings import leaves
from flavtag.errors import FlavtagError, TaggerMismatchWarning
from flavtag.records import flat
from flavtag.tagging.base import Progress, Tagger, TrainingSettings, read_tagger
from flavtag.tagging.inputs import jets_of
from flavtag.tagging.lcfiplus.tagger import LCFIPlusTagger

KINDS: dict[str, type[Tagger]] = {LCFIPlusTagger.kind: LCFIPlusTagger}
_DEFAULT_FOR_CHAIN = {"lcfiplus": LCFIPlusTagger.kind}
# These choose which jets there are, not what a jet looks like.
_FREE_SETTINGS = ("n_jets", "remove_isolated", "isolation.")


def load_tagger(tagger: PathLike | Tagger) -> Tagger:
    """A shipped tagger by its name, or one that `Tagger.save` wrote by its path."""
    if isinstance(tagger, Tagger):
        return tagger
    if isinstance(tagger, str) and tagger in KINDS:
        return _shipped(tagger)
    if not Path(tagger).is_file():
        raise FlavtagError(
            f"unknown tagger {str(tagger)!r}: use {', '.join(KINDS)}, or the path of a tagger file"
        )
    return read_tagger(tagger, KINDS)


@cache
def _shipped(name: str) -> Tagger:
    with resources.as_file(resources.files(__package__) / "models" / f"{name}.zip") as path:
        return read_tagger(path, KINDS)


def default_tagger(chain: str) -> Tagger:
    return load_tagger(_DEFAULT_FOR_CHAIN[chain])


def tag(events: ak.Array, tagger: PathLike | Tagger | None = None) -> ak.Array:
    """Add `prob_b`, `prob_c` and `prob_light` to the jets of reconstructed events.

    `tagger` is a name, a path or a `Tagger`; the default follows the chain. The `lcfiplus` tagger
    also adds each jet's `category` and `features`. An untaggable jet scores as light.
    """
    jets, notes = jets_of(events), flat.notes_of(events)
    chain = notes.get("chain", "lcfiplus")
    model = default_tagger(chain) if tagger is None else load_tagger(tagger)
    if model.chain != chain:
        raise FlavtagError(
            f"the {model.kind} tagger needs events from the {model.chain} chain, not from {chain}"
        )
    scores, doubts = model.score(events, jets)
    trained_with = dict(leaves(model.info["settings"]))
    doubts += [
        f"{name} is {value}, not {trained_with[name]}"
        for name, value in leaves(notes.get("settings", {}))
        if trained_with.get(name, value) != value and not name.startswith(_FREE_SETTINGS)
    ]
    if doubts:
        warnings.warn(
            f"these events are unlike the {model.kind} tagger's training ({'; '.join(doubts)}), "
            "so its probabilities may be off: train one on them with `flavtag train`",
            TaggerMismatchWarning,
            stacklevel=2,
        )
    tagged = flat.nest(jets.offsets, flat.records(jets.fields() | scores, "Jet"))
    summary = {"kind": model.kind, "checksum": model.info["checksum"]}
    return flat.with_fields(events, {"jets": tagged}, tagger=summary)


def train(
    samples: ak.Array | Iterable[ak.Array],
    tagger: str = "lcfiplus",
    settings: TrainingSettings | None = None,
    progress: Progress | None = None,
) -> Tagger:
    """Train a tagger on reconstructed events whose jets have a `true_flavor`.

    `samples` is one array, or chunks that can be looped over twice. Every tenth event is held out
    to stop the training. The three flavours count equally, and event weights are not used.
    """
    if tagger not in KINDS:
        raise FlavtagError(f"unknown kind of tagger {tagger!r}: use {', '.join(KINDS)}")
    if isinstance(samples, Iterator):
        raise FlavtagError(
            "training reads the events twice: pass a list of chunks, not a generator"
        )
    chunks = [samples] if isinstance(samples, ak.Array) else samples
    return KINDS[tagger].train(
        chunks, settings or TrainingSettings(), progress or (lambda *_: None)
    )
