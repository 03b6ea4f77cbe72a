"""Telling what a model recites from what it says itself."""

import re
from collections.abc import Callable, Sequence

from interp.reading.asked import Asked
from interp.reading.numbers import find_numbers
from interp.reading.response import Answer
from interp.reading.sentences import sentences

# Recitals come before a model's own answer, so only this many answers are examined.
_EXAMINED = 16
_NEAR = 200

_EXAMPLE_HEADING = re.compile(r"\W*(?:worked )?example\b|\W*(?:Q|Question|Problem):", re.I)


IsForeign = Callable[[str], bool] | None


def without_recitals(
    asked: Asked, text: str, prompt: str, answers: Sequence[Answer], is_foreign: IsForeign = None
) -> str:
    """The text with every recited worked example blanked out, so that offsets still hold.

    `is_foreign` tells whether some working is that of another procedure.
    """
    for answer in answers[:_EXAMINED]:
        start = _recital_start(asked, text, prompt, answer, is_foreign)
        if start is not None:
            text = text[:start] + "\n" * (answer.frame_end - start) + text[answer.frame_end :]
    # With no prompt to compare with: another question is answered, and then ours is put.
    posed = text.find(asked.question)
    solved_another = answers and answers[0].end <= posed < answers[-1].start
    if solved_another and _EXAMPLE_HEADING.match(text[:_NEAR]):
        return "\n" * posed + text[posed:]
    return text


def _recital_start(
    asked: Asked, text: str, prompt: str, answer: Answer, is_foreign: IsForeign
) -> int | None:
    """Where the text begins to repeat the prompt, if it repeats a solution up to this answer."""
    frame = text[answer.frame_start : answer.frame_end]
    if frame not in prompt or prompt.count(asked.question) > 1:
        return None
    places = list(re.finditer(re.escape(frame), prompt))[:_EXAMINED]
    shared = max(_shared_ending(text[: answer.frame_end], prompt[: at.end()]) for at in places)
    start = answer.frame_end - shared
    if is_foreign:
        return start if is_foreign(text[start : answer.frame_start]) else None
    # Stock phrases recur by chance. A whole sentence of working does not.
    working = [
        (begin, end)
        for begin, end in sentences(text, max(0, start - 1), answer.frame_end)
        if begin >= start and end <= answer.frame_start and text[end : end + 1].isspace()
    ]
    specific = asked.kind != "number" or any(find_numbers(text, *s) for s in working)
    return start if specific and sum(end - begin for begin, end in working) >= 12 else None


def _shared_ending(a: str, b: str) -> int:
    pairs = enumerate(zip(reversed(a), reversed(b), strict=False))
    return next((length for length, (x, y) in pairs if x != y), min(len(a), len(b)))
