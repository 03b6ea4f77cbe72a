"""The operands that a written step restates, by name and by value."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from interp.families.arithmetic.equations import (
    Equation,
    Term,
    lone_number,
    lone_variable,
    operation,
)
from interp.reading.numbers import Literal
from interp.reading.response import Operand, WrittenStep
from interp.reading.values import OPERATIONS


def restated_operands(terms: Sequence[Term]) -> tuple[Operand, ...]:
    """The two operands in the terms before a step's value. The first mention of each counts."""
    sides = [Operand(None, None, None)] * 2
    for left, symbol, right in filter(None, map(operation, terms)):
        shown = [lone_variable(side) or lone_number(side) for side in (left, right)]
        if symbol not in OPERATIONS or not all(shown):
            continue
        for place, side in enumerate((left, right)):
            if (number := lone_number(side)) and sides[place].value is None:
                sides[place] = replace(sides[place], **number._asdict())
            elif (index := lone_variable(side)) and sides[place].name is None:
                token = next(token for token in side if token.kind == "variable")
                sides[place] = replace(
                    sides[place], name=f"S{index}", name_start=token.start, name_end=token.end
                )
    return tuple(side for side in sides if side.name or side.value is not None)


def recalls(equations: Iterable[Equation]) -> dict[str, list[Literal]]:
    """By variable, the numbers that statements such as `S3 is 30` give it, in the text's order."""
    found = defaultdict(list)
    for terms in (equation.terms for equation in equations if len(equation.terms) == 2):
        if (index := lone_variable(terms[0])) and (number := lone_number(terms[1])):
            found[f"S{index}"].append(number)
    return found


def first_recalled(
    operand: Operand, recalled: Mapping[str, Sequence[Literal]], step: WrittenStep
) -> Operand:
    """The operand, placed where the step first looks its value up.

    In `S4 = S3 + S1. S3 is 30, and S1 is 17. 30 + 17 is 47`, the first 30 is fetched from another
    step and the second is only copied from it. If the two differ, the working shows what was used.
    """
    numbers = recalled.get(operand.name or "", ())
    place = bisect_left(numbers, operand.name_end or 0, key=lambda number: number.start)
    for number in numbers[place : place + 1]:
        in_time = number.end <= (operand.start or step.value_start or 0)
        if in_time and operand.value in (None, number.value):
            return replace(operand, **number._asdict())
    return operand
