"""From the rows of one file or task to their problems."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from interp.datasets.columns import Columns, flat_cells
from interp.datasets.given import RESPONSE_TEXT, Entry, with_given
from interp.datasets.layouts import Layout, find_layout
from interp.datasets.procedures import is_procedure, read_procedure
from interp.datasets.public import PUBLIC_TASKS
from interp.datasets.questions import question_problems
from interp.datasets.replies import conversation, has_media
from interp.datasets.row import (
    MAX_DEPTH,
    DataRow,
    excerpt,
    first_few,
    is_blank,
    is_too_deep,
    plain_name,
    storable,
    structured,
)
from interp.datasets.stepped import has_steps, recognized_problems, stepped_problems
from interp.errors import notify
from interp.families.family import Family
from interp.families.problem import Problem
from interp.families.steps import as_value

# `interp generate` repeats in these what follows from the other columns.
_DERIVED = {"num_steps", "intermediate_values", "family"}
_TRUTHS = {"true": True, "false": False}


@dataclass(frozen=True)
class Source:
    """Rows that belong together. `name` is their task's, and `where` names them in messages."""

    name: str
    where: str
    rows: Sequence[DataRow]
    path: Path = Path()
    #: The public task whose rows these are.
    public: str | None = None
    #: What reads each row's true steps, if the user named it.
    family: Family | None = None


def read_entries(
    source: Source, columns: Columns, labels: Sequence[str], with_responses: bool
) -> list[Entry]:
    """One entry per row or, `with_responses`, per response. A row with none is kept."""
    for row in source.rows:
        if is_too_deep(row.fields):
            raise row.error(f"a cell has lists or objects nested more than {MAX_DEPTH} deep.")
    layout = find_layout(source.rows)
    source = replace(source, rows=_without_repeats(source, layout))
    rows, columns = source.rows, replace(columns, layout=layout, used={})
    if with_responses and layout.no_response and "response" not in columns.chosen:
        raise rows[0].error(f"there is no response: {layout.no_response}")
    for name in [*columns.chosen, *(["response"] if with_responses else [])]:
        columns.require(rows, name)
    entries = list(map(Entry, _problems(source, columns, labels), rows))
    if with_responses:
        entries = with_given(entries, columns, source.where)
    else:
        entries = [_with_earlier_turns(entry, columns) for entry in entries]
    entries = list(_identified(entries, columns))
    _report_columns(source, columns, with_responses)
    return _with_other_cells(entries, columns)


def _with_other_cells(entries: Sequence[Entry], columns: Columns) -> list[Entry]:
    """Give each problem the cells of its row that we did not read, and that hold one value."""
    read = {key for name, key in columns.used if name != "score"}
    rows = []
    for row in (entry.row for entry in entries):
        ours = {*map(row.column_of, read), "interp", RESPONSE_TEXT}
        cells = flat_cells({key: cell for key, cell in row.fields.items() if key not in ours})
        rows.append(
            {
                storable(key): cell if isinstance(cell, int | float) else storable(str(cell))
                for key, cell in cells
                if not (is_blank(cell) or isinstance(structured(cell), Mapping | list | tuple))
            }
        )
    # A table's cells are all text. A column becomes numbers or booleans if each of its cells does.
    for name in {name for row in rows for name in row} if entries[0].row.separator else ():
        holding = [row for row in rows if name in row]
        values = [_TRUTHS.get(str(row[name]).lower(), as_value(row[name])) for row in holding]
        if not any(isinstance(value, str) for value in values):
            for cells_of_row, value in zip(holding, values, strict=True):
                cells_of_row[name] = value
    return [
        replace(entry, problem=replace(entry.problem, columns=row))
        for entry, row in zip(entries, rows, strict=True)
    ]


def _with_earlier_turns(entry: Entry, columns: Columns) -> Entry:
    """A conversation's last question may need what was said before it, so that is quoted."""
    cell = columns.value(entry.row, "question")
    if (turns := conversation(cell) or ()) and has_media(structured(cell)):
        raise entry.row.error("the question has an image or a sound, and interp asks only in text.")
    if len(turns) < 2:
        return entry
    last = max(place for place, turn in enumerate(turns) if turn["role"] == "user")
    # A family works its steps out from the question's text, which must then stay as it is.
    if entry.problem.family and type(entry.problem.family) is not Family:
        raise entry.row.error(
            "the conversation has earlier turns, but its family reads one question. To ask the "
            f"last alone, name its text, as in --column question=messages.{last}.content."
        )
    earlier = "".join(f"{turn['role'].title()}: {turn['content']}\n\n" for turn in turns[:last])
    question = f"{earlier}User: {entry.problem.question}"
    return replace(entry, problem=replace(entry.problem, question=question))


def _without_repeats(source: Source, layout: Layout) -> Sequence[DataRow]:
    if (name := layout.repeated_by) is None:
        return source.rows
    values = list(dict.fromkeys(str(row.fields.get(name)) for row in source.rows))
    if len(values) > 1:
        notify(
            f"{source.where} has every response once per {name} ({', '.join(values)}). "
            f"Only the rows of {values[-1]} are read."
        )
    return [row for row in source.rows if str(row.fields.get(name)) == values[-1]]


def _problems(source: Source, columns: Columns, labels: Sequence[str]) -> list[Problem]:
    """A file may hold arithmetic procedures, questions with true steps, plain questions, or all."""
    name, family = source.name, source.family
    if source.public and family is None:
        public = PUBLIC_TASKS[source.public]
        columns.refuse_rival_answers(source.rows)
        asked = [public.as_question(row, columns) for row in source.rows]
        return question_problems(name, asked, Columns(), labels or public.labels)
    procedures, stepped, plain = (list[DataRow]() for _ in range(3))
    for row in source.rows:
        if is_procedure(row, columns):
            procedures.append(row)
        else:
            (stepped if family or has_steps(row, columns) else plain).append(row)
    columns.refuse_rival_answers(stepped + plain)
    problems = [read_procedure(row, columns, source.path) for row in procedures]
    problems += stepped_problems(name, stepped, columns, labels, family) if stepped else []
    if plain:
        recognized = None if labels else recognized_problems(name, plain, columns)
        problems += recognized or question_problems(name, plain, columns, labels)
    by_row = dict(zip(map(id, procedures + stepped + plain), problems, strict=True))
    return [by_row[id(row)] for row in source.rows]


def _identified(entries: Sequence[Entry], columns: Columns) -> Iterator[Entry]:
    """Give each problem its row's id, or else its place from 0. A repeat gets `#2`, `#3`, ..."""
    seen = Counter[str]()
    places: dict[int, int] = {}
    for entry in entries:
        place = places.setdefault(id(entry.row), len(places))
        name = columns.optional_text(entry.row, "id") or str(place)
        while seen[name]:
            seen[name] += 1
            name = f"{name}#{seen[name]}"
        seen[name] = 1
        yield replace(entry, problem=replace(entry.problem, id=name))


def _report_columns(source: Source, columns: Columns, with_responses: bool) -> None:
    """Say which columns were taken for ours without being asked for, and which were not read."""
    if source.public and source.path == Path():
        return
    guessed = {
        name: key
        for name, key in columns.used
        if name not in (*columns.chosen, *columns.usual, "score")
        and len(name) > 1
        and plain_name(key) not in (name, "choices")
    }
    # These name no file, so that the files of a folder give one notice between them.
    if guessed:
        pairs = ", ".join(f"{name}={key}" for name, key in guessed.items())
        known = f" as {columns.layout.name}," if columns.layout.name else ""
        notify(f"The rows are read{known} with {pairs}. Choose others with --column.")
    names = dict.fromkeys(key for row in source.rows for key in row.fields)
    # A tool's bookkeeping and our own measures are not what a user would expect us to read.
    if not columns.layout.name and not {"interp", RESPONSE_TEXT} & set(names):
        everything = DataRow("", names)
        used = {everything.column_of(key) for _, key in columns.used} | _DERIVED
        if unused := [excerpt(str(name)) for name in names if name not in used]:
            has_responses = "response" in set(names) - used and not with_responses
            hint = " To study those responses, add --given-responses." * has_responses
            notify(
                f"These columns are not used: {first_few(unused, 15)}. Their numbers and texts are "
                f"kept, for splitting results and as labels of a probe.{hint}"
            )
