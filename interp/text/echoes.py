"""Telling what a model recites from what it says itself."""

import re
from collections.abc import Sequence

from interp.families.arithmetic.commitments import committed_steps
from interp.families.problem import Problem
from interp.text.numbers import find_numbers
from interp.text.reading import Answer
from interp.text.sentences import sentences

# Recitals come before a model's own answer, so only this many answers are examined.
_EXAMINED = 16
_NEAR = 200

_EXAMPLE_HEADING = re.compile(r"\W*(?:worked )?example\b|\W*(?:Q|Question|Problem):", re.I)


def without_recitals(problem: Problem, text: str, prompt: str, answers: Sequence[Answer]) -> str:
    """The text with every recited worked example blanked out, so that offsets still hold."""
    for answer in answers[:_EXAMINED]:
        start = _recital_start(problem, text, prompt, answer)
        if start is not None:
            text = text[:start] + "\n" * (answer.frame_end - start) + text[answer.frame_end :]
    # With no prompt to compare with: another question is answered, and then ours is put.
    asked = text.find(problem.question)
    solved_another = answers and answers[0].end <= asked < answers[-1].start
    if solved_another and _EXAMPLE_HEADING.match(text[:_NEAR]):
        return "\n" * asked + text[asked:]
    return text


def _recital_start(problem: Problem, text: str, prompt: str, answer: Answer) -> int | None:
    """Where the text begins to repeat the prompt, if it repeats a solution up to this answer."""
    frame = text[answer.frame_start : answer.frame_end]
    if frame not in prompt or prompt.count(problem.question) > 1:
        return None
    places = list(re.finditer(re.escape(frame), prompt))[:_EXAMINED]
    shared = max(_shared_ending(text[: answer.frame_end], prompt[: at.end()]) for at in places)
    start = answer.frame_end - shared
    if problem.call is not None:
        steps = committed_steps(problem.call, text[start : answer.frame_start], ())
        truth = problem.call.values
        foreign = any(truth.get(step.number + 2) != step.value for step in steps)
        return start if steps and steps[0].number == 1 and foreign else None
    # Stock phrases recur by chance. A whole sentence of working does not.
    working = [
        (begin, end)
        for begin, end in sentences(text, max(0, start - 1), answer.frame_end)
        if begin >= start and end <= answer.frame_start and text[end : end + 1].isspace()
    ]
    specific = problem.answer_type != "number" or any(find_numbers(text, *s) for s in working)
    return start if specific and sum(end - begin for begin, end in working) >= 12 else None


def _shared_ending(a: str, b: str) -> int:
    pairs = enumerate(zip(reversed(a), reversed(b), strict=False))
    return next((length for length, (x, y) in pairs if x != y), min(len(a), len(b)))
