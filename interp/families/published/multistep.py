"""BIG-Bench Hard's `multistep_arithmetic_two`: one expression, and a step for each operation."""

import ast
import random
import re
from functools import lru_cache

from interp.errors import InterpError
from interp.families.instructions import TAGS, spans_in_prompt
from interp.families.problem import Problem
from interp.families.published.calculations import Calculations, calculate
from interp.families.steps import Step
from interp.reading.expressions import evaluate, parse_expression
from interp.reading.sentences import Span
from interp.reading.values import Number

MAX_STEPS = 60

_SIGNS = "+-*"
_TRIES = 30


class Multistep(Calculations):
    """Steps come in Python's order: from left to right, and `*` before `+` and `-`.

    >>> print(Multistep().parse("((1 + 2 * -3) - 4) =").solution())
    2 * -3 = -6
    1 + -6 = -5
    -5 - 4 = -9
    <answer>-9</answer>
    """

    name = "multistep_arithmetic_two"
    instruction = f"Work this out, one operation on each line. Then put the answer {TAGS}"

    def sample(self, rng: random.Random, steps: int) -> Problem:
        if steps > MAX_STEPS:
            raise InterpError(f"An expression can have at most {MAX_STEPS} steps.")
        while not (expression := _expression(rng, steps + 1, [])):
            pass
        return self.parse(f"{expression} =")

    def parse(self, question: str) -> Problem:
        inputs, steps, formulas, _ = _operations(question)
        return Problem(question, steps, inputs=inputs, family=self, data={"formulas": formulas})

    def instruction_spans(self, problem: Problem, prompt: str) -> dict[int, Span]:
        return spans_in_prompt(problem.question, prompt, _operations(problem.question)[3])


def _expression(rng: random.Random, numbers: int, earlier: list[str]) -> str | None:
    """Brackets of up to four one-digit numbers, joined in pairs. None if the draw gets stuck.

    No step has the value of another or of a given number, here or in the `earlier` brackets.
    """
    halves: list[str] = []
    # An even split would give every expression of one length the same graph.
    left = rng.randint(2, numbers - 2) if numbers > rng.choice((3, 4)) else 0
    for half in (left, numbers - left) if left else ():
        if not (bracket := _expression(rng, half, earlier + halves)):
            return None
        halves.append(bracket)
    for _ in range(_TRIES):
        parts = halves or [str(rng.randint(-9, 9)) for _ in range(numbers)]
        text = f"({parts[0]}{''.join(f' {rng.choice(_SIGNS)} {part}' for part in parts[1:])})"
        brackets = [_operations(bracket) for bracket in (*earlier, text)]
        given = {value for inputs, *_ in brackets for value in inputs.values()}
        values = [step.value for _, steps, *_ in brackets for step in steps]
        if len(set(values) - given) == len(values):
            return text
    return None


@lru_cache(maxsize=1024)
def _operations(question: str) -> tuple[dict[str, Number], list[Step], list[str], list[Span]]:
    """The given numbers, and each operation with its formula and its part of the question."""
    source = question.strip().removesuffix("=").rstrip()
    inputs: dict[str, Number] = {}
    steps: list[Step] = []
    formulas, spans = [], []
    shift = question.find(source)

    def visit(node: ast.expr) -> tuple[str, Number]:
        match node:
            case ast.BinOp(left, op, right):
                (first, x), (second, y) = visit(left), visit(right)
                formulas.append(ast.unparse(ast.BinOp(ast.Name("n0"), op, ast.Name("n1"))))
                spans.append((shift + node.col_offset, shift + (node.end_col_offset or 0)))
                value = calculate(formulas[-1], [x, y])
                steps.append(Step(f"step {len(steps) + 1}", value, [first, second]))
                return steps[-1].name, value
            case ast.Constant() | ast.UnaryOp(_, ast.Constant()):
                inputs[name := f"number {len(inputs) + 1}"] = evaluate(node, {})
                return name, inputs[name]
        raise InterpError("A sign may only stand before a number.")

    try:
        if not re.fullmatch(r"[-+*/()0-9. ]+", source):
            raise InterpError("It may have numbers, brackets, + - * and /, and end with =.")
        visit(parse_expression(source))
        if not steps:
            raise InterpError("It has no operation.")
    except InterpError as error:
        raise InterpError(f"Cannot work out the expression. {error}") from error
    return inputs, steps, formulas, spans
