"""Where each step of a procedure's trace starts and ends."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from interp.families.arithmetic.tokens import Token
from interp.reading.numbers import Literal
from interp.reading.response import Answer, WrittenStep
from interp.reading.sentences import Span, trim

_OPENING_MARKUP = re.compile(r"(?:\\[(\[]|[*`$\"(])+ ?$")
_JOINT = re.compile(r"(?:[\s,;→|]|->|\b(?:and|then|so|next|finally)\b)+$", re.I)
_CLOSING_MARKUP = re.compile(r"[*\"]*")
_DISPLAYS = (("\\[", "\\]"), ("$$", "$$"), ("```", "```"))
# How far markup and joining words are looked for.
_NEAR = 40


class Commitment(NamedTuple):
    """Step `number` is first named or labelled at `opening`, and gets `value`."""

    number: int
    opening: int
    value: Literal


def step_spans(
    text: str,
    commitments: Sequence[Commitment],
    stops: Sequence[Token],
    answers: Sequence[Answer],
    openings: Sequence[int],
) -> tuple[WrittenStep, ...]:
    """Widen each commitment to whole sentences or lines, or to its share of one.

    `stops` end sentences and lines. `openings` are where steps open, with a value or without.
    """
    gaps = sorted(
        [
            *(_gap(text, stop) for stop in stops),
            *((answer.frame_start, answer.frame_end) for answer in answers),
            (0, 0),
            (len(text), len(text)),
        ]
    )
    gap_starts, gap_ends = [gap[0] for gap in gaps], sorted(gap[1] for gap in gaps)
    steps: list[WrittenStep] = []
    for number, opening, value in commitments:
        floor = steps[-1].end if steps else 0
        start = gap_ends[bisect_right(gap_ends, opening) - 1]
        earlier = bisect_left(openings, opening) - 1
        if start < floor or (earlier >= 0 and _shares_sentence(text, start, openings[earlier])):
            start = _with_markup(text, opening, floor)

        gap = gaps[bisect_left(gap_starts, value.end) - 1]
        end = gap[0] if gap[1] >= value.end else gap_starts[bisect_left(gap_starts, value.end)]
        later = bisect_left(openings, value.end)
        if later < len(openings) and openings[later] < end:
            end = _with_markup(text, openings[later], value.end)
            if joint := _JOINT.search(text, max(value.end, end - _NEAR), end):
                end = joint.start()
        start, end = _with_display(text, *trim(text, start, end), floor, value.end)
        steps.append(WrittenStep(number, start, end, *value))
    return tuple(steps)


def _gap(text: str, stop: Token) -> Span:
    """What lies between two sentences. Their punctuation stays with them."""
    if stop.text in (".", "!", "?", "\\\\"):
        closing = _CLOSING_MARKUP.match(text, stop.end)
        assert closing is not None
        return closing.end(), closing.end()
    return stop.start, stop.end


def _shares_sentence(text: str, start: int, earlier_opening: int) -> bool:
    """Whether another step opens in this sentence. A list marker before a label is none."""
    return earlier_opening >= start and text[earlier_opening] in "Ss"


def _with_markup(text: str, position: int, floor: int) -> int:
    markup = _OPENING_MARKUP.search(text, max(floor, position - _NEAR), position)
    if markup is None or (markup.start() == floor and floor):
        return position
    return markup.start() if text[markup.start() - 1 : markup.start()] in " {,;" else position


def _with_display(text: str, start: int, end: int, floor: int, value_end: int) -> Span:
    """Take in the delimiters of a formula or code block that holds this step alone."""
    after = text[end : end + _NEAR]
    before = text[max(floor, start - _NEAR) : start]
    for opener, closer in _DISPLAYS:
        if value_end > end or not after.lstrip().startswith(closer):
            continue
        closed = end + after.index(closer) + len(closer)
        inside = text[start:end]
        unclosed = inside.count(opener) - (inside.count(closer) if closer != opener else 0)
        if unclosed % 2:
            return start, closed
        if before.rstrip().endswith(opener):
            return start - len(before) + before.rindex(opener), closed
    return start, end
