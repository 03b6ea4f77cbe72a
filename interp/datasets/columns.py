"""Finding our columns among a user's, and reading their cells."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from interp.datasets.layouts import COMMON_PLACES, PLAIN, Layout
from interp.datasets.replies import conversation, replies
from interp.datasets.row import (
    ABSENT,
    DataRow,
    excerpt,
    is_blank,
    plain_name,
    sole,
    storable,
    structured,
)
from interp.errors import InterpError
from interp.reading.asked import Asked
from interp.reading.finding import find_answers
from interp.reading.references import UnreadableReference, classify, same_reference

PROCEDURE_COLUMNS = ("algorithm", "x", "y")
_OPTIONAL = ("id", "prompt", "look_back", "operation", "steps", "returns", "inputs")
COLUMN_NAMES = (*COMMON_PLACES, *PROCEDURE_COLUMNS, *_OPTIONAL)

#: Where a row keeps the answer of the file that is joined to it, if it has another already.
JOINED_ANSWER = "joined_answer"
ANSWER_NAMES = {"answer", JOINED_ANSWER, *COMMON_PLACES["answer"].split()}
_TRUE = "gold|golden|gt|ground_?truth|truth|reference|ref|expected|target|label|solution"
_LIKE_THE_TRUTH = re.compile(
    rf"(?:{_TRUE}|(?:{_TRUE}|true|correct|right)_?(?:answer|label|output|result|value|option))s?"
    rf"|(?:answer|y)_?(?:{_TRUE}|true|key)|answers|final_answer"
)
# The names inside these cells are a problem's or a response's own, such as a variable `target`.
_NO_TRUTH_INSIDE = ("interp", "values", "inputs", "data", "settings", "response_text")
_ONE_COMMA = re.compile(r"[-+−–$€£\d.\s]*,\d+(?:[eE][-+]?\d+)?[$€£%\s]*")


@dataclass(frozen=True)
class Columns:
    """Where a row keeps each of our fields.

    `chosen` has the user's name for a field. Otherwise the names that are `usual` for a public task
    are tried, and then those of the file's `layout`. `used` collects the names that were read.
    """

    chosen: Mapping[str, str] = field(default_factory=dict)
    usual: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    layout: Layout = PLAIN
    used: dict[tuple[str, str], None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if unknown := set(self.chosen) - set(COLUMN_NAMES):
            raise InterpError(
                f"{min(unknown)!r} is not a column that interp reads. Write OURS=YOURS, where "
                f"OURS is one of {', '.join(COLUMN_NAMES)}."
            )

    def candidates(self, name: str) -> list[str]:
        if name in self.chosen:
            return [self.chosen[name]]
        places = self.layout.places.get(name, COMMON_PLACES.get(name, "")).split()
        ours = self.usual.get(name, () if name in places else (name,))
        # After --column answer=output, `output` is not the response as well.
        taken = {plain_name(place) for place in self.chosen.values()} - {"messages", "prompt"}
        others = [place for place in places if plain_name(place) not in taken]
        return [*others, *ours] if name in taken else [*ours, *others]

    def key(self, row: DataRow, name: str) -> str | None:
        """The name, perhaps a nested one, under which `row` keeps the field `name`."""
        if self.chosen.get(name) in row.fields:
            return self.chosen[name]
        for candidate in self.candidates(name):
            keys = row.keys_like(candidate)
            if len(keys) > 1:
                raise row.error(
                    f"both {keys[0]!r} and {keys[1]!r} could be the {name}. "
                    f"Choose with --column {name}=NAME, or rename one."
                )
            if keys or row.at(candidate) is not ABSENT:
                return keys[0] if keys else candidate
        return None

    def cell(self, row: DataRow, name: str) -> Any:
        """The cell as it is, or None if it is absent."""
        if (key := self.key(row, name)) is None:
            return None
        self.used[name, key] = None
        return row.at(key)

    def value(self, row: DataRow, name: str) -> Any:
        """The cell, or None if it is absent or blank."""
        cell = self.cell(row, name)
        return None if is_blank(cell) else cell

    def text(self, row: DataRow, name: str) -> str:
        """A cell that must hold one value."""
        value = sole(self.value(row, name))
        if is_blank(value):
            self.require([row], name)
            raise row.error(f"the {name} is empty.")
        if isinstance(value, list | dict):
            inner = next(iter(value), "NAME") if isinstance(value, dict) else 0
            raise row.error(
                f"the {name} must be one value, not a {type(value).__name__}. A name with dots "
                f"leads into a cell, as in --column {name}={self.key(row, name)}.{inner}."
            )
        return storable(str(value).lower() if isinstance(value, bool) else str(value).strip())

    def optional_text(self, row: DataRow, name: str) -> str | None:
        return None if self.value(row, name) is None else self.text(row, name)

    def question(self, row: DataRow) -> str:
        """The question: a text, the last thing that a conversation asks, or the layout's own."""
        if self.layout.question and self.key(row, "question") is None:
            filled = re.sub(r"{(\w+)}", lambda m: str(row.at(m[1])).strip(), self.layout.question)
            return storable(filled)
        if turns := conversation(self.value(row, "question")):
            asked = [turn["content"].strip() for turn in turns if turn["role"] == "user"]
            if not any(asked[-1:]):
                raise row.error("the conversation has no question from the user.")
            return asked[-1]
        return self.text(row, "question")

    def refuse_rival_answers(self, rows: Sequence[DataRow]) -> None:
        """Ask which column is the truth if two that could be disagree: one may be a model's own."""
        settled = self.layout.places.get("answer", "").split()
        if "answer" in (*self.chosen, *self.usual, *settled):
            return
        taken = set(map(plain_name, self.chosen.values()))
        closed = {*_NO_TRUTH_INSIDE, *map(plain_name, self.candidates("response"))}
        for row in rows:
            if (ours := self.key(row, "answer")) is None or is_blank(answer := sole(row.at(ours))):
                continue
            for key, cell in flat_cells(row.fields):
                name, cell = plain_name(key), sole(cell)
                column, inside, _ = name.partition(".")
                # What a known tool keeps inside its cells is its own bookkeeping.
                if name in taken or (inside and (self.layout.name or column in closed)):
                    continue
                if _contradicts(name, cell, str(answer)) and (
                    not name.endswith("final_answer") or self._may_be_the_models(row, ours)
                ):
                    raise row.error(
                        f"{ours!r} is {excerpt(str(answer))} and {key!r} is {excerpt(str(cell))}, "
                        "and either could be the right answer. Name it with --column answer=NAME."
                    )

    def _may_be_the_models(self, row: DataRow, key: str) -> bool:
        """Whether the column is a plain `answer` that no response of the row speaks against.

        Only then can a `final_answer`, which is mostly a model's own, be the truth.
        """
        answer = str(sole(row.at(key)))
        if plain_name(key) != "answer" or (response := self.key(row, "response")) is None:
            return plain_name(key) == "answer"
        read = classify([answer], [""])
        said = find_answers(Asked(read.kind, read.labels), replies(row.at(response))[0].text or "")
        return bool(said) and same_reference(answer, str(said[0].value))

    def require(self, rows: Sequence[DataRow], name: str) -> None:
        """Refuse rows among which none has the column."""
        if any(self.key(row, name) is not None for row in rows):
            return
        present = ", ".join(excerpt(str(key)) for key in list(rows[0].fields)[:15])
        fix = f" Name yours with --column {name}=NAME." if name in COLUMN_NAMES else ""
        if rows[0].keys_like("custom_id") and name in ("question", "answer"):
            fix = (
                " A batch's output has no questions or answers: add them with --join FILE, whose "
                "rows have the same custom_id."
            )
        wanted = self.chosen.get(name) or self.usual.get(name, (name,))[0]
        raise rows[0].error(f"no column {wanted!r} among {present}.{fix}")


def flat_cells(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The cells and those inside them, by their names with dots."""
    for key, cell in fields.items():
        yield f"{prefix}{key}", cell
        if isinstance(inner := structured(cell), Mapping):
            yield from flat_cells(inner, f"{prefix}{key}.")


def _contradicts(name: str, cell: Any, answer: str) -> bool:
    """Whether a column's name says that it is the truth, and its cell is another answer."""
    is_answer = name in ANSWER_NAMES
    if not (is_answer or _LIKE_THE_TRUTH.fullmatch(name.rpartition(".")[2])) or is_blank(cell):
        return False
    if same_reference(answer, str(cell)):
        return False
    if is_answer:
        return True
    # A `label` may be a topic, a `reference` a citation, and a `solution` may have no result.
    try:
        ours, theirs = (classify([text], [""]) for text in (answer, str(cell)))
    except UnreadableReference:
        return False
    is_short = len(str(theirs.values[0]).split()) <= 2 + len(str(ours.values[0]).split())
    # One formula has many spellings.
    is_comparable = ours.kind == theirs.kind != "symbolic" and not isinstance(cell, dict | list)
    return is_comparable and is_short


def refuse_decimal_comma(row: DataRow, name: str, text: str) -> None:
    """Refuse a number with one comma, which may group thousands or be the decimal mark."""
    if _ONE_COMMA.fullmatch(text):
        raise row.error(
            f"the {name} {excerpt(text)} may have a decimal comma. "
            "Write numbers with a decimal point and no thousands separator."
        )
