"""Applying taps to the activations of one forward pass, one sequence at a time."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from interp.errors import InterpError
from interp.model.taps import Tap

Indices = Int[np.ndarray, " _"]


class Hit:
    """The part of a tap that a pass computes: `tap.positions[chosen]`, at `rows` of the pass.

    Its indices go to the device once, and serve every site of the tap.
    """

    def __init__(self, tap: Tap, chosen: slice, rows: Indices, device: torch.device):
        self.tap, self.chosen, self.device = tap, chosen, device
        first, last = int(rows[0]), int(rows[-1])
        adjacent = last - first + 1 == len(rows)
        self.rows = slice(first, last + 1) if adjacent else torch.from_numpy(rows).to(device)
        self._hidden: dict[int | None, Bool[Tensor, "pos key"]] = {}

    def apply(self, site: str, activation: Float[Tensor, "pos ..."]) -> None:
        rows = self._rows_on(activation.device)
        changed = self.tap.function(site, activation[rows].clone(), self.chosen)
        if self.tap.writes:
            activation[rows] = changed.to(activation)

    def apply_to_keys(
        self,
        site: str,
        activation: Float[Tensor, "head query column"],
        columns: Int[Tensor, " sequence_key"],
        keys: range,
        width: int,
        window: int | None,
    ) -> None:
        """`columns` hold the sequence's positions `keys`, of the `width` that the tap is shown."""
        rows = self._rows_on(activation.device)
        block = activation[:, rows]
        absent = -torch.inf if site.endswith("scores") else 0.0
        hidden = self._hidden_keys(width, window).to(block.device)
        # On the last axis, gather and scatter are several times faster than indexing.
        index = columns.expand(*block.shape[:2], -1)
        # A backward pass through the gather needs its input as it was.
        visible = (block.clone() if block.requires_grad else block).gather(2, index)
        if len(keys) < width:
            visible = torch.nn.functional.pad(visible, (keys.start, width - keys.stop))
        with saved_tensors_hooks(_finite, torch.detach) if absent else nullcontext():
            changed = self.tap.function(site, visible.masked_fill_(hidden, absent), self.chosen)
        if self.tap.writes:
            # Later keys stay hidden whatever a hook writes, or drafts would change the text.
            changed = changed.to(block).masked_fill(hidden, absent)
            activation[:, rows] = block.scatter_(2, index, changed[..., keys.start : keys.stop])

    def _rows_on(self, device: torch.device) -> slice | Tensor:
        return self.rows if isinstance(self.rows, slice) else self.rows.to(device)

    @cached_property
    def _positions(self) -> Int[Tensor, "pos 1"]:
        return torch.tensor(self.tap.positions[self.chosen], device=self.device)[:, None]

    def _hidden_keys(self, width: int, window: int | None) -> Bool[Tensor, "pos key"]:
        if window not in self._hidden:
            back = self._positions - torch.arange(width, device=self.device)
            self._hidden[window] = (back < 0) | (back >= (window or width))
        return self._hidden[window]


def _finite(saved: Tensor) -> Tensor:
    """What a backward pass sees of scores. A hidden one's gradient is 0, and 0 * -inf is NaN."""
    saved = saved.detach()
    return saved.masked_fill(saved.isneginf(), -1e4) if saved.is_floating_point() else saved


def find_hits(
    taps: Sequence[Tap], positions: Indices, first_row: int, device: torch.device
) -> dict[str, list[Hit]]:
    """By site, what `taps` do in a pass that has a sequence's `positions` from `first_row` on."""
    hits = defaultdict(list)
    for tap in taps:
        chosen = slice(
            bisect_left(tap.positions, positions[0]), bisect_right(tap.positions, positions[-1])
        )
        if tapped := tap.positions[chosen]:
            hit = Hit(tap, chosen, np.searchsorted(positions, tapped) + first_row, device)
            for site in tap.sites:
                hits[site].append(hit)
    return hits


def refusing_gradients(tap: Tap) -> Tap:
    """For a pass that keeps no graph, in which a hook's gradient would vanish unnoticed."""

    def call(site: str, activation: Tensor, rows: slice) -> Tensor:
        with torch.enable_grad():
            changed = tap.function(site, activation, rows)
        if changed.requires_grad:
            raise InterpError(
                f"The output of a hook on {site} wants a gradient, and this call keeps none. Give "
                "grad=True to `score` or `logits`, or make the call under torch.no_grad()."
            )
        return changed

    return replace(tap, function=call)


def check_visits(wanted: Iterable[str], visited: set[str]) -> None:
    if silent := set(wanted) - visited:
        raise InterpError(f"The site {min(silent)} never fired: this model's pass goes around it.")
