"""The calculations that a response writes out, among words, Markdown or LaTeX."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from interp.reading.numbers import MINUS, Literal, find_numbers
from interp.reading.sentences import statements

_MARK = re.compile(r"<<[^<>\n]{0,200}>>")
# What may stand between an operator or an equals sign and the number after it.
_LEAD = r"(?:[\s$€£({\[`]|\*\*|\\[$,;!(]|\\(?:left|mathbf|textbf|text|[dt]?frac))*"
_OPERATOR = rf"""(?: [{MINUS}+/×÷·⋅] | (?<!\*)\*(?!\*) | \}}\{{ | \\(?:times|cdot|div) | %\s?of
    | (?<![A-Za-z])(?:x|plus|minus|times|(?:multiplied|divided)[ ]by) )"""
_JOINS = re.compile(rf"[^=≈\n]{{0,60}}?{_OPERATOR}{_LEAD}", re.X)
# In `7x + 11x = 162`, nothing is worked out.
_ALGEBRA = re.compile(r"[0-9][xy][ )]*[-+=]")
_EQUALS = re.compile(
    rf"""(?: [^=≈\n]{{0,60}}?\s*&?(?:[=≈]|\\approx)
    | [^=≈\n]{{0,30}}?\b(?:is|equals|gives|makes|leaves) ){_LEAD}""",
    re.X,
)


class Equation(NamedTuple):
    """`text[start:end]` gives `result`. It has no `operands` if it only states a number."""

    start: int
    end: int
    operands: list[Literal]
    result: Literal


def find_equations(text: str) -> Iterator[Equation]:
    r"""Each `a + b = c` of the text, and the last number of each sentence that has none.

    An equation spans its sentence, or its share of a sentence that has several.

    >>> (one,) = find_equations(r"Pay: \(3 \text{ h} \times \$1,200 = \$3,600\) in all.")
    >>> [operand.value for operand in one.operands], one.result.value
    ([3, 1200], 3600)
    """
    # Models that learned from GSM8K repeat each calculation in a mark.
    text = _MARK.sub(lambda mark: " " * len(mark[0]), text)
    for start, end in statements(text):
        sides = _sides(text, find_numbers(text, start, end))
        found = [
            (left, right[0])
            for left, right in pairwise(sides)
            if len(right) == 1 < len(left)
            and _EQUALS.fullmatch(text, left[-1].end, right[0].start)
            and not _ALGEBRA.search(text, left[0].start, right[0].start)
        ]
        # A sum that is not worked out has no result.
        found = found or [([], side[0]) for side in sides[-1:] if len(side) == 1]
        for operands, result in found:
            stop = end if result is found[-1][1] else result.end
            yield Equation(start, stop, operands, result)
            start = stop + len(text[stop:end]) - len(text[stop:end].lstrip(" \t\n,;"))


def _sides(text: str, numbers: list[Literal]) -> list[list[Literal]]:
    """The numbers, in runs that operators join."""
    sides: list[list[Literal]] = []
    for number in numbers:
        if sides and _JOINS.fullmatch(text, sides[-1][-1].end, number.start):
            sides[-1].append(number)
        else:
            sides.append([number])
    return sides
