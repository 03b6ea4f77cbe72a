"""From what a family's reader finds to the steps that count."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from interp.reading.numbers import EQUALS_SIGN
from interp.reading.response import Answer, WrittenStep
from interp.reading.sentences import Span, trim
from interp.reading.tokens import ANSWER_MARK

_ANNOUNCES = re.compile(r"answer|boxed|fbox|####", re.I)
_AFTER_EQUALS = re.compile(rf"(?:{EQUALS_SIGN}|→|\w[0-9}}] is)[ \u00a0\u202f$*]*\Z")
_LEAD = re.compile(r"[\s,;]*")
_CLOSING = re.compile(r"(?:[*_`$)}.!]|\\[)\]])*")


def own_steps(
    read: Callable[[str], Iterable[WrittenStep]],
    text: str,
    answers: Sequence[Answer],
    cut_off: bool,
) -> tuple[WrittenStep, ...]:
    """What `read` finds outside the answers, in order, with each step once and none overlapping.

    The steps that are unread, and so have no value, come last.
    """
    # A value that runs into the cut may have been the start of a longer one.
    limit = len(text.rstrip(" .,")) if cut_off else len(text) + 1
    steps: dict[int, WrittenStep] = {}
    end = 0
    candidates = sorted(read(_without_answers(text, answers)), key=lambda step: step.start)
    unread = {step.number: step for step in candidates if step.value is None}
    for step in (step for step in candidates if step.value is not None):
        step = _before_answer(step, text, answers)
        is_new = step.number > 0 and step.number not in steps
        if is_new and step.start >= end and (step.value_end or 0) < limit:
            steps[step.number], end = step, step.end
    return (*steps.values(), *(step for step in unread.values() if step.number not in steps))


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
        if start < end or not _ANNOUNCES.search(text, start, answer.start):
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
