"""Numbers that go on beyond their digits: `1 000`, `1.5 million`, `the square root of 7`."""

import re

from interp.reading.answers import exact
from interp.reading.asked import Asked
from interp.reading.numbers import Literal, find_numbers, whole_number
from interp.reading.response import Stated
from interp.reading.values import is_finite, to_text

_GAP = r"(?:\\?[ ]|[~'’\u00a0])"
# A plain space may part two numbers, as in "3 100-pound bags". It joins them where no word follows,
# or where the second is no number of its own.
_GROUPED = re.compile(
    rf"""[-−]?[1-9][0-9]{{0,2}}
    (?: (?:(?![ ][1-9]){_GAP}[0-9]{{3}}){{1,9}} | [ ][0-9]{{3}}(?![- ]?[A-Za-z]) )
    (?:\.[0-9]++)?(?![0-9/]|,[0-9])""",
    re.X,
)
_SCALE = re.compile(r"(?: |\\text\{ ?)(thousand|million|billion|trillion)\b")
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_NEGATIVE = re.compile(r"(?:negative|(?:(?<=\bis )|(?<=: ))minus) \Z")
_PART = re.compile(r" and (?:(?:a|one)[- ](half|quarter)\b|([1-9])/([2-9]|1[0-9])(?![0-9/]))")
_PARTS = {"half": 2, "quarter": 4}
_PAIR = re.compile(r"\b(?:between|of|add(?:ing)?|multiply(?:ing)?) \Z", re.I)
_ROOT = re.compile(r"(?:(cube)|square) root of \Z", re.I)
_RAISED = re.compile(
    r" (?:(squared|cubed|factorial)\b|to the power (?:of )?(-?[0-9]++)(?!\.[0-9]))"
)
_SUFFIXES = {"squared": "^2", "cubed": "^3", "factorial": "!"}


def joined_numbers(text: str, start: int, end: int) -> list[Literal]:
    r"""As `find_numbers`, with the groups of `1 000` and `1\ 250` as one number."""
    numbers: list[Literal] = []
    for number in find_numbers(text, start, end):
        if numbers and number.start < numbers[-1].end:
            continue
        grouped = _GROUPED.match(text, number.start, end)
        if grouped and grouped.end() > number.end:
            value = whole_number(re.sub(_GAP, "", grouped[0]))
            number = number if value is None else Literal(value, *grouped.span())
        numbers.append(number)
    return numbers


def in_full(asked: Asked, text: str, number: Stated) -> Stated:
    r"""The number with the words that belong to it. A root or a power becomes LaTeX.

    >>> in_full(Asked(), "3 and a half", Stated(3, 0, 1)).value
    3.5
    >>> in_full(Asked(), "the square root of 7", Stated(7, 19, 20)).value
    '\\sqrt{7}'
    """
    value, start, end = number
    if isinstance(value, str) or not is_finite(value) or abs(value) > 1e100:
        return number
    near = max(0, start - 16)
    if root := _ROOT.search(text, near, start):
        return Stated(rf"\sqrt{'[3]' * bool(root[1])}{{{to_text(value)}}}", root.start(), end)
    if raised := _RAISED.match(text, end):
        suffix = _SUFFIXES.get(raised[1]) or f"^{{{raised[2]}}}"
        return Stated(f"({to_text(value)}){suffix}", start, raised.end())

    total = exact(value)
    part = isinstance(value, int) and value > 0 and _PART.match(text, end)
    if part and not _PAIR.search(text, near, start):
        total += exact(int(part[2] or 1)) / (_PARTS.get(part[1]) or int(part[3]))
        end = part.end()
    # A question that counts in millions wants its answer in them.
    if (scale := _SCALE.match(text, end)) and scale[1] not in asked.question:
        total, end = total * _SCALES[scale[1]], scale.end()
    if sign := _NEGATIVE.search(text, near, start):
        total, start = -abs(total), sign.start()
    if (start, end) == (number.start, number.end):
        return number
    return Stated(int(total) if total.denominator == 1 else float(total), start, end)
