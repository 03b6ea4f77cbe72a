"""The analysis `direct`."""
