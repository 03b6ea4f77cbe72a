"""Free-form questions, whose answers are numbers, labels or the letters of options."""

import re
from collections.abc import Sequence
from dataclasses import replace

from interp.errors import InterpError
from interp.families.files.columns import Columns, read_number
from interp.families.files.options import LETTERS, read_options, right_letters
from interp.families.files.row import Row, excerpt
from interp.families.problem import Problem
from interp.text.values import Number

MAX_INFERRED_LABELS = 50

_LIKE_A_NUMBER = re.compile(r"####|^[-+−–$€£(.,'\s]*\d")
_LISTED_LETTER = re.compile(r"(?<!\S)\(?([A-J])[.):]\s")
_PAIRS = (("yes", "no"), ("true", "false"))


def question_problems(
    task: str, rows: Sequence[Row], columns: Columns, labels: Sequence[str] = ()
) -> list[Problem]:
    """One problem per row, with no id yet. The whole column decides the type of the answers."""
    problems = [
        Problem(
            columns.question(row),
            answer=columns.text(row, "answer"),
            answer_type="number",
            tags={"task": task},
        )
        for row in rows
    ]
    answers = [str(problem.expected) for problem in problems]
    options = [read_options(row, columns) for row in rows]
    if any(options):
        letters = right_letters(rows, answers, options, columns.layout.indexed)
        return list(map(_with_options, problems, options, letters))
    if not labels and any(_LIKE_A_NUMBER.search(answer) for answer in answers):
        return [
            replace(problem, answer=_number(row, answer))
            for problem, row, answer in zip(problems, rows, answers, strict=True)
        ]
    allowed = _given_labels(labels) if labels else _inferred_labels(problems, rows[0])
    lettered = allowed == LETTERS[: len(allowed)]
    return [
        replace(
            problem,
            answer=_label(row, answer, allowed),
            answer_type="choice" if lettered else "label",
            labels=allowed,
        )
        for problem, row, answer in zip(problems, rows, answers, strict=True)
    ]


def _number(row: Row, answer: str) -> Number:
    _, marker, final = answer.rpartition("####")
    # Where the comma is the decimal mark, spreadsheets separate cells with something else.
    comma_groups = bool(marker) or "$" in final or row.separator in (None, ",")
    value = read_number(row, "answer", final.strip(), comma_groups=comma_groups)
    if value is None:
        raise row.error(
            f"the answer {excerpt(final)} is not a plain number. "
            "If the answers are labels, list them with --labels."
        )
    return value


def _given_labels(labels: Sequence[str]) -> tuple[str, ...]:
    allowed = tuple(str(label).strip() for label in labels)
    distinct = {label.casefold() for label in allowed if label}
    if isinstance(labels, str) or len(distinct) < max(2, len(allowed)):
        raise InterpError(f"Labels must be a list of two or more different names, not {labels!r}.")
    return allowed


def _inferred_labels(problems: Sequence[Problem], first: Row) -> tuple[str, ...]:
    seen: dict[str, str] = {}
    for problem in problems:
        seen.setdefault(str(problem.expected).casefold(), str(problem.expected))
    for pair in _PAIRS:
        if set(seen) <= set(pair):
            return pair
    letters = {answer.upper() for answer in seen}
    if letters <= set(LETTERS[:10]):
        # The options are part of the questions, and the last one may never be the answer.
        letters.update(*(_LISTED_LETTER.findall(problem.question) for problem in problems))
        return LETTERS[: LETTERS.index(max(letters | {"B"})) + 1]
    if not 2 <= len(seen) <= MAX_INFERRED_LABELS:
        raise first.error(
            f"the answers are not numbers, and {len(seen):,} different one(s) cannot be taken for "
            "a set of labels. List the possible answers with --labels."
        )
    return tuple(seen[key] for key in sorted(seen))


def _label(row: Row, answer: str, labels: Sequence[str]) -> str:
    for label in labels:
        if label.casefold() == answer.casefold():
            return label
    raise row.error(f"the answer {excerpt(answer)} is not one of the labels {', '.join(labels)}.")


def _with_options(problem: Problem, options: dict[str, str], letter: str) -> Problem:
    listed = dict(zip(LETTERS, options.values(), strict=False))
    lines = "\n".join(f"{letter}. {text}" for letter, text in listed.items())
    question = f"{problem.question}\n\n{lines}"
    return replace(
        problem, question=question, answer=letter, answer_type="choice", labels=tuple(listed)
    )
