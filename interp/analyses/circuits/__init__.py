"""Analyses of what each step reads, and of the heads and layers that carry it."""
