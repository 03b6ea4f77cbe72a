"""Problems from a public task, or from a user's file or folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from interp.datasets.columns import ANSWER_NAMES, COLUMN_NAMES, JOINED_ANSWER, Columns
from interp.datasets.entries import Source, read_entries
from interp.datasets.given import Entry, given_problems
from interp.datasets.public import PUBLIC_TASKS
from interp.datasets.readers import JSON_SUFFIXES, PACKED_SUFFIXES, TABLE_SUFFIXES, read_rows
from interp.datasets.row import ABSENT, DataRow, excerpt, first_few, storable
from interp.errors import InterpError, collected_notices, notify
from interp.families.family import Family
from interp.families.problem import Problem

TASK_NAMES = tuple(PUBLIC_TASKS)


def load_problems(
    task: str | None, data: Path | None, *, with_responses: bool = False, **options: Any
) -> list[Problem]:
    """The problems of `load_entries`, which takes the same arguments, without their rows."""
    entries = load_entries(task, data, with_responses=with_responses, **options)
    return given_problems(entries) if with_responses else [entry.problem for entry in entries]


def load_entries(
    task: str | None,
    data: Path | None,
    *,
    columns: Mapping[str, str] = {},
    labels: Sequence[str] = (),
    with_responses: bool = False,
    join: Path | None = None,
    family: Family | None = None,
) -> list[Entry]:
    """The problems of a public `task` (from the Hub, or from `data`), or else a user's own `data`.

    `columns` maps our column names to the user's. `with_responses` fills `Problem.response`, and
    the prompt that it answered. `join` is a second file, with more columns for the same ids. A
    `family` reads the true steps of each row.
    """
    if task is not None and task not in PUBLIC_TASKS:
        raise InterpError(f"There is no task {task!r}. Choose from {', '.join(TASK_NAMES)}.")
    public = PUBLIC_TASKS[task] if task else None
    lookup = Columns(columns, public.usual if public else {})
    if data is None:
        if task is None or public is None or with_responses or join:
            raise InterpError("Give the file to read with --data FILE.")
        source = Source(task, public.repository, public.download(), public=task, family=family)
        return read_entries(source, lookup, labels, with_responses)
    ours = [name for name in (*COLUMN_NAMES, *lookup.usual) if name != "score"]
    names = [place for name in ours for place in lookup.candidates(name)]
    files = _files(Path(data))
    tables = {
        prefix: read_rows(path, names, public.default_header if public else ())
        for prefix, path in files.items()
    }
    if join is not None:
        tables = _joined(tables, read_rows(Path(join), [*names, "custom_id"]), lookup)
    entries = []
    # The files of a folder have the same columns, and so the same notices.
    with collected_notices():
        for prefix, path in files.items():
            source = Source(
                task or storable(_stem(path).name), str(path), tables[prefix], path, task, family
            )
            entries += [
                replace(entry, problem=replace(entry.problem, id=prefix + entry.problem.id))
                for entry in read_entries(source, lookup, labels, with_responses)
            ]
    return entries


def _stem(path: Path) -> Path:
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).with_suffix("")


def _files(data: Path) -> dict[str, Path]:
    """The files to read, by the prefix that keeps their ids apart."""
    if not data.is_dir():
        return {"": data}
    paths = sorted(data.rglob("*"), key=lambda path: path.parts)
    paths = [path for path in paths if _holds_rows(path, data)]
    plain = [path for path in paths if path.suffix.lower() not in PACKED_SUFFIXES]
    # Beside plain files, a packed one is as likely a copy of them, or something else altogether.
    if plain and (packed := sorted(set(paths) - set(plain))):
        unread = first_few([str(path.relative_to(data)) for path in packed], 1)
        notify(
            f"{data} holds plain files, so its packed files and workbooks are not read: "
            f"{unread}. To read those, give them a folder of their own."
        )
    files: dict[str, Path] = {}
    for path in plain or paths:
        prefix = f"{_stem(path.relative_to(data)).as_posix()}/"
        if files.setdefault(prefix, path) != path:
            raise InterpError(f"{files[prefix]} and {path} have the same name. Keep one.")
    if not files:
        raise InterpError(f"{data} holds no JSON Lines, JSON, table, Parquet or Inspect file.")
    return files


def _holds_rows(path: Path, folder: Path) -> bool:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    hidden = any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    # lm-evaluation-harness writes its totals beside its samples, and names both by the time.
    totals = path.match("results_????-??-??T*.json") and any(path.parent.glob("samples_*.jsonl"))
    readable = suffix in JSON_SUFFIXES + TABLE_SUFFIXES + PACKED_SUFFIXES
    in_a_run = any(_is_run(folder / inner) for inner in path.relative_to(folder).parents[:-1])
    return readable and path.is_file() and not (hidden or totals or in_a_run)


def _is_run(folder: Path) -> bool:
    """Whether interp keeps a run here, whose records are not problems."""
    has_records = (folder / "parts").exists() or (folder / ".lock").exists()
    return has_records and (folder / "run.json").is_file()


def _joined(
    tables: Mapping[str, list[DataRow]], others: Sequence[DataRow], columns: Columns
) -> dict[str, list[DataRow]]:
    """Each row with the columns that it lacks, from the one of `others` that has its id."""
    ids = Columns(usual={"id": (columns.chosen.get("id", "custom_id"), "custom_id", "id")})
    by_id: dict[str, DataRow] = {}
    for other in others:
        if by_id.setdefault(name := ids.text(other, "id"), other) is not other:
            raise other.error(f"the id {excerpt(name)} appears twice, so rows cannot be joined.")
    unmatched = set(by_id)

    def join(row: DataRow) -> DataRow:
        if (name := ids.text(row, "id")) not in by_id:
            raise row.error(f"the file to join has no row with the id {excerpt(name)}.")
        unmatched.discard(name)
        other = by_id[name]
        more = {key: cell for key, cell in other.fields.items() if not row.keys_like(str(key))}
        for key in filter(row.keys_like, sorted(ANSWER_NAMES)):
            if other.at(key) not in (ABSENT, row.at(key)):
                more[JOINED_ANSWER] = other.at(key)
        return DataRow(row.where, row.fields | more, row.separator or other.separator)

    joined = {prefix: list(map(join, rows)) for prefix, rows in tables.items()}
    # A batch's output lacks the requests that failed, and those keep their place in the count.
    failed = [n for n, row in by_id.items() if n in unmatched and row.keys_like("body")]
    joined[next(reversed(joined))] += [by_id[name] for name in failed]
    unmatched.difference_update(failed)
    if unmatched:
        notify(
            f"{len(unmatched):,} of the {len(by_id):,} rows to join match no row and are left out, "
            f"such as {excerpt(min(unmatched))}."
        )
    return joined
