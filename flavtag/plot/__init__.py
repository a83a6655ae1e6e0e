"""Pictures. The numbers behind each come from `flavtag.tagging` or `flavtag.calibration`.

A `plot_...` function draws on the axes that it is given, or on a new pyplot figure, and returns
its artists. A `..._figure` function returns a whole figure that pyplot does not keep.
"""

from flavtag.plot.calibration import calibration_figure, calibration_figures
from flavtag.plot.distributions import flavor_figure, plot_by_flavor, plot_data_mc, plot_stack
from flavtag.plot.efficiencies import (
    plot_cut_scan,
    plot_efficiency,
    plot_fraction_scan,
    plot_rates,
)
from flavtag.plot.mass_fits import plot_template_fit, plot_templates
from flavtag.plot.measurements import plot_measurement, plot_measurements, plot_uncertainties
from flavtag.plot.roc_curves import comparison_figure, plot_roc, plot_rocs, roc_figure
from flavtag.plot.style import COLORS, panels
from flavtag.plot.vertices import (
    plot_confusion,
    plot_pulls,
    plot_residuals,
    plot_v0_mass,
    plot_vertex_mass,
)

__all__ = [
    "COLORS",
    "calibration_figure",
    "calibration_figures",
    "comparison_figure",
    "flavor_figure",
    "panels",
    "plot_by_flavor",
    "plot_confusion",
    "plot_cut_scan",
    "plot_data_mc",
    "plot_efficiency",
    "plot_fraction_scan",
    "plot_measurement",
    "plot_measurements",
    "plot_pulls",
    "plot_rates",
    "plot_residuals",
    "plot_roc",
    "plot_rocs",
    "plot_stack",
    "plot_template_fit",
    "plot_templates",
    "plot_uncertainties",
    "plot_v0_mass",
    "plot_vertex_mass",
    "roc_figure",
]
