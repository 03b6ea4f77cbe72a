"""Whether each step of a procedure is right and, if not, what kind of error it is."""

from collections.abc import Mapping

from interp.errors import InterpError
from interp.families.arithmetic.equations import (
    Equation,
    lone_number,
    lone_variable,
    operation,
    read_equations,
)
from interp.families.arithmetic.procedure import Call, Instruction
from interp.families.execution import under_cause
from interp.families.grading import Grade, same_value
from interp.reading.answers import exact, is_close, same_answer
from interp.reading.numbers import last_digit_unit
from interp.reading.response import Reading, WrittenStep
from interp.reading.values import OPERATIONS, Number, apply, is_finite, to_float

CONSISTENT_WITHIN = 0.001
# A bare wrong value is tried against the inputs and this many recent variables. With more, some
# operand would fit by chance.
_RECENT = 8


def grade_steps(call: Call, trace: Reading) -> list[Grade]:
    """One grade for each step of the procedure. A step that only inherits an error has no kind."""
    written = {step.number: step for step in trace.steps}
    last = max(written, default=0)
    ending = None if under_cause(trace, len(call.procedure)) == "cut_off" else "ended_early"
    own: dict[int, Number] = {1: call.x, 2: call.y}
    grades = []
    flawless = True
    for instruction in call.procedure.instructions:
        result = _apply(instruction.symbol, own[instruction.left], own[instruction.right])
        step = written.get(instruction.step)
        if step is None or not isinstance(step.value, int | float):
            grade = Grade(error_kind="skipped" if instruction.step < last else ending)
        else:
            truth = call.values[instruction.variable]
            cancels = step.value == 0 and instruction.variable in call.residues
            correct = cancels or same_value(step.value, truth)
            if not _is_written_as(result, step, trace.text):
                kind = _error_kind(instruction, step, trace.text, own)
                fault = _operand_error(instruction, step) if kind == "wrong_operand" else None
                grade = Grade(correct, False, kind, fault)
            else:
                # Rounding can carry a trace away from the reference with no step at fault.
                grade = Grade(correct, True, "arithmetic" if flawless and not correct else None)
            result = step.value
        own[instruction.variable] = result
        flawless = flawless and grade.error_kind is None
        grades.append(grade)
    return grades


def _apply(symbol: str, left: Number, right: Number) -> Number:
    try:
        return apply(symbol, left, right)
    except InterpError:  # a model's own integers can outgrow the limit that the reference keeps
        return apply(symbol, to_float(left), to_float(right))


def _is_written_as(result: Number, step: WrittenStep, text: str) -> bool:
    """Whether the step's value is `result`, allowing for rounding or dropped digits."""
    assert isinstance(step.value, int | float)
    if is_close(step.value, result, CONSISTENT_WITHIN):
        return True
    unit = last_digit_unit(text[step.value_start : step.value_end])
    if not all(map(is_finite, (step.value, result, unit))):
        return False
    # A whole unit off, as in 7 + 3 = 11, is no rounding.
    return abs(exact(step.value) - exact(result)) < exact(unit) * exact(1 - 1e-9)


def _error_kind(
    instruction: Instruction, step: WrittenStep, text: str, own: Mapping[int, Number]
) -> str:
    """Judge by the working that the step shows, else by which slip would give its value."""
    left, symbol, right = own[instruction.left], instruction.symbol, own[instruction.right]
    names, numbers = _working(text, step)
    for shown, due in (names, (instruction.left, instruction.right)), (numbers, (left, right)):
        if shown is None:
            continue
        if shown[1] != symbol:
            return "wrong_operation"
        within = 0 if shown is names else CONSISTENT_WITHIN
        if not _same_pair((shown[0], shown[2]), due, within):
            if not _same_pair((shown[2], shown[0]), due, within):
                return "wrong_operand"
            if symbol in "-/":
                return "operands_swapped"
    if numbers is not None:
        return "arithmetic"

    recent = range(max(3, instruction.variable - _RECENT), instruction.variable)
    others = [own[index] for index in (1, 2, *recent)]
    slips = {
        "operands_swapped": [(symbol, right, left)],
        "wrong_operation": [(other, left, right) for other in OPERATIONS],
        "wrong_operand": [(symbol, *pair) for v in others for pair in ((v, right), (left, v))],
    }
    assert step.value is not None
    for kind, operations in slips.items():
        for value in (_apply(*one) for one in operations):
            rounded = isinstance(step.value, float) and _is_written_as(value, step, text)
            if rounded or same_answer(step.value, value, tolerance=0):
                return kind
    return "arithmetic"


def _operand_error(instruction: Instruction, step: WrittenStep) -> str | None:
    """Which half of a wrong operand went wrong. Only a step that names its operands shows it."""
    names = [operand.name for operand in step.operands if operand.name]
    due = [f"S{instruction.left}", f"S{instruction.right}"]
    if len(names) == 2:
        return "wrong_value" if sorted(names) == sorted(due) else "wrong_name"
    return "wrong_name" if set(names) - set(due) else None


Working = tuple[Number, str, Number]


def _working(text: str, step: WrittenStep) -> tuple[Working | None, Working | None]:
    """The step's first operation on two variables, and its first on two numbers."""
    names = numbers = None
    for item in read_equations(text[step.start : step.value_start]):
        terms = item.terms if isinstance(item, Equation) else []
        for left, symbol, right in filter(None, map(operation, terms)):
            if symbol not in OPERATIONS:
                continue
            if (a := lone_variable(left)) and (b := lone_variable(right)):
                names = names or (a, symbol, b)
            elif (first := lone_number(left)) and (second := lone_number(right)):
                numbers = numbers or (first.value, symbol, second.value)
    return names, numbers


def _same_pair(a: tuple[Number, Number], b: tuple[Number, Number], relative: float) -> bool:
    return all(is_close(x, y, relative) for x, y in zip(a, b, strict=True))
