"""Where each step of a trace starts and ends."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from interp.families.named.values import Attempt
from interp.reading.response import WrittenStep
from interp.reading.sentences import Span, trim
from interp.reading.tokens import Token

_OPENING_MARKUP = re.compile(r"(?:\\[(\[]|[*`$\"(])+ ?$")
_JOINT = re.compile(r"(?:[\s,;→|]|->|\b(?:and|then|so|next|finally)\b)+$", re.I)
_CLOSING_MARKUP = re.compile(r"[*\"]*")
_DISPLAYS = (("\\[", "\\]"), ("$$", "$$"), ("```", "```"))
# How far markup and joining words are looked for.
_NEAR = 40


def step_spans(
    text: str, results: Sequence[Attempt], stops: Sequence[Token], attempts: Sequence[Attempt]
) -> list[WrittenStep]:
    """Widen each result to whole sentences or lines, or to its share of one.

    `stops` end sentences and lines. `attempts` are all the steps begun, with a value or without.
    """
    gaps = [(0, 0), *(_gap(text, stop) for stop in stops), (len(text), len(text))]
    gap_starts, gap_ends = sorted(gap[0] for gap in gaps), sorted(gap[1] for gap in gaps)
    stated = [attempt for attempt in attempts if attempt.stated]
    openings = [attempt.start for attempt in stated]
    steps: list[WrittenStep] = []
    for attempt in results:
        value, floor = attempt.result, steps[-1].end if steps else 0
        assert value is not None
        start = gap_ends[bisect_right(gap_ends, attempt.start) - 1]
        # A list's marker before a label is no other step in the same sentence.
        earlier = stated[max(0, (place := bisect_left(openings, attempt.start)) - 1) : place]
        shared = any(one.start >= start and one.opened_by != "marker" for one in earlier)
        if start < floor or shared:
            start = _with_markup(text, attempt.start, floor)

        end = gap_starts[bisect_left(gap_starts, value.end)]
        place = bisect_left(openings, value.end)
        later = openings[place : place + 1]
        later += [other.start for other in results[len(steps) + 1 : len(steps) + 2]]
        if later and value.end <= min(later) < end:
            end = _with_markup(text, min(later), value.end)
            if joint := _JOINT.search(text, max(value.end, end - _NEAR), end):
                end = joint.start()
        start, end = _with_display(text, *trim(text, start, end), floor)
        steps.append(WrittenStep(attempt.number, start, end, *value))
    return steps


def _gap(text: str, stop: Token) -> Span:
    """What lies between two sentences. Their punctuation stays with them."""
    if stop.text in (".", "!", "?", "\\\\"):
        end = next(_CLOSING_MARKUP.finditer(text, stop.end)).end()
        return end, end
    return stop.start, stop.end


def _with_markup(text: str, position: int, floor: int) -> int:
    markup = _OPENING_MARKUP.search(text, max(floor, position - _NEAR), position)
    if markup is None or (markup.start() == floor and floor):
        return position
    return markup.start() if text[markup.start() - 1 : markup.start()] in " {,;" else position


def _with_display(text: str, start: int, end: int, floor: int) -> Span:
    """Take in the delimiters of a formula or code block that holds this step alone."""
    after = text[end : end + _NEAR]
    before = text[max(floor, start - _NEAR) : start]
    for opener, closer in _DISPLAYS:
        if not after.lstrip().startswith(closer):
            continue
        closed = end + after.index(closer) + len(closer)
        inside = text[start:end]
        unclosed = inside.count(opener) - (inside.count(closer) if closer != opener else 0)
        if unclosed % 2:
            return start, closed
        if before.rstrip().endswith(opener):
            return start - len(before) + before.rindex(opener), closed
    return start, end
