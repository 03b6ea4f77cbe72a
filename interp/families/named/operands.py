"""The operands that a written step restates, by name and by value."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from interp.reading.equalities import Chain, Term
from interp.reading.response import Operand, Stated, WrittenStep
from interp.reading.tokens import Token


class Working:
    """A text's terms and look-ups (`a is 3`), in order, from which each step takes its own."""

    def __init__(self, chains: Sequence[Chain]) -> None:
        self._terms: list[Term] = []
        self._lookups: dict[str, list[Stated]] = defaultdict(list)
        #: By where the value starts, the `a` of each `b = a = 3`.
        self._copied: dict[int, Token] = {}
        for chain in chains:
            self._terms += [term for term in chain.terms if len(term.leaves) > 1]
            *earlier, last = chain.terms
            if not earlier or not (name := earlier[-1].name) or not (value := last.value):
                continue
            if len(earlier) == 1:
                self._lookups[name].append(value)
            elif name != earlier[0].name:
                self._copied[value.start] = earlier[-1].leaves[0]

    def operands(self, step: WrittenStep) -> tuple[Operand, ...]:
        """The first formula with names, paired in order with the first that has only values."""
        first, end = (
            bisect_left(self._terms, position or 0, key=lambda term: term[0].start)
            for position in (step.start, step.value_start)
        )
        # Words such as "and" join a term too, but say nothing of the order of its operands.
        terms = [term.leaves for term in self._terms[first:end] if term.is_formula]
        names = next((leaves for leaves in terms if _has_name(leaves)), [])
        values = next((leaves for leaves in terms if not _has_name(leaves)), [])
        if not names and (source := self._copied.get(step.value_start or -1)):
            # In `b = a = 3`, the 3 is both the step's value and its restated operand.
            return (Operand(step.value, step.value_start, step.value_end, *_where(source)),)
        if not names:
            return tuple(Operand(*_where(value)) for value in values)
        operands = []
        for place, leaf in enumerate(names):
            if leaf.kind == "name":
                shown: tuple[Any, Any, Any] = (None, None, None)
                if len(values) == len(names):
                    shown = _where(values[place])
                operands.append(self._first_looked_up(Operand(*shown, *_where(leaf)), step))
            elif len(values) != len(names):
                operands.append(Operand(*_where(leaf)))
        return tuple(operands)

    def _first_looked_up(self, operand: Operand, step: WrittenStep) -> Operand:
        """The operand, placed where the step first looks its value up.

        In `c = a + b. a is 30, and b is 17. 30 + 17 is 47`, the first 30 is fetched from another
        step and the second is only copied from it. If the two differ, the working's counts.
        """
        lookups = self._lookups.get(operand.name or "", [])
        place = bisect_left(lookups, operand.name_end or 0, key=lambda lookup: lookup.start)
        for lookup in lookups[place : place + 1]:
            in_time = lookup.end <= (operand.start or step.value_start or 0)
            if in_time and operand.value in (None, lookup.value):
                return replace(operand, **lookup._asdict())
        return operand


def _has_name(leaves: list[Token]) -> bool:
    return any(leaf.kind == "name" for leaf in leaves)


def _where(token: Token) -> tuple[Any, int, int]:
    return token.value, token.start, token.end
