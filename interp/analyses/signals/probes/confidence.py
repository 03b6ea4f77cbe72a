"""`CONFIDENCE` has moved. This file goes once nothing imports it."""

from interp.analyses.signals.probes.measure import CONFIDENCE

__all__ = ["CONFIDENCE"]
