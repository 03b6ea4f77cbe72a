"""One set of weights under two module trees: TransformerLens's bridge, and the plain model.

The bridge names every activation and says where it lies, at the price of eager attention. The
work is done by the plain tree, whose attention we can replace. Where the outline is known, the
bridge starts only once something asks for it.
"""

import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from interp.errors import InterpError
from interp.model.checkpoint import share_weights
from interp.model.engine.hardware import use_onednn
from interp.model.engine.outline import bridged_outline, known_outline
from interp.model.engine.windows import find_windows

# Logits exist for this many positions x vocabulary entries at a time.
_READOUT_AREA = {"cpu": 7_000_000, "cuda": 2**26}


@dataclass(frozen=True)
class Readout:
    """What the model's output head says at each position, and of each asked-for token."""

    logprob: Float[Tensor, "*stack target"]
    rank: Int[Tensor, "*stack target"]
    top: Int[Tensor, "... pos k"]


class Anatomy:
    def __init__(self, model: Any, tokenizer: Any):
        if any(parameter.is_meta for parameter in model.parameters()):
            raise InterpError("Some of the model's weights are offloaded, and cannot be hooked.")
        use_onednn(model)
        self.model = model
        self.config = model.config.get_text_config()
        slides = find_windows(model)
        # The bridge's tree is copied now, while the plain one has no hooks and its own attention.
        self._twin, self._tokenizer = share_weights(model), tokenizer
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
            return boot_bridge(self._twin, copy.deepcopy(self._tokenizer))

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

    def read(
        self,
        normalized: Float[Tensor, "pos d_model"],
        rows: Int[Tensor, " target"],
        tokens: Int[Tensor, " target"],
        top: int = 0,
    ) -> Readout:
        """Score `tokens[i]` at position `rows[i]`. Rank 0 is best, and NaN ranks last."""
        logprob, rank = torch.empty(len(rows)), torch.empty(len(rows), dtype=torch.long)
        tops = []
        for first in range(0, len(normalized), self.rows_per_readout):
            logits = self.logits(normalized[first : first + self.rows_per_readout])
            here = ((rows >= first) & (rows < first + len(logits))).nonzero()[:, 0]
            row = (rows[here] - first).to(logits.device)
            chosen = logits[row, tokens[here].to(logits.device)]
            logprob[here] = (chosen - logits.logsumexp(-1)[row]).cpu()
            if top:
                tops.append(logits.topk(top).indices.cpu())
            # Small pieces stay in the CPU's cache, and floats are summed faster than booleans.
            size = max(1, self.rows_per_readout // 4)
            pieces = zip(row.split(size), chosen[:, None].split(size), strict=True)
            above = [logits.index_select(0, own).gt_(value).sum(-1) for own, value in pieces]
            rank[here] = torch.cat(above).cpu().long()
        # No logit is above a NaN, which would make it the best.
        rank[logprob.isnan()] = self.vocabulary
        return Readout(logprob, rank, torch.cat(tops) if tops else rank.new_empty(0, 0))
