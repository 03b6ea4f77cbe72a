"""The operands that a written step restates, by name and by value."""

from collections.abc import Sequence
from dataclasses import replace

from interp.families.arithmetic.equations import Term, lone_number, lone_variable, operation
from interp.text.reading import Operand
from interp.text.values import OPERATIONS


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
