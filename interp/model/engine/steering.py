"""Interventions that stay on while the model writes, from the prompt's last token onward."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor

from interp.model.engine.observation import Head
from interp.model.taps import Tap, layer_of, residual_site


@dataclass(frozen=True)
class Steer:
    """Add `vector` to the output of block `layer`, at the given token ids or (None) at all."""

    layer: int
    vector: Float[Tensor, " d_model"]
    tokens: Collection[int] | None = None


@dataclass(frozen=True)
class Silence:
    """Zero the output of these `(layer, head)`s."""

    heads: Collection[Head]


def edit_taps(edit: Steer | Silence | None, first: int) -> Callable[[Sequence[int]], list[Tap]]:
    def silence(site: str, z: Tensor, rows: slice) -> Tensor:
        assert isinstance(edit, Silence)
        z[:, [head for layer, head in edit.heads if layer == layer_of(site)]] = 0
        return z

    def taps(ids: Sequence[int]) -> list[Tap]:
        positions = range(first, len(ids))
        if isinstance(edit, Steer):
            chosen = [p for p in positions if edit.tokens is None or ids[p] in edit.tokens]
            site = residual_site(edit.layer)
            return [Tap([site], chosen, lambda _, x, __: x + edit.vector.to(x), True)]
        assert edit is not None
        sites = {f"blocks.{layer}.attn.hook_z" for layer, _ in edit.heads}
        return [Tap(sorted(sites), positions, silence, True)]

    return taps
