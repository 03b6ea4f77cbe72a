"""One file, or one small folder, per analysis."""
