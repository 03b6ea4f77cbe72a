from interp.output import write_atomically  # noqa: F401
