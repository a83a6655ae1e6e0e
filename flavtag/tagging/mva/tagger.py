"""MVA_bl, with the first-level taggers that it is built on."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Self

import awkward as ak
import numpy as np

from flavtag._jit import Array
from flavtag.errors import FlavtagError
from flavtag.records import flat
from flavtag.records.tracks import has_covariance
from flavtag.tagging.base import OTHER_VARIABLES, Progress, Tagger, TrainingSettings, check_example
from flavtag.tagging.domain import dense_ranges, doubts_about, monitored
from flavtag.tagging.inputs import JetInputs, check_chain, jet_inputs, jets_of
from flavtag.tagging.mva.features import VariableMaker, Variables
from flavtag.tagging.mva.jlip import NegativeCounts, ResolutionFunctions, TrackCategories
from flavtag.tagging.mva.model import Model, train_model
from flavtag.tagging.mva.names import FORESTS, IP_VARIABLES, SV_VARIABLES, SVT_SETS, CsipSettings
from flavtag.tagging.mva.perceptron import Perceptron, check_trainable
from flavtag.tagging.operating_points import d0_cuts
from flavtag.tagging.roc import mistag_rows, roc
from flavtag.tagging.samples import LIGHT, N_FOLDS, B, C, Census, flavors_of_classes, labelled
from flavtag.tagging.trees import Trees

_INPUTS = {"ip": list(IP_VARIABLES), "sv": list(SV_VARIABLES)}
_IP_SCORES = ("forest_ip", "jlip", "reduced_jlip", "csip", "csip_tagged")
_NETWORKS = ("combiner", "baseline")


class MvaTagger(Tagger):
    """Tells b from light jets. Every score has a negative twin, from the same models."""

    kind = "mva-bl"
    chains = ("d0",)

    def __init__(self, info: dict[str, Any], resolution: ResolutionFunctions, model: Model) -> None:
        self.info, self.resolution, self._model = info, resolution, model

    def with_resolution(self, resolution: ResolutionFunctions) -> Self:
        """The same models with other resolution functions, such as those fitted to data."""
        return type(self)(copy.deepcopy(self.info), resolution, self._model)

    @classmethod
    def train(
        cls, samples: Iterable[ak.Array], settings: TrainingSettings, progress: Progress
    ) -> Self:
        check_trainable()
        counts, census = NegativeCounts(TrackCategories()), Census()
        for chunk in labelled(samples, cls.kind, *cls.chains):
            if not has_covariance(chunk.events["tracks"]):
                raise FlavtagError(
                    f"{cls.kind} learns from vertices, and these tracks have no covariance to fit "
                    "them with: keep a trained tagger, and fit its resolution functions to them"
                )
            counts.fill(chunk.events, chunk.inputs, chunk.for_training() & (chunk.classes == LIGHT))
            census.add(chunk)
        info, resolution, parts = census.info("b", "light"), counts.fit(), []
        for chunk in labelled(samples, cls.kind, *cls.chains):
            maker = _maker(chunk.events, chunk.jets, chunk.inputs, resolution)
            taggable = chunk.inputs.taggable
            ip, sv, csip_tagged = maker.variables(1.0).take(taggable)
            labels = (chunk.classes, chunk.folds, monitored(chunk.inputs))
            parts.append((ip, sv.T, csip_tagged, *(column[taggable] for column in labels)))
        ip, sv, csip_tagged, classes, folds, scales = map(np.concatenate, zip(*parts, strict=True))
        variables, held = Variables(ip, sv.T, csip_tagged), folds == N_FOLDS - 1
        used = ~held & (classes != C)
        model = train_model(
            variables.take(used), classes[used] == B, folds[used], settings, progress
        )

        scores, classes = model.scores(variables.take(held))["prob_b"], classes[held]
        table = mistag_rows({"b": scores}, flavors_of_classes(classes))
        info |= {"training": settings.to_dict(), "checksum": model.trees.checksum()}
        info |= {"ranges": dense_ranges(scales), "validation": [row._asdict() for row in table]}
        info["operating_points"] = d0_cuts(roc(scores[classes == B], scores[classes == LIGHT]))
        return cls(info, resolution, model)

    def variables(self, events: ak.Array, sign: int = 1) -> ak.Array:
        """Each jet's inputs to the forests: a record `ip`, and one for each of `svt1` to `svt5`.

        A `sign` of -1 gives those of the negative tag.
        """
        if sign not in (1, -1):
            raise FlavtagError(f"sign must be 1 or -1, not {sign}")
        jets = jets_of(events)
        check_chain(jets, self.kind, self.chain)
        found = _maker(events, jets, jet_inputs(events, jets), self.resolution).variables(
            float(sign)
        )
        groups = {
            forest: flat.records({name: rows[name] for name in rows.dtype.names or ()})
            for forest, rows in zip(FORESTS, [found.ip, *found.sv], strict=True)
        }
        return flat.wrap(flat.nest(jets.offsets, flat.records(groups)))

    def score(
        self, events: ak.Array, jets: flat.Collection
    ) -> tuple[dict[str, flat.Column], list[str]]:
        inputs = jet_inputs(events, jets)
        maker = _maker(events, jets, inputs, self.resolution)
        positive, negative = (self._all_scores(maker.variables(sign)) for sign in (1.0, -1.0))
        if not has_covariance(events["tracks"]):
            positive, negative = _without_vertices(positive), _without_vertices(negative)
        fields = {
            "prob_b": positive["prob_b"],
            "scores": flat.records(positive),
            "negative": flat.records(negative),
        }
        return fields, doubts_about(inputs, self.info["ranges"])

    def _all_scores(self, variables: Variables) -> dict[str, Array]:
        sets = dict(zip(SVT_SETS, variables.sv, strict=True))
        return {
            **self._model.scores(variables),
            **{name: variables.ip[name] for name in ("jlip", "reduced_jlip", "csip")},
            "csip_tagged": variables.csip_tagged,
            **{name: rows["lxy_significance"] for name, rows in sets.items()},
            **{f"{name}_mass": rows["mass"] for name, rows in sets.items()},
        }

    def to_parts(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        model = self._model
        values = {"inputs": _INPUTS, "resolution": self.resolution.to_json()}
        values |= {"examples": model.trees.examples, "without_vertex": model.without_vertex}
        for name in _NETWORKS:
            network = getattr(model, name)
            values[name] = {"weights": network.to_json(), "outputs": _probe(network).tolist()}
        return values, model.trees.files()

    @classmethod
    def from_parts(cls, info: dict[str, Any], values: Any, files: Mapping[str, bytes]) -> Self:
        if values["inputs"] != _INPUTS:
            raise FlavtagError(OTHER_VARIABLES)
        networks = [Perceptron(*map(np.array, values[name]["weights"])) for name in _NETWORKS]
        for name, network in zip(_NETWORKS, networks, strict=True):
            check_example(_probe(network), values[name]["outputs"], "numpy")
        trees = Trees.from_files(FORESTS, files, values["examples"])
        model = Model(trees, values["without_vertex"], *networks)
        return cls(info, ResolutionFunctions.from_json(values["resolution"]), model)


def _without_vertices(scores: dict[str, Array]) -> dict[str, Array]:
    """Where none could be fitted, the other models would take their absence for a light jet's."""
    return {"prob_b": scores["forest_ip"]} | {name: scores[name] for name in _IP_SCORES}


def _probe(network: Perceptron) -> Array:
    """The outputs for one unit in each input in turn."""
    return network(np.eye(len(network.hidden)))


def _maker(
    events: ak.Array, jets: flat.Collection, inputs: JetInputs, resolution: ResolutionFunctions
) -> VariableMaker:
    csip = CsipSettings().updated(flat.notes_of(events).get("settings", {}).get("csip", {}))
    return VariableMaker(events, jets, inputs, resolution, csip)
