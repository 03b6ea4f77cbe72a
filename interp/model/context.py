"""How many tokens a model can read."""

from typing import Any


def context_length(config: Any) -> int | None:
    """The longest sequence that a transformers config allows, or None if it sets no limit."""
    return getattr(config.get_text_config(), "max_position_embeddings", None)
