"""From a reading to grades, and to rows of the `problems` and `steps` tables."""
