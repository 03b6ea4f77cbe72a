"""Free-form questions. The whole column of answers decides what kind they are."""

import re
from collections.abc import Sequence

from interp.families.files.columns import Columns, refuse_decimal_comma
from interp.families.files.options import LETTERS, read_options, right_letters
from interp.families.files.row import Row
from interp.families.problem import Problem
from interp.text.numbers import whole_number
from interp.text.references import UnreadableReference, classify

_BRACKETED = re.compile(r"[$€£]?\([$€£]?\d+(?:,\d{3})*(?:\.\d+)?\)")


def question_problems(
    task: str, rows: Sequence[Row], columns: Columns, labels: Sequence[str] = ()
) -> list[Problem]:
    """One problem per row, with no id of the file's yet."""
    questions = [columns.question(row) for row in rows]
    answers = [columns.text(row, "answer") for row in rows]
    options = [read_options(row, columns) for row in rows]
    if any(options):
        letters = right_letters(rows, answers, options, columns.layout.indexed)
        return [_choice(task, *parts) for parts in zip(questions, options, letters, strict=True)]
    literal = columns.layout.literal and columns.key(rows[0], "answer") == "output"
    try:
        read = classify(answers, questions, labels, kind="text" if literal else None)
    except UnreadableReference as error:
        raise rows[error.index].error(str(error)) from error
    for row, answer in zip(rows, answers, strict=True):
        # Where the comma is the decimal mark, spreadsheets separate cells with something else.
        if read.kind == "number" and row.separator not in (None, ",") and "$" not in answer:
            refuse_decimal_comma(row, "answer", answer)
    if read.kind != "number" and not labels:
        _refuse_bracketed_negatives(rows, answers)
    return [
        Problem(
            question, answer=value, answer_type=read.kind, labels=read.labels, tags={"task": task}
        )
        for question, value in zip(questions, read.values, strict=True)
    ]


def _refuse_bracketed_negatives(rows: Sequence[Row], answers: Sequence[str]) -> None:
    """A spreadsheet can show -7 as (7), which would turn a column of numbers into formulas."""
    odd = [pair for pair in zip(rows, answers, strict=True) if whole_number(pair[1]) is None]
    if odd and all(row.separator and _BRACKETED.fullmatch(answer) for row, answer in odd):
        row, answer = odd[0]
        raise row.error(f"the answer {answer!r} may be a negative number. Write it with a minus.")


def _choice(task: str, question: str, options: dict[str, str], letter: str) -> Problem:
    listed = dict(zip(LETTERS, options.values(), strict=False))
    lines = "\n".join(f"{mark}. {text}" for mark, text in listed.items())
    question = f"{question}\n\n{lines}"
    return Problem(
        question, answer=letter, answer_type="choice", labels=tuple(listed), tags={"task": task}
    )
