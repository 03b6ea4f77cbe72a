"""Analyses of what a model writes, and of what changes its answer."""
