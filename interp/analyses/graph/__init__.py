"""The analysis `graph`."""
