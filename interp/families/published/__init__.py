"""Public tasks whose graph can be had from their published rows."""
