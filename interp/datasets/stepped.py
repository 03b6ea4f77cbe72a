"""Rows whose true steps are known: from their `steps` column, or from a family that reads them."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

from interp.datasets.columns import Columns
from interp.datasets.questions import question_problems
from interp.datasets.rewritten import refuse_rewritten
from interp.datasets.row import Row, excerpt, structured
from interp.errors import InterpError, InterpWarning
from interp.families.family import Family
from interp.families.problem import Problem
from interp.families.records import STEP_COLUMNS, STEP_KEYS, problem_from_row
from interp.families.registry import BUILT_IN, load_family
from interp.reading.answers import same_answer
from interp.reading.numbers import whole_number

_NAMED_STEPS = re.compile(r"\s*\[\s*\{")
_PUBLISHED = {
    "multistep_arithmetic_two": re.compile(r"\A\(\([-+*()0-9 ]+\)\) =\Z"),
    "tracking_shuffled_objects": re.compile(r"First, \w+ and \w+ (?:swap|switch|trade) "),
}


def has_steps(row: Row, columns: Columns) -> bool:
    """Whether the row lists true steps. Other files have a count, or sentences, under that name."""
    key = columns.key(row, "steps")
    cell = row.at(key) if key else None
    if "steps" in columns.chosen:
        return bool(cell)
    if isinstance(steps := structured(cell), list | tuple):
        return any(isinstance(step, Mapping) and _is_ours(step) for step in steps)
    # Broken JSON is refused with its cause.
    return isinstance(cell, str) and bool(_NAMED_STEPS.match(cell))


def _is_ours(step: Mapping[object, object]) -> bool:
    """It has a name and a value, or else one of them and nothing that we do not know."""
    keys = {str(key).strip().lower() for key in step}
    return keys >= {"name", "value"} or bool(keys & {"name", "value"} and keys <= set(STEP_KEYS))


def stepped_problems(
    task: str, rows: Sequence[Row], columns: Columns, labels: Sequence[str], family: Family | None
) -> list[Problem]:
    problems = [_problem(task, row, columns, family or _own_family(row, columns)) for row in rows]
    if family and (notice := family.notice(problems)):
        warnings.warn(notice, InterpWarning, stacklevel=2)
    answers = [str(columns.value(row, "answer")) for row in rows]
    with_options = any(columns.value(row, "options") is not None for row in rows)
    if family:
        return problems
    if not (labels or with_options or all("####" in answer for answer in answers)):
        refuse_rewritten(rows, answers)
        problems = list(map(_with_number, problems, rows))
        _report_other_answers(problems, rows)
        return problems
    # The answer is then not just a step's value, and is read as any question's is.
    return [
        replace(
            problem,
            question=asked.question,
            answer=asked.answer,
            answer_type=asked.answer_type,
            labels=asked.labels,
        )
        for problem, asked in zip(
            problems, question_problems(task, rows, columns, labels), strict=True
        )
    ]


def recognized_problems(task: str, rows: Sequence[Row], columns: Columns) -> list[Problem] | None:
    """The problems of a BIG-Bench Hard task that we can execute, if the rows are as published."""
    published = (columns.key(rows[0], "question") or "").rpartition(".")[2] == "input"
    if not published or "question" in columns.chosen:
        return None
    question = columns.question(rows[0])[:2000]
    name = next((name for name, form in _PUBLISHED.items() if form.search(question)), None)
    if name is None:
        return None
    try:
        problems = stepped_problems(task, rows, columns, (), load_family(name))
        notice = (
            f"The questions are read as BIG-Bench Hard's {name}, with true steps and an executor. "
            "To have them as plain questions, pass --column question=input."
        )
    except InterpError as error:
        problems = None
        notice = f"The questions look like {name}, but are read with no true steps. {error}"
    warnings.warn(notice, InterpWarning, stacklevel=2)
    return problems


def _with_number(problem: Problem, row: Row) -> Problem:
    """The problem with its answer as a number, where the step that it returns is one."""
    returned, stated = problem.values[problem.returns or ""], str(problem.answer)
    if isinstance(returned, str) or not re.search(r"\d", stated):
        return problem
    if (answer := whole_number(stated)) is None:
        raise row.error(f"the answer {excerpt(stated)} is not a plain number, as its step's is.")
    return replace(problem, answer=answer, answer_type="number")


def _report_other_answers(problems: Sequence[Problem], rows: Sequence[Row]) -> None:
    odd = [
        row
        for problem, row in zip(problems, rows, strict=True)
        if not same_answer(problem.answer, problem.values[problem.returns or ""])
    ]
    if odd:
        notice = (
            f"{odd[0].where}: the answer is not the value of the step that `returns` names, which "
            f"is by default the last. That is so in {len(odd):,} of {len(rows):,} rows."
        )
        warnings.warn(notice, InterpWarning, stacklevel=2)


def _own_family(row: Row, columns: Columns) -> Family | None:
    """The family that `interp generate` noted. A file can name a built-in one, but never code."""
    name = row.fields.get("family")
    if isinstance(name, str) and name in BUILT_IN:
        return load_family(columns.text(row, "family"))
    return None


def _problem(task: str, row: Row, columns: Columns, family: Family | None) -> Problem:
    names = STEP_COLUMNS if family else [n for n in STEP_COLUMNS if n not in ("data", "settings")]
    fields = {name: structured(columns.value(row, name)) for name in names}
    fields["question"] = columns.question(row)
    fields["answer"] = None if columns.value(row, "answer") is None else columns.text(row, "answer")
    try:
        problem = family.from_row(fields) if family else problem_from_row(fields)
    except InterpError as error:
        raise row.error(str(error)) from error
    return replace(problem, tags={**problem.tags, "task": task})
