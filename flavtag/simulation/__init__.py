"""Pythia 8 events seen through a parametric detector. Needs the `simulate` extra."""

from flavtag.simulation.detectors import DETECTORS, Detector, Layer
from flavtag.simulation.processes import PROCESSES
from flavtag.simulation.samples import simulate, simulate_chunks

__all__ = ["DETECTORS", "PROCESSES", "Detector", "Layer", "simulate", "simulate_chunks"]
