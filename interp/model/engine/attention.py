"""One packed forward pass: its attention over the shared cache, and the taps that apply in it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from interp.model.engine.anatomy import Anatomy
from interp.model.engine.hardware import Budget
from interp.model.engine.heap import trim_heap
from interp.model.engine.in_place import Stretches, attend_in_place
from interp.model.engine.pool import Segment, Slots
from interp.model.engine.tails import Tails
from interp.model.engine.tapping import Hit, check_visits, find_hits
from interp.model.engine.tiles import Tile, group_tiles
from interp.model.taps import key_sites, on_keys

ATTENTION = "interp_packed"


class NoRoomForCache(Exception):
    """Smaller passes would not help."""


def reserve(like: Tensor, *shape: int) -> Tensor:
    try:
        return like.new_empty(shape)
    except RuntimeError as error:  # Only CUDA has a class of its own for this.
        raise NoRoomForCache from error


class _KeyHits:
    """The taps of one sequence on scores and patterns. Their rows count from the tile's first."""

    def __init__(self, segment: Segment, columns: Slots, row: int, device: torch.device):
        taps = [tap for tap in segment.taps if any(map(on_keys, tap.sites))]
        self.hits = find_hits(taps, segment.positions, row, device)
        self._columns, self._width, self._device = columns, segment.width, device

    @cached_property
    def columns(self) -> Int[Tensor, " sequence_key"]:
        return torch.from_numpy(self._columns).to(self._device)

    def apply(self, site: str, tile: Float[Tensor, "head query key"], window: int | None) -> None:
        for hit in self.hits.get(site, ()):
            columns = self.columns.to(tile.device)
            hit.apply_to_keys(site, tile, columns, range(len(columns)), self._width, window)


class Pass:
    """The layout of one forward pass, moved to each device once and shared by its layers."""

    def __init__(
        self,
        anatomy: Anatomy,
        budget: Budget,
        cache: dict[int | nn.Module, Tensor],
        capacity: int,
        segments: Sequence[Segment],
        slots: Int[Tensor, " pos"],
        stretches: Stretches | None,
    ):
        self.anatomy, self.cache, self.capacity, self.slots = anatomy, cache, capacity, slots
        self._segments, self._budget = segments, budget
        self._layouts: dict[tuple[int | None, torch.device], list[tuple[Tensor, Tensor]]] = {}
        self._poison: dict[int | nn.Module, Float[Tensor, " pos"]] = {}
        self._visited: set[str] = set()
        self.hits: dict[str, list[Hit]] = defaultdict(list)
        self._on_keys: set[int] = set()
        row = 0
        for index, segment in enumerate(segments):
            if segment.taps:
                hits_by_site = find_hits(segment.taps, segment.positions, row, slots.device)
                for site, hits in hits_by_site.items():
                    self.hits[site] += hits
                if any(map(on_keys, hits_by_site)):
                    self._on_keys.add(index)
            row += len(segment)
        self._longest = max(len(segment.slots) for segment in segments)
        self._stretches = stretches
        self._tails: dict[int, Tails] = {}

    @cached_property
    def tiles(self) -> list[Tile]:
        return list(group_tiles(self._segments, self._budget, self.capacity))

    @cached_property
    def key_hits(self) -> list[list[_KeyHits]]:
        """For each tile, the taps of its sequences on scores and patterns."""
        by_tile: list[list[_KeyHits]] = [[] for _ in self.tiles]
        segments = enumerate(self._segments)
        for tile, tile_hits in zip(self.tiles, by_tile, strict=True):
            row = 0
            for columns, (index, segment) in zip(tile.columns, segments, strict=False):
                if index in self._on_keys:
                    tile_hits.append(_KeyHits(segment, columns, row, self.slots.device))
                row += len(segment)
        return by_tile

    def stretches(self, layer: int) -> Stretches | None:
        """The indices for attention in place, or None if this layer needs tiles."""
        return None if self._needs_tiles(layer) else self._stretches

    def tails(self, layer: int, group: int, like: Tensor) -> Tails | None:
        """The layout for a CPU, or None if this layer needs tiles alone."""
        if not like.is_cpu or self._needs_tiles(layer):
            return None
        if group not in self._tails:
            self._tails[group] = Tails(self._segments, self._budget, self.capacity, group, like)
        return self._tails[group]

    def _needs_tiles(self, layer: int) -> bool:
        """Only tiles can show their scores to a tap, or hide what lies outside a window."""
        tapped = any(site in self.hits for site in key_sites(layer))
        return tapped or exceeds_window(self.anatomy, layer, self._longest)

    def visit(self, site: str, activation: Float[Tensor, "pos ..."]) -> None:
        self._visited.add(site)
        for hit in self.hits[site]:
            hit.apply(site, activation)

    def check_visits(self) -> None:
        check_visits(self.hits, self._visited)

    def store(
        self, layer: int | nn.Module, pairs: Float[Tensor, "kind kv_head pos d_head"]
    ) -> Float[Tensor, "kind kv_head slot d_head"]:
        """Add a layer's new keys and values to its cache.

        A mask cannot keep a NaN from other sequences, as zero times NaN is NaN. So the cache gets
        zeros instead, and `broken` tells which tokens had one.
        """
        if layer in self._poison:
            raise NotImplementedError("several layers have the same number")
        if layer not in self.cache:
            self.cache[layer] = reserve(pairs, *pairs.shape[:2], self.capacity, pairs.shape[3])
        self._poison[layer] = (pairs * 0).sum((0, 1, 3)).to(self.slots.device)
        slots = self.slots.to(pairs.device)
        return self.cache[layer].index_copy_(2, slots, pairs.nan_to_num_(0, 0, 0))

    def store_inputs(
        self, mixer: nn.Module, inputs: Float[Tensor, "pos d_model"]
    ) -> Float[Tensor, "slot d_model"]:
        """The same for the inputs of a recurrent mixer."""
        return self.store(mixer, inputs[None, None].clone())[0, 0]

    def broken(self) -> Bool[Tensor, " pos"]:
        return torch.stack([*self._poison.values()]).isnan().any(0)

    def layout(self, layer: int, like: Tensor, group: int) -> list[tuple[Tensor, Tensor]]:
        """Each tile's key slots and additive mask."""
        window = self.anatomy.window(layer)
        if (window, like.device) not in self._layouts:
            self._layouts[window, like.device] = [
                (
                    torch.from_numpy(tile.keys).to(like.device),
                    tile.mask(like, window).repeat(group, 1),
                )
                for tile in self.tiles
            ]
        return self._layouts[window, like.device]

    def tapped_pattern(
        self,
        layer: int,
        tapped: Sequence[_KeyHits],
        scores: Float[Tensor, "1 kv_head query key"],
        sinks: Float[Tensor, " head"] | None,
    ) -> Float[Tensor, "1 kv_head query key"]:
        """The softmax of a tile's scores, with the taps before it and after it."""
        before, after = key_sites(layer)
        self._visited.update((before, after) if tapped else ())
        window = self.anatomy.window(layer)
        by_head = scores.view(self.anatomy.heads, -1, scores.shape[-1])
        for sequence in tapped:
            sequence.apply(before, by_head, window)
        pattern = with_sinks(by_head, sinks).softmax(-1)[..., : scores.shape[-1]]
        for sequence in tapped:
            sequence.apply(after, pattern, window)
        return pattern.reshape(scores.shape)


def with_sinks(
    scores: Float[Tensor, "head query key"], sinks: Float[Tensor, " head"] | None
) -> Float[Tensor, "head query column"]:
    """A sink is one more score in each row. It takes its share of the softmax, and has no value."""
    if sinks is None:
        return scores
    return torch.cat([scores, sinks.to(scores)[:, None, None].expand(-1, scores.shape[1], 1)], -1)


def exceeds_window(anatomy: Anatomy, layer: int, longest: int) -> bool:
    """Whether the layer's sliding window hides anything in a sequence of this length."""
    return longest > (anatomy.window(layer) or longest)


def _attend(
    module: Any,
    query: Float[Tensor, "1 head pos d_head"],
    key: Float[Tensor, "1 kv_head pos d_head"],
    value: Float[Tensor, "1 kv_head pos d_head"],
    attention_mask: None,
    *,
    packed_pass: Pass,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Float[Tensor, " head"] | None = None,
    **other: Any,
) -> tuple[Float[Tensor, "1 pos head d_head"], None]:
    """Attention in transformers' interface. New keys are stored first, for branches to use."""
    layer = module.layer_idx
    cache = packed_pass.store(layer, new := torch.cat([key, value]))
    group = query.shape[1] // key.shape[1]
    if softcap is None and (stretches := packed_pass.stretches(layer)):
        mixed = attend_in_place(stretches, query[0].transpose(0, 1), new, cache, scaling, s_aux)
        return mixed[None], None
    if softcap is None and (tails := packed_pass.tails(layer, group, query)):
        return tails.attend(query, cache, scaling, s_aux), None

    # Heads that share keys become extra queries, which spares copying the keys for each.
    layout = packed_pass.layout(layer, query, group)
    sites = key_sites(layer)
    outputs = []
    sizes = [len(tile.allowed) for tile in packed_pass.tiles]
    tiles = zip(query.split(sizes, dim=2), layout, packed_pass.key_hits, strict=True)
    for queries, (slots, mask), key_hits in tiles:
        queries = rearrange(queries, "1 (kv g) pos d -> 1 kv (g pos) d", g=group)
        keys, values = cache.index_select(2, slots).split(1)
        tapped = [taps for taps in key_hits if any(site in taps.hits for site in sites)]
        if softcap is None and s_aux is None and not tapped:
            mixed = scaled_dot_product_attention(queries, keys, values, mask, scale=scaling)
        else:
            # In float32, as in the fused kernels, or a hook that changes nothing would round them.
            scores = (queries.float() * (scaling or query.shape[-1] ** -0.5)) @ keys.float().mT
            if softcap:
                scores = torch.tanh(scores / softcap) * softcap
            pattern = packed_pass.tapped_pattern(layer, tapped, scores.add_(mask), s_aux)
            mixed = (pattern @ values.float()).to(values)
        outputs.append(rearrange(mixed, "1 kv (g pos) d -> 1 pos (kv g) d", g=group))
    if query.is_cpu:
        trim_heap()
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(ATTENTION, _attend)
