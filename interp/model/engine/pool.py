"""A prefix tree of tokens, in which each distinct prefix has one slot of cached state."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

Slots = Int[np.ndarray, " pos"]

_ROOT = -1


@dataclass(frozen=True)
class Segment:
    """The slots of one sequence, of which those from `start` on are to be computed."""

    slots: Slots
    start: int

    def __len__(self) -> int:
        return len(self.slots) - self.start


class Pool:
    """Hands out slots. The tensors that they index belong to the caller.

    A token computed under an intervention has a non-zero `variant`, which keeps it and all that
    follows it apart from the clean tokens.
    """

    def __init__(self, capacity: int, epoch: int = 0):
        self.capacity = capacity
        self.token = np.zeros(capacity, np.int64)
        self.variant = np.zeros(capacity, np.int64)
        self._parent = np.zeros(capacity, np.int64)
        self._used = np.zeros(capacity, bool)
        self._free = np.arange(capacity)
        self._children: dict[tuple[int, int, int], int] = {}
        #: Goes up whenever slots are freed, which outdates the slots that callers hold.
        self.epoch = epoch

    def place(
        self,
        ids: Sequence[int],
        known: Slots | None = None,
        variant: int = 0,
        variant_from: int = 0,
    ) -> Segment | None:
        """Find or add the sequence, or return None if it does not fit.

        `known` holds the slots of its first tokens, from this epoch, to save looking them up.
        """
        known = np.empty(0, np.int64) if known is None else known
        slot = int(known[-1]) if len(known) else _ROOT
        found = []
        for position in range(len(known), len(ids)):
            child = self._children.get((slot, ids[position], variant * (position >= variant_from)))
            if child is None:
                break
            found.append(slot := child)
        start = len(known) + len(found)
        if len(ids) - start > len(self._free):
            return None
        new, self._free = np.split(self._free, [len(ids) - start])
        for position, child in enumerate(new.tolist(), start):
            key = (slot, ids[position], variant * (position >= variant_from))
            self._parent[child], self.token[child], self.variant[child] = key
            self._children[key] = slot = child
        self._used[new] = True
        return Segment(np.concatenate([known, np.array(found, np.int64), new]), start)

    def keep_only(self, sequences: Iterable[Slots]) -> None:
        """Free every slot that is not in one of these sequences."""
        keep = np.zeros(self.capacity, bool)
        for slots in sequences:
            keep[slots] = True
        freed = np.flatnonzero(self._used & ~keep)
        columns = (column[freed].tolist() for column in (self._parent, self.token, self.variant))
        for parent, token, variant in zip(*columns, strict=True):
            del self._children[parent, token, variant]
        self._used &= keep
        self._free = np.flatnonzero(~self._used)
        self.epoch += 1
