"""Laying segments out for attention: which go in one pass, and which keys each query may see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from interp.model.engine.hardware import Budget
from interp.model.engine.pool import Segment


@dataclass(frozen=True)
class Tile:
    """The queries of some segments against the union of their keys."""

    keys: Int[np.ndarray, " key"]
    allowed: Bool[np.ndarray, "query key"]
    query_positions: Int[np.ndarray, " query"]
    key_positions: Int[np.ndarray, " key"]
    #: For each segment, the column of each of its positions.
    columns: list[Int[np.ndarray, " _pos"]]

    def mask(self, like: Tensor, window: int | None = None) -> Float[Tensor, "query key"]:
        """What to add to the scores, in a layer that sees only the last `window` positions."""
        allowed = self.allowed
        if window is not None:
            allowed = allowed & (self.query_positions[:, None] - window < self.key_positions)
        hidden = ~torch.from_numpy(allowed).to(like.device)
        # Not the lowest finite number: a hook that gave all its own keys that would see the others.
        return like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)


def build_tile(segments: Sequence[Segment]) -> Tile:
    keys = np.unique(np.concatenate([segment.slots for segment in segments]))
    columns = [np.searchsorted(keys, segment.slots) for segment in segments]
    positions = np.concatenate([segment.positions for segment in segments])
    key_positions = np.zeros(len(keys), np.int64)
    allowed = np.zeros((len(positions), len(keys)), bool)
    row = 0
    for segment, segment_columns in zip(segments, columns, strict=True):
        key_positions[segment_columns] = np.arange(len(segment_columns))
        allowed[row : row + len(segment), segment_columns] = True
        row += len(segment)
    allowed &= key_positions <= positions[:, None]
    return Tile(keys, allowed, positions, key_positions, columns)


def take_pass(segments: Sequence[Segment], budget: Budget) -> tuple[list[Segment], list[Segment]]:
    """Split off as much as one forward pass may hold. Order is kept, so prefixes come first."""
    taken: list[Segment] = []
    room = budget.tokens
    for index, segment in enumerate(segments):
        keys = max(len(segment.slots), segment.width)
        count = min(room, budget.area // keys or 1, size := len(segment))
        if count < size:
            count = _spare_hooks(segment, count) or (0 if taken else count)
            if not count:
                return taken, list(segments[index:])
            first, rest = segment.split(count)
            return [*taken, first], [rest, *segments[index + 1 :]]
        taken.append(segment)
        room -= count
    return taken, []


def _spare_hooks(segment: Segment, count: int) -> int:
    """Move a cut back, so that a hook gets its positions in one call if a pass can hold them."""
    positions = segment.positions
    for tap in segment.taps:
        if (
            tap.writes
            and tap.positions
            and tap.positions[0] < positions[count] <= tap.positions[-1]
        ):
            count = int(np.searchsorted(positions, tap.positions[0]))
    return count


def group_tiles(segments: Sequence[Segment], budget: Budget, capacity: int) -> Iterator[Tile]:
    """Join neighbours while gathering their keys once saves more than the masked pairs cost."""

    def cost(queries: int, keys: int) -> int:
        return (queries + budget.gather_cost) * keys

    seen = np.zeros(capacity, bool)
    group: list[Segment] = []
    queries = keys = 0
    for segment in segments:
        joined = queries + len(segment), keys + int((~seen[segment.slots]).sum())
        apart = cost(queries, keys) + cost(len(segment), len(segment.slots))
        if group and (cost(*joined) > apart or joined[0] * joined[1] > budget.area):
            yield (tile := build_tile(group))
            seen[tile.keys] = False
            group, joined = [], (len(segment), len(segment.slots))
        group.append(segment)
        seen[segment.slots] = True
        queries, keys = joined
    yield build_tile(group)
