"""What can be asked of a hooked model about one token sequence."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor

Head = tuple[int, int]


@dataclass(frozen=True)
class Knockout:
    """In these `(layer, head)`s, the `queries` positions cannot attend to the `keys` positions."""

    queries: Sequence[int]
    keys: Sequence[int]
    heads: Collection[Head]


@dataclass(frozen=True)
class Patch:
    """Replace the residual stream after `layer` (-1: the embedding) at `positions`."""

    layer: int
    positions: Sequence[int]
    values: Float[Tensor, "pos d_model"]


@dataclass(frozen=True)
class Observation:
    """Read the residual stream at `positions`, and the attention between groups of positions.

    `layers` limits the residuals to some layers. By default they run from -1 to the last.
    """

    ids: Sequence[int]
    positions: Sequence[int] = ()
    layers: Sequence[int] | None = None
    queries: Sequence[Sequence[int]] = ()
    keys: Sequence[Sequence[int]] = ()
    edit: Knockout | Patch | None = None


@dataclass(frozen=True)
class Observed:
    """`attention` is the mass on each key group, averaged over each query group."""

    residuals: Float[Tensor, "layer pos d_model"]
    attention: Float[Tensor, "attention_layer head queries keys"]
