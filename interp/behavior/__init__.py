"""Behavioral measurements: what the model writes, and what edits to it change."""
