"""A prefix tree of tokens, in which each distinct prefix has one slot of cached state."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Bool, Int

from interp.model.taps import Tap

Slots = Int[np.ndarray, " pos"]
AnySlots = Int[np.ndarray, " _pos"]

_ROOT, _NONE = -1, np.empty(0, np.int64)


@dataclass(slots=True)
class Segment:
    """The slots of one sequence, of which those from `start` on are to be computed.

    `again` are earlier positions that are cached, and pass through the model once more because
    `taps` read them. `width` is the length of the key axis that the taps are shown.
    """

    slots: Slots
    start: int
    again: Int[np.ndarray, " again"] = field(default_factory=lambda: _NONE)
    taps: Sequence[Tap] = ()
    width: int = 0
    #: The positions that pass through the model, in order.
    positions: Int[np.ndarray, " query"] = field(init=False)

    def __post_init__(self) -> None:
        new = np.arange(self.start, len(self.slots))
        self.positions = np.concatenate([self.again, new]) if len(self.again) else new

    def __len__(self) -> int:
        return len(self.positions)

    def split(self, count: int) -> tuple["Segment", "Segment"]:
        """The first `count` of its positions, and the others."""
        end = int(self.positions[count - 1]) + 1
        first = replace(
            self, slots=self.slots[:end], start=min(self.start, end), again=self.again[:count]
        )
        return first, replace(self, start=max(self.start, end), again=self.again[count:])


class Pool:
    """Hands out slots. The tensors that they index belong to the caller.

    Tokens from a sequence's first hooked position on have a non-zero `variant`, which keeps them
    apart from clean tokens and from those of other hooked sequences.
    """

    def __init__(self, capacity: int, epoch: int = 0):
        self.capacity = capacity
        self.token = np.zeros(capacity, np.int64)
        self.variant = np.zeros(capacity, np.int64)
        #: Whether a slot's keys or values overflowed, which spoils every position from it on.
        self.broken = np.zeros(capacity, bool)
        self._parent = np.zeros(capacity, np.int64)
        self._used = np.zeros(capacity, bool)
        self._children: dict[tuple[int, int, int], int] = {}
        #: Goes up whenever slots are freed, which outdates the slots that callers hold.
        self.epoch = epoch
        self._survey()

    def place(
        self,
        ids: Sequence[int],
        known: Slots | None = None,
        variant: int = 0,
        variant_from: int = 0,
        room: int = 0,
    ) -> Segment | None:
        """Find or add the sequence, or return None if it does not fit.

        `known` holds the slots of its first tokens, from this epoch, to save looking them up.
        `room` slots are left free after it, so that it can grow in one stretch.
        """
        known = _NONE if known is None else known
        slot = int(known[-1]) if len(known) else _ROOT
        cached = []
        for position in range(len(known), len(ids)):
            child = self._children.get((slot, ids[position], variant * (position >= variant_from)))
            if child is None:
                break
            cached.append(slot := child)
        start = len(known) + len(cached)
        if (new := self._take(len(ids) - start, slot, room)) is None:
            return None
        for position, child in enumerate(new.tolist(), start):
            key = (slot, ids[position], variant * (position >= variant_from))
            self._parent[child], self.token[child], self.variant[child] = key
            self._children[key] = slot = child
        return Segment(np.concatenate([known, cached, new] if cached else [known, new]), start)

    def grown(self, extra: int) -> "Pool":
        """With more slots. All that callers hold stay valid."""
        self.capacity += extra
        for name in ("token", "variant", "broken", "_parent", "_used"):
            setattr(self, name, np.pad(getattr(self, name), (0, extra)))
        self._survey()
        return self

    def keep_only(self, sequences: Iterable[Int[np.ndarray, " _pos"]]) -> None:
        """Free every slot that is not in one of these sequences."""
        keep = np.zeros(self.capacity, bool)
        for slots in sequences:
            keep[slots] = True
        self._keep(keep)

    def drop_variants(self) -> None:
        """Free the hooked tokens, which no later sequence can share."""
        if self.variant[self._used].any():
            self._keep(self.variant == 0)

    @property
    def unclaimed(self) -> int:
        """How many slots are neither used nor left free for a sequence to grow into."""
        return len(self._free)

    def take_back(self, rejected: Sequence[AnySlots], kept: Sequence[AnySlots]) -> None:
        """Free the last pass's `rejected` slots, but for those in `kept`.

        They would stand in the way of the tokens that replace them.
        """
        if rejected and len(slots := np.concatenate(rejected)):
            needed = np.zeros(self.capacity, bool)
            needed[np.concatenate(kept)] = True
            self._release(slots[~needed[slots]])

    def _survey(self) -> None:
        self._free = np.flatnonzero(~self._used)

    def _take(self, count: int, after: int, room: int) -> Slots | None:
        """Free slots for the tokens that follow the slot `after`, if there are enough."""
        end, frontier = after + 1 + count, self._free.item(0) if len(self._free) else self.capacity
        if end <= frontier and not np.count_nonzero(self._used[after + 1 : end]):
            new = np.arange(after + 1, end)
        else:
            if count > len(self._free):
                self._survey()
            if count > len(self._free):
                return None
            new, self._free = self._free[:count], self._free[count + (room if count else 0) :]
        self._used[new] = True
        return new

    def _keep(self, keep: Bool[np.ndarray, " slot"]) -> None:
        self._release(np.flatnonzero(self._used & ~keep))
        self._survey()
        self.epoch += 1

    def _release(self, freed: Slots) -> None:
        columns = (column[freed].tolist() for column in (self._parent, self.token, self.variant))
        for parent, token, variant in zip(*columns, strict=True):
            del self._children[parent, token, variant]
        self._used[freed] = False
