"""Blocks that were deleted, copied or moved in memory still carry their old numbers."""

from typing import Any

import torch
from torch import nn

from interp.errors import InterpError
from interp.model.load_checks import sample_logits


def renumber_blocks(model: Any) -> None:
    """Give each block the number of its place, by which its cache and its attention are found."""
    lists = (part for part in model.get_decoder().children() if isinstance(part, nn.ModuleList))
    blocks = next(lists, nn.ModuleList())
    numbered = [
        (module, attribute, place)
        for place, block in enumerate(blocks)
        for module in block.modules()
        for attribute in ("layer_idx", "layer_id")
        if isinstance(getattr(module, attribute, None), int)
    ]
    numbers = {(place, getattr(module, attribute)) for module, attribute, place in numbered}
    # A block whose parts have several numbers follows a scheme of its architecture's.
    if len(dict(numbers)) < len(numbers):
        return
    name, config = type(model).__name__, model.config.get_text_config()
    if len(set(blocks)) < len(blocks):
        raise InterpError(
            f"One module serves as several blocks of this {name}, so their sites cannot be told "
            "apart. Repeat a block with copy.deepcopy."
        )
    if all(place == number for place, number in numbers):
        return
    kinds = getattr(config, "layer_types", None) or []
    differ = config.is_heterogeneous or set(kinds) - {"full_attention", "sliding_attention"}
    if differ and kinds and len(kinds) != len(blocks):
        raise InterpError(
            f"This {name} has {len(blocks)} blocks, but its config's layer_types has {len(kinds)}. "
            "Set layer_types and num_hidden_layers to those of the blocks that it has now."
        )
    before = sample_logits(model)
    for module, attribute, place in numbered:
        setattr(module, attribute, place)
        # A copied block has a copy of the config, which would not follow a change of attention.
        has_config = isinstance(getattr(module, "config", None), type(config))
        if has_config and not config.is_heterogeneous:
            module.config = config
    if not torch.allclose(sample_logits(model), before, atol=1e-3, equal_nan=True):
        raise InterpError(
            f"The blocks of this {name} were deleted or moved, and it computes with their old "
            "numbers. Set each module's layer_idx to its block's place."
        )
