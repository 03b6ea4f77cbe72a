"""The figure theme. It knows no analysis."""
