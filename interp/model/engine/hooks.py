"""Serving observations through TransformerLens hooks that reduce as they fire.

With a cache, only the positions that are read (or lie downstream of an edit) go through the
bridge. They run as branches, packed in one row under a tree mask, on top of cached prefixes.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor
from transformers import Cache, DynamicLayer

from interp.errors import InterpError
from interp.model.engine.anatomy import Anatomy
from interp.model.engine.hardware import Budget
from interp.model.engine.observation import Knockout, Observation, Observed, Patch
from interp.model.engine.packed import PackedModel, additive_mask
from interp.model.engine.pool import Segment, Slots
from interp.model.engine.tiles import Tile, build_tile

Action = Callable[[Tensor], None]


def residual_hook(layer: int) -> str:
    return "blocks.0.hook_in" if layer < 0 else f"blocks.{layer}.hook_out"


@dataclass(frozen=True)
class _Branch:
    """Positions `start` to `end` of an observation, and where their readings go."""

    asked: Observation
    result: Observed
    start: int
    end: int


class Observer:
    def __init__(
        self, anatomy: Anatomy, budget: Budget, packed: PackedModel | None, usage: Counter[str]
    ):
        self.anatomy, self.budget, self.packed, self.usage = anatomy, budget, packed, usage

    def observe(self, observations: Sequence[Observation]) -> list[Observed]:
        while True:
            try:
                return self._observe(observations)
            except torch.OutOfMemoryError:
                if not self.budget.halve():
                    raise

    def _observe(self, observations: Sequence[Observation]) -> list[Observed]:
        results = [self._blank(asked) for asked in observations]
        branches = [
            _Branch(asked, result, start, end)
            for asked, result in zip(observations, results, strict=True)
            for start, end in self._stretches(asked)
        ]
        if self.packed is None:
            for branch in branches:
                self._run([branch], [np.arange(branch.end)], None)
            return results
        for slots in self.packed.waves([branch.asked.ids[: branch.start] for branch in branches]):
            wave, branches = branches[: len(slots)], branches[len(slots) :]
            for count in self._pass_sizes(wave):
                tile = self._tile(wave[:count], slots[:count])
                self._run(wave[:count], tile.columns, tile)
                wave, slots = wave[count:], slots[count:]
        return results

    def _layers(self, asked: Observation) -> Sequence[int]:
        return range(-1, self.anatomy.layers) if asked.layers is None else asked.layers

    def _blank(self, asked: Observation) -> Observed:
        anatomy = self.anatomy
        residuals = (len(self._layers(asked)), len(asked.positions), anatomy.bridge.cfg.d_model)
        mass = (len(anatomy.attention_layers), anatomy.heads, len(asked.queries), len(asked.keys))
        return Observed(
            torch.zeros(residuals, dtype=anatomy.dtype, device=anatomy.device),
            torch.zeros(mass, device=anatomy.device),
        )

    def _stretches(self, asked: Observation) -> Iterator[tuple[int, int]]:
        """The ranges of positions that have to go through the bridge."""
        read = sorted({*asked.positions, *(p for group in asked.queries for p in group)})
        if not read:
            return
        if self.packed is None:
            yield 0, read[-1] + 1
        elif edit := asked.edit:
            edited = edit.queries if isinstance(edit, Knockout) else edit.positions
            yield min(read[0], *edited), max(read[-1], *edited) + 1
        else:
            most = max(1, min(self.budget.tokens, self.budget.area // 2 // (read[-1] + 1)))
            for _, run in groupby(enumerate(read), lambda pair: pair[1] - pair[0]):
                positions = [position for _, position in run]
                for start in positions[::most]:
                    yield start, min(start + most, positions[-1] + 1)

    def _pass_sizes(self, branches: Sequence[_Branch]) -> Iterator[int]:
        """How many branches go in each pass. Eager attention holds several copies of its scores."""
        count = queries = longest = 0
        for branch in branches:
            size = branch.end - branch.start
            area = (queries + size) * (max(longest, branch.start) + queries + size)
            if count and (queries + size > self.budget.tokens or area > self.budget.area // 2):
                yield count
                count = queries = longest = 0
            count, queries, longest = count + 1, queries + size, max(longest, branch.start)
        yield count

    def _tile(self, branches: Sequence[_Branch], prefixes: Sequence[Slots]) -> Tile:
        """A branch's own tokens get slots past the pool's, as they are never stored."""
        assert self.packed is not None
        segments, free = [], self.packed.pool.capacity
        for branch, prefix in zip(branches, prefixes, strict=True):
            own = np.arange(free, free := free + branch.end - branch.start)
            segments.append(Segment(np.concatenate([prefix, own]), branch.start))
        return build_tile(segments)

    def _run(
        self, branches: Sequence[_Branch], columns: Sequence[Slots], tile: Tile | None
    ) -> None:
        ids = [
            token for branch in branches for token in branch.asked.ids[branch.start : branch.end]
        ]
        actions: dict[str, list[Action]] = defaultdict(list)
        inputs = {"use_cache": False} if tile is None else self._tree_inputs(tile, actions)
        keys, row = len(ids) if tile is None else len(tile.keys), 0
        for branch, own in zip(branches, columns, strict=True):
            shift = row - branch.start
            self._add_edit(actions, branch.asked.edit, shift, own)
            self._add_residuals(actions, branch, shift)
            self._add_attention(actions, branch, shift, own, keys)
            row += branch.end - branch.start

        fired = set()

        def hook_fn(name: str, activation: Tensor, hook: Any) -> Tensor:
            fired.add(name)
            for action in actions[name]:
                action(activation[0])
            return activation

        bridge = self.anatomy.bridge
        with bridge.hooks(fwd_hooks=[(name, partial(hook_fn, name)) for name in actions]):
            tokens = torch.tensor([ids], device=self.anatomy.device)
            bridge(tokens, stop_at_layer=self.anatomy.layers, **inputs)
        if silent := set(actions) - fired:
            raise InterpError(f"The hook {min(silent)} never fired in this model.")
        self.usage.update(forwards=1, hooked_tokens=len(ids))

    def _tree_inputs(self, tile: Tile, actions: dict[str, list[Action]]) -> dict[str, Any]:
        assert self.packed is not None
        like = torch.empty(0, dtype=self.anatomy.dtype, device=self.anatomy.device)
        cached = torch.from_numpy(tile.keys[: len(tile.keys) - len(tile.allowed)]).to(like.device)
        layers = range(self.anatomy.layers)
        for window in {self.anatomy.window(layer) for layer in layers} - {None}:
            outside = torch.from_numpy(~tile.within(window)).to(like.device)
            for layer in layers:
                if self.anatomy.window(layer) == window:
                    actions[f"blocks.{layer}.attn.hook_attn_scores"].append(partial(_hide, outside))
        return {
            "attention_mask": additive_mask(tile.allowed, like)[None, None],
            "position_ids": torch.from_numpy(tile.query_positions).to(like.device)[None],
            "past_key_values": Cache(
                layers=[_PrefixLayer(self.packed.cache.get(layer), cached) for layer in layers]
            ),
        }

    def _add_edit(
        self,
        actions: dict[str, list[Action]],
        edit: Knockout | Patch | None,
        shift: int,
        own: Slots,
    ) -> None:
        if isinstance(edit, Patch):
            rows = [position + shift for position in edit.positions]
            actions[residual_hook(edit.layer)].append(partial(_replace, rows, edit.values))
        elif isinstance(edit, Knockout):
            queries = torch.tensor(edit.queries) + shift
            keys = torch.from_numpy(own[list(edit.keys)])
            for layer, heads in groupby(sorted(edit.heads), lambda head: head[0]):
                index = (torch.tensor([h for _, h in heads])[:, None, None], queries[:, None], keys)
                actions[f"blocks.{layer}.attn.hook_attn_scores"].append(partial(_knock_out, index))

    def _add_residuals(self, actions: dict[str, list[Action]], branch: _Branch, shift: int) -> None:
        positions = torch.tensor(branch.asked.positions, dtype=torch.long)
        here = ((positions >= branch.start) & (positions < branch.end)).nonzero()[:, 0]
        if len(here):
            for layer, out in zip(self._layers(branch.asked), branch.result.residuals, strict=True):
                copy = partial(_copy_rows, positions[here] + shift, out, here)
                actions[residual_hook(layer)].append(copy)

    def _add_attention(
        self, actions: dict[str, list[Action]], branch: _Branch, shift: int, own: Slots, keys: int
    ) -> None:
        asked = branch.asked
        weights = np.zeros((len(asked.queries), branch.end - branch.start), np.float32)
        for row, group in zip(weights, asked.queries, strict=True):
            inside = [p - branch.start for p in group if branch.start <= p < branch.end]
            row[inside] = 1 / max(1, len(group))
        if not len(groups := np.flatnonzero(weights.any(1))):
            return
        members = np.zeros((keys, len(asked.keys)), np.float32)
        for column, group in enumerate(asked.keys):
            members[own[[p for p in group if p < branch.end]], column] = 1
        arrays = (groups, weights[groups], members)
        which, means, sums = (torch.from_numpy(array).to(self.anatomy.device) for array in arrays)
        rows = slice(branch.start + shift, branch.end + shift)
        for layer, out in zip(self.anatomy.attention_layers, branch.result.attention, strict=True):
            add = partial(_add_mass, rows, which, means, sums, out)
            actions[f"blocks.{layer}.attn.hook_pattern"].append(add)


def _hide(outside: Tensor, scores: Float[Tensor, "head query key"]) -> None:
    scores.masked_fill_(outside.to(scores.device), torch.finfo(scores.dtype).min)


def _knock_out(index: tuple[Tensor, ...], scores: Float[Tensor, "head query key"]) -> None:
    scores[index] = torch.finfo(scores.dtype).min


def _replace(rows: list[int], values: Tensor, residual: Float[Tensor, "pos d_model"]) -> None:
    residual[rows] = values.to(residual)


def _copy_rows(
    rows: Tensor, out: Tensor, to: Tensor, residual: Float[Tensor, "pos d_model"]
) -> None:
    out[to] = residual[rows].to(out)


def _add_mass(
    rows: slice,
    groups: Tensor,
    weights: Float[Tensor, "queries pos"],
    members: Float[Tensor, "key keys"],
    out: Tensor,
    pattern: Float[Tensor, "head query key"],
) -> None:
    mean = weights.to(pattern.device) @ pattern[:, rows].float()
    out[:, groups] += einsum(mean.to(out.device), members, "head q key, key k -> head q k")


class _PrefixLayer(DynamicLayer):
    """A read-only view of the pool, as one layer of a transformers cache."""

    def __init__(self, cache: Float[Tensor, "2 kv_head slot d_head"] | None, slots: Tensor):
        super().__init__()
        self._cache, self._slots = cache, slots

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        if self._cache is None:
            return keys, values
        old_keys, old_values = self._cache.index_select(2, self._slots.to(keys.device)).split(1)
        return torch.cat([old_keys, keys], dim=2), torch.cat([old_values, values], dim=2)

    def get_seq_length(self) -> int:
        return len(self._slots)
