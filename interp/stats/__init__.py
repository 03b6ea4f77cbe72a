"""Statistics on a run's tables. They know no analysis."""
