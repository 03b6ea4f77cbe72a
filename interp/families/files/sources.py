"""Problems from a public task, or from a user's file or folder."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from interp.errors import InterpError
from interp.families.arithmetic.procedure import parse_procedure
from interp.families.arithmetic.suites import SYMBOLS
from interp.families.files.columns import COLUMN_NAMES, Columns, excerpt, read_number, storable
from interp.families.files.public import PUBLIC_TASKS
from interp.families.files.questions import identify, question_problems
from interp.families.files.readers import JSON_SUFFIXES, TABLE_SUFFIXES, Row, read_rows
from interp.families.problem import Call, Problem, procedure_problem
from interp.text.values import Number, from_text, to_float

TASK_NAMES = tuple(PUBLIC_TASKS)

_PUBLISHED_PATH = re.compile(
    rf"(?:^|/)range_(\d+)_(\d+)/(?:int|float)/look_back(\d{{1,4}})/({'|'.join(SYMBOLS)})\.\w+$"
)


@dataclass(frozen=True)
class Entry:
    """A problem, the row that it came from, and the key of that row's response."""

    problem: Problem
    row: Row
    response_key: str | None


def load_problems(
    task: str | None,
    data: Path | None,
    *,
    columns: Mapping[str, str] = {},
    labels: Sequence[str] = (),
    with_responses: bool = False,
) -> list[Problem]:
    """The problems of a public `task` (from the Hub, or from `data`), or else a user's own `data`.

    `columns` maps our column names to the user's. `with_responses` fills `Problem.response`.
    """
    entries = load_entries(
        task, data, columns=columns, labels=labels, with_responses=with_responses
    )
    for entry in entries:
        if with_responses and entry.problem.response is None:
            raise entry.row.error("the response is missing or is not text.")
    return [entry.problem for entry in entries]


def load_entries(
    task: str | None,
    data: Path | None,
    *,
    columns: Mapping[str, str],
    labels: Sequence[str],
    with_responses: bool,
) -> list[Entry]:
    """As `load_problems`, with the rows. A row that lacks its response is kept."""
    if task is not None and task not in PUBLIC_TASKS:
        raise InterpError(f"There is no task {task!r}. Choose from {', '.join(TASK_NAMES)}.")
    public = PUBLIC_TASKS[task] if task else None
    lookup = Columns(columns, public.usual if public else {})
    if data is None:
        if public is None or with_responses:
            raise InterpError("Give the file to read with --data FILE.")
        return _entries(public.download(), task, Path(), lookup, labels, with_responses)
    names = [name for ours in (*COLUMN_NAMES, *lookup.usual) for name in lookup.candidates(ours)]
    entries = []
    for prefix, path in _files(Path(data)).items():
        rows = read_rows(path, names, public.default_header if public else ())
        entries += [
            replace(entry, problem=replace(entry.problem, id=prefix + entry.problem.id))
            for entry in _entries(rows, task, path, lookup, labels, with_responses)
        ]
    return entries


def _files(data: Path) -> dict[str, Path]:
    """The files to read, by the prefix that keeps their ids apart."""
    if not data.is_dir():
        return {"": data}
    files: dict[str, Path] = {}
    for path in sorted(data.rglob("*")):
        name = path.relative_to(data)
        hidden = any(part.startswith(".") for part in name.parts)
        if path.suffix.lower() in JSON_SUFFIXES + TABLE_SUFFIXES and path.is_file() and not hidden:
            prefix = f"{name.with_suffix('').as_posix()}/"
            if files.setdefault(prefix, path) != path:
                raise InterpError(f"{files[prefix]} and {path} have the same name. Keep one.")
    if not files:
        raise InterpError(f"{data} holds no JSON Lines, JSON, CSV or TSV file.")
    return files


def _entries(
    rows: list[Row],
    task: str | None,
    path: Path,
    columns: Columns,
    labels: Sequence[str],
    with_responses: bool,
) -> list[Entry]:
    for name in [*columns.chosen, *(["response"] if with_responses else [])]:
        columns.require(rows, name)
    if task is None:
        problems = _own_problems(rows, path, columns, labels)
    else:
        public = PUBLIC_TASKS[task]
        asked = [public.as_question(row, columns) for row in rows]
        problems = question_problems(task, asked, Columns(), labels or public.labels)
    entries = []
    for problem, row in zip(identify(problems, rows, columns), rows, strict=True):
        key = columns.key(row, "response") if with_responses else None
        cut_off = with_responses and str(columns.value(row, "finish_reason")).lower() == "length"
        given = replace(problem, response=_response(row, key), cut_off=cut_off)
        entries.append(Entry(given, row, key))
    return entries


def _response(row: Row, key: str | None) -> str | None:
    value = None if key is None else row.fields[key]
    if type(value) is int or (type(value) is float and not math.isnan(value)):
        return str(value)
    # A table has no null: an empty cell stands for it.
    if not isinstance(value, str) or (row.separator and not value):
        return None
    return storable(value)


def _own_problems(
    rows: list[Row], path: Path, columns: Columns, labels: Sequence[str]
) -> list[Problem]:
    """A file may hold procedures, questions or both."""
    kinds = [(row, _is_procedure(row, columns)) for row in rows]
    asked = [row for row, is_procedure in kinds if not is_procedure]
    questions = iter(
        question_problems(storable(path.stem), asked, columns, labels) if asked else ()
    )
    tags = _path_tags(path)
    return [
        procedure_problem("", _call(row, columns), **tags | _row_tags(row, columns))
        if is_procedure
        else next(questions)
        for row, is_procedure in kinds
    ]


def _is_procedure(row: Row, columns: Columns) -> bool:
    filled = [columns.value(row, name) is not None for name in ("algorithm", "x", "y")]
    if columns.value(row, "question") is not None:
        return all(filled)
    return any(filled) or columns.key(row, "algorithm") is not None


def _path_tags(path: Path) -> dict[str, str | int]:
    match = _PUBLISHED_PATH.search(path.absolute().as_posix())
    if match is None:
        return {}
    return {"range": f"{match[1]}-{match[2]}", "look_back": int(match[3]), "operation": match[4]}


def _row_tags(row: Row, columns: Columns) -> dict[str, str | int]:
    """A short procedure need not use all of its look-back, or all of its operators."""
    tags: dict[str, str | int] = {}
    if columns.value(row, "look_back") is not None:
        text = columns.text(row, "look_back")
        if not (whole := re.fullmatch(r"([1-9]\d{0,4})(?:\.0*)?", text)):
            raise row.error(f"the look_back {excerpt(text)} is not a whole number from 1.")
        tags["look_back"] = int(whole[1])
    if columns.value(row, "operation") is not None:
        tags["operation"] = columns.text(row, "operation").lower()
    return tags


def _call(row: Row, columns: Columns) -> Call:
    algorithm = columns.text(row, "algorithm")
    x, y = (_input(row, name, columns.text(row, name)) for name in ("x", "y"))
    try:
        call = Call(parse_procedure(algorithm), x, y)
        result = call.result
    except InterpError as error:
        raise row.error(str(error)) from error
    if columns.value(row, "expected_output") is not None:
        stated = columns.text(row, "expected_output")
        if not _agrees(row, stated, result):
            raise row.error(
                f"expected_output is {excerpt(stated)}, but the procedure returns "
                f"{excerpt(str(result))}."
            )
    return call


def _input(row: Row, name: str, text: str) -> Number:
    # The published inputs have three decimals, so 3,142 is as likely a decimal as thousands.
    value = read_number(row, f"input {name}", text, comma_groups=False)
    if value is None:
        raise row.error(f"the input {name} {excerpt(text)} is not a finite number.")
    return value


def _agrees(row: Row, text: str, result: Number) -> bool:
    """Whether `text` is `result`, up to the rounding of a spreadsheet."""
    stated: Number | None
    try:
        stated = from_text(text)
    except ValueError:
        stated = read_number(row, "expected_output", text, comma_groups=isinstance(result, int))
    if stated is None:
        return False
    if isinstance(stated, int) and isinstance(result, int):
        return stated == result
    left, right = to_float(stated), to_float(result)
    both_nan = math.isnan(left) and math.isnan(right)
    return both_nan or math.isclose(left, right, rel_tol=1e-5, abs_tol=1e-3)
