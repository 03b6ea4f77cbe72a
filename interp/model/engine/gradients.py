"""What each head's attention to some keys is worth to some tokens, from one backward pass.

Only the positions that predict those tokens pass through the model. They attend to the cache, which
carries no gradient, so many groups of them share a pass without touching one another's results.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor
from transformers import AttentionInterface

from interp.errors import InterpError, InterpWarning
from interp.model.context import split_at_switch
from interp.model.engine.anatomy import Anatomy
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.packed import Entry, PackedModel
from interp.model.engine.softmax import replaced_softmax
from interp.model.hooks import check_not_lost
from interp.model.taps import key_sites

_ATTENTION = "interp_gradients"
# A longer group is cut, and the gradient does not cross the cuts.
_PIECE = 64
# The plain path holds every layer's whole attention map. This many entries take some 8 GB.
_MOST_PLAIN_ENTRIES = 2**30

Groups = Sequence[Sequence[int]]
Pattern = Float[Tensor, "head query column"]


@dataclass(frozen=True)
class Attribution:
    """What `Model.attribute` returns."""

    effect: Float[Tensor, "layer head target key"]
    attention: Float[Tensor, "layer head target key"]


@dataclass(frozen=True)
class _Forward:
    """A pass with its graph. `rows` picks the asked-for queries, and `keys` are positions.

    A pattern's column after those of the keys is an attention sink.
    """

    states: Float[Tensor, "pos d_model"]
    patterns: list[Pattern]
    rows: slice | list[int]
    keys: Int[Tensor, " key"]


def attribute(
    engine: HookedEngine, ids: Sequence[int], queries: Groups, keys: Groups
) -> Attribution:
    """`queries` are the positions that predict each target's tokens."""
    anatomy, model = engine.anatomy, engine._model
    if not anatomy.attention_layers:
        raise InterpError("This model has no attention, so there is nothing to attribute to heads.")
    check_not_lost((key_sites(n)[1] for n in anatomy.attention_layers), anatomy.outline.lost_sites)
    shape = (2, len(anatomy.attention_layers), anatomy.heads, len(queries), len(keys))
    sums = torch.zeros(shape, device=anatomy.device)
    members = sums.new_zeros(len(ids), len(keys))
    for column, group in enumerate(keys):
        members[list(group), column] = 1
    queries = [sorted(set(group)) if engine.fits(ids) else [] for group in queries]
    entry = Entry(ids[: max((group[-1] for group in queries if group), default=0) + 1])
    sound = len(ids)
    # On the plain path a recurrent state may join the groups, so each has a pass of its own.
    most = 0
    if isinstance(model, PackedModel):
        with torch.no_grad():
            model.compute([entry])
        sound = model.sound(entry)
        area = 4 * engine.budget.area // anatomy.layers
        most = min(engine.budget.tokens, anatomy.rows_per_readout, area // len(entry.ids))
    elif len(entry.ids) > (longest := math.isqrt(_MOST_PLAIN_ENTRIES // (shape[1] * shape[2]))):
        sound = longest
        warnings.warn(
            f"A text is too long to attribute past its first {longest:,} tokens in this model, "
            "whose cache cannot be reused for gradients. Its later targets are NaN, and a run "
            "leaves it out of the attribution.",
            InterpWarning,
            stacklevel=2,
        )
    queries = [group if group and group[-1] < sound else [] for group in queries]

    for pieces in _passes(anatomy.config, queries, most):
        positions = [position for _, piece in pieces for position in piece]
        with torch.enable_grad():
            if isinstance(model, PackedModel):
                forward = _over_cache(model, entry, [piece for _, piece in pieces])
            else:
                forward = _whole_text(anatomy, ids, positions)
            odds = _log_odds(anatomy.logits(forward.states), [ids[p + 1] for p in positions])
            slopes = torch.autograd.grad(odds.sum(), forward.patterns, materialize_grads=True)
        model.usage.update(forwards=1, hooked_tokens=2 * forward.patterns[0].shape[1])
        owners = torch.tensor([t for t, piece in pieces for _ in piece], device=sums.device)
        seen = members[forward.keys]
        for layer, pair in enumerate(zip(forward.patterns, slopes, strict=True)):
            pattern, slope = (part.detach()[:, forward.rows].to(sums) for part in pair)
            # A sink is in no group, and takes its share of a hidden group's mass as keys do.
            columns = torch.nn.functional.pad(seen, (0, 0, 0, pattern.shape[-1] - len(seen)))
            sums[:, layer].index_add_(2, owners, _by_key_group(pattern, slope, columns))
    sizes = sums.new_tensor(list(map(len, queries)))
    sums[:, :, :, sizes == 0] = torch.nan
    return Attribution(sums[0], sums[1] / sizes[:, None])


def _passes(config: Any, queries: Groups, most: int) -> Iterator[list[tuple[int, Sequence[int]]]]:
    """Pieces of groups, each with its group's index, up to `most` positions at a time."""
    held: list[tuple[int, Sequence[int]]] = []
    for target, group in enumerate(queries):
        sides = split_at_switch(config, group)
        for piece in (side[n : n + _PIECE] for side in sides for n in range(0, len(side), _PIECE)):
            if held and sum(len(earlier) for _, earlier in held) + len(piece) > most:
                yield held
                held = []
            held.append((target, piece))
    if held:
        yield held


def _log_odds(logits: Float[Tensor, "pos d_vocab"], tokens: list[int]) -> Float[Tensor, " pos"]:
    """Unlike a log-probability, this still has a slope where the model is sure."""
    chosen = torch.tensor(tokens, device=logits.device)[:, None]
    return logits.gather(1, chosen)[:, 0] - logits.scatter(1, chosen, -torch.inf).logsumexp(1)


def _by_key_group(
    pattern: Float[Tensor, "head pos key"],
    slope: Float[Tensor, "head pos key"],
    members: Float[Tensor, "key group"],
) -> Float[Tensor, "2 head pos group"]:
    """The effect and the mass of each group of keys.

    Without a group, the softmax hands its mass to the other keys. The gradient at the scores would
    miss that for a head that looks nowhere else, as the softmax is flat there.
    """
    worth, others = pattern * slope, 1 - members
    mass, rest = pattern @ members, pattern @ others
    elsewhere = (worth @ others) / rest.clamp(min=torch.finfo(rest.dtype).tiny)
    return torch.stack([worth @ members - mass * elsewhere, mass])


class _CachedKeys:
    """Each query sees its own piece as this pass computes it, and all else from the cache."""

    def __init__(self, model: PackedModel, entry: Entry, pieces: Groups):
        self.model, device = model, model.anatomy.device
        self.positions = torch.tensor([p for piece in pieces for p in piece], device=device)
        owner = torch.tensor([i for i, piece in enumerate(pieces) for _ in piece], device=device)
        count = max(piece[-1] for piece in pieces) + 1
        self.slots = torch.from_numpy(entry.slots[:count]).to(device)
        self.keys = torch.cat([torch.arange(count, device=device), self.positions])
        self.back = self.positions[:, None] - self.keys
        fresh = torch.zeros(len(pieces), count, dtype=torch.bool, device=device)
        fresh[owner, self.positions] = True
        self.hidden = torch.cat([fresh[owner], owner[:, None] != owner], 1) | (self.back < 0)
        self.patterns: list[Pattern] = []


def _attend(
    module: Any,
    query: Float[Tensor, "1 head pos d_head"],
    key: Float[Tensor, "1 kv_head pos d_head"],
    value: Float[Tensor, "1 kv_head pos d_head"],
    attention_mask: None,
    *,
    cached: _CachedKeys,
    scaling: float | None = None,
    softcap: float | None = None,
    **other: Any,
) -> tuple[Float[Tensor, "1 pos head d_head"], None]:
    layer, shared = module.layer_idx, key.shape[1]
    earlier = cached.model.cache[layer].index_select(2, cached.slots.to(key.device))
    keys, values = torch.cat([earlier, torch.cat([key, value])], 2)
    queries = rearrange(query, "1 (kv g) pos d -> kv (g pos) d", kv=shared)
    scores = (queries * (scaling or query.shape[-1] ** -0.5)) @ keys.mT
    scores = scores.view(*query.shape[1:3], -1).float()
    if softcap:
        scores = torch.tanh(scores / softcap) * softcap
    window = cached.model.anatomy.window(layer)
    hidden = cached.hidden | (cached.back >= window) if window else cached.hidden
    pattern = scores.masked_fill(hidden.to(key.device), -torch.inf).softmax(-1)
    # The weights are frozen, so the graph starts at the first pattern.
    cached.patterns.append(pattern.requires_grad_())
    mixed = pattern.to(values).view(shared, -1, values.shape[1]) @ values
    return rearrange(mixed, "kv (g pos) d -> 1 pos (kv g) d", pos=query.shape[2]), None


AttentionInterface.register(_ATTENTION, _attend)


def _over_cache(model: PackedModel, entry: Entry, pieces: Groups) -> _Forward:
    cached, tree = _CachedKeys(model, entry, pieces), model.anatomy.model
    tokens = cached.positions.new_tensor([[entry.ids[p] for piece in pieces for p in piece]])
    usual, tree.config._attn_implementation = tree.config._attn_implementation, _ATTENTION
    try:
        output = tree.base_model(
            input_ids=tokens, position_ids=cached.positions[None], use_cache=False, cached=cached
        )
    finally:
        tree.config._attn_implementation = usual
    return _Forward(output.last_hidden_state[0], cached.patterns, slice(None), cached.keys)


def _whole_text(anatomy: Anatomy, ids: Sequence[int], positions: list[int]) -> _Forward:
    keys = torch.arange(positions[-1] + 1, device=anatomy.device)
    asked = torch.isin(keys, keys.new_tensor(positions))[:, None]
    patterns = []

    def keep(layer: int, scores: Pattern, count: int) -> Pattern:
        patterns.append(scores.softmax(-1).requires_grad_())
        return patterns[-1]

    def detach_others(block: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
        stream = args[0] if args else kwargs["hidden_states"]
        held = torch.where(asked.to(stream.device), stream, stream.detach())
        return ((held, *args[1:]), kwargs) if args else (args, kwargs | {"hidden_states": held})

    with ExitStack() as stack, replaced_softmax(anatomy, anatomy.attention_layers, keep):
        for block in anatomy.outline.blocks:
            stack.enter_context(block.register_forward_pre_hook(detach_others, with_kwargs=True))
        tokens = keys.new_tensor([ids[: len(keys)]])
        output = anatomy.model.base_model(input_ids=tokens, use_cache=False)
    return _Forward(output.last_hidden_state[0, positions], patterns, positions, keys)
