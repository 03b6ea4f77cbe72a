"""Which instruction a model is likely to write next, once it has left the procedure.

On a long procedure a small model stops reading the prompt, and repeats a pattern of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from interp.families.arithmetic.procedure import Instruction

#: A guess at one field, from that of the procedure's instruction and of the last written one.
Rule = Callable[[Any, Any], Any]

_FOR_NAMES: tuple[Rule, ...] = (lambda due, _: due, lambda _, last: last + 1, lambda _, last: last)
_FOR_SYMBOLS: tuple[Rule, ...] = (
    lambda due, _: due,
    lambda _, last: last,
    lambda due, last: {"+": "-", "-": "+"}.get(last, due),
)
_RULES = {"left": _FOR_NAMES, "symbol": _FOR_SYMBOLS, "right": _FOR_NAMES}
_REMEMBERED, _FADING = 8, 0.75


@dataclass(frozen=True)
class Habit:
    """For each field of an instruction, the rule that best explains the last few steps."""

    rules: dict[str, Rule]

    @staticmethod
    def of(written: Sequence[Instruction], procedure: Sequence[Instruction]) -> "Habit":
        """Where rules tie, the procedure wins."""
        pairs = [pair for pair in pairwise(written) if pair[1].step <= len(procedure)]

        def merit(field: str, rule: Rule) -> float:
            return sum(
                _FADING**age
                for age, (last, own) in enumerate(reversed(pairs[-_REMEMBERED:]))
                if rule(getattr(procedure[own.step - 1], field), getattr(last, field))
                == getattr(own, field)
            )

        return Habit(
            {name: max(own, key=lambda rule: merit(name, rule)) for name, own in _RULES.items()}
        )

    def next(self, due: Instruction, last: Instruction) -> Instruction:
        rules = self.rules.items()
        return Instruction(
            due.step,
            **{name: rule(getattr(due, name), getattr(last, name)) for name, rule in rules},
        )
