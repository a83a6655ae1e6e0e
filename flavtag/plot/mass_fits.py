"""Vertex-mass templates and their fit (D0 paper, Figs. 9 to 11)."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import hist
import numpy as np
from matplotlib.axes import Axes

from flavtag.calibration.cells import Cells
from flavtag.errors import FlavtagError
from flavtag.plot import style
from flavtag.plot.distributions import DataArtists, HistArtists, plot_by_flavor, plot_data_mc
from flavtag.truth import FLAVORS

if TYPE_CHECKING:
    from flavtag.calibration import TemplateResult


def _histogram(parts: Mapping[str, Cells], edges: Sequence[float]) -> "hist.Hist[Any]":
    """`edges` are all the edges, or the settings' `mass_edges`, which leave both ends open."""
    values = np.array([np.stack(cells, axis=-1) for cells in parts.values()])
    if len(edges) == values.shape[1] - 1:
        edges = [0.0, *edges, 2 * edges[-1] - edges[-2]]
    if len(edges) != values.shape[1] + 1:
        raise FlavtagError(f"{len(edges)} edges do not go with {values.shape[1]} bins of mass")
    axes = hist.axis.StrCategory(list(parts)), hist.axis.Variable(edges, label="Vertex mass [GeV]")
    histogram = hist.Hist(*axes, storage=hist.storage.Weight())
    histogram[...] = values
    return histogram


def plot_templates(
    templates: Mapping[str, Cells],
    edges: Sequence[float],
    ax: Axes | None = None,
    *,
    title: str | None = None,
) -> dict[str, HistArtists]:
    """Named templates, each with a sum of 1. The last bin holds all higher masses."""
    return plot_by_flavor(_histogram(templates, edges), ax, title=title)


def plot_template_fit(
    fit: "TemplateResult", edges: Sequence[float], ax: Axes | None = None
) -> DataArtists:
    """The data of all samples over the fitted flavours. The last bin holds all higher masses."""
    if np.isnan(fit.yields).any():
        raise FlavtagError(f"there is no fit to plot: {fit.problems[0]}")
    fitted = Cells(fit.shapes, fit.shape_variances).scaled(fit.yields.reshape(-1, 3, 1).sum(axis=0))
    parts = {flavor: fitted.at(k) for k, flavor in enumerate(FLAVORS)}
    data = fit.data.map(lambda cells: cells.reshape(-1, fit.shapes.shape[1]).sum(axis=0))
    drawn = plot_data_mc(
        _histogram({"": data}, edges), _histogram(parts, edges), ax, normalize=False
    )
    style.make_headroom(drawn.ax, 0.1)
    drawn.ratio_ax.set_ylabel("Data / fit")
    return drawn
