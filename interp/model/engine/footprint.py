"""How much memory a model needs, from its configuration alone."""

from itertools import compress
from typing import Any

import torch
import transformers

#: The types of layer that have a state. A hybrid one has attention beside it.
RECURRENT = ("conv", "linear_attention", "hybrid")
_NO_KEYS = ("conv", "linear_attention", "moe", "mlp")


def token_bytes(config: Any, dtype: torch.dtype) -> int:
    """The cache's size per token: keys and values in each layer, and the final state.

    A recurrent layer keeps its input instead, and its model gets as much again for states.
    """
    kinds = getattr(config, "layer_types", None) or ["full_attention"] * config.num_hidden_layers
    recurrent = sum(kind in RECURRENT for kind in kinds)
    floats = config.hidden_size * (1 + recurrent)
    # In some models, such as Gemma 4, the heads differ from layer to layer.
    for layer in compress(config.per_layer_config, (kind not in _NO_KEYS for kind in kinds)):
        heads = getattr(layer, "num_attention_heads", 1)
        d_head = getattr(layer, "head_dim", None) or layer.hidden_size // heads
        floats += 2 * (getattr(layer, "num_key_value_heads", None) or heads) * d_head
    return floats * dtype.itemsize * (2 if recurrent else 1)


def parameter_count(config: Any, trust_remote_code: bool = False) -> int:
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(
            config, trust_remote_code=trust_remote_code
        )
    return int(model.num_parameters())
