"""The analysis `patching`."""
