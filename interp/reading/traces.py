"""From a response's text to its steps and answers. `docs/reading-responses.md` has the rules."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from interp.errors import InterpError
from interp.reading.asked import Asked
from interp.reading.echoes import without_recitals
from interp.reading.finding import find_answers, thinking_end
from interp.reading.numbers import EQUALS_SIGN, find_numbers
from interp.reading.response import Answer, Reading, WrittenStep
from interp.reading.sentences import ANNOUNCES, Span, statements, trim
from interp.reading.tokens import ANSWER_MARK
from interp.reading.values import Value

MAX_CHARACTERS = 8_000_000

_AFTER_EQUALS = re.compile(rf"(?:{EQUALS_SIGN}|→|\w[0-9}}] is)[ \u00a0\u202f$*]*\Z")
_LEAD = re.compile(r"[\s,;]*")
_CLOSING = re.compile(r"(?:[*_`$)}.!]|\\[)\]])*")


@dataclass(frozen=True)
class StepReader:
    """How the steps of one procedure are read.

    `find` is the family's reader. `next_problem` gives the place at which a text goes on to a
    problem of its own. `true_value` takes a step's number.
    """

    find: Callable[[str], Iterable[WrittenStep]]
    next_problem: Callable[[str], int | None]
    true_value: Callable[[int], Value | None]

    def read(self, text: str, answers: Sequence[Answer], cut_off: bool) -> tuple[WrittenStep, ...]:
        """What is found outside the answers, in order, with each step once and none overlapping.

        The steps that are unread, and so have no value, come last.
        """
        # A value that runs into the cut may have been the start of a longer one.
        limit = len(text.rstrip(" .,")) if cut_off else len(text) + 1
        steps: dict[int, WrittenStep] = {}
        end = 0
        candidates = sorted(self.find(_without_answers(text, answers)), key=lambda step: step.start)
        unread = {step.number: step for step in candidates if step.value is None}
        for step in (step for step in candidates if step.value is not None):
            step = _before_answer(step, text, answers)
            is_new = step.number > 0 and step.number not in steps
            if is_new and step.start >= end and (step.value_end or 0) < limit:
                steps[step.number], end = step, step.end
        return (*steps.values(), *(step for step in unread.values() if step.number not in steps))

    def is_foreign(self, working: str) -> bool:
        """Whether `working` starts at the first step, with values that are not this problem's."""
        steps = [step for step in self.read(working, (), False) if step.value is not None]
        differs = any(self.true_value(step.number) != step.value for step in steps)
        # One line can equal an example's last by chance.
        return len(steps) > 1 and steps[0].number == 1 and differs


def read_trace(
    asked: Asked, reader: StepReader | None, response: str, prompt: str, cut_off: bool
) -> Reading:
    """Read the model's own steps and answers. With no `reader`, the steps are its statements."""
    if len(response) > MAX_CHARACTERS:
        raise InterpError(
            f"A response has {len(response):,} characters; the limit is {MAX_CHARACTERS:,}."
        )
    answers = find_answers(asked, response, prompt, cut_off)
    is_foreign = reader.is_foreign if reader and asked.procedure else None
    text = without_recitals(asked, response, prompt, answers, is_foreign)
    if text != response:
        answers = find_answers(asked, text, prompt, cut_off)
    if reader and (end := reader.next_problem(text)) is not None:
        # The model ended its reply itself, whatever became of the rest.
        text, cut_off = text[:end], False
        answers = find_answers(asked, text, prompt, cut_off)
    steps = reader.read(text, answers, cut_off) if reader else _free_steps(text, answers)
    unread = tuple(step.number for step in steps if reader and step.value is None)
    steps = tuple(step for step in steps if not reader or step.value is not None)
    return Reading(response, steps, tuple(answers), thinking_end(response), cut_off, unread)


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


def _before_answer(step: WrittenStep, text: str, answers: Sequence[Answer]) -> WrittenStep:
    """A step ends where an answer's frame begins, even if that answer is its value."""
    place = bisect_right(answers, step.start, key=lambda answer: answer.frame_start)
    for answer in answers[place : place + 1]:
        if answer.frame_start < step.end and (step.value_end or 0) <= answer.end:
            return replace(step, end=trim(text, step.start, answer.frame_start)[1])
    return step


def share_of_line(text: str, floor: int, start: int, end: int) -> Span:
    """A remark, with its line before it as far back as `floor`, and its markup and full stop."""
    floor = max(floor, text.rfind("\n", floor, start) + 1)
    lead, closing = _LEAD.match(text, floor, start), _CLOSING.match(text, end)
    assert lead and closing
    return lead.end(), closing.end()


def _without_answers(text: str, answers: Sequence[Answer]) -> str:
    """Announced answers are blanked, but for one that is also a step's value: `b = \\boxed{3}`."""
    parts, end = [], 0
    for answer in answers:
        start = answer.frame_start
        if start < end or not ANNOUNCES.search(text, start, answer.start):
            continue
        parts.append(text[end:start])
        if _AFTER_EQUALS.search(text, max(0, start - 12), start):
            value = text[answer.start : answer.end]
            closing = ANSWER_MARK * (answer.frame_end - answer.end)
            parts.append(value.rjust(answer.end - start) + closing)
        else:
            parts.append(f"\n{ANSWER_MARK}".ljust(answer.frame_end - start, "\n"))
        end = answer.frame_end
    return "".join([*parts, text[end:]])
