"""Measuring any tagger's efficiencies and mistag rates in data, and applying the scale factors."""

from flavtag.calibration import toys
from flavtag.calibration.factors import CorrelationFactors
from flavtag.calibration.measurement import Measurement
from flavtag.calibration.procedure import Calibration, calibrate
from flavtag.calibration.selections import add_counts, count_jets
from flavtag.calibration.settings import CalibrationSettings
from flavtag.calibration.system_eight import System8Result, system8
from flavtag.calibration.system_n import HeavyEfficiencies, SystemNResult, systemn
from flavtag.calibration.table import jet_table
from flavtag.calibration.template_fit import TemplateResult, fit_templates
from flavtag.calibration.weights import ScaleFactors

__all__ = [
    "Calibration",
    "CalibrationSettings",
    "CorrelationFactors",
    "HeavyEfficiencies",
    "Measurement",
    "ScaleFactors",
    "System8Result",
    "SystemNResult",
    "TemplateResult",
    "add_counts",
    "calibrate",
    "count_jets",
    "fit_templates",
    "jet_table",
    "system8",
    "systemn",
    "toys",
]
