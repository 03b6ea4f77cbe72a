"""Blocks that were deleted, copied or moved in memory still carry their old numbers."""

from typing import Any

import torch
from torch import nn

from interp.errors import InterpError


@torch.no_grad()
def renumber_blocks(model: Any) -> None:
    """Give each block the number of its place, by which its cache and its attention are found."""
    lists = (own for own in model.get_decoder().children() if isinstance(own, nn.ModuleList))
    blocks = next(lists, nn.ModuleList())
    # For each block, its modules that have a number, with the attribute that holds it.
    numbered = [
        {
            (module, name): number
            for module in block.modules()
            for name in ("layer_idx", "layer_id")
            if isinstance(number := getattr(module, name, None), int)
        }
        for block in blocks
    ]
    # A block whose parts have several numbers follows a scheme of its architecture's.
    if any(len(set(numbers.values())) > 1 for numbers in numbered):
        return
    name, config = type(model).__name__, model.config.get_text_config()
    if len(set(blocks)) < len(blocks):
        raise InterpError(
            f"One module serves as several blocks of this {name}, so their sites cannot be told "
            "apart. Repeat a block with copy.deepcopy."
        )
    moved = [
        (module, attribute, place)
        for place, numbers in enumerate(numbered)
        for (module, attribute), number in numbers.items()
        if number != place
    ]
    if not moved:
        return
    kinds = getattr(config, "layer_types", None) or []
    differ = config.is_heterogeneous or set(kinds) - {"full_attention", "sliding_attention"}
    if differ and kinds and len(kinds) != len(blocks):
        raise InterpError(
            f"This {name} has {len(blocks)} blocks, but its config's layer_types has {len(kinds)}. "
            "Set layer_types and num_hidden_layers to those of the blocks that it has now."
        )
    ids = torch.arange(2, 8, device=model.get_input_embeddings().weight.device)[None]
    before = model(ids, use_cache=False).logits
    for module, attribute, place in moved:
        setattr(module, attribute, place)
        # A copied block has a copy of the config, which would not follow a change of attention.
        if not config.is_heterogeneous and isinstance(
            getattr(module, "config", None), type(config)
        ):
            module.config = config
    if not torch.allclose(model(ids, use_cache=False).logits, before, atol=1e-3, equal_nan=True):
        raise InterpError(
            f"The blocks of this {name} were deleted or moved, and it computes with their old "
            "numbers. Set each module's layer_idx to its block's place."
        )
