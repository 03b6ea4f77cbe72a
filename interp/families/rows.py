"""A trace as rows of the `problems` and `steps` tables, which `docs/run-format.md` describes."""

from dataclasses import asdict, replace
from typing import Any

from interp.families.arithmetic.grading import Grade, grade_steps
from interp.families.execution import execution, paper_count, paper_execution, under_cause
from interp.families.problem import Call, Problem
from interp.text.answers import answer_columns, matches
from interp.text.reading import Reading, WrittenStep
from interp.text.values import Number, is_finite, to_text

Row = dict[str, Any]


def truth_row(problem: Problem) -> Row:
    """The `problems` columns that do not depend on a response."""
    call = problem.call
    return {
        "task": problem.tags.get("task"),
        "question": problem.question,
        "expected": to_text(problem.expected),
        "algorithm": str(call.procedure) if call else None,
        "x": to_text(call.x) if call else None,
        "y": to_text(call.y) if call else None,
        "num_steps": len(call.procedure) if call else None,
        **{
            tag: problem.tags.get(tag) for tag in ("look_back", "operation", "range", "number_type")
        },
        "finite": is_finite(call.result) if call else None,
    }


def problem_row(
    problem: Problem,
    trace: Reading,
    *,
    cut_off: bool = False,
    tolerance: float = 1e-3,
    relative: float = 0.0,
) -> Row:
    """The `problems` columns from `first_answer` to `first_error_step`."""
    first = trace.answer
    before = [step for step in trace.steps if first and step.end <= first.start]
    copies_last = None
    if first and before and before[-1].value is not None and not isinstance(first.value, str):
        copies_last = matches(problem.asked, first.value, before[-1].value, tolerance=tolerance)
    return {
        **answer_columns(
            problem.asked, trace.answers, problem.expected, tolerance=tolerance, relative=relative
        ),
        "premature": len(before) < len(trace.steps) if first else None,
        "answer_position": len(before) if first else None,
        "copies_last": copies_last,
        "steps_executed": len(trace.steps),
        **_execution_columns(problem.call, replace(trace, cut_off=cut_off or trace.cut_off)),
    }


def step_rows(problem: Problem, trace: Reading) -> list[Row]:
    """The `steps` columns from `step` to `error_kind`.

    A procedure has a row for each of its steps, written or not; a free-form task for each written.
    """
    call = problem.call
    if call is None:
        truth = dict.fromkeys(("live", "operands", "expected"))
        return [{"step": s.number, **truth, **_written(s), **asdict(Grade())} for s in trace.steps]
    written = {step.number: step for step in trace.steps}
    return [
        {
            "step": instruction.step,
            "live": instruction.step in call.procedure.live,
            "operands": list(instruction.operand_steps),
            "expected": to_text(call.values[instruction.variable]),
            **_written(written.get(instruction.step)),
            **asdict(grade),
        }
        for instruction, grade in zip(
            call.procedure.instructions, grade_steps(call, trace), strict=True
        )
    ]


def committed_values(trace: Reading) -> dict[str, Number]:
    """The values that a procedure's trace gives, by variable: `{"S3": 10, ...}`."""
    return {f"S{step.number + 2}": step.value for step in trace.steps if step.value is not None}


def _written(step: WrittenStep | None) -> Row:
    spans = ("start", "end", "value_start", "value_end")
    return {
        "written": to_text(step.value) if step else None,
        **{name: getattr(step, name) if step else None for name in spans},
    }


def _execution_columns(call: Call | None, trace: Reading) -> Row:
    if call is None:
        names = "execution under_cause paper_count paper_execution first_error first_error_step"
        return dict.fromkeys(names.split())
    length = len(call.procedure)
    count = paper_count(trace.text, length)
    kinds = enumerate((grade.error_kind for grade in grade_steps(call, trace)), 1)
    step, kind = next(((step, kind) for step, kind in kinds if kind), (None, None))
    return {
        "execution": execution(trace, length),
        "under_cause": under_cause(trace, length),
        "paper_count": count,
        "paper_execution": paper_execution(count),
        "first_error": kind,
        "first_error_step": step,
    }
