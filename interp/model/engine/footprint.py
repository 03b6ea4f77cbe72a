"""How much memory a model needs, from its configuration alone."""

from typing import Any

import torch
import transformers


def token_bytes(config: Any, dtype: torch.dtype) -> int:
    """The cache's size per token: keys and values in each layer, and the final state."""
    floats = config.hidden_size
    # In some models, such as Gemma 4, the heads differ from layer to layer.
    for layer in config.per_layer_config:
        heads = getattr(layer, "num_attention_heads", 1)
        d_head = getattr(layer, "head_dim", None) or layer.hidden_size // heads
        floats += 2 * (getattr(layer, "num_key_value_heads", None) or heads) * d_head
    return floats * dtype.itemsize


def parameter_count(config: Any, trust_remote_code: bool = False) -> int:
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(
            config, trust_remote_code=trust_remote_code
        )
    return int(model.num_parameters())
