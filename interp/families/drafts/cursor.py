"""Where an unfinished response stands, decided from the text so far alone.

The open line is finished with the drafter's guess and then read like any other text, so a family
needs no second reader for half-written steps.
"""

from collections.abc import Callable
from dataclasses import dataclass

from interp.reading.response import Reading, WrittenStep

_TAG = "<answer>"


@dataclass(frozen=True)
class Cursor:
    """`step` is being written, or is due. It is None when none is.

    `done` is the last step before it that the text has finished, or 0. `ahead` is the expected rest
    of the line, and `expected` is the step as read from the text with `ahead` added. Both are empty
    where the model has left the format, so that nothing can be foreseen.
    """

    step: int | None
    done: int = 0
    ahead: str = ""
    expected: WrittenStep | None = None


def find_cursor(text: str, draft: str, read: Callable[[str], Reading], length: int) -> Cursor:
    """`draft` is the guess at what follows `text`, in a procedure of `length` steps."""
    line_start = text.rfind("\n") + 1
    line, ahead = text[line_start:], draft.partition("\n")[0]
    reading = read(text + ahead + "\n")
    on_line = [step for step in reading.steps if step.end > line_start]
    step = next((s for s in on_line if s.end >= len(text)), on_line[-1] if on_line else None)
    done = next((s.number for s in reversed(reading.steps) if s.end <= len(text) and s != step), 0)

    if _TAG in text or any(answer.frame_start < len(text) for answer in reading.answers):
        return Cursor(None, done)
    if step is None:
        over = 0 < length <= done or (line and _TAG.startswith(line))
        return Cursor(None if over else done + 1, done)
    return Cursor(step.number, done, ahead, step)
