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
from jaxtyping import Float, Int
from torch import Tensor

from interp.errors import InterpError, InterpWarning
from interp.model.context import split_at_switch
from interp.model.engine.differentiable import DifferentiablePass
from interp.model.engine.heap import trim_heap
from interp.model.engine.hooked import HookedEngine
from interp.model.engine.packed import Entry, PackedModel
from interp.model.engine.plain import PlainModel
from interp.model.engine.targets import Targets
from interp.model.hooks import check_not_lost
from interp.model.taps import Tap, key_sites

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
    engine: HookedEngine, ids: Sequence[int], taps: Sequence[Tap], targets: Targets, keys: Groups
) -> Attribution:
    engine.check_tokens([ids])
    with engine.alone():
        attribution = engine.budget.retrying(lambda: _attribute(engine, ids, taps, targets, keys))
    if isinstance(engine._model, PackedModel):
        engine._model.pool.drop_variants()
    return attribution


def _attribute(
    engine: HookedEngine, ids: Sequence[int], taps: Sequence[Tap], targets: Targets, keys: Groups
) -> Attribution:
    anatomy, model, queries = engine.anatomy, engine._model, targets.groups
    if not anatomy.attention_layers:
        raise InterpError("This model has no attention, so there is nothing to attribute to heads.")
    check_not_lost((key_sites(n)[1] for n in anatomy.attention_layers), anatomy.outline.lost_sites)
    shape = (2, len(anatomy.attention_layers), anatomy.heads, len(queries), len(keys))
    sums = torch.zeros(shape, device=anatomy.device)
    members = sums.new_zeros(len(ids), len(keys))
    for column, group in enumerate(keys):
        members[list(group), column] = 1
    entry = Entry(ids[: max(targets.tokens, default=0) + 1], taps, len(ids))
    sound = len(ids)
    # On the plain path a recurrent state may join the groups, so each has a pass of its own.
    most = 0
    if isinstance(model, PackedModel):
        with torch.no_grad():
            model.compute([entry])
        sound = model.sound(entry)
        # Every layer keeps its pattern. With few layers, the copies that one makes weigh more.
        area = 4 * engine.budget.area // max(anatomy.layers, 8)
        most = min(engine.budget.tokens, anatomy.rows_per_readout, area // len(entry.ids))
        # The graph of a piece's recurrent layers takes the memory of several states.
        most = min(most, model.recurrence.rows // 4)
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

    def add_pass(pieces: list[tuple[int, Sequence[int]]]) -> None:
        """Its patterns and their slopes are freed on return, before the next pass makes its own."""
        positions = [position for _, piece in pieces for position in piece]
        with torch.enable_grad():
            if isinstance(model, PackedModel):
                forward = _over_cache(model, entry, [piece for _, piece in pieces])
            else:
                forward = _whole_text(model, entry, positions)
            odds = _log_odds(anatomy.logits(forward.states), targets, positions)
            slopes = torch.autograd.grad(odds.sum(), forward.patterns, materialize_grads=True)
        model.usage.update(forwards=1, hooked_tokens=2 * forward.patterns[0].shape[1])
        owners = torch.tensor([t for t, piece in pieces for _ in piece], device=sums.device)
        seen = members[forward.keys]
        for layer, pair in enumerate(zip(forward.patterns, slopes, strict=True)):
            pattern, slope = (part.detach()[:, forward.rows].to(sums) for part in pair)
            # A sink is in no group, and takes its share of a hidden group's mass as keys do.
            columns = torch.nn.functional.pad(seen, (0, 0, 0, pattern.shape[-1] - len(seen)))
            sums[:, layer].index_add_(2, owners, _by_key_group(pattern, slope, columns))

    for pieces in _passes(anatomy.config, queries, most):
        add_pass(pieces)
        if sums.is_cpu:
            trim_heap()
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


def _log_odds(
    logits: Float[Tensor, "pos d_vocab"], targets: Targets, positions: Sequence[int]
) -> Float[Tensor, " pos"]:
    """Against the rival, or all else. Unlike a log-probability, it has a slope at any certainty."""
    chosen = torch.tensor([targets.tokens[p] for p in positions], device=logits.device)[:, None]
    if targets.rivals:
        rivals = chosen.new_tensor([targets.rivals[p] for p in positions])[:, None]
        return (logits.gather(1, chosen) - logits.gather(1, rivals))[:, 0]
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


def _over_cache(model: PackedModel, entry: Entry, pieces: Groups) -> _Forward:
    forward = DifferentiablePass(model, [(entry, piece) for piece in pieces], keeps_patterns=True)
    keys = torch.from_numpy(forward.tile.key_positions).to(model.anatomy.device)
    return _Forward(forward.run(), forward.patterns, slice(None), keys)


def _whole_text(model: PlainModel, entry: Entry, positions: list[int]) -> _Forward:
    anatomy, ids = model.anatomy, entry.ids[: positions[-1] + 1]
    keys = torch.arange(len(ids), device=anatomy.device)
    asked = torch.isin(keys, keys.new_tensor(positions))[:, None]
    patterns: list[Pattern] = []

    def detach_others(block: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
        stream = args[0] if args else kwargs["hidden_states"]
        held = torch.where(asked.to(stream.device), stream, stream.detach())
        return ((held, *args[1:]), kwargs) if args else (args, kwargs | {"hidden_states": held})

    with ExitStack() as stack, model.tapped(lambda: entry.taps, ids, entry.width, patterns):
        for block in anatomy.outline.blocks:
            stack.enter_context(block.register_forward_pre_hook(detach_others, with_kwargs=True))
        output = anatomy.model.base_model(input_ids=keys.new_tensor([ids]), use_cache=False)
    return _Forward(output.last_hidden_state[0, positions], patterns, positions, keys)
