"""The analysis `necessity`."""
