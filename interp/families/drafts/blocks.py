"""Reading a text again and again as it grows, at a cost that does not grow with it."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from interp.reading.response import Reading, WrittenStep

_LINES = 8
_BLOCK = re.compile(rf"(?:\s*+\S.*+\n){{{_LINES}}}")


class BlockReader:
    """Reads each block of lines once, for as long as every line is the next step and no more.

    The last such block is read again with the rest, which may refer to it. An answer depends on all
    that precedes it, so a text that has one is read whole.
    """

    def __init__(self, read: Callable[[str], Reading]):
        self._read = read
        # Spaces in the place of what precedes a block leave its spans those of the whole text.
        self._read_from = lru_cache(1024)(lambda start, text: read(" " * start + text))

    def __call__(self, text: str) -> Reading:
        settled: tuple[WrittenStep, ...] = ()
        last: tuple[WrittenStep, ...] = ()
        start = end = 0
        while block := _BLOCK.match(text, end):
            alone = self._read_from(end, block[0])
            # Some words may come before the first step.
            count = _LINES if end else max(1, len(alone.steps))
            if not _goes_on(alone, len(settled) + len(last)) or len(alone.steps) != count:
                break
            settled, last, start, end = settled + last, alone.steps, end, block.end()
        if start and _goes_on(rest := self._read(" " * start + text[start:]), len(settled)):
            return replace(rest, text=text, steps=settled + rest.steps)
        return self._read(text)


def _goes_on(reading: Reading, done: int) -> bool:
    """Whether the text has only the steps that follow step `done`, in their order."""
    numbers = [step.number - done for step in reading.steps]
    return numbers == list(range(1, len(numbers) + 1)) and not (reading.answers or reading.unread)
