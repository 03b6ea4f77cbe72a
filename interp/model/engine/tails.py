"""Attention on a CPU that reads the end of each long sequence where it lies in the cache.

A sequence that is being written keeps its own tokens in neighbouring slots: its tail. No other
sequence needs them, so gathering them into a tile would only copy them and mask them for the
others. The start that all sequences share needs no mask, and what lies between goes through tiles.
The three results are joined by their softmax denominators.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from einops import rearrange, repeat
from jaxtyping import Float
from torch import Tensor

from interp.model.engine.hardware import Budget
from interp.model.engine.pool import Segment, Slots
from interp.model.engine.tiles import group_tiles

# A shorter tail does not repay a call of its own.
_SHORTEST = 48
# New tokens go in blocks, so that few of the pairs that are computed are masked.
_BLOCK = 128


class Tails:
    """The layout of one pass. Heads that share keys become `group` neighbouring queries."""

    def __init__(
        self, segments: Sequence[Segment], budget: Budget, capacity: int, group: int, like: Tensor
    ):
        self._group = group
        # The first slot stays in a tile, where a query with no key at all would give NaN.
        shared = _shared_slots(segments)
        self._shared, count = torch.from_numpy(shared), len(shared)
        cuts = [max(_tail_start(segment), 1 + count) for segment in segments]
        heads = [
            Segment(np.delete(s.slots[:cut], slice(1, 1 + count)), cut - count, s.positions - count)
            for s, cut in zip(segments, cuts, strict=True)
        ]
        #: For each tile: how many queries it has, its keys' slots, and its mask if it needs one.
        self._tiles: list[tuple[int, Tensor, Tensor | None]] = []
        for tile in group_tiles(heads, budget, capacity):
            mask = None if tile.allowed.all() else tile.mask(like).repeat_interleave(group, dim=0)
            self._tiles.append((len(tile.allowed) * group, torch.from_numpy(tile.keys), mask))
        #: The queries and the slots of each block. Its queries are the last of those slots.
        self._blocks: list[tuple[slice, slice]] = []
        rows = accumulate(map(len, segments), initial=0)
        for segment, cut, row in zip(segments, cuts, rows, strict=False):
            for first in range(0, len(segment) if cut < len(segment.slots) else 0, _BLOCK):
                end = min(first + _BLOCK, len(segment))
                last_slot = int(segment.slots[segment.start + end - 1])
                slots = slice(int(segment.slots[cut]), last_slot + 1)
                self._blocks.append((slice((row + first) * group, (row + end) * group), slots))
        self._causal = self._causal_mask(like)

    def attend(
        self,
        query: Float[Tensor, "1 head pos d_head"],
        cache: Float[Tensor, "2 kv_head slot d_head"],
        scale: float | None,
        sinks: Float[Tensor, " head"] | None = None,
    ) -> Float[Tensor, "1 pos head d_head"]:
        # Unlike the public function, this one gives the denominators.
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        queries = rearrange(query, "1 (kv g) pos d -> 1 kv (pos g) d", g=self._group).contiguous()
        pieces = queries.split([size for size, _, _ in self._tiles], dim=2)
        by_tile = [
            kernel(piece, *cache.index_select(2, slots).split(1), attn_mask=mask, scale=scale)
            for piece, (_, slots, mask) in zip(pieces, self._tiles, strict=True)
        ]
        mixed, totals = (torch.cat(outputs, dim=2) for outputs in zip(*by_tile, strict=True))
        others = []
        if len(self._shared):
            others.append(
                kernel(queries, *cache.index_select(2, self._shared).split(1), scale=scale)
            )
        if self._blocks:
            tails, tail_totals = torch.zeros_like(mixed), torch.full_like(totals, -torch.inf)
            for rows, slots in self._blocks:
                mask = self._causal[rows.start - rows.stop :, slots.start - slots.stop :]
                tails[:, :, rows], tail_totals[:, :, rows] = kernel(
                    queries[:, :, rows], *cache[:, :, slots].split(1), attn_mask=mask, scale=scale
                )
            others.append((tails, tail_totals))
        for other, other_totals in others:
            share = (other_totals - totals).sigmoid_()[..., None]
            mixed = mixed.to(share).lerp_(other.to(share), share)
            totals = totals.logaddexp(other_totals)
        if sinks is not None:
            by_query = repeat(sinks, "(kv g) -> kv (pos g)", g=self._group, pos=query.shape[2])
            mixed = mixed * (totals - by_query).sigmoid_()[..., None]
        return rearrange(mixed.to(query), "1 kv (pos g) d -> 1 pos (kv g) d", g=self._group)

    def _causal_mask(self, like: Tensor) -> Float[Tensor, "query key"]:
        """One mask, whose lower right corner serves every block."""
        count = max((rows.stop - rows.start for rows, _ in self._blocks), default=0) // self._group
        width = max((slots.stop - slots.start for _, slots in self._blocks), default=0)
        mask = like.new_full((count, width), -torch.inf).triu_(width - count + 1)
        return mask.repeat_interleave(self._group, dim=0)


def _shared_slots(segments: Sequence[Segment]) -> Slots:
    """The slots after the first that every query sees, if they repay a call."""
    end = min(int(segment.positions[0]) for segment in segments)
    slots = segments[0].slots[:end]
    # Slots form a tree, so sequences that have parted never meet again.
    shared = slots[1 : min((segment.slots[:end] == slots).sum() for segment in segments)]
    return shared if len(shared) >= _SHORTEST else shared[:0]


def _tail_start(segment: Segment) -> int:
    """The position from which a sequence is read in place. With no tail, that is its length."""
    slots = segment.slots
    first = int(np.flatnonzero(np.diff(slots) != 1).max(initial=0)) + 1
    usable = first <= segment.start and not len(segment.again) and len(slots) - first >= _SHORTEST
    return first if usable else len(slots)
