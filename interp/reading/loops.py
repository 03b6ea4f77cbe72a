"""Continuing a text that has fallen into a loop, in which each number moves by a fixed amount."""

import re
from collections.abc import Sequence

_INTEGER = re.compile(r"((?:(?<![\w)])-)?[0-9]{1,18})")
_LONGEST_PERIOD, _LINES_AHEAD = 4, 3


def continue_loop(text: str) -> str:
    """The rest of the line and the next few, if the last whole line followed from those before it.

    >>> continue_loop("S1 = 5\\nS2 = 3\\nS3 = 1\\nS4")
    ' = -1\\nS5 = -3\\nS6 = -5\\n'
    >>> continue_loop("S1 = 5\\nS2 = 3\\nS3 = 2\\nS4")
    ''
    """
    *lines, begun = text.rsplit("\n", 2 * _LONGEST_PERIOD + 2)
    for period in range(1, min(_LONGEST_PERIOD, (len(lines) - 1) // 2) + 1):
        if lines[-1] != _next_line(lines[:-1], period):
            continue
        ahead: list[str] = []
        while len(ahead) < _LINES_AHEAD:
            if (line := _next_line([*lines, *ahead], period)) is None:
                break
            ahead.append(line)
        if (guess := "".join(f"{line}\n" for line in ahead)).startswith(begun) and guess.strip():
            return guess[len(begun) :]
    return ""


def _next_line(lines: Sequence[str], period: int) -> str | None:
    """None if the lines of one and of two periods ago differ in more than their numbers."""
    older, newer = (_INTEGER.split(lines[-ago * period]) for ago in (2, 1))
    if older[::2] != newer[::2]:
        return None
    pairs = zip(older[1::2], newer[1::2], strict=True)
    newer[1::2] = [str(2 * int(new) - int(old)) if new != old else new for old, new in pairs]
    return "".join(newer)
