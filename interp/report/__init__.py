"""Figures and the offline report, from a run's tables."""
