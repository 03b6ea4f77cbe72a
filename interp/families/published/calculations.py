"""Families whose steps are calculations on given numbers and on earlier results."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from interp.families.expressions import Undefined, evaluate, parse_expression
from interp.families.family import Family
from interp.families.problem import Problem
from interp.families.published.equations import Equation, find_equations
from interp.families.steps import Step
from interp.reading.numbers import find_numbers
from interp.reading.response import Operand, WrittenStep
from interp.reading.values import Number, Value, is_finite

_SLOT = re.compile(r"n(\d+)")
_tree = lru_cache(maxsize=4096)(parse_expression)


class Calculations(Family):
    """`problem.data["formulas"]` has a formula for each step, such as `n0 * (n1 + n2)`.

    Its names stand for the step's `reads`, in order. Given numbers are the problem's inputs.
    """

    strays = True

    def execute(self, problem: Problem, given: Mapping[str, Value]) -> Mapping[str, Value]:
        values = dict(problem.inputs)
        for step in problem.steps:
            if (value := given.get(step.name, _result(problem, step, values))) is not None:
                values[step.name] = value
        return values

    def write(self, problem: Problem, step: Step, values: Mapping[str, Value]) -> str:
        working = _SLOT.sub(lambda n: str(values[step.reads[int(n[1])]]), _formula(problem, step))
        return f"{working} = {values[step.name]}"

    def read(self, problem: Problem, text: str) -> Iterator[WrittenStep]:
        """Match each calculation of the text to a true step, which has no name to go by."""
        own, waiting, extra = dict(problem.values), list(problem.steps), len(problem.steps)
        stated = (number.value for number in find_numbers(problem.question))
        known = set(map(tidy, [*problem.inputs.values(), *stated]))
        for equation in find_equations(text):
            result = equation.result
            if not equation.operands and tidy(result.value) in known:
                continue
            if step := _step_for(problem, equation, waiting, own):
                waiting.remove(step)
                own[step.name], number = result.value, problem.numbers[step.name]
            elif equation.operands:
                number = extra = extra + 1
            else:
                continue
            known.add(tidy(result.value))
            operands = tuple(Operand(*operand) for operand in equation.operands)
            yield WrittenStep(number, equation.start, equation.end, *result, operands)


def calculate(formula: str, operands: Iterable[Number]) -> Number:
    """A formula's value, in the form that `tidy` gives."""
    return tidy(evaluate(_tree(formula), {f"n{i}": value for i, value in enumerate(operands)}))


def tidy(value: Value) -> Number:
    """A number as a person writes it: 3 for 3.0, and 0.3 for 0.1 + 0.2."""
    if isinstance(value, int):
        return value
    rounded = float(f"{float(value):.12g}")
    return int(rounded) if is_finite(rounded) and rounded.is_integer() else rounded


def _formula(problem: Problem, step: Step) -> str:
    return problem.data["formulas"][problem.numbers[step.name] - 1]


def _result(problem: Problem, step: Step, values: Mapping[str, Value]) -> Value | None:
    """None if the step cannot be worked out. A published value stands, even if it is rounded."""
    if all(values.get(name) == problem.values[name] for name in step.reads):
        return step.value
    with suppress(KeyError, Undefined):
        return calculate(_formula(problem, step), [tidy(values[name]) for name in step.reads])
    return None


def _step_for(
    problem: Problem, equation: Equation, waiting: Sequence[Step], own: Mapping[str, Value]
) -> Step | None:
    """The first step with the same operands and result, else the operands, else the result.

    Both are compared with the true ones, and with those that follow from the model's own values.
    """
    operands = Counter(tidy(operand.value) for operand in equation.operands)
    value = tidy(equation.result.value)

    def fit(step: Step) -> tuple[bool, bool]:
        due = [Counter(values[name] for name in step.reads) for values in (own, problem.values)]
        return operands in due, value in (step.value, _result(problem, step, own))

    best = max(waiting, key=fit, default=None)
    return best if best and any(fit(best)) else None
