"""How many tokens a model can read, and where its rotary frequencies change on the way."""

from collections.abc import Sequence
from typing import Any

# transformers translates other names, such as GPT-2's `n_positions`, to the first of these.
_NAMES = "max_position_embeddings max_seq_len max_sequence_length max_target_positions n_ctx"


def context_length(config: Any) -> int | None:
    """The longest sequence that a transformers config allows, or None if it sets no limit.

    YaRN and linear scaling stretch the context, whether or not the config's own figure was raised
    to match. Dynamic scaling does not count: past the stated length it changes every position's
    activations with each further token, so a trace has no one set of them.
    """
    text = config.get_text_config()
    stated = next(filter(None, (getattr(text, name, None) for name in _NAMES.split())), None)
    rope = getattr(text, "rope_parameters", None) or {}
    if stated and rope.get("rope_type") in ("yarn", "linear"):
        trained = rope.get("original_max_position_embeddings") or stated
        return max(stated, int(trained * (rope.get("factor") or 1)))
    return stated


def rotary_switch(config: Any) -> int | None:
    """With longrope, a text of more tokens than this has other frequencies at all its positions."""
    stated = getattr(config, "rope_parameters", None) or {}
    # Some configs have a set of parameters for each type of layer.
    for rope in (stated, *stated.values()):
        if isinstance(rope, dict) and rope.get("rope_type") == "longrope":
            return rope["original_max_position_embeddings"]
    return None


def split_at_switch(config: Any, positions: Sequence[int]) -> list[list[int]]:
    """Ascending positions, in groups that one pass can compute as the model did when it wrote."""
    switch = rotary_switch(config) or 0
    sides = [p for p in positions if p < switch], [p for p in positions if p >= switch]
    return [side for side in sides if side]
