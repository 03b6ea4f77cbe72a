"""Whether each written step is right, what kind of error it is if not, and what it really used."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from interp.errors import InterpError
from interp.families.problem import Problem
from interp.families.scoring.execution import attempted, under_cause
from interp.families.scoring.operations import error_kind, result_of
from interp.families.steps import Operation, Step
from interp.reading.answers import follows, is_close
from interp.reading.response import Reading, WrittenStep
from interp.reading.values import Value

CORRECT_WITHIN = 0.01

# Stands for any input among step numbers.
_INPUT = 0


@dataclass(frozen=True)
class Grade:
    """`correct` is against the reference, `consistent` against the model's own earlier values.

    `operand_error` splits the kind `wrong_operand`, where the step shows its operands' names:
    `wrong_name` names another variable, and `wrong_value` fetches another value for the right one.
    """

    correct: bool | None = None
    consistent: bool | None = None
    error_kind: str | None = None
    operand_error: str | None = None


def grade_steps(problem: Problem, reading: Reading) -> list[Grade]:
    """One grade for each true step. A step that only inherits an error has no kind."""
    reading = without_strays(problem, reading)
    written_steps = {step.number: step for step in reading.steps}
    last, unread = max(attempted(reading), default=0), set(reading.unread)
    ending = None if under_cause(reading, len(problem.steps)) == "cut_off" else "ended_early"
    state = _State(problem)
    grades = []
    for number, step in enumerate(problem.steps, 1):
        due, written = state.due(step), written_steps.get(number)
        if written is not None:
            grade = _grade(state, step, written, due, reading.text)
        elif number in unread:
            grade = Grade(error_kind="unread")
        elif due is None and state.executed is not None:
            grade = Grade()  # by the model's own values, the step does not run
        else:
            grade = Grade(error_kind="skipped" if number < last else ending)
        state.record(step, written.value if written else None, due, grade)
        grades.append(grade)
    return grades


def without_strays(problem: Problem, reading: Reading) -> Reading:
    """The reading with only the steps that show how far the model came."""
    if not (problem.family and problem.family.strays):
        return reading
    return replace(reading, steps=tuple(s for s in reading.steps if s.number <= len(problem.steps)))


class _State:
    """`values` are what the model wrote, with what was due in the place of a step that it lacks."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.values = dict(problem.inputs)
        self.written: dict[str, Value] = {}
        #: What the executor makes of the written values. None if there is none, or it fails.
        self.executed = problem.values if problem.executable else None
        self.flawless = True

    def due(self, step: Step) -> Value | None:
        """The step's value by the model's own earlier values, if that can be known."""
        if isinstance(step, Operation):
            return result_of(step.symbol, *(self.values[name] for name in step.reads))
        if self.executed is not None:
            return self.executed.get(step.name)
        truth = self.problem.values
        on_path = all(n in self.values and same_value(self.values[n], truth[n]) for n in step.reads)
        return step.value if on_path else None

    def record(self, step: Step, written: Value | None, due: Value | None, grade: Grade) -> None:
        self.flawless &= grade.error_kind is None
        if due is not None:
            self.values[step.name] = due
        if written is None:
            return
        self.values[step.name] = self.written[step.name] = written
        if self.executed is not None and written != due and not isinstance(step, Operation):
            assert self.problem.family is not None
            try:
                self.executed = self.problem.family.run(self.problem, self.written)
            except InterpError:
                self.executed = None


def _grade(state: _State, step: Step, written: WrittenStep, due: Value | None, text: str) -> Grade:
    assert written.value is not None
    operation = step if isinstance(step, Operation) else None
    cancels = bool(operation and operation.cancels and written.value == 0)
    correct = cancels or same_value(written.value, step.value)
    if due is None:
        return Grade(correct)
    if follows(written, due, text):
        # Rounding can carry a trace away from the reference with no step at fault.
        drift = "arithmetic" if operation else "wrong_result"
        return Grade(correct, True, drift if state.flawless and not correct else None)
    if operation:
        kinds = error_kind(operation, written, state.values, text, state.problem.naming.vocabulary)
        return Grade(correct, False, *kinds)
    return Grade(correct, False, *_error(step, written, due, state.values))


def same_value(written: Value, value: Value) -> bool:
    """Whole numbers and words must match. Other numbers may be rounded."""
    return is_close(written, value, CORRECT_WITHIN)


def used_steps(problem: Problem, reading: Reading) -> dict[int, tuple[list[int], list[int]]]:
    """For each step that restates operands: the earlier steps that it used, and the unclear ones.

    A step is used when its written value is restated. If an input or another step has that value
    too, the name written for the operand decides; failing that, each such step is unclear.
    """
    holders: dict[Value, list[int]] = defaultdict(list)
    for value in problem.inputs.values():
        holders[_folded(value)].append(_INPUT)
    by_step = {}
    for step in reading.steps:
        used, unclear = set[int](), set[int]()
        # In `b = a = 3`, the value is the restated operand.
        copied = step.value if len(step.operands) == 1 and _copies(problem, step) else None
        restated = [(o.name, copied if o.value is None else o.value) for o in step.operands]
        for name, shown in restated:
            sources = [] if shown is None else holders[_folded(shown)]
            named = _INPUT if name in problem.inputs else problem.numbers.get(name or "")
            if named is not None and named in sources:
                used.add(named)
            else:
                (used if len(sources) == 1 else unclear).update(sources)
        if any(value is not None for _, value in restated):
            by_step[step.number] = sorted(used - {_INPUT}), sorted(unclear - used - {_INPUT})
        if step.value is not None:
            holders[_folded(step.value)].append(step.number)
    return by_step


def _copies(problem: Problem, written: WrittenStep) -> bool:
    steps = problem.steps[written.number - 1 : written.number]
    return any([problem.values[name] for name in step.reads] == [step.value] for step in steps)


def _folded(value: Value) -> Value:
    return value.casefold() if isinstance(value, str) else value


def _error(
    step: Step, written: WrittenStep, result: Value, values: Mapping[str, Value]
) -> tuple[str, str | None]:
    """The kind of an inconsistent step's error, by the operands that it shows."""
    named = [operand for operand in written.operands if operand.name]
    if any(operand.name not in step.reads for operand in named):
        return "wrong_operand", "wrong_name"
    due = {name: values[name] for name in step.reads if name in values}
    fetched = [(o.value, due[o.name]) for o in named if o.value is not None and o.name in due]
    if not all(same_value(*pair) for pair in fetched):
        return "wrong_operand", "wrong_value"
    # Working may hold constants too, so a bare value is wrong only in the place of a due one.
    bare = [o.value for o in written.operands if o.value is not None and not o.name]
    shown = [o.value for o in written.operands if o.value is not None]
    missing = any(not any(same_value(one, value) for one in shown) for value in due.values())
    if missing and any(not any(same_value(one, value) for value in due.values()) for one in bare):
        return "wrong_operand", None
    # A step that only copies has nothing to get wrong but the fetch.
    if list(due.values()) == [result] and all(o.value is None for o in named):
        return "wrong_operand", "wrong_value" if named else None
    return "wrong_result", None
