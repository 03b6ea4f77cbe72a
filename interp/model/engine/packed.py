"""The fast path: the new tokens of many sequences in one unpadded row, over a shared cache."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from einops import rearrange, repeat
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from interp.errors import InterpError
from interp.model.engine.anatomy import Anatomy
from interp.model.engine.hardware import Budget
from interp.model.engine.pool import Pool, Segment, Slots
from interp.model.engine.tiles import Tile, group_tiles, take_pass

ATTENTION = "interp_packed"


def why_not_packed(config: Any) -> str | None:
    """What about an architecture rules the fast path out, if anything."""
    kinds = set(getattr(config, "layer_types", None) or ())
    if other := kinds - {"full_attention", "sliding_attention"}:
        return f"it has {min(other)} layers"
    if any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope")):
        return "its rotary frequencies depend on the sequence's length"
    if "local" in getattr(config, "attention_layers", ()):
        return "it has local attention layers"
    return None


class _NoRoomForCache(Exception):
    """Smaller passes would not help."""


@dataclass
class Entry:
    """A sequence to have in the cache. `slots` are those of a start of `ids`, as of `epoch`."""

    ids: Sequence[int]
    variant: int = 0
    variant_from: int = 0
    slots: Slots = field(default_factory=lambda: np.empty(0, np.int64))
    epoch: int = -1


class PackedModel:
    """Computes each distinct prefix once, and keeps its keys, values and final state."""

    def __init__(self, anatomy: Anatomy, budget: Budget, usage: Counter[str]):
        self.anatomy, self.budget, self.usage = anatomy, budget, usage
        self.pool = Pool(0)
        self._allocate(budget.pool_tokens)
        #: Which tokens of the running pass belong to an intervention's variant, and their ids.
        self.running: tuple[Bool[Tensor, " pos"], Int[Tensor, " pos"]]
        anatomy.model.config._attn_implementation = ATTENTION

    def _allocate(self, capacity: int) -> None:
        self.pool = Pool(capacity, self.pool.epoch + 1)
        self.cache: dict[int, Float[Tensor, "2 kv_head slot d_head"]] = {}
        self._final: Float[Tensor, "slot d_model"] | None = None
        self._shared = Entry([])
        #: Sequences that later work will branch from. They are the last to be evicted.
        self.favoured: list[Slots] = []

    def restart(self, shared: Sequence[int]) -> None:
        """Forget all but `shared`. What follows is then computed alike whatever came before."""
        self.favoured = []
        if list(shared) != list(self._shared.ids):
            self._shared = Entry([])
            self.pool.keep_only([])
            self.compute([entry := Entry(shared)])
            self._shared = entry
        self.pool.keep_only([self._shared.slots])

    def compute(self, entries: Sequence[Entry]) -> int:
        """Bring as many leading entries into the cache as fit, and say how many: one at least."""
        held = [entry.slots for entry in entries if entry.epoch == self.pool.epoch]
        evictions = 0
        segments: list[Segment] = []
        while len(segments) < len(entries):
            entry = entries[len(segments)]
            known = entry.slots if entry.epoch == self.pool.epoch else None
            if (
                placed := self.pool.place(entry.ids, known, entry.variant, entry.variant_from)
            ) is not None:
                segments.append(placed)
            elif evictions < 3:
                self.favoured = [] if evictions else self.favoured
                spared = [self._shared.slots, *self.favoured, *(held if evictions < 2 else ())]
                self.pool.keep_only([*spared, *(segment.slots for segment in segments)])
                evictions += 1
            elif segments:
                break
            else:
                self._allocate(len(entry.ids) * 3 // 2)
                held = []
        for entry, segment in zip(entries, segments, strict=False):
            entry.slots, entry.epoch = segment.slots, self.pool.epoch
        try:
            self._run([segment for segment in segments if len(segment)])
        except _NoRoomForCache:
            self._allocate(self.pool.capacity // 2)
            if self.pool.capacity < len(entries[0].ids):
                raise InterpError(
                    f"The device has no room for a cache of {len(entries[0].ids):,} tokens."
                ) from None
            return self.compute(entries)
        except BaseException:
            # Slots were handed out but not filled.
            self._allocate(self.pool.capacity)
            raise
        return len(segments)

    def waves(self, sequences: Sequence[Sequence[int]]) -> Iterator[list[Slots]]:
        """The sequences' slots, as many at a time as the cache holds."""
        entries = [Entry(ids) for ids in sequences]
        while entries:
            count = self.compute(entries)
            yield [entry.slots for entry in entries[:count]]
            entries = entries[count:]

    def final_states(self, slots: Slots) -> Float[Tensor, "pos d_model"]:
        """What the output head reads at these slots."""
        assert self._final is not None
        return self._final[torch.from_numpy(slots).to(self._final.device)]

    def _run(self, segments: list[Segment]) -> None:
        while segments:
            taken, rest = take_pass(segments, self.budget)
            try:
                self._forward(taken)
                segments = rest
            except torch.OutOfMemoryError:
                if not self.budget.halve():
                    raise

    def _forward(self, segments: Sequence[Segment]) -> None:
        slots = np.concatenate([segment.slots[segment.start :] for segment in segments])
        tiles = list(group_tiles(segments, self.budget, self.pool.capacity))
        positions = np.concatenate([tile.query_positions for tile in tiles])
        columns = np.stack([slots, self.pool.token[slots], positions, self.pool.variant[slots]])
        index, ids, position_ids, variant = torch.from_numpy(columns).to(self.anatomy.device)
        self.running = (variant != 0, ids)
        final = self.anatomy.model.base_model(
            input_ids=ids[None],
            position_ids=position_ids[None],
            use_cache=False,
            packed_pass=_Pass(self, index, tiles),
        ).last_hidden_state[0]
        if self._final is None:
            self._final = _reserve(final, self.pool.capacity, final.shape[-1])
        self._final[index.to(final.device)] = final
        self.usage.update(forwards=1, computed_tokens=len(slots))


def _reserve(like: Tensor, *shape: int) -> Tensor:
    try:
        return like.new_empty(shape)
    except RuntimeError as error:  # Only CUDA has a class of its own for this.
        raise _NoRoomForCache from error


class _Pass:
    """The layout of one forward pass, moved to each device once and shared by its layers."""

    def __init__(self, model: PackedModel, slots: Int[Tensor, " pos"], tiles: Sequence[Tile]):
        self.model, self.slots, self.tiles = model, slots, tiles
        self._layouts: dict[tuple[int | None, torch.device], list[tuple[Tensor, Tensor]]] = {}

    def layout(self, layer: int, like: Tensor, group: int) -> list[tuple[Tensor, Tensor]]:
        """Each tile's key slots and additive mask."""
        window = self.model.anatomy.window(layer)
        if (window, like.device) not in self._layouts:
            self._layouts[window, like.device] = layouts = []
            for tile in self.tiles:
                mask = repeat(additive_mask(tile.within(window), like), "q k -> (g q) k", g=group)
                layouts.append((torch.from_numpy(tile.keys).to(like.device), mask))
        return self._layouts[window, like.device]


def additive_mask(
    allowed: Bool[np.ndarray, "query key"], like: Tensor
) -> Float[Tensor, "query key"]:
    hidden = ~torch.from_numpy(allowed).to(like.device)
    return like.new_zeros(hidden.shape).masked_fill_(hidden, torch.finfo(like.dtype).min)


def _attend(
    module: Any,
    query: Float[Tensor, "1 head pos d_head"],
    key: Float[Tensor, "1 kv_head pos d_head"],
    value: Float[Tensor, "1 kv_head pos d_head"],
    attention_mask: None,
    *,
    packed_pass: _Pass,
    scaling: float | None = None,
    softcap: float | None = None,
    **other: Any,
) -> tuple[Float[Tensor, "1 pos head d_head"], None]:
    """Attention in transformers' interface. New keys are stored first, for branches to use."""
    if other.get("s_aux") is not None:
        raise NotImplementedError("attention sinks")
    model, layer = packed_pass.model, module.layer_idx
    if layer not in model.cache:
        model.cache[layer] = _reserve(key, 2, key.shape[1], model.pool.capacity, key.shape[3])
    cache = model.cache[layer]
    cache.index_copy_(2, packed_pass.slots.to(key.device), torch.cat([key, value]))

    # Heads that share keys become extra queries, which spares copying the keys for each.
    group = query.shape[1] // key.shape[1]
    layout = packed_pass.layout(layer, query, group)
    outputs = []
    sizes = [len(tile.allowed) for tile in packed_pass.tiles]
    for queries, (slots, mask) in zip(query.split(sizes, dim=2), layout, strict=True):
        queries = rearrange(queries, "1 (kv g) pos d -> 1 kv (g pos) d", g=group)
        keys, values = cache.index_select(2, slots).split(1)
        # torch's fused kernel has no soft cap, and is slower than two products in CPU bfloat16.
        if softcap is None and not (query.is_cpu and query.dtype == torch.bfloat16):
            mixed = scaled_dot_product_attention(queries, keys, values, mask, scale=scaling)
        else:
            scores = (queries * (scaling or query.shape[-1] ** -0.5)) @ keys.mT
            if softcap:
                scores = torch.tanh(scores / softcap) * softcap
            mixed = scores.add_(mask).softmax(-1) @ values
        outputs.append(rearrange(mixed, "1 kv (g pos) d -> 1 pos (kv g) d", g=group))
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(ATTENTION, _attend)
