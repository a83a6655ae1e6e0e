"""Measuring any tagger's efficiency in data, from counts of jets alone."""

from flavtag.calibration.factors import CorrelationFactors
from flavtag.calibration.system_eight import System8Result, system8

__all__ = ["CorrelationFactors", "System8Result", "system8"]
