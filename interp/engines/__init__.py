"""The only code that knows TransformerLens, transformers or a server."""
