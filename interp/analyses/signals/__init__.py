"""Analyses that read a model's activations without changing them."""
