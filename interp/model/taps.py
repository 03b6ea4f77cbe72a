"""How an engine is told to look at, or to change, activations. `Hook` and `read` both use it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Tap:
    """Call `function(site, activation, rows)` at some `positions` of one sequence.

    `positions` are distinct and ascending. A call covers `positions[rows]`, since one forward pass
    may hold only a part of them. Only a tap that `writes` returns an activation.
    """

    sites: Sequence[str]
    positions: Sequence[int]
    function: Callable[[str, Any, slice], Any]
    writes: bool = False


@dataclass(frozen=True)
class Tapped:
    """A sequence to run under `taps`. `outputs` are the positions whose final state is wanted."""

    ids: Sequence[int]
    taps: Sequence[Tap] = ()
    outputs: Sequence[int] = ()

    @property
    def length(self) -> int:
        """How much of the sequence has to be computed: one token at least."""
        read = [tap.positions[-1] for tap in self.taps if tap.positions and not tap.writes]
        return max([*read, *self.outputs], default=0) + 1


def on_keys(site: str) -> bool:
    """Whether a site's activation is `[head, pos, key]`. All others have positions first."""
    return site.endswith(("hook_attn_scores", "hook_pattern"))


def key_sites(layer: int) -> tuple[str, str]:
    """A layer's attention scores and its pattern."""
    return f"blocks.{layer}.attn.hook_attn_scores", f"blocks.{layer}.attn.hook_pattern"


def layer_of(site: str) -> int:
    return int(site.split(".")[1])


def residual_site(layer: int) -> str:
    """The residual stream after a block, or for -1 the embedding."""
    return "blocks.0.hook_resid_pre" if layer < 0 else f"blocks.{layer}.hook_resid_post"
