"""One set of weights under two module trees: TransformerLens's bridge, and the plain model.

The bridge names every activation and says where it lies, at the price of eager attention. The
work is done by the plain tree, whose attention we can replace. Where the outline is known, the
bridge starts only once something asks for it.
"""

import copy
from functools import cached_property
from itertools import compress
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from interp.errors import InterpError
from interp.model.checkpoint import share_weights
from interp.model.engine.linear import use_onednn
from interp.model.engine.numbering import renumber_blocks
from interp.model.engine.outline import bridged_outline, known_outline
from interp.model.engine.windows import find_windows

# Logits exist for this many positions x vocabulary entries at a time.
_READOUT_AREA = {"cpu": 7_000_000, "cuda": 2**26}


class Anatomy:
    def __init__(self, model: Any, tokenizer: Any):
        if any(parameter.is_meta for parameter in model.parameters()):
            raise InterpError("Some of the model's weights are offloaded, and cannot be hooked.")
        # Llama 4 gives its base model a name that none of its modules has.
        if model.base_model is model and hasattr(model, "model"):
            model.base_model_prefix = "model"
        renumber_blocks(model)
        self.model = model
        self.config = model.config.get_text_config()
        slides = find_windows(model)
        # The bridge's tree is copied now, with no hooks and its own attention and linear layers.
        self._bridge_tree, self._tokenizer = share_weights(model), tokenizer
        use_onednn(model)
        self.outline = outline = known_outline(model) or bridged_outline(model, self.bridge)
        self.layers, self.attention_layers = len(outline.blocks), outline.attention_layers
        self.heads, self.d_model = outline.heads, outline.d_model
        self._sliding = set(compress(self.attention_layers, slides))
        self.device: torch.device = model.get_input_embeddings().weight.device
        self.dtype: torch.dtype = model.dtype
        self._head = model.get_output_embeddings()
        self.vocabulary: int = self._head.weight.shape[0]
        area = _READOUT_AREA.get(self.device.type, 2**24)
        self.rows_per_readout = max(1, area // self.vocabulary)

    @cached_property
    def bridge(self) -> Any:
        from interp.model.engine.bridge import boot_bridge

        # The bridge adjusts the tokenizer that it is given.
        with torch.no_grad():
            return boot_bridge(self._bridge_tree, copy.deepcopy(self._tokenizer))

    def window(self, layer: int) -> int | None:
        """How many positions a sliding-window layer sees."""
        return self.config.sliding_window if layer in self._sliding else None

    def block(self, layer: int) -> nn.Module:
        """A block of the plain tree."""
        return self.outline.blocks[layer]

    def normalize(self, residual: Float[Tensor, "*pos d_model"]) -> Float[Tensor, "*pos d_model"]:
        """The model's final norm, each position by its own statistics."""
        norm = self.outline.final_norm
        return norm(residual.to(next(norm.parameters(), self._head.weight).device, self.dtype))

    def logits(self, normalized: Float[Tensor, "*pos d_model"]) -> Float[Tensor, "*pos d_vocab"]:
        raw = self._head(normalized.to(self._head.weight.device))
        return self.outline.finish_logits(raw).float()
