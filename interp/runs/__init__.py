"""Ordering the work of a study, and storing it."""
