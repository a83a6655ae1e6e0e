"""Scale factors as correctionlib JSON, with the names and inputs of CMS's b-tagging files."""

import gzip
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from flavtag._files import PathLike, replacing
from flavtag.calibration.bins import Bins, Samples
from flavtag.calibration.efficiency_maps import efficiencies_of
from flavtag.calibration.measurement import Measurement
from flavtag.calibration.smoothing import in_quadrature
from flavtag.errors import FlavtagError
from flavtag.truth import FLAVORS

FORMAT, FORMAT_VERSION = "flavtag calibration", 1
type Node = dict[str, Any]

_INPUTS = {
    "systematic": ("string", "central, up or down, which may be followed by _ and a source"),
    "working_point": ("string", "the operating point"),
    "flavor": ("int", "5 for b, 4 for c and 0 for light jets"),
    "abseta": ("real", "|eta|"),
    "pt": ("real", "in GeV"),
}


def correction_set(
    samples: Samples,
    scale_factors: Mapping[str, Measurement],
    taggability: Measurement | None,
    problems: Sequence[str],
    notes: Sequence[str],
) -> Node:
    """A flavour with no value in any bin is left out."""
    settings, name = samples.settings, samples.settings.tagger
    measured = {flavor: each for flavor, each in scale_factors.items() if not each.is_empty}
    if not measured:
        raise FlavtagError(
            f"no scale factor was measured in any bin. The first is the {problems[0]}"
        )
    per = "taggable jet" if taggability else "jet"
    groups = {"mujets": ["b", "c"], "comb": ["b", "c"], "incl": ["light"], "light": ["light"]}
    corrections = [_cuts(name, settings.operating_points), _efficiency_maps(name, samples)]
    sources = list(dict.fromkeys(key for each in measured.values() for key in _shifts(each)))
    for suffix, flavors in (groups | {"all": list(FLAVORS)}).items():
        if set(flavors) <= set(measured):
            chosen = {flavor: measured[flavor] for flavor in flavors}
            corrections.append(_scale_factors(f"{name}_{suffix}", chosen, sources, per))
    if taggability and not taggability.is_empty:
        corrections.append(_taggability(name, taggability))
    info = {"format": FORMAT, "version": FORMAT_VERSION, "rates_per": per}
    info |= {"problems": problems, "notes": notes, "settings": settings.to_dict()}
    info["has_negative_tags"] = "negative" in samples.data_counts
    return {"schema_version": 2, "description": json.dumps(info), "corrections": corrections}


def write(corrections: Node, path: PathLike) -> None:
    text = json.dumps(corrections, allow_nan=False, separators=(",", ":")).encode()
    with replacing(path) as temporary:
        temporary.write_bytes(gzip.compress(text, mtime=0) if temporary.suffix == ".gz" else text)


def _correction(
    name: str, description: str, inputs: Sequence[str], data: Node, output: str = "weight"
) -> Node:
    return {
        **{"name": name, "description": description, "version": FORMAT_VERSION},
        "inputs": [
            {"name": n, "type": _INPUTS[n][0], "description": _INPUTS[n][1]} for n in inputs
        ],
        "output": {"name": output, "type": "real"},
        "data": data,
    }


def _category(name: str, content: Mapping[Any, Any]) -> Node:
    items = [{"key": key, "value": value} for key, value in content.items()]
    return {"nodetype": "category", "input": name, "content": items}


def _binned(eta_edges: Sequence[float], pt_edges: Sequence[float], rows: Sequence[Any]) -> Node:
    """As in CMS's files, an |eta| out of range is an error and a pT is clamped."""

    def binning(name: str, edges: Sequence[float], content: Any, flow: str) -> Node:
        return {
            "nodetype": "binning",
            "input": name,
            "edges": list(edges),
            "content": content,
            "flow": flow,
        }

    return binning(
        "abseta", eta_edges, [binning("pt", pt_edges, r, "clamp") for r in rows], "error"
    )


def _shifts(measurement: Measurement) -> dict[str, np.ndarray]:
    """By the end of a systematic's name: one sigma of the smooth form, at each bin's mean."""
    smooth = measurement.smooth
    errors = smooth.errors(measurement.bins.pt, measurement.bins.abseta)
    zero = {"": np.zeros(measurement.values.shape)}
    return {
        "": in_quadrature(errors),
        "_correlated": in_quadrature(zero | {name: errors[name] for name in smooth.shifts}),
        "_uncorrelated": in_quadrature({name: errors[name] for name in smooth.covariances}),
        **{f"_{name}": shift for name, shift in errors.items()},
    }


def _varied(
    measurement: Measurement, sources: Sequence[str], formula: int
) -> dict[str, list[Node]]:
    """For each systematic and label, the form with its constant term moved bin by bin."""
    bins, coefficients, shifts = (
        measurement.bins,
        measurement.smooth.coefficients,
        _shifts(measurement),
    )

    def moved(label: int, shift: float) -> Node:
        first, *rest = coefficients[label].tolist()
        return {"nodetype": "formularef", "index": formula, "parameters": [first + shift, *rest]}

    def in_bins(bins: Bins, shift: np.ndarray) -> list[Node]:
        return [
            _binned(
                bins.eta_edges,
                bins.pt_edges,
                [[moved(k, s) for s in row] for row in shift[..., k].tolist()],
            )
            for k in range(len(coefficients))
        ]

    etas, pts = ((edges[0], edges[-1]) for edges in (bins.eta_edges, bins.pt_edges))
    nodes = {"central": [_binned(etas, pts, [[moved(k, 0.0)]]) for k in range(len(coefficients))]}
    for source in sources:
        for direction, sign in (("up", 1.0), ("down", -1.0)):
            applies = source in shifts
            nodes[direction + source] = (
                in_bins(bins, sign * shifts[source]) if applies else nodes["central"]
            )
    return nodes


def _formula(measurement: Measurement) -> Node:
    expression = f"max(0,{measurement.smooth.form.expression()})"
    return {
        "nodetype": "formula",
        "parser": "TFormula",
        "expression": expression,
        "variables": ["pt", "abseta"],
    }


def _scale_factors(
    name: str, by_flavor: Mapping[str, Measurement], sources: Sequence[str], per: str
) -> Node:
    nodes = {FLAVORS[f]: _varied(each, sources, k) for k, (f, each) in enumerate(by_flavor.items())}
    points = next(iter(by_flavor.values())).labels
    data = {
        systematic: _category(
            "working_point",
            {
                point: _category(
                    "flavor", {code: each[systematic][k] for code, each in nodes.items()}
                )
                for k, point in enumerate(points)
            },
        )
        for systematic in next(iter(nodes.values()))
    }
    description = (
        f"The rate per {per} in data over that in simulation, for {', '.join(by_flavor)} jets"
    )
    correction = _correction(name, description, list(_INPUTS), _category("systematic", data))
    return correction | {"generic_formulas": [*map(_formula, by_flavor.values())]}


def _taggability(name: str, measurement: Measurement) -> Node:
    data = _category("systematic", {k: v[0] for k, v in _varied(measurement, [""], 0).items()})
    description = "The share of jets that are taggable, in data over that in simulation"
    correction = _correction(
        f"{name}_taggability", description, ["systematic", "abseta", "pt"], data
    )
    return correction | {"generic_formulas": [_formula(measurement)]}


def _cuts(name: str, points: Mapping[str, float]) -> Node:
    description = "A jet passes if its score is at least this"
    return _correction(
        f"{name}_wp_values",
        description,
        ["working_point"],
        _category("working_point", points),
        "wp",
    )


def _efficiency_maps(name: str, samples: Samples) -> Node:
    settings, counts = samples.settings, samples.simulated("inclusive").values.sum(axis=(3, 5))
    if "taggable" in samples.simulated_counts:
        counts[..., 0] += samples.simulated("taggable").values[..., 0]
    maps = efficiencies_of(counts)
    data = {
        point: _category(
            "flavor",
            {
                code: _binned(settings.eta_edges, settings.pt_edges, maps[:, :, f, k].tolist())
                for f, code in enumerate(FLAVORS.values())
            },
        )
        for k, point in enumerate(settings.operating_points)
    }
    description = (
        "The tag rate per jet, taggable or not, in the calibration's simulation. "
        "A bin with no jets of a flavour has that flavour's rate over all bins"
    )
    inputs = list(_INPUTS)[1:]
    return _correction(
        f"{name}_efficiency", description, inputs, _category("working_point", data), "efficiency"
    )
