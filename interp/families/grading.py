"""Whether each written step is right, what kind of error it is if not, and what it really used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from interp.errors import InterpError
from interp.families.execution import under_cause
from interp.families.steps import Step
from interp.reading.answers import is_close
from interp.reading.response import Reading, WrittenStep
from interp.reading.values import Value

if TYPE_CHECKING:
    from interp.families.problem import Problem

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
    assert problem.family is not None
    reading = problem.family.placed(problem, reading)
    written = {step.number: step for step in reading.steps}
    last = max(written, default=0)
    ending = None if under_cause(reading, len(problem.steps)) == "cut_off" else "ended_early"
    # `own` is what the model wrote, with what was due in the place of any step that it left out.
    own, given = dict(problem.inputs), {}
    following = problem.values if problem.executable else None
    grades = []
    for number, step in enumerate(problem.steps, 1):
        due = _on_true_path(problem, step, own) if following is None else following.get(step.name)
        if due is not None:
            own[step.name] = due
        found = written.get(number)
        if found is None or found.value is None:
            ruled_out = following is not None and due is None
            grades.append(
                Grade(error_kind=None if ruled_out else "skipped" if number < last else ending)
            )
            continue
        correct = same_value(found.value, step.value)
        if due is None or same_value(found.value, due):
            grades.append(Grade(correct, None if due is None else True))
        else:
            grades.append(Grade(correct, False, *_error(step, found, own)))
        own[step.name] = given[step.name] = found.value
        if following is not None and found.value != due:
            following = _following(problem, given)
    return grades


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
    found = {}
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
            found[step.number] = sorted(used - {_INPUT}), sorted(unclear - used - {_INPUT})
        if step.value is not None:
            holders[_folded(step.value)].append(step.number)
    return found


def _copies(problem: Problem, written: WrittenStep) -> bool:
    steps = problem.steps[written.number - 1 : written.number]
    return any([problem.values[name] for name in step.reads] == [step.value] for step in steps)


def _folded(value: Value) -> Value:
    return value.casefold() if isinstance(value, str) else value


def _following(problem: Problem, given: Mapping[str, Value]) -> dict[str, Value] | None:
    """What the executor makes of the model's own values, unless it fails on them."""
    assert problem.family is not None
    try:
        return problem.family.run(problem, given)
    except InterpError:
        return None


def _on_true_path(problem: Problem, step: Step, own: Mapping[str, Value]) -> Value | None:
    """With no executor, a step's due value is known only while all that it reads is right."""
    right = all(name in own and same_value(own[name], problem.values[name]) for name in step.reads)
    return step.value if right else None


def _error(step: Step, written: WrittenStep, own: Mapping[str, Value]) -> tuple[str, str | None]:
    """The kind of an inconsistent step's error, by the operands that it shows."""
    named = [operand for operand in written.operands if operand.name]
    if any(operand.name not in step.reads for operand in named):
        return "wrong_operand", "wrong_name"
    due = {name: own[name] for name in step.reads if name in own}
    if any(
        o.value is not None and o.name in due and not same_value(o.value, due[o.name])
        for o in named
    ):
        return "wrong_operand", "wrong_value"
    # Working may hold constants too, so a bare value is wrong only in the place of a due one.
    bare = [o.value for o in written.operands if o.value is not None and not o.name]
    shown = [o.value for o in written.operands if o.value is not None]
    missing = any(not any(same_value(one, value) for one in shown) for value in due.values())
    if missing and any(not any(same_value(one, value) for value in due.values()) for one in bare):
        return "wrong_operand", None
    # A step that only copies has nothing to get wrong but the fetch.
    if list(due.values()) == [own[step.name]] and all(o.value is None for o in named):
        return "wrong_operand", "wrong_value" if named else None
    return "wrong_result", None
