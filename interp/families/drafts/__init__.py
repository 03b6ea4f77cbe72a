"""Guesses at what a model writes next, which an engine checks many tokens at a time."""
