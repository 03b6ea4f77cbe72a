"""The analysis `knockout`."""
