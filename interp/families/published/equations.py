"""The calculations that a response works out, also those inside a chain of equalities."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from math import inf, isclose, nan
from typing import NamedTuple

from interp.reading.equalities import Term, read_chains
from interp.reading.numbers import find_numbers
from interp.reading.response import Stated
from interp.reading.sentences import statements
from interp.reading.tokens import NOTHING
from interp.reading.values import Number, apply, to_float

# A longer term is taken as one calculation, which keeps reading linear in the text's length.
_LONGEST_TERM = 64
_ASIDE = re.compile(r" \([^()=\n]*\)")
_ABOUT_THE_REPLY = re.compile(
    r"[ *-]*(?:(?:simple|easy|main|key) )?(?:step|stage|way|method|decimal|equation)s?\b", re.I
)


class Equation(NamedTuple):
    """`text[start:end]` gives `result`. It has no `operands` if it only states a number."""

    start: int
    end: int
    operands: list[Stated]
    result: Stated


class _Number(NamedTuple):
    """A number of a term, with the operator before it."""

    operator: str
    value: Number
    start: int
    end: int


def find_equations(text: str) -> Iterator[Equation]:
    r"""Each calculation of the text, and the last number of each sentence that has none.

    An equation spans its sentence, or its share of a sentence that has several.

    >>> equations = find_equations(r"Pay: \(3 \text{ h} \times \$20 + 2 * 4 = 60 + 8 = \$68\).")
    >>> [([operand.value for operand in e.operands], e.result.value) for e in equations]
    [([3, 20], 60), ([2, 4], 8), ([60, 8], 68)]
    """
    sentences = statements(text)
    starts = [start for start, _ in sentences]
    worked: dict[int, list[tuple[list[Stated], Stated]]] = {}
    last_values: dict[int, Stated | None] = {}
    terms: list[Term] = []
    for chain in read_chains(text):
        goes_on = chain.before.text == "\n" and not chain.terms[0]  # a line that starts with →
        terms = terms[-1:] * goes_on + [term for term in chain.terms if term.leaves]
        if terms and terms[-1][-1].text == "/":  # as in `= 1000/month`
            terms[-1] = Term(terms[-1][:-1])
        for left, right in pairwise(terms):
            for operands, result in _calculations(left, right):
                worked.setdefault(bisect_right(starts, result.start), []).append((operands, result))
        if terms and not _ABOUT_THE_REPLY.match(text, chain.end):
            place = bisect_right(starts, last := terms[-1][-1].start)
            if not (last_values.get(place) and _in_explanation(text, last)):
                last_values[place] = terms[-1].value
    floor = 0
    for place, (start, end) in enumerate(sentences, 1):
        stated = last_values.get(place)
        calculations = worked.get(place) or ([([], stated)] if stated else [])
        for operands, result in calculations:
            start = max(floor, min(start, (operands or [result])[0].start))
            start = max(start, result.start - len(text[start : result.start].lstrip(" \n,;")))
            floor = max(end, result.end) if result is calculations[-1][1] else result.end
            yield Equation(start, floor, operands, result)


def _in_explanation(text: str, position: int) -> bool:
    """Whether `position` is in a bracket of several numbers, as in `She earns $120 (8 × $15)`."""
    asides = (aside.span() for aside in _ASIDE.finditer(text, max(0, position - 60), position + 60))
    return any(a < position < b and len(find_numbers(text, a, b)) > 1 for a, b in asides)


def _calculations(left: Term, right: Term) -> Iterator[tuple[list[Stated], Stated]]:
    """The runs of numbers in `left` that have become one number in `right`."""
    before, after = _numbers(left), _numbers(right)
    operands = [Stated(*number[1:]) for number in before]
    if right.value and len(before) > 1:
        yield operands, right.value
    elif 1 < len(after) < len(before) <= _LONGEST_TERM:
        for (first, stop), result in zip(pairwise(_cuts(before, after)), after, strict=False):
            # From `5 + 9 * -4` to `5 - 36`, the result's sign has gone into the operator.
            sign = -1 if {before[first].operator, result.operator} == {"+", "-"} else 1
            if stop - first > 1:
                yield operands[first:stop], Stated(sign * result.value, result.start, result.end)
    elif (
        len(before) == 2 and after and _misfit(before, after[0]) < 1 < _misfit(before[:1], after[0])
    ):
        yield operands, Stated(*after[0][1:])  # People run on, as in `3 + 4 = 7 * 2 = 14`.


def _numbers(term: Term) -> list[_Number]:
    return [
        _Number(earlier.text, token.value, token.start, token.end)
        for earlier, token in pairwise([NOTHING, *term.unbracketed])
        if not isinstance(token.value, str) and token.kind == "number"
    ]


def _cuts(before: list[_Number], after: list[_Number]) -> tuple[int, ...]:
    """Where to cut `before` into one run for each of `after`, so that they fit best.

    Of equal fits the leftmost work wins: `5 * 1 * 3 = 5 * 3` works out `5 * 1`, and not `1 * 3`.
    """

    @cache
    def best(first: int, place: int) -> tuple[float, tuple[int, ...]]:
        options: list[tuple[float, tuple[int, ...]]] = [
            (0 if (first, place) == (len(before), len(after)) else inf, (first,))
        ]
        for stop in range(min(first + 4, len(before)), first, -1) if after[place:] else ():
            misfit, cuts = best(stop, place + 1)
            options.append((misfit + _misfit(before[first:stop], after[place]), (first, *cuts)))
        return min(options, key=lambda option: option[0])

    return best(0, 0)[1]


def _misfit(run: list[_Number], result: _Number) -> float:
    """0 if one number is copied or two are worked out.

    A moved sign is likelier than a wrong result, and that is likelier than a wrong copy.
    """
    due = run[0].value if len(run) == 1 else nan
    if len(run) == 2 and run[1].operator in ("+", "-", "*", "/"):
        due = apply(run[1].operator, to_float(run[0].value), to_float(run[1].value))
    if not isclose(abs(to_float(result.value)), abs(to_float(due))):
        return len(run) if len(run) > 1 else 5
    return ((due < 0) != (result.value < 0)) / 4 + (run[0].operator != result.operator) / 4
