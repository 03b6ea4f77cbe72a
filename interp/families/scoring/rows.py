"""A trace as rows of the `problems` and `steps` tables, which `docs/run-format.md` describes."""

from dataclasses import asdict
from typing import Any

from interp.families.problem import Problem
from interp.families.scoring.execution import (
    attempted,
    execution,
    paper_count,
    paper_execution,
    under_cause,
)
from interp.families.scoring.grading import Grade, grade_steps, used_steps, without_strays
from interp.families.steps import Operation
from interp.reading.answers import TOLERANCE, answer_columns, matches, same_answer
from interp.reading.response import Reading, WrittenStep
from interp.reading.values import Value, is_finite, to_text

Columns = dict[str, Any]

_TAGS = ("look_back", "operation", "range", "number_type")
_TRUTH_COLUMNS = "name operator live operands ambiguous operand_values expected used used_unclear"


def truth_row(problem: Problem) -> Columns:
    """The `problems` columns that do not depend on a response."""
    family = problem.family
    fields = family.template_fields(problem) if family else {}
    return {
        "task": problem.tags.get("task"),
        "family": family.name if family else None,
        "question": problem.question,
        "expected": to_text(problem.answer),
        **{name: str(fields[name]) if name in fields else None for name in ("algorithm", "x", "y")},
        "inputs": [str(value) for value in problem.inputs.values()] if family else None,
        "num_steps": len(problem.steps) or None,
        **{tag: problem.tags.get(tag) for tag in _TAGS},
        "finite": isinstance(problem.answer, str) or is_finite(problem.answer) if family else None,
    }


def problem_row(
    problem: Problem, trace: Reading, *, tolerance: float = TOLERANCE, relative: float = 0.0
) -> Columns:
    """The `problems` columns from `first_answer` to `stopped_at_example`."""
    first = trace.answer
    before = [
        step
        for step in trace.steps
        # With no tag, the last step's value is the answer too.
        if first
        and (step.end <= first.start or (problem.steps and step.value_start == first.start))
    ]
    copies_last = None
    comparable = first and (problem.steps or not isinstance(first.value, str))
    if first and comparable and before and before[-1].value is not None:
        copies_last = matches(problem.asked, first.value, before[-1].value, tolerance=tolerance)
    expected, paper_correct = problem.answer, None
    if problem.family and not isinstance(expected, str):
        paper_correct = first is not None and same_answer(first.value, expected)
        returned = problem.naming.step(problem.numbers.get(problem.returns or "", 0))
        if first and first.value == 0 and isinstance(returned, Operation) and returned.cancels:
            expected = 0
    return {
        **answer_columns(
            problem.asked, trace.answers, expected, tolerance=tolerance, relative=relative
        ),
        "paper_correct": paper_correct,
        "premature": len(before) < len(trace.steps) if first else None,
        "answer_position": len(before) if first else None,
        "copies_last": copies_last,
        "steps_executed": len(attempted(trace)),
        **_execution_columns(problem, trace),
    }


def step_rows(problem: Problem, trace: Reading) -> list[Columns]:
    """The `steps` columns that come from reading the response.

    A procedure has a row for each of its steps, written or not; a free-form task for each written.
    """
    if problem.family is None:
        truth = dict.fromkeys(_TRUTH_COLUMNS.split())
        return [{"step": s.number, **truth, **_written(s), **asdict(Grade())} for s in trace.steps]
    written = {step.number: step for step in trace.steps}
    values = {**problem.inputs, **committed_values(problem, trace)}
    used = used_steps(problem, trace)
    grades = grade_steps(problem, trace)
    return [
        {
            "step": number,
            "name": step.name,
            "operator": step.symbol if isinstance(step, Operation) else None,
            "live": number in problem.live,
            "operands": list(problem.operands(number)),
            "ambiguous": step.ambiguous,
            "operand_values": [to_text(values.get(name)) for name in step.reads],
            "expected": to_text(step.value),
            **dict(zip(("used", "used_unclear"), used.get(number, (None, None)), strict=True)),
            **_written(written.get(number)),
            **asdict(grade),
        }
        for number, (step, grade) in enumerate(zip(problem.steps, grades, strict=True), 1)
    ]


def committed_values(problem: Problem, trace: Reading) -> dict[str, Value]:
    """The values that a procedure's trace gives, by name: `{"S3": 10, ...}`."""
    if problem.family is None:
        return {}
    named = ((problem.naming.name(s.number), s.value) for s in trace.steps)
    return {name: value for name, value in named if value is not None}


def _written(step: WrittenStep | None) -> Columns:
    spans = ("start", "end", "value_start", "value_end")
    return {
        "written": to_text(step.value) if step else None,
        **{name: getattr(step, name) if step else None for name in spans},
    }


def _execution_columns(problem: Problem, trace: Reading) -> Columns:
    if problem.family is None:
        names = """execution under_cause paper_count paper_execution first_error first_error_step
        first_operand_error stopped_at_example"""
        return dict.fromkeys(names.split())
    length = len(problem.steps)
    # The published count is of `Step N:` labels, so it says nothing of a format without them.
    labelled = problem.family.stem and problem.prompter.format == "working"
    count = paper_count(trace.text, length) if labelled else None
    grades = enumerate(grade_steps(problem, trace), 1)
    errors = ((n, grade) for n, grade in grades if grade.error_kind not in (None, "unread"))
    step, grade = next(errors, (None, Grade()))
    placed = without_strays(problem, trace)
    cause = under_cause(placed, length)
    reached = len(attempted(placed))
    at_example = cause == "stopped_early" and reached in (problem.example_steps or ())
    return {
        "execution": execution(trace, length),
        "under_cause": cause,
        "paper_count": count,
        "paper_execution": None if count is None else paper_execution(count),
        "first_error": grade.error_kind,
        "first_error_step": step,
        "first_operand_error": grade.operand_error,
        "stopped_at_example": at_example,
    }
