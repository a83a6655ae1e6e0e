"""Jets with their tracks, laid out for training a tagger outside flavtag."""

import awkward as ak
import numpy as np

from flavtag.records import flat
from flavtag.records.jets import Links
from flavtag.records.particles import momentum_fields, pack_momenta
from flavtag.records.vertices import pack_vertices, tracks_in
from flavtag.tagging.inputs import JetInputs, jet_inputs, jets_of

_OF_EVENTS = ("file", "run", "event", "weight")
_OF_JETS = (
    *("taggable", "true_flavor", "true_parton"),
    *("prob_b", "prob_c", "prob_light", "prob_gluon", "prob_tau"),
)
_OF_TRACKS = ("pt", "eta", "phi", "mass", "charge", "is_muon", "is_electron")
_TRUTH_OF_TRACKS = ("true_origin", "true_parent")
_OF_IMPACTS = (
    *("d0", "z0", "d0_error", "z0_error", "d0_significance", "z0_significance", "significance"),
    *("n_vertex_hits", "in_v0"),
)


def training_arrays(events: ak.Array) -> ak.Array:
    """One row for each jet of reconstructed or tagged events, with its `tracks` and `neutrals`.

    The rows keep the order of the jets, so scores computed from them fit `Evaluation.with_scores`.
    Impact parameters are about the primary vertex, and their significances carry the lifetime sign.
    Fields that start with `true_` are labels: keep them out of a tagger's inputs.

    >>> import flavtag
    >>> reco = flavtag.reconstruct(flavtag.example()[:3], flavtag.LCFIPlus(n_jets=2))
    >>> jets = training_arrays(reco)
    >>> ak.to_numpy(ak.fill_none(ak.pad_none(jets.tracks.significance, 30, clip=True), 0)).shape
    (6, 30)
    """
    columns, jets = flat.Columns(events, "events"), jets_of(events)
    inputs = jet_inputs(events, jets)
    owners = inputs.jets.events()
    neutrals = pack_momenta(columns["neutrals"], "neutrals")
    links = Links(*jets.links("neutrals", np.diff(neutrals.offsets)[owners]))
    in_jets = momentum_fields(neutrals.rows[links.flat_indices(neutrals.offsets[owners])])
    fields = {
        **{n: flat.numbers(columns[n], None)[owners] for n in _OF_EVENTS if n in columns},
        "jet": (np.arange(len(jets)) - jets.offsets[owners]).astype(np.int32),
        **momentum_fields(inputs.jets.rows),
        **{name: jets[name] for name in _OF_JETS if name in jets},
        "tracks": _tracks(flat.Collection(columns["tracks"], "tracks"), jets, inputs),
        "neutrals": flat.nest(links.offsets, flat.records(in_jets, "Momentum4D")),
    }
    return flat.wrap(flat.records(fields, "Momentum4D"))


def _tracks(source: flat.Collection, jets: flat.Collection, inputs: JetInputs) -> flat.Column:
    tracks, usable, owners = inputs.tracks, inputs.impacts["usable"], inputs.jets.events()
    rows, impacts = inputs.jets.track_rows(tracks)[usable], inputs.impacts[usable]
    vertices = pack_vertices(jets["vertices"], tracks, owners)
    of_members = flat.parents(flat.offsets_from(vertices.rows["size"]))
    jet_of = flat.parents(vertices.offsets)[of_members]
    members = tracks.offsets[owners[jet_of]] + vertices.members
    numbers = np.full(len(tracks.rows), -1, np.int8)
    numbers[members] = of_members - vertices.offsets[jet_of]
    copied = (name for name in (*_OF_TRACKS, *_TRUTH_OF_TRACKS) if name in source)
    fields = {
        **{name: flat.numbers(source[name], None)[rows] for name in copied},
        **{name: impacts[name] for name in _OF_IMPACTS},
        "in_primary": tracks_in(inputs.primary, tracks)[rows],
        "vertex": numbers[rows],
    }
    offsets = flat.selected_offsets(inputs.jets.tracks.offsets, usable)
    return flat.nest(offsets, flat.records(fields, "Momentum4D"))
