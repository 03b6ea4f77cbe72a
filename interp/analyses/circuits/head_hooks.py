"""Hooks on sets of heads."""

from collections import defaultdict
from collections.abc import Sequence

from jaxtyping import Float

from interp.analyses.signals.layout import Tensor
from interp.model.hooks import Hook, HookInfo
from interp.model.places import Place, at

#: A layer, and a head in it.
Head = tuple[int, int]


def every_head(layers: Sequence[int], heads: int) -> list[Head]:
    return [(layer, head) for layer in layers for head in range(heads)]


def knock_out(heads: Sequence[Head], keys: Sequence[int], where: Place) -> Hook:
    """At `where`, these heads cannot attend to the positions `keys`."""
    import torch

    by_layer = {layer: torch.tensor(some)[:, None] for layer, some in _by_layer(heads).items()}
    hidden = torch.tensor(keys, dtype=torch.long)

    def hide(scores: Float[Tensor, "head pos key"], info: HookInfo) -> None:
        seen = hidden[hidden < scores.shape[-1]]
        scores[by_layer[info.layer], :, seen] = torch.finfo(scores.dtype).min

    return Hook([f"blocks.{layer}.attn.hook_attn_scores" for layer in by_layer], hide, where)


def point_attention(heads: Sequence[Head], keys: Sequence[int], queries: Sequence[int]) -> Hook:
    """From the `queries`, these heads attend to the `keys` alone: in turn, if they are as many."""
    import torch

    by_layer = _by_layer(heads)
    paired = len(keys) == len(queries)
    shares = torch.eye(len(keys)) if paired else torch.ones(len(queries), len(keys)) / len(keys)

    def point(pattern: Float[Tensor, "head pos key"], info: HookInfo) -> None:
        pointed = torch.zeros_like(pattern[0])
        pointed[:, list(keys)] = shares[info.rows].to(pattern)
        pattern[by_layer[info.layer]] = pointed

    sites = [f"blocks.{layer}.attn.hook_pattern" for layer in by_layer]
    return Hook(sites, point, at(positions=queries))


def silence(heads: Sequence[Head], where: Place) -> Hook:
    """At `where`, these heads write nothing."""
    by_layer = _by_layer(heads)

    def zero(z: Float[Tensor, "pos head d_head"], info: HookInfo) -> None:
        z[:, by_layer[info.layer]] = 0

    return Hook([f"blocks.{layer}.attn.hook_z" for layer in by_layer], zero, where)


def _by_layer(heads: Sequence[Head]) -> dict[int, list[int]]:
    grouped = defaultdict(list)
    for layer, head in heads:
        grouped[layer].append(head)
    return grouped
