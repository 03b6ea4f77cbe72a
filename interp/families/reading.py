"""From a response's text to its steps and answers. `docs/reading-responses.md` has the rules."""

import re
from collections.abc import Sequence

from interp.errors import InterpError
from interp.families.arithmetic.commitments import committed_steps
from interp.families.problem import Problem
from interp.text import frames
from interp.text.echoes import own_answers, without_recitals
from interp.text.numbers import find_numbers
from interp.text.reading import Answer, Reading, WrittenStep
from interp.text.sentences import THINK_CLOSE, THINK_OPEN, statements

MAX_CHARACTERS = 8_000_000

_THINK_OPEN = re.compile(THINK_OPEN)
_THINK_CLOSE = re.compile(THINK_CLOSE)
_OPENS_THOUGHT = re.compile(rf"(?:{THINK_OPEN})\Z")


def read_trace(
    problem: Problem, response: str, *, prompt: str = "", cut_off: bool = False
) -> Reading:
    """Read the model's own steps and answers.

    `prompt` is the rendered prompt. It shows which examples the model could be reciting, and
    whether the chat template opened a thinking block. `cut_off` says that the token budget ran out.
    """
    if len(response) > MAX_CHARACTERS:
        raise InterpError(
            f"A response has {len(response):,} characters; the limit is {MAX_CHARACTERS:,}."
        )
    text = response
    answers = _answers(problem, text, prompt, cut_off)
    if (own := without_recitals(problem, text, prompt, answers)) != text:
        text = own
        answers = _answers(problem, text, prompt, cut_off)
    if problem.call is None:
        steps = _free_steps(text, answers)
    else:
        steps = committed_steps(problem.call, text, answers, cut_off)
    closing = _THINK_CLOSE.search(response)
    return Reading(response, steps, tuple(answers), closing.start() if closing else None, cut_off)


def read_cued_answer(problem: Problem, cue: str, continuation: str) -> Answer | None:
    """The answer with which a model continues a cue such as `<answer>` or `The answer is `.

    Spans are offsets in `cue + continuation`. The cue may lack its last characters, which the
    continuation then supplies, and the frame need not be closed.
    """
    return frames.cued(problem, cue + continuation, len(cue))


def _answers(problem: Problem, text: str, prompt: str, cut_off: bool) -> list[Answer]:
    """The answers of the surest kind that the text has."""
    thought_end = max((match.end() for match in _THINK_CLOSE.finditer(text)), default=0)
    if not thought_end and _OPENS_THOUGHT.search(prompt.rstrip()[-20:]):
        return []
    if unclosed := _THINK_OPEN.search(text, thought_end):
        text, cut_off = text[: unclosed.start()], False

    # A thought tries answers out, so only a tag or a box counts inside one.
    finders: list[tuple[frames.Finder, int]] = [(frames.tagged, 0), (frames.boxed, 0)]
    if problem.call is None:
        guesses = [] if cut_off else frames.guess_finders(problem)
        finders += [(finder, thought_end) for finder in (*frames.phrase_finders(problem), *guesses)]
    # A value that runs into the cut may be the start of a longer one.
    limit = len(text.rstrip(".,")) if cut_off else len(text) + 1
    for finder, start in finders:
        found = [answer for answer in finder(problem, text, start) if answer.end < limit]
        if own := own_answers(text, prompt, found):
            return own
    return []


def _free_steps(text: str, answers: Sequence[Answer]) -> tuple[WrittenStep, ...]:
    """The statements before the first answer or, if there are none, those that explain it."""
    spans = statements(text)
    if answers:
        before = [span for span in spans if span[1] <= answers[0].frame_start]
        limit = answers[1].frame_start if len(answers) > 1 else len(text)
        spans = before or [s for s in spans if answers[0].frame_end <= s[0] and s[1] <= limit]
    steps = []
    for number, (start, end) in enumerate(spans, 1):
        numbers = find_numbers(text, start, end)
        steps.append(WrittenStep(number, start, end, *(numbers[-1] if numbers else ())))
    return tuple(steps)
