"""Statistics on a run's tables."""
