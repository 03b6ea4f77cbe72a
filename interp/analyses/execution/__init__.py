"""The analysis `execution`."""
