"""The analysis `repair`."""
