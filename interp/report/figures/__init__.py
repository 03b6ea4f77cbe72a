"""Figures, one file per section of the report. `registry` lists them."""
