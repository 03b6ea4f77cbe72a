"""The analysis `probes`."""
