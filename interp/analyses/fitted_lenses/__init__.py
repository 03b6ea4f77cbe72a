"""The analysis `fitted_lenses`."""
