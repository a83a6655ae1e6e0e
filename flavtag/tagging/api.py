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
from flavtag.records.tracks import has_covariance
from flavtag.tagging.base import Progress, Tagger, TrainingSettings, read_tagger
from flavtag.tagging.inputs import chain_of, check_chain, jets_of
from flavtag.tagging.lcfiplus.tagger import LCFIPlusTagger
from flavtag.tagging.mva.tagger import MvaTagger

KINDS: dict[str, type[Tagger]] = {kind.kind: kind for kind in (LCFIPlusTagger, MvaTagger)}
DEFAULT_FOR_CHAIN = {"lcfiplus": LCFIPlusTagger.kind, "d0": MvaTagger.kind}
# These choose which jets there are, not what a jet looks like.
_FREE_SETTINGS = {
    "lcfiplus": (
        *("n_jets", "y_cut", "refit_tracks", "remove_isolated", "isolation."),
        *("jets.algorithm", "jets.beam_", "jets.radius", "jets.beta", "jets.gamma"),
    ),
    "d0": ("stored_jets", "jets.min_pt", "matching.muon", "matching.own"),
}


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


def tagger_class(kind: str) -> type[Tagger]:
    if kind not in KINDS:
        raise FlavtagError(f"unknown kind of tagger {kind!r}: use {', '.join(KINDS)}")
    return KINDS[kind]


def tag(events: ak.Array, tagger: PathLike | Tagger | None = None) -> ak.Array:
    """Add `prob_b` to the jets of reconstructed events. An untaggable jet scores as light.

    `tagger` is a name, a path or a `Tagger`; the default follows the chain. `lcfiplus` also adds
    `prob_c`, `prob_light`, `category` and `features`; `mva-bl` adds `scores` and `negative`.
    """
    jets, notes = jets_of(events), flat.notes_of(events)
    model = load_tagger(DEFAULT_FOR_CHAIN[chain_of(jets)] if tagger is None else tagger)
    check_chain(jets, model.kind, model.chain)
    scores, doubts = model.score(events, jets)
    trained_with = dict(leaves(model.info["settings"]))
    doubts += [
        f"{name} is {value}, not {trained_with[name]}"
        for name, value in leaves(notes.get("settings", {}))
        if trained_with.get(name, value) != value
        and not name.startswith(_FREE_SETTINGS[model.chain])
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
    # The cuts are for the whole tagger, not for the part that impact parameters alone can feed.
    summary["operating_points"] = model.operating_points if has_covariance(events["tracks"]) else {}
    return flat.with_fields(events, {"jets": tagged}, tagger=summary)


def train(
    samples: ak.Array | Iterable[ak.Array],
    tagger: str | None = None,
    settings: TrainingSettings | None = None,
    progress: Progress | None = None,
) -> Tagger:
    """Train a tagger on reconstructed events whose jets have a `true_flavor`.

    `samples` is one array, or chunks that can be looped over twice. The kind of `tagger` follows
    the chain. Every tenth event is held out, the flavours count equally, and weights are not used.
    """
    if isinstance(samples, Iterator):
        raise FlavtagError(
            "training reads the events twice: pass a list of chunks, not a generator"
        )
    chunks = [samples] if isinstance(samples, ak.Array) else samples
    if tagger is None:
        chains = (chain_of(jets_of(events)) for events in chunks)
        tagger = DEFAULT_FOR_CHAIN[next(chains, "lcfiplus")]
    return tagger_class(tagger).train(
        chunks, settings or TrainingSettings(), progress or (lambda *_: None)
    )
