"""How much memory a model needs, from its configuration alone."""

from typing import Any

import torch
import transformers


def token_bytes(config: Any, dtype: torch.dtype) -> int:
    """The cache's size per token: keys and values in each layer, and the final state."""
    heads = getattr(config, "num_attention_heads", 1)
    d_head = getattr(config, "head_dim", None) or config.hidden_size // heads
    kv_heads = getattr(config, "num_key_value_heads", None) or heads
    return (2 * config.num_hidden_layers * kv_heads * d_head + config.hidden_size) * dtype.itemsize


def parameter_count(config: Any, trust_remote_code: bool = False) -> int:
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(
            config, trust_remote_code=trust_remote_code
        )
    return int(model.num_parameters())
