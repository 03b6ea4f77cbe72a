"""The value that a procedure's trace commits to for each variable.

The reader keeps one step open at a time. A label, a list marker or a variable's name opens it. An
equation that names the variable settles it at once. A result with no name, as in `Result: 12`, is
only a candidate until the text moves on, because it may be scratch work.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from interp.families.arithmetic.equations import (
    Equation,
    lone_number,
    lone_variable,
    operation,
    read_equations,
)
from interp.families.arithmetic.operands import first_recalled, recalls, restated_operands
from interp.families.arithmetic.procedure import Call
from interp.families.arithmetic.spans import Commitment, step_spans
from interp.families.arithmetic.tokens import NOTHING, Token
from interp.reading.answers import same_answer
from interp.reading.numbers import Literal
from interp.reading.response import Answer, WrittenStep
from interp.reading.sentences import THINK_CLOSE, THINK_OPEN
from interp.reading.values import Number, apply, to_float

_RESULT_WORDS = {"result", "value", "output", "total", "sum", "product", "difference", "quotient"}
_CONCLUDING = {"so", "or", "hence", "have", "got"}
_SUPPOSING = {"if", "whether", "suppose", "unless"}
_COMPARING = {"more", "less", "step", "steps", "digits"}
_ENDING = {"return", "returns", "final"}
_THINK = re.compile(f"{THINK_OPEN}|{THINK_CLOSE}", re.I)


@dataclass
class _OpenStep:
    variable: int
    opened_by: str  # "label", "marker" or "name"
    start: int
    candidate: Literal | None = None
    # The candidate is this step's result, and no later scratch work can replace it.
    sure: bool = False


def committed_steps(
    call: Call, text: str, answers: Sequence[Answer], cut_off: bool = False
) -> tuple[WrittenStep, ...]:
    """The steps that get a value, in the order of the text."""
    items = read_equations(text, answers)
    # A number that runs into the cut may have been the start of a longer one, or of a sum.
    reader = _Reader(call, text, len(text.rstrip(" .,")) if cut_off else len(text) + 1)
    for index, item in enumerate(items):
        if isinstance(item, Token):
            reader.read_token(item)
        else:
            before = items[index - 1] if index else NOTHING
            after = items[index + 1] if index + 1 < len(items) else NOTHING
            reader.read_equation(item, _as_token(before), _as_token(after))
    reader.close(moved_on=False)
    stops = [item for item in items if isinstance(item, Token) and item.kind == "stop"]
    openings = sorted({*reader.openings, *(one.opening for one in reader.commitments)})
    terms = [term for item in items if isinstance(item, Equation) for term in item.terms if term]
    starts = [term[0].start for term in terms]
    recalled = recalls(item for item in items if isinstance(item, Equation))

    def with_operands(step: WrittenStep) -> WrittenStep:
        first, last = bisect_left(starts, step.start), bisect_left(starts, step.value_start or 0)
        working = [term for term in terms[first:last] if term[-1].end <= (step.value_start or 0)]
        operands = restated_operands(working)
        return replace(
            step, operands=tuple(first_recalled(one, recalled, step) for one in operands)
        )

    return tuple(map(with_operands, step_spans(text, reader.commitments, stops, answers, openings)))


def _as_token(item: Equation | Token) -> Token:
    return item if isinstance(item, Token) else Token("equation", "", item.start, item.start)


class _Reader:
    def __init__(self, call: Call, text: str, limit: int) -> None:
        self.call = call
        self.text = text
        self.limit = limit
        self.values: dict[int, Number] = {1: call.x, 2: call.y}
        self.commitments: list[Commitment] = []
        self.openings: list[int] = []
        self.step: _OpenStep | None = None

    def read_token(self, token: Token) -> None:
        listed = self.step is None or self.step.opened_by == "marker" or self.step.sure
        if token.kind == "label" or (token.kind == "marker" and listed):
            self.open(int(token.value) + 2, token.kind, token.start)
        elif token.kind == "answer" or token.text in _ENDING or _THINK.match(token.text):
            self.close()

    def read_equation(self, equation: Equation, before: Token, after: Token) -> None:
        if before.text in _SUPPOSING or (before.text in _ENDING and not equation.links):
            return
        variable = _subject(equation)
        value = _value(equation)
        if value is not None and (value.end >= self.limit or _is_qualified(value, after)):
            value = None
        if variable is None:
            self.read_unnamed(equation, value, before, after)
        elif variable not in self.values and variable > 2:
            self.read_named(variable, equation, value)
        elif self.step and self.step.variable == variable:
            self.close()  # a second pass over a step that has its value

    def read_named(self, variable: int, equation: Equation, value: Literal | None) -> None:
        step = self.step
        if step and step.opened_by != "name" and (step.variable == variable or not step.sure):
            step.variable, step.opened_by = variable, "name"
        elif step is None or step.variable != variable:
            if step and not equation.links and variable < step.variable:
                return  # an operand that is only mentioned
            self.open(variable, "name", equation.start, mentioned=not equation.links)
        if value is not None and self.accepts(value):
            assert self.step is not None
            self.step.candidate, self.step.sure = value, True
            # A fraction may yet be worked out on the next line.
            if not self.is_fraction(value):
                self.close()

    def read_unnamed(
        self, equation: Equation, value: Literal | None, before: Token, after: Token
    ) -> None:
        step = self.step
        if step is None or value is None or not self.accepts(value):
            return
        if any(operation(term) or len(term) > 3 for term in equation.terms):
            if not step.sure:
                step.candidate, step.sure = value, self.uses_operands(equation, step.variable)
            return
        in_cell = before.kind == "cell" and after.kind in ("cell", "stop")
        # Without working, "Step 9: 30" past the end and "2. 30" in a list are too little to go on.
        invented = step.opened_by != "name" and step.variable > len(self.call.procedure) + 2
        if invented or (step.opened_by == "marker" and not in_cell):
            return
        if in_cell:  # a row's last number is its result
            step.candidate, step.sure = value, True
        elif _reads_as_result(equation, before, after) and (
            not step.sure or (step.candidate and self.is_fraction(step.candidate))
        ):
            step.sure = step.sure or step.candidate is None or before.text == "result"
            step.candidate = value

    def open(self, variable: int, opened_by: str, start: int, mentioned: bool = False) -> None:
        self.close()
        self.step = _OpenStep(variable, opened_by, start)
        if not mentioned:
            self.openings.append(start)

    def close(self, moved_on: bool = True) -> None:
        step, self.step = self.step, None
        if step is None or step.candidate is None or step.variable in self.values:
            return
        expected = self.own_result(step.variable)
        right = expected is not None and same_answer(step.candidate.value, expected, relative=1e-3)
        if step.sure or moved_on or right:
            self.values[step.variable] = step.candidate.value
            self.commitments.append(Commitment(step.variable - 2, step.start, step.candidate))

    def accepts(self, value: Literal) -> bool:
        """False for `60/4`, which is still to be worked out, and for a stray "undefined"."""
        assert self.step is not None
        if self.text[value.start : value.end].lower() == "undefined":
            expected = self.own_result(self.step.variable)
            return expected is not None and math.isnan(to_float(expected))
        return not (self.is_fraction(value) and to_float(value.value).is_integer())

    def is_fraction(self, value: Literal) -> bool:
        written = self.text[value.start : value.end]
        return "/" in written or "frac" in written

    def operands(self, variable: int) -> tuple[Number, str, Number] | None:
        """The step's instruction, with the values that the trace has given so far."""
        if not 1 <= variable - 2 <= len(self.call.procedure):
            return None
        step = self.call.procedure.instructions[variable - 3]
        if step.left not in self.values or step.right not in self.values:
            return None
        return self.values[step.left], step.symbol, self.values[step.right]

    def own_result(self, variable: int) -> Number | None:
        own = self.operands(variable)
        return own and apply(own[1], to_float(own[0]), to_float(own[2]))

    def uses_operands(self, equation: Equation, variable: int) -> bool:
        own = self.operands(variable)
        for left, _, right in filter(None, map(operation, equation.terms)):
            written = {number.value for side in (left, right) if (number := lone_number(side))}
            if own and written == {own[0], own[2]}:
                return True
        return False


def _subject(equation: Equation) -> int | None:
    """The variable that the equation is about: `S3 = ...`, or `... = 10 → S3`."""
    head = equation.terms[0]
    kinds = [token.kind for token in head]
    glossed = kinds[1:2] == ["open"] and kinds[-1] == "close" and kinds.count("open") == 1
    first = lone_variable(head[:1] if glossed else head)  # S3 (S1 + S2) = 10
    if first is None and equation.links and lone_number(equation.terms[-2]):
        return lone_variable(equation.terms[-1])
    return first


def _reads_as_result(equation: Equation, before: Token, after: Token) -> bool:
    """Whether this is a number on a line of its own, `so 30.`, `= 30` or `Result: 30`."""
    if not equation.links:
        alone = before.kind in ("stop", "label") or before.text in _CONCLUDING
        return alone and after.kind == "stop"
    announced = before.kind != "word" or before.text in _RESULT_WORDS
    return not equation.terms[0] and (announced or equation.links[0].kind == "gives")


def _is_qualified(value: Literal, after: Token) -> bool:
    """Whether the next word makes the number part of something else: `3S2`, `20 more than`."""
    touches = 0 <= after.start - value.end <= (after.text in _COMPARING)
    return after.kind == "word" and touches and not after.text.startswith("<")


def _value(equation: Equation) -> Literal | None:
    """The first term that is a plain number, else a fraction that ends the equation."""
    numbers = [
        (number, "/" in term[-1].text or "frac" in term[-1].text)
        for term in equation.terms
        if (number := lone_number(term))
    ]
    plain = (number for number, fraction in numbers if not fraction)
    return next(plain, lone_number(equation.terms[-1]))
