"""Which layers really see only a sliding window. The config alone does not tell.

A config keeps any field that it is given, so a Llama made from a Mistral can state a
`sliding_window` that its code never reads.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from interp.model.checkpoint import share_weights


@contextmanager
def narrowed_window(config: Any, width: int) -> Iterator[None]:
    """Shrink any window for a while, so that a short text is longer than it."""
    if not (original := getattr(config, "sliding_window", None)):
        yield
        return
    config.sliding_window = width
    try:
        yield
    finally:
        config.sliding_window = original


@torch.no_grad()
def find_windows(model: Any) -> list[bool]:
    """Whether each attention layer slides, in order. The list is empty if none of them does.

    A window that no layer applies is taken out of the config, where transformers' cache and
    TransformerLens could still act on it.
    """
    config = model.config.get_text_config()
    if not getattr(config, "sliding_window", None):
        return []
    eager = share_weights(model)
    eager.set_attn_implementation("eager")
    ids = torch.ones(1, 4, dtype=torch.long, device=model.get_input_embeddings().weight.device)
    with narrowed_window(eager.config.get_text_config(), 2):
        patterns = eager(ids, output_attentions=True, use_cache=False).attentions
    # The last token attends to the first one, unless a window hides it.
    slides = [not pattern[0, :, -1, 0].any() for pattern in patterns or () if pattern is not None]
    if slides and not any(slides):
        if "sliding_attention" in (kinds := getattr(config, "layer_types", None) or ()):
            config.layer_types = [kind.replace("sliding_", "full_") for kind in kinds]
        # Some architectures build a sliding mask, and need its width, even if no layer uses it.
        if not kinds:
            config.sliding_window = None
        return []
    return slides
