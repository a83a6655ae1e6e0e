"""Rates that are counted, with no fit: in simulation, of negative tags, and of taggability."""

import dataclasses

import numpy as np

from flavtag.calibration.bins import Bins, Samples
from flavtag.calibration.cells import Cells, nested_tags, rates
from flavtag.calibration.measurement import Measurement
from flavtag.calibration.selections import LIGHT, B, C
from flavtag.calibration.settings import CalibrationSettings
from flavtag.truth import FLAVORS

MASS_FIT_TAG = "mass fit"


def counted(
    name: str, labels: tuple[str, ...], bins: Bins, cells: Cells, tags: np.ndarray, source: str
) -> Measurement:
    values, covariance = rates(cells, tags)
    reasons = dict.fromkeys(bins, f"there are no jets for the {name}")
    return Measurement(name, labels, bins, values, {source: covariance}, reasons=reasons)


def tag_matrix(
    settings: CalibrationSettings, with_mass_fit: bool
) -> tuple[tuple[str, ...], np.ndarray]:
    """The labels, and the bins that each includes, along a tagger axis.

    With the mass fit's tag, the axis first has the jets outside that tag by the points that they
    pass, and then those inside it.
    """
    labels, tags = tuple(settings.operating_points), nested_tags(len(settings.operating_points))
    if not with_mass_fit:
        return labels, tags
    inside = tags[:, settings.template_index :]
    tagged = np.append(np.zeros(tags.shape[1]), np.ones(inside.shape[1]))
    return (*labels, MASS_FIT_TAG), np.vstack([np.hstack([tags, inside]), tagged])


def simulated_rates(
    samples: Samples, bins: Bins, flavor: int, with_mass_fit: bool = False
) -> Measurement:
    """Of one flavour in the inclusive sample, per taggable jet."""
    cells, first = (
        samples.simulated("inclusive").sum(3).at(..., flavor, slice(None), slice(None)),
        samples.settings.template_index,
    )
    if with_mass_fit:
        cells = cells.map(lambda c: np.dstack([c[..., 0], c[:, :, first:, 1:].sum(-1)]))
    else:
        cells = cells.sum(-1)
    labels, tags = tag_matrix(samples.settings, with_mass_fit)
    name = f"{list(FLAVORS)[flavor]} rate in simulation"
    return counted(name, labels, bins, cells, tags, "simulation")


def taggability(samples: Samples) -> Measurement:
    """The share of jets that are taggable, in data over that in simulation."""
    bins, labels, tags = Bins.of(samples.data_counts, "inclusive"), ("taggable",), nested_tags(1)
    data = counted("taggability", labels, bins, samples.data("taggable"), tags, "statistic")
    simulated = samples.simulated("taggable").sum(2)
    return data.times(
        counted("taggability in simulation", labels, bins, simulated, tags, "simulation"),
        "taggability scale factor",
        -1,
    )


def negative_tag_scale_factor(samples: Samples) -> Measurement:
    """The negative tag's rate in data over that in simulation (D0 paper, section IX.5).

    Times the simulated light rate, this is the data's negative rate corrected for heavy flavour
    and for long-lived particles.
    """
    bins, variations = Bins.of(samples.data_counts, "inclusive"), samples.settings.variations
    labels, tags = tag_matrix(samples.settings, False)
    data = counted(
        "negative rate", labels, bins, samples.data("negative").sum(-1), tags, "statistic"
    )
    cells = samples.simulated("negative").sum(-1)
    simulated = counted("simulated negative rate", labels, bins, cells.sum(2), tags, "simulation")
    ratio = data.times(simulated, "light scale factor from negative tags", -1)

    more_heavy = np.ones((3, 1))
    more_heavy[[B, C]] += variations.flavor_mix
    richer = rates(cells.scaled(more_heavy).sum(2), tags)[0]
    negative_light = rates(cells.at(..., LIGHT, slice(None)), tags)[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        long_lived_share = 1.0 - negative_light / simulated_rates(samples, bins, LIGHT).values
        shifts = {
            "flavor_mix": ratio.values * (simulated.values / richer - 1.0),
            "long_lived": ratio.values * variations.long_lived * long_lived_share,
        }
    return dataclasses.replace(ratio, shifts=shifts)
