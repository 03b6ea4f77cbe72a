"""What kind of answers a file's references are. The whole column decides."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from interp.errors import InterpError
from interp.reading.asked import AnswerType
from interp.reading.numbers import whole_number
from interp.reading.values import Number

MAX_INFERRED_LABELS = 50
#: A date in figures, or a time of day with seconds. Neither is a formula.
DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{2,4}(?:[ T][\d:]+)?|\d+:\d\d:\d\d(?: [AP]M)?")

_PAIRS = (("yes", "no"), ("true", "false"))
# A worked solution ends in its result: `#### 18` in GSM8K, and `# 18` or `A: 18` in its copies.
_ENDING = re.compile(r"(?:####|^\#+ |^A: )([^\n#]+)\Z", re.M)
_BOXED = re.compile(r"\\(?:boxed|fbox) ?\{")
_LETTER = re.compile(r"\(([A-Z])\)|([A-J])[.)]?", re.I)
_LISTED_LETTER = re.compile(r"(?<!\S)(?:\(([A-Z])\)|([A-J])[.):])\s")
_QUOTED = re.compile(r"[\[({ ]*b?['\"].*['\"].*", re.S)
_LATEX = re.compile(r"\\[A-Za-z]{2}|[\w)}]\^[\w({-]|[√π]|\A\$.+\$\Z")
_BRACKETED = re.compile(r"[\[{].*[\]}]|[\[\](){}<> ]+", re.S)
_ALGEBRA = re.compile(
    r"(?=.*[0-9+=])(?=.*[a-z+*=<>!(])(?:sqrt|pi|[a-z](?![a-z])|[-+*/=<>!(),. 0-9\]])+"
)
# Labels such as `[POS]` and `c1` are no literals and no algebra.
_NAME = re.compile(r"[\[{(]?[A-Za-z][\w ]+[\]})]?")
_DECIMAL_COMMA = re.compile(r"[-+−]?[0-9. ]*,[0-9]+(?:[eE][-+]?[0-9]+)? ?[€%]?")


class UnreadableReference(InterpError):
    """The reference at `index` does not fit. The message lacks the place, for the caller to add."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


@dataclass(frozen=True)
class References:
    """`values` has each row's right answer, in the form in which answers are read."""

    kind: AnswerType
    labels: tuple[str, ...]
    values: tuple[Number | str, ...]


def classify(
    references: Sequence[str],
    questions: Sequence[str],
    labels: Sequence[str] = (),
    kind: Literal["text"] | None = None,
) -> References:
    r"""Read a column of references. `labels` are the allowed answers, if the user gave them.

    `kind` is for a layout whose references are known to be text, whatever they look like.

    >>> classify(["(B)", "(A)"], ["(A) tin (B) oak (C) wool"] * 2)
    References(kind='choice', labels=('A', 'B', 'C'), values=('B', 'A'))
    >>> classify(["12", r"3\sqrt{2}"], ["Area?", "Diagonal?"]).kind
    'symbolic'
    """
    cells = [reference.strip() for reference in references]
    if labels:
        return _labelled(cells, _given_labels(labels))
    if kind:
        return References(kind, (), tuple(cells))
    cells = [_result(cell) for cell in cells]
    numbers = [whole_number(cell) for cell in cells]
    values = tuple(c if n is None else n for c, n in zip(cells, numbers, strict=True))
    others = [value for value in values if isinstance(value, str)]
    if not others:
        return References("number", (), values)
    if letters := _letters(cells, questions):
        return _labelled(cells, letters)
    if any(map(_QUOTED.fullmatch, others)) or all(map(DATE.fullmatch, cells)):
        return References("text", (), tuple(cells))
    if any(map(_LATEX.search, others)):
        return References("symbolic", (), values)
    named = all(map(_NAME.fullmatch, cells))
    if not named and any(map(_BRACKETED.fullmatch, others)):
        return References("text", (), tuple(cells))
    if not named and all(map(_ALGEBRA.fullmatch, others)):
        return References("symbolic", (), values)
    _refuse_damaged_numbers(values)
    if len(others) == len(cells) and (inferred := _inferred_labels(cells, questions)):
        return _labelled(cells, inferred)
    return References("text", (), tuple(cells))


def same_reference(first: str, second: str) -> bool:
    """Whether two cells give the same right answer, each in any form that a reference may have.

    >>> same_reference("Add them. #### 18", "18.0"), same_reference("(B)", "b")
    (True, True)
    """

    def meaning(reference: str) -> Number | str:
        result = _result(reference.strip())
        number = whole_number(result)
        return (_letter(result) or result).casefold() if number is None else number

    return meaning(first) == meaning(second)


def _result(reference: str) -> str:
    """The result of a reference that is a whole worked solution."""
    if ending := _ENDING.search(reference):
        return ending[1].strip()
    start = max((box.end() for box in _BOXED.finditer(reference)), default=len(reference))
    depth = 1
    for end in range(start, len(reference)):
        depth += {"{": 1, "}": -1}.get(reference[end], 0)
        if not depth:
            return reference[start:end].strip()
    return reference


def _refuse_damaged_numbers(values: Sequence[Number | str]) -> None:
    """Compared as text, a column of numbers with a few flaws would be scored wrongly in silence."""
    others = {index: value for index, value in enumerate(values) if isinstance(value, str)}
    for index, cell in others.items():
        if _DECIMAL_COMMA.fullmatch(cell):
            raise UnreadableReference(
                index,
                f"the answer {cell[:40]!r} may have a decimal comma. "
                "Write numbers with a decimal point and no thousands separator.",
            )
    if 2 * len(others) <= len(values):
        index = min(others)
        raise UnreadableReference(
            index,
            f"the answer {others[index][:40]!r} is not a plain number, as others are. "
            "If the answers are labels, list them with --labels.",
        )


def _letter(cell: str) -> str | None:
    match = _LETTER.fullmatch(cell)
    return (match[1] or match[2]).upper() if match else None


def _letters(cells: Sequence[str], questions: Sequence[str]) -> tuple[str, ...]:
    """The options' letters, if every reference is one."""
    letters = {_letter(cell) or "" for cell in cells}
    if "" in letters:
        return ()
    # The options are part of the questions, and the last one may never be the answer.
    listed = {a or b for question in questions for a, b in _LISTED_LETTER.findall(question)}
    count = ascii_uppercase.index(max(letters | {"B"})) + 1
    while count < len(ascii_uppercase) and ascii_uppercase[count] in listed:
        count += 1
    return tuple(ascii_uppercase[:count])


def _inferred_labels(cells: Sequence[str], questions: Sequence[str]) -> tuple[str, ...]:
    """The different references, if they clearly repeat.

    The prompt lists the labels, so those of open questions would be an answer key.
    """
    spellings = {cell.casefold(): cell for cell in reversed(cells)}
    for pair in _PAIRS:
        if set(spellings) <= set(pair):
            return pair
    # Several responses to one question do not make its answer repeat.
    asked = set(zip(questions, map(str.casefold, cells), strict=True))
    uses = list(Counter(answer for _, answer in asked).values())
    repeat = len(asked) >= len(uses) * min(len(uses), 3) and 10 * uses.count(1) <= len(asked)
    if not repeat or not 2 <= len(uses) <= MAX_INFERRED_LABELS:
        return ()
    return tuple(spellings[key] for key in sorted(spellings))


def _given_labels(labels: Sequence[str]) -> tuple[str, ...]:
    allowed = tuple(str(label).strip() for label in labels)
    distinct = {label.casefold() for label in allowed if label}
    if isinstance(labels, str) or len(distinct) < max(2, len(allowed)):
        raise InterpError(f"Labels must be a list of two or more different names, not {labels!r}.")
    return allowed


def _labelled(cells: Sequence[str], labels: tuple[str, ...]) -> References:
    lettered = labels == tuple(ascii_uppercase[: len(labels)])
    by_name = {label.casefold(): label for label in labels}
    values = []
    for index, cell in enumerate(cells):
        name = (_letter(cell) or cell) if lettered else cell
        if name.casefold() not in by_name:
            raise UnreadableReference(
                index, f"the answer {cell[:40]!r} is not one of the labels {', '.join(labels)}."
            )
        values.append(by_name[name.casefold()])
    return References("choice" if lettered else "label", labels, tuple(values))
