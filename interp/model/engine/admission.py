"""Which rows of a call are written now: only as many as the cache can hold to their end.

A row's budget says little about its length, so a row claims twice the slots that it has, or as
many as the longest finished row needed, and never more than it may write. The last rows pause as
the first ones grow, and may lose their slots. As they pause at half of their share of the cache,
computing them again adds at most 1 / 2e, or 18%, to the work.
"""

from collections.abc import Sequence
from os.path import commonprefix

from interp.model.engine.decoding import Generation
from interp.model.engine.packed import Entry

_GROWTH = 2
_MAX_ROWS = 512


class Admission:
    """Counts a row's slots without those that it shares with the row before it."""

    def __init__(self) -> None:
        #: For each row: the row that was before it, and how many first tokens the two share.
        self._shared: dict[Generation, tuple[Generation | None, int]] = {}
        self._longest = 0

    def count(self, waiting: Sequence[Generation], capacity: int) -> int:
        """How many leading rows fit in a cache of this size: one at least."""
        before, claimed = None, 0
        for index, row in enumerate(waiting[:_MAX_ROWS]):
            shared = self._shared_with(before, row)
            likely = max(_GROWTH * (len(row.ids) - shared), row.start - shared + self._longest)
            claimed += min(likely, max(row.limit, row.start + row.request.cap) - shared)
            if claimed > capacity:
                return max(1, index)
            before = row
        return min(len(waiting), _MAX_ROWS)

    def finished(self, row: Generation) -> None:
        self._longest = max(self._longest, len(row.ids) - row.start)

    def _shared_with(self, before: Generation | None, row: Generation) -> int:
        if row not in self._shared or self._shared[row][0] is not before:
            common = commonprefix([before.ids[: before.start], row.ids]) if before else ()
            unhooked = Entry(row.ids, row.taps(row.ids)).first_hooked
            self._shared[row] = before, min(len(common), unhooked)
        return self._shared[row][1]
