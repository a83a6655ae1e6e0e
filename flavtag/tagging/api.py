"""Tagging and training, for every kind of tagger."""

import itertools
import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import resources
from pathlib import Path

import awkward as ak

from flavtag._files import PathLike, check_writable
from flavtag._settings import leaves
from flavtag.errors import FlavtagError, TaggerMismatchWarning
from flavtag.records import flat
from flavtag.records.blocks import blocks_of, joined
from flavtag.records.tracks import has_covariance
from flavtag.tagging.base import TAGGER_FIELDS, Progress, Tagger, TrainingSettings, read_tagger
from flavtag.tagging.inputs import chain_of, check_chain, jets_of
from flavtag.tagging.lcfiplus.tagger import LCFIPlusTagger
from flavtag.tagging.mva.tagger import MvaTagger
from flavtag.tagging.network.tagger import NetworkTagger

KINDS: dict[str, type[Tagger]] = {
    kind.kind: kind for kind in (NetworkTagger, LCFIPlusTagger, MvaTagger)
}
PAPERS_TAGGER = {"lcfiplus": LCFIPlusTagger.kind, "d0": MvaTagger.kind}  # of each chain
_BLOCK_JETS = 4000  # with fewer, the cost of each call to a model begins to show
# These choose which jets there are, not what a jet looks like.
_FREE_SETTINGS = {
    "lcfiplus": (
        *("n_jets", "y_cut", "refit_tracks", "remove_isolated", "isolation."),
        *("jets.algorithm", "jets.beam_", "jets.radius", "jets.beta", "jets.gamma"),
    ),
    "d0": ("stored_jets", "jets.min_pt", "matching.muon", "matching.own"),
}


def load_tagger(tagger: PathLike | Tagger, chain: str = "lcfiplus") -> Tagger:
    """A shipped tagger by its name, or one that `Tagger.save` wrote by its path.

    `network` is shipped for both chains, and `chain`, "lcfiplus" or "d0", chooses between them.
    """
    if chain not in PAPERS_TAGGER:
        raise FlavtagError(f"unknown chain {chain!r}: use {' or '.join(PAPERS_TAGGER)}")
    if isinstance(tagger, Tagger):
        return tagger
    if isinstance(tagger, str) and tagger in KINDS:
        return _shipped(f"{tagger}-{chain}" if len(KINDS[tagger].chains) > 1 else tagger)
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


def default_tagger(events: ak.Array) -> str:
    """Only MVA_bl has a part that works without the tracks' covariance."""
    return NetworkTagger.kind if has_covariance(events["tracks"]) else MvaTagger.kind


def tag(events: ak.Array, tagger: PathLike | Tagger | None = None) -> ak.Array:
    """Add `prob_b` to the jets of reconstructed events. An untaggable jet scores as light.

    `tagger` is a name, a path or a `Tagger`. The default, `network`, also adds `prob_c` and
    `prob_light`, and for e+e- `prob_gluon` and `prob_tau`, which are parts of `prob_light`.
    `lcfiplus` adds `prob_c`, `prob_light`, `category` and `features`. `mva-bl` adds `scores` and
    `negative`, and is the default for tracks that have no covariance.
    """
    jets, notes = jets_of(events), flat.notes_of(events)
    model = load_tagger(default_tagger(events) if tagger is None else tagger, chain_of(jets))
    check_chain(jets, model.kind, model.chain)
    scores, doubts = _scores(model, events, jets)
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
    # What another tagger left would pass for this one's.
    kept = {name: column for name, column in jets.fields().items() if name not in TAGGER_FIELDS}
    tagged = flat.nest(jets.offsets, flat.records(kept | scores, "Jet"))
    summary = {"kind": model.kind, "checksum": model.info["checksum"]}
    # The cuts are for the whole tagger, not for the part that impact parameters alone can feed.
    summary["operating_points"] = model.operating_points if has_covariance(events["tracks"]) else {}
    return flat.with_fields(events, {"jets": tagged}, tagger=summary)


def _scores(
    model: Tagger, events: ak.Array, jets: flat.Collection
) -> tuple[dict[str, flat.Column], list[str]]:
    blocks = blocks_of(events, len(jets) // _BLOCK_JETS)
    if len(blocks) == 1:
        return model.score(events, jets)
    parts, doubts = zip(*(model.score(block, jets_of(block)) for block in blocks), strict=True)
    return joined(parts), list(dict.fromkeys(itertools.chain(*doubts)))


def train(
    samples: ak.Array | Iterable[ak.Array],
    tagger: str | None = None,
    settings: TrainingSettings | None = None,
    progress: Progress | None = None,
    *,
    fine_tune: PathLike | Tagger | None = None,
    checkpoint: PathLike | None = None,
) -> Tagger:
    """Train a tagger on reconstructed events whose jets have a `true_flavor`.

    `samples` is one array, or chunks that can be looped over twice. The kind of `tagger` is by
    default that of the chain's paper. Every tenth event is held out, the flavours count equally,
    and weights are not used.

    A `network` can `fine_tune` another one, given as `tag` takes it. It saves its state to the file
    `checkpoint` every minute, and the same call goes on from there.
    """
    if isinstance(samples, Iterator):
        raise FlavtagError(
            "training reads the events twice: pass a list of chunks, not a generator"
        )
    chunks = [samples] if isinstance(samples, ak.Array) else samples
    chain = "lcfiplus"
    if isinstance(fine_tune, str) or tagger is None:
        chain = next((chain_of(jets_of(events)) for events in chunks), chain)
    kind = tagger_class(tagger or (NetworkTagger.kind if fine_tune else PAPERS_TAGGER[chain]))
    settings, progress = settings or TrainingSettings(), progress or (lambda *_: None)
    check_settings(kind, settings)
    if kind is not NetworkTagger:
        if fine_tune or checkpoint:
            raise FlavtagError(f"only a network takes fine_tune or a checkpoint, not {kind.kind}")
        return kind.train(chunks, settings, progress)
    start = load_tagger(fine_tune, chain) if fine_tune else None
    if not isinstance(start, NetworkTagger | None):
        raise FlavtagError(f"only a network can be fine-tuned, not {start.kind}")
    saved = Path(checkpoint) if checkpoint else None
    if saved:
        check_writable(saved)
    return NetworkTagger.train(chunks, settings, progress, start, saved)


def check_settings(kind: type[Tagger], settings: TrainingSettings) -> None:
    if others := [name for name in settings.given() if name not in kind.settings]:
        raise FlavtagError(
            f"the {kind.kind} tagger has no setting {others[0]}, only {' and '.join(kind.settings)}"
        )
