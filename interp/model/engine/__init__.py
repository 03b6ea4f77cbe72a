"""The engine for a model whose weights are on this machine."""
