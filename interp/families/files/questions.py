"""Free-form questions, whose answers are numbers, labels or the letters of options."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any

from interp.errors import InterpError
from interp.families.files.columns import Columns, excerpt, read_number, storable
from interp.families.files.readers import Row
from interp.families.problem import Problem
from interp.text.values import Number

MAX_INFERRED_LABELS = 50

_LETTERS = tuple(ascii_uppercase)
_LIKE_A_NUMBER = re.compile(r"####|^[-+−–$€£(.,'\s]*\d")
_LISTED_LETTER = re.compile(r"(?<!\S)\(?([A-J])[.):]\s")
_PAIRS = (("yes", "no"), ("true", "false"))


@dataclass(frozen=True)
class Task:
    """Questions with known answers.

    Each row has a `question` and an `answer`, and may have an `id` and `options` (a list, or a
    mapping from letters). An answer is a number, one of `labels`, or an option's letter or text.

    >>> task = Task("parity", [{"question": "Is 7 odd?", "answer": "yes"}], labels=("yes", "no"))
    >>> task.problems()[0].expected
    'yes'
    """

    name: str
    rows: Sequence[Mapping[str, Any]]
    labels: Sequence[str] = ()

    def problems(self) -> list[Problem]:
        rows = []
        for number, fields in enumerate(self.rows, 1):
            where = f"Task {self.name!r}, row {number}"
            if not isinstance(fields, Mapping):
                raise InterpError(f"{where}: a row must be a dict with a question and an answer.")
            rows.append(Row(where, dict(fields)))
        if not rows:
            raise InterpError(f"Task {self.name!r} has no rows.")
        columns = Columns()
        return identify(question_problems(self.name, rows, columns, self.labels), rows, columns)


def identify(problems: Iterable[Problem], rows: Iterable[Row], columns: Columns) -> list[Problem]:
    """Give each problem its row's id, or else its place from 0. A repeat gets `#2`, `#3`, ..."""
    named = []
    seen = Counter[str]()
    for index, (problem, row) in enumerate(zip(problems, rows, strict=True)):
        name = str(index) if columns.value(row, "id") is None else columns.text(row, "id")
        while seen[name]:
            seen[name] += 1
            name = f"{name}#{seen[name]}"
        seen[name] = 1
        named.append(replace(problem, id=name))
    return named


def question_problems(
    task: str, rows: Sequence[Row], columns: Columns, labels: Sequence[str] = ()
) -> list[Problem]:
    """One problem per row, with no id yet. The whole column decides the type of the answers."""
    problems = [
        Problem("", columns.text(row, "question"), columns.text(row, "answer"), tags={"task": task})
        for row in rows
    ]
    options = [_options(row, columns) for row in rows]
    if any(options):
        return _with_options(problems, rows, options)
    answers = [str(problem.expected) for problem in problems]
    if not labels and any(_LIKE_A_NUMBER.search(answer) for answer in answers):
        return [
            replace(problem, expected=_number(row, answer))
            for problem, row, answer in zip(problems, rows, answers, strict=True)
        ]
    allowed = _given_labels(labels) if labels else _inferred_labels(problems, rows[0])
    lettered = allowed == _LETTERS[: len(allowed)]
    return [
        replace(
            problem,
            expected=_label(row, answer, allowed),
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
    if letters <= set(_LETTERS[:10]):
        # The options are part of the questions, and the last one may never be the answer.
        letters.update(*(_LISTED_LETTER.findall(problem.question) for problem in problems))
        return _LETTERS[: _LETTERS.index(max(letters | {"B"})) + 1]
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


def _options(row: Row, columns: Columns) -> list[str]:
    """The options' texts in order, from one cell or from the columns A, B, ..."""
    value = columns.value(row, "options")
    if value is None:
        return _option_columns(row, columns)
    if isinstance(value, str):
        value = _split_options(row, value.strip())
    if isinstance(value, Mapping):
        by_letter = {str(key).strip().upper(): text for key, text in value.items()}
        if tuple(sorted(by_letter)) != _LETTERS[: len(by_letter)]:
            raise row.error("the options' keys must be the letters A, B, C and so on.")
        value = [by_letter[letter] for letter in sorted(by_letter)]
        # A table of questions with four and five options pads the shorter ones.
        while value and value[-1] is None:
            value.pop()
    if not isinstance(value, list | tuple) or not 2 <= len(value) <= len(_LETTERS):
        raise row.error("the options must be a list of 2 to 26 texts.")
    if not all(isinstance(option, str | int | float) for option in value):
        raise row.error("each option must be a text or a number.")
    texts = [storable(str(option).strip()) for option in value]
    marks = [
        re.match(rf"\(?{letter}[.):]\s+", text, re.I)
        for letter, text in zip(_LETTERS, texts, strict=False)
    ]
    return [mark.string[mark.end() :] for mark in marks if mark] if all(marks) else texts


def _option_columns(row: Row, columns: Columns) -> list[str]:
    texts = []
    for letter in _LETTERS:
        lettered = Columns(usual={letter: (letter, f"option_{letter}", f"choice_{letter}")})
        if lettered.value(row, letter) is None:
            break
        texts.append(lettered.text(row, letter))
    # Other questions may have columns named a and b for their operands.
    answer = columns.text(row, "answer").upper()
    names_one = answer in map(str.upper, texts) and not _LIKE_A_NUMBER.search(answer)
    return texts if len(texts) > 1 and (answer.strip("().") in _LETTERS or names_one) else []


def _split_options(row: Row, cell: str) -> Any:
    if not cell.startswith(("[", "{")):
        return [part for part in cell.split("\n" if "\n" in cell else "|") if part.strip()]
    try:
        # Reads literals only: a JSON list, or the Python one that pandas writes into a cell.
        return ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise row.error(f'the options {excerpt(cell)} are not a list like ["a", "b"].') from error


def _with_options(
    problems: Sequence[Problem], rows: Sequence[Row], options: Sequence[list[str]]
) -> list[Problem]:
    # An option's text can itself be a letter, as blood groups are.
    by_letter = all(
        str(problem.expected).upper() in _LETTERS[: len(texts)]
        for problem, texts in zip(problems, options, strict=True)
    )
    indices = [[str(index) for index in range(len(texts) + 1)] for texts in options]
    if all(problem.expected in own for problem, own in zip(problems, indices, strict=True)):
        raise rows[0].error(
            "the answers could be the options' places, which may count from 0 or from 1. "
            "Give each answer as a letter."
        )
    finished = []
    for problem, row, texts in zip(problems, rows, options, strict=True):
        if not texts:
            raise row.error("this row has no options, but others have.")
        listed = dict(zip(_LETTERS, texts, strict=False))
        answer = str(problem.expected)
        lines = "\n".join(f"{letter}. {text}" for letter, text in listed.items())
        finished.append(
            replace(
                problem,
                question=f"{problem.question}\n\n{lines}",
                expected=answer.upper() if by_letter else _letter(row, answer, listed),
                answer_type="choice",
                labels=tuple(listed),
            )
        )
    return finished


def _letter(row: Row, answer: str, options: Mapping[str, str]) -> str:
    matches = [letter for letter, text in options.items() if text == answer] or [
        letter for letter, text in options.items() if text.casefold() == answer.casefold()
    ]
    if len(matches) == 1:
        return matches[0]
    if (letter := answer.strip("().").upper()) in options:
        return letter
    raise row.error(
        f"the answer {excerpt(answer)} is neither a letter from A to {max(options)} "
        "nor the text of exactly one option."
    )
