"""Families whose steps are calculations on given numbers and on earlier results."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from interp.families.problem import Problem
from interp.families.published.equations import Equation, find_equations
from interp.families.records import PublishedFamily
from interp.families.steps import Step
from interp.reading.expressions import Undefined, evaluate, parse_expression
from interp.reading.numbers import Literal, find_numbers, spelled_numbers
from interp.reading.quantities import given_numbers
from interp.reading.response import Operand, WrittenStep
from interp.reading.values import Number, Value, is_finite

_SLOT = re.compile(r"n(\d+)")
_tree = lru_cache(maxsize=4096)(parse_expression)


class Calculations(PublishedFamily):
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

    def read(self, problem: Problem, text: str) -> Iterable[WrittenStep]:
        """Match each calculation of the text to a true step, which has no name to go by."""
        unwritten = {step.name: step for step in problem.steps}
        model_values = dict(problem.values)
        known = {*problem.inputs.values(), *(n.value for n in find_numbers(problem.question))}
        equations = list(find_equations(text))
        worked_out = {equation.result.value for equation in equations if equation.operands}
        unread: dict[str, WrittenStep] = {}
        extras: dict[Value, WrittenStep] = {}
        for equation in equations:
            start, end, shown, result = equation
            # A number that is only stated gives way to a calculation of it, wherever that is.
            if not shown and (result.value in known or result.value in worked_out):
                continue
            # An operand before the span is the value of an earlier step, and is not restated.
            operands = tuple(
                Operand(*operand) if operand.start >= start else Operand(operand.value, None, None)
                for operand in shown
            )
            if step := _step_for(problem, equation, unwritten.values(), model_values):
                del unwritten[step.name]
                model_values[step.name] = result.value
                yield WrittenStep(problem.numbers[step.name], start, end, *result, operands)
                for name in _merged_into(problem, step, equation, unwritten):
                    unread[name] = WrittenStep(problem.numbers[name], start, end)
                    # The way there, such as `7 * -9` in `-9 * 7 * 7 * -9`, is no invention.
                    for operand in shown:
                        extras.pop(operand.value, None)
            elif not shown:
                continue
            elif not {result.value, *(operand.value for operand in shown)} <= known:  # or a check
                extras.setdefault(result.value, WrittenStep(0, start, end, *result, operands))
            known.add(result.value)
        in_words: dict[Value, Literal] = {n.value: n for n in spelled_numbers(text)}
        for name, step in unwritten.items():
            words = in_words.get(step.value)
            if words and words.value not in given_numbers(problem.asked):
                unread.setdefault(name, WrittenStep(problem.numbers[name], words.start, words.end))
        yield from (step for name, step in unread.items() if name in unwritten)
        for number, extra in enumerate(extras.values(), len(problem.steps) + 1):
            yield replace(extra, number=number)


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
    problem: Problem,
    equation: Equation,
    unwritten: Iterable[Step],
    model_values: Mapping[str, Value],
) -> Step | None:
    """The first step with the same operands and result, else the operands, else the result.

    Both are compared with the true ones, and with those that follow from the model's own values.
    Signs move between operands and operators, as in `5 + -3` and `5 - 3`, so they do not count.
    """
    operands = sorted(abs(tidy(operand.value)) for operand in equation.operands)
    value = tidy(equation.result.value)

    def fit(step: Step) -> tuple[bool, bool]:
        due = [
            sorted(abs(tidy(values[name])) for name in step.reads)
            for values in (model_values, problem.values)
        ]
        return operands in due, value in (step.value, _result(problem, step, model_values))

    best = max(unwritten, key=fit, default=None)
    return best if best and any(fit(best)) else None


def _merged_into(
    problem: Problem, step: Step, equation: Equation, unwritten: Mapping[str, Step]
) -> set[str]:
    """The steps whose value is never shown, as `45 - 6` in `45 - 6 - 2 = 37`.

    A sum or a product may be worked out in one go, and `+ 0` or `* 1` may be dropped.
    """
    shown = [operand.value for operand in equation.operands]
    readers, merged = [step] if shown else [], set[str]()
    for reader in readers:
        for earlier in (unwritten[name] for name in set(reader.reads) & unwritten.keys() - merged):
            formulas = _formula(problem, reader) + _formula(problem, earlier)
            is_alike = not (re.search("[-+]", formulas) and re.search("[*/]", formulas))
            is_hidden = earlier.value not in shown or len(shown) > len(reader.reads)
            if (is_alike and is_hidden) or earlier.value in map(problem.values.get, earlier.reads):
                merged.add(earlier.name)
                readers.append(earlier)
    return merged
