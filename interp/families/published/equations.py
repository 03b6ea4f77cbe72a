"""The calculations that a response works out, also those inside a chain of equalities."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from math import inf, isclose
from typing import NamedTuple

from interp.reading.equalities import Term, read_chains
from interp.reading.response import Stated
from interp.reading.sentences import statements
from interp.reading.tokens import NOTHING

# A longer term is taken as one calculation, which keeps reading linear in the text's length.
_LONGEST_TERM = 64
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
    """A number of a term, with the operator before it and its size."""

    operator: str
    size: float
    stated: Stated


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
    for chain in read_chains(text):
        terms = [term for term in chain.terms if term.leaves]
        for left, right in pairwise(terms):
            for operands, result in _calculations(left, right):
                worked.setdefault(bisect_right(starts, result.start), []).append((operands, result))
        if terms and not _ABOUT_THE_REPLY.match(text, chain.end):
            last_values[bisect_right(starts, terms[-1][-1].start)] = terms[-1].value
    floor = 0
    for place, (start, end) in enumerate(sentences, 1):
        stated = last_values.get(place)
        calculations = worked.get(place) or ([([], stated)] if stated else [])
        for operands, result in calculations:
            start = max(floor, min(start, (operands or [result])[0].start))
            start += len(text[start : result.start]) - len(
                text[start : result.start].lstrip(" \n,;")
            )
            floor = max(end, result.end) if result is calculations[-1][1] else result.end
            yield Equation(start, floor, operands, result)


def _calculations(left: Term, right: Term) -> Iterator[tuple[list[Stated], Stated]]:
    """The runs of numbers in `left` that have become one number in `right`."""
    before, after = _numbers(left), _numbers(right)
    operands = [number.stated for number in before]
    if right.value and len(before) > 1:
        yield operands, right.value
    elif 1 < len(after) < len(before) <= _LONGEST_TERM:
        for (first, stop), number in zip(pairwise(_cuts(before, after)), after, strict=False):
            # From `5 + 9 * -4` to `5 - 36`, the result's sign has gone into the operator.
            sign = -1 if {before[first].operator, number.operator} == {"+", "-"} else 1
            if stop - first > 1:
                yield operands[first:stop], number.stated._replace(value=sign * number.stated.value)
    elif len(before) == 2 and after and _fits(before, after[0]) and not _fits(before[:1], after[0]):
        yield operands, after[0].stated  # People run on, as in `3 + 4 = 7 * 2 = 14`.


def _numbers(term: Term) -> list[_Number]:
    return [
        _Number(earlier.text, abs(float(token.value)), Stated(token.value, token.start, token.end))
        for earlier, token in pairwise([NOTHING, *term.unbracketed])
        if token.kind == "number"
    ]


def _cuts(before: list[_Number], after: list[_Number]) -> tuple[int, ...]:
    """Where to cut `before` into one run for each of `after`, so that the most runs work out."""

    @cache
    def best(first: int, place: int) -> tuple[float, tuple[int, ...]]:
        """The rest's least cost, and its cuts. A wrong result is likelier than a wrong copy."""
        options = [(0 if (first, place) == (len(before), len(after)) else inf, (first,))]
        for stop in range(first + 1, min(first + 4, len(before)) + 1) if after[place:] else ():
            run, (cost, cuts) = before[first:stop], best(stop, place + 1)
            misfit = 0 if _fits(run, after[place]) else len(run) if len(run) > 1 else 5
            options.append((cost + misfit, (first, *cuts)))  # type: ignore[arg-type]
        return min(options)

    return best(0, 0)[1]


def _fits(run: list[_Number], result: _Number) -> bool:
    """Whether one number is copied, or two are worked out, but for their signs."""
    x, y = run[0].size, run[-1].size
    sizes = {"*": [x * y], "/": [y and x / y]}.get(run[-1].operator, [x + y, abs(x - y)])
    return len(run) < 3 and any(isclose(result.size, size) for size in (sizes if run[1:] else [x]))
