"""Questions with no true steps, and their options. The whole column of answers decides the kind."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

from interp.datasets.columns import Columns
from interp.datasets.rewritten import refuse_rewritten
from interp.datasets.row import DataRow, excerpt, storable, structured
from interp.families.problem import Problem
from interp.reading.references import UnreadableReference, classify

LETTERS = tuple(ascii_uppercase)

_LIKE_A_NUMBER = re.compile(r"####|^[-+−–$€£(.,'\s]*\d")


def question_problems(
    task: str, rows: Sequence[DataRow], columns: Columns, labels: Sequence[str] = ()
) -> list[Problem]:
    """One problem per row, with no id of the file's yet."""
    questions = [columns.question(row) for row in rows]
    answers = [columns.text(row, "answer") for row in rows]
    options = [_read_options(row, columns) for row in rows]
    if any(options):
        letters = _right_letters(rows, answers, options, columns.layout.indexed)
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


def _read_options(row: DataRow, columns: Columns) -> dict[str, str]:
    """The options' texts in order, from one cell or from the columns A, B, ...

    The keys are the file's own marks: letters, but for the ARC questions that count from 1.
    """
    value = columns.value(row, "options")
    if value is None:
        return dict(zip(LETTERS, _option_columns(row, columns), strict=False))
    marks, texts = _marked(row, _split(row, value.strip()) if isinstance(value, str) else value)
    if not isinstance(texts, list | tuple) or not 2 <= len(texts) <= len(LETTERS):
        raise row.error("the options must be a list of 2 to 26 texts.")
    if not all(isinstance(option, str | int | float) for option in texts):
        raise row.error("each option must be a text or a number.")
    texts = [storable(str(option).strip()) for option in texts]
    lettered = zip(LETTERS, texts, strict=False)
    prefixes = [re.match(rf"\(?{letter}[.):]\s+", text, re.I) for letter, text in lettered]
    texts = [mark.string[mark.end() :] for mark in prefixes if mark] if all(prefixes) else texts
    return dict(zip(marks, texts, strict=False))


def _right_letters(
    rows: Sequence[DataRow],
    answers: Sequence[str],
    options: Sequence[dict[str, str]],
    indexed: bool,
) -> list[str]:
    """Each row's right letter. The whole column shows if answers are marks, places or texts."""
    for row, offered in zip(rows, options, strict=True):
        if not offered:
            raise row.error("this row has no options, but others have.")
    pairs = list(zip(answers, options, strict=True))
    # Marks go first, since an option's text can itself be a letter, as blood groups are.
    if all(answer.upper() in offered for answer, offered in pairs):
        return [LETTERS[list(offered).index(answer.upper())] for answer, offered in pairs]
    if all(answer in map(str, range(len(offered) + 1)) for answer, offered in pairs):
        first = _first_place(rows[0], pairs, indexed)
        return [LETTERS[int(answer) - first] for answer in answers]
    return [_letter(row, *pair) for row, pair in zip(rows, pairs, strict=True)]


def _first_place(row: DataRow, pairs: list[tuple[str, dict[str, str]]], indexed: bool) -> int:
    has_zero = any(answer == "0" for answer, _ in pairs)
    has_last = any(int(answer) == len(offered) for answer, offered in pairs)
    could_be_texts = all(answer in offered.values() for answer, offered in pairs)
    if indexed and not has_last:
        return 0
    if has_zero != has_last and not could_be_texts:
        return int(has_last)
    raise row.error(
        "the answers could be the options' places, which may count from 0 or from 1. "
        "Give each answer as a letter."
    )


def _letter(row: DataRow, answer: str, options: Mapping[str, str]) -> str:
    listed = dict(zip(LETTERS, options.values(), strict=False))
    matches = [letter for letter, text in listed.items() if text == answer] or [
        letter for letter, text in listed.items() if text.casefold() == answer.casefold()
    ]
    if len(matches) == 1:
        return matches[0]
    if (letter := answer.strip("().").upper()) in listed:
        return letter
    raise row.error(
        f"the answer {excerpt(answer)} is neither a letter from A to {max(listed)} "
        "nor the text of exactly one option."
    )


def _split(row: DataRow, cell: str) -> Any:
    if not cell.startswith(("[", "{")):
        return [part for part in cell.split("\n" if "\n" in cell else "|") if part.strip()]
    if isinstance(value := structured(cell), str):
        raise row.error(f'the options {excerpt(cell)} are not a list like ["a", "b"].')
    return value


def _marked(row: DataRow, value: Any) -> tuple[Sequence[str], Any]:
    """The marks and the texts of a list, a mapping from letters, or either of ARC's two forms."""
    if isinstance(value, list) and all(isinstance(option, Mapping) for option in value):
        value = {key: [option.get(key) for option in value] for key in ("label", "text")}
    if not isinstance(value, Mapping):
        return LETTERS, value
    if all(isinstance(value.get(key), list) for key in ("label", "text")):
        marks = [str(mark).strip().upper() for mark in value["label"]]
        if len(set(marks)) != len(value["text"]):
            raise row.error("each option needs a label of its own.")
        return marks, value["text"]
    by_letter = {str(key).strip().upper(): text for key, text in value.items()}
    if tuple(sorted(by_letter)) != LETTERS[: len(by_letter)]:
        raise row.error("the options' keys must be the letters A, B, C and so on.")
    texts = [by_letter[letter] for letter in sorted(by_letter)]
    # A table of questions with four and five options pads the shorter ones.
    while texts and texts[-1] is None:
        texts.pop()
    return LETTERS, texts


def _option_columns(row: DataRow, columns: Columns) -> list[str]:
    texts = []
    for letter in LETTERS:
        names = (letter, f"option_{letter}", f"choice_{letter}")
        if (text := replace(columns, usual={letter: names}).optional_text(row, letter)) is None:
            break
        texts.append(text)
    # Other questions may have columns named a and b for their operands.
    answer = columns.text(row, "answer").upper()
    names_one = answer in map(str.upper, texts) and not _LIKE_A_NUMBER.search(answer)
    return texts if len(texts) > 1 and (answer.strip("().") in LETTERS or names_one) else []
