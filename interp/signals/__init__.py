"""Internal measurements: what hooks read while the model runs."""
