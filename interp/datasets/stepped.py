"""Rows whose true steps are known: from their `steps` column, or from a family that reads them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from interp.datasets.columns import Columns
from interp.datasets.questions import question_problems
from interp.datasets.rewritten import refuse_rewritten
from interp.datasets.row import DataRow, excerpt, structured
from interp.errors import InterpError, notify
from interp.families.family import Family
from interp.families.problem import Problem
from interp.families.records import STEP_COLUMNS, STEP_KEYS, PublishedFamily, problem_from_row
from interp.families.registry import BUILT_IN, load_family
from interp.reading.answers import same_answer
from interp.reading.numbers import whole_number

_NAMED_STEPS = re.compile(r"\s*\[\s*\{")
_PUBLISHED = {
    "multistep_arithmetic_two": re.compile(r"\A\(\([-+*()0-9 ]+\)\) =\Z"),
    "tracking_shuffled_objects": re.compile(r"First, \w+ and \w+ (?:swap|switch|trade) "),
}


def has_steps(row: DataRow, columns: Columns) -> bool:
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
    task: str,
    rows: Sequence[DataRow],
    columns: Columns,
    labels: Sequence[str],
    family: Family | None,
) -> list[Problem]:
    problems = [_problem(task, row, columns, family or _noted_family(row, columns)) for row in rows]
    if isinstance(family, PublishedFamily) and (notice := family.notice(problems)):
        notify(notice)
    if family:
        return problems
    answers = [str(columns.value(row, "answer")) for row in rows]
    with_options = any(columns.value(row, "options") is not None for row in rows)
    if not (labels or with_options or all("####" in answer for answer in answers)):
        refuse_rewritten(rows, answers)
        problems = list(map(_with_number, problems, rows))
        agree = (same_answer(one.answer, one.values[one.returns or ""]) for one in problems)
        if odd := [row for row, agrees in zip(rows, agree, strict=True) if not agrees]:
            notify(
                f"{odd[0].where}: the answer is not the value of the step that `returns` names, "
                f"which is by default the last. That is so in {len(odd):,} of {len(rows):,} rows."
            )
        return problems
    # The answer is then not just a step's value, and is read as any question's is.
    questions = question_problems(task, rows, columns, labels)
    parts = ("question", "answer", "answer_type", "labels")
    return [
        replace(problem, **{part: getattr(asked, part) for part in parts})
        for problem, asked in zip(problems, questions, strict=True)
    ]


def recognized_problems(
    task: str, rows: Sequence[DataRow], columns: Columns
) -> list[Problem] | None:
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
    except InterpError as error:
        notify(f"The questions look like {name}, but are read with no true steps. {error}")
        return None
    notify(
        f"The questions are read as BIG-Bench Hard's {name}, with true steps and an executor. "
        "To have them as plain questions, pass --column question=input."
    )
    return problems


def _with_number(problem: Problem, row: DataRow) -> Problem:
    """The problem with its answer as a number, where the step that it returns is one."""
    returned, stated = problem.values[problem.returns or ""], str(problem.answer)
    if isinstance(returned, str) or not re.search(r"\d", stated):
        return problem
    if (answer := whole_number(stated)) is None:
        raise row.error(f"the answer {excerpt(stated)} is not a plain number, as its step's is.")
    return replace(problem, answer=answer, answer_type="number")


def _noted_family(row: DataRow, columns: Columns) -> Family | None:
    """The family that `interp generate` noted. A file can name a built-in one, but never code."""
    name = row.fields.get("family")
    is_built_in = isinstance(name, str) and name in BUILT_IN
    return load_family(columns.text(row, "family")) if is_built_in else None


def _problem(task: str, row: DataRow, columns: Columns, family: Family | None) -> Problem:
    names = STEP_COLUMNS if family else [n for n in STEP_COLUMNS if n not in ("data", "settings")]
    fields = {name: structured(columns.value(row, name)) for name in names}
    fields["question"] = columns.question(row)
    fields["answer"] = columns.optional_text(row, "answer")
    try:
        problem = problem_from_row(fields, family)
    except InterpError as error:
        raise row.error(str(error)) from error
    return replace(problem, tags={**problem.tags, "task": task})
