"""Free-form questions. The whole column of answers decides what kind they are."""

from collections.abc import Sequence

from interp.datasets.columns import Columns
from interp.datasets.options import LETTERS, read_options, right_letters
from interp.datasets.rewritten import refuse_rewritten
from interp.datasets.row import DataRow
from interp.families.problem import Problem
from interp.reading.references import UnreadableReference, classify


def question_problems(
    task: str, rows: Sequence[DataRow], columns: Columns, labels: Sequence[str] = ()
) -> list[Problem]:
    """One problem per row, with no id of the file's yet."""
    questions = [columns.question(row) for row in rows]
    answers = [columns.text(row, "answer") for row in rows]
    options = [read_options(row, columns) for row in rows]
    if any(options):
        letters = right_letters(rows, answers, options, columns.layout.indexed)
        return [_choice(task, *parts) for parts in zip(questions, options, letters, strict=True)]
    literal = columns.layout.literal and columns.key(rows[0], "answer") == "output"
    if not labels and not literal:
        refuse_rewritten(rows, answers)
    try:
        read = classify(answers, questions, labels, kind="text" if literal else None)
    except UnreadableReference as error:
        raise rows[error.index].error(str(error)) from error
    return [
        Problem(
            question, answer=value, answer_type=read.kind, labels=read.labels, tags={"task": task}
        )
        for question, value in zip(questions, read.values, strict=True)
    ]


def _choice(task: str, question: str, options: dict[str, str], letter: str) -> Problem:
    listed = dict(zip(LETTERS, options.values(), strict=False))
    lines = "\n".join(f"{mark}. {text}" for mark, text in listed.items())
    question = f"{question}\n\n{lines}"
    return Problem(
        question, answer=letter, answer_type="choice", labels=tuple(listed), tags={"task": task}
    )
