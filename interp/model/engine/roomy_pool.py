"""A pool that keeps each sequence's slots side by side, for attention in place."""

import heapq
from collections.abc import Sequence

import numpy as np

from interp.model.engine.pool import AnySlots, Pool, Slots


class RoomyPool(Pool):
    """A sequence goes on in the next slots. A branch starts in the middle of the widest gap."""

    def _survey(self) -> None:
        self._room = self.capacity - int(self._used.sum())
        #: A heap of (minus the width, first slot). Sequences may have grown into a gap since.
        self._gaps: list[tuple[int, int]] = []

    def _take(self, count: int, after: int) -> Slots | None:
        if count > self._room:
            return None
        self._room -= count
        taken: list[int] = []
        first, width = after + 1, self._free_from(after + 1, count)
        while True:
            self._used[first : first + width] = True
            taken += range(first, first + width)
            if len(taken) == count:
                return np.array(taken, np.int64)
            first, width = self._elsewhere(count - len(taken))

    def take_back(self, rejected: Sequence[AnySlots], kept: Sequence[AnySlots]) -> None:
        """Rejected drafts would stand in the way of the tokens that replace them."""
        if not len(slots := np.concatenate(rejected)):
            return
        needed = np.zeros(self.capacity, bool)
        needed[np.concatenate(kept)] = True
        self._release(slots := slots[~needed[slots]])
        self._room += len(slots)

    def _free_from(self, first: int, most: int) -> int:
        used = self._used[first : first + most]
        return int(used.argmax()) if used.any() else len(used)

    def _elsewhere(self, count: int) -> tuple[int, int]:
        """The first slot and the number of slots of a free stretch, of up to `count`."""
        while True:
            if not self._gaps:
                self._find_gaps(0, self.capacity)
            minus_width, first = heapq.heappop(self._gaps)
            end = first - minus_width
            if not self._used[first:end].any():
                break
            self._find_gaps(first, end)
        width = min(count, end - first)
        middle = (first + end - width) // 2
        for low, high in ((first, middle), (middle + width, end)):
            if low < high:
                heapq.heappush(self._gaps, (low - high, low))
        return middle, width

    def _find_gaps(self, first: int, end: int) -> None:
        edges = np.flatnonzero(np.diff(self._used[first:end], prepend=True, append=True)) + first
        for low, high in edges.reshape(-1, 2).tolist():
            heapq.heappush(self._gaps, (low - high, low))
