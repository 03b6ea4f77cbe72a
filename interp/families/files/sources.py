"""Problems from a public task, or from a user's file or folder."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from interp.errors import InterpError, InterpWarning
from interp.families.family import Family
from interp.families.files.columns import COLUMN_NAMES, Columns
from interp.families.files.entries import Source, read_entries
from interp.families.files.given import Entry, given_problems
from interp.families.files.public import PUBLIC_TASKS
from interp.families.files.readers import JSON_SUFFIXES, PACKED_SUFFIXES, TABLE_SUFFIXES, read_rows
from interp.families.files.row import Row, excerpt, storable
from interp.families.problem import Problem

TASK_NAMES = tuple(PUBLIC_TASKS)


def load_problems(
    task: str | None,
    data: Path | None,
    *,
    columns: Mapping[str, str] = {},
    labels: Sequence[str] = (),
    with_responses: bool = False,
    join: Path | None = None,
    family: Family | None = None,
) -> list[Problem]:
    """The problems of a public `task` (from the Hub, or from `data`), or else a user's own `data`.

    `columns` maps our column names to the user's. `with_responses` fills `Problem.response`, and
    the prompt that it answered. `join` is a second file, with more columns for the same ids. A
    `family` reads the true steps of each row.
    """
    entries = load_entries(
        task,
        data,
        columns=columns,
        labels=labels,
        with_responses=with_responses,
        join=join,
        family=family,
    )
    return given_problems(entries) if with_responses else [entry.problem for entry in entries]


def load_entries(
    task: str | None,
    data: Path | None,
    *,
    columns: Mapping[str, str],
    labels: Sequence[str],
    with_responses: bool,
    join: Path | None = None,
    family: Family | None = None,
) -> list[Entry]:
    """As `load_problems`, with the rows. A row that lacks its response is kept."""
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
    with _each_notice_once():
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
    files: dict[str, Path] = {}
    for path in sorted(data.rglob("*"), key=lambda path: path.parts):
        name = path.relative_to(data)
        suffix = Path(name.name.lower().removesuffix(".gz")).suffix
        hidden = any(part.startswith(".") for part in name.parts)
        # lm-evaluation-harness writes its totals beside its samples.
        totals = path.match("results_*.json") and any(path.parent.glob("samples_*.jsonl"))
        readable = suffix in JSON_SUFFIXES + TABLE_SUFFIXES + PACKED_SUFFIXES
        if readable and path.is_file() and not hidden and not totals:
            prefix = f"{_stem(name).as_posix()}/"
            if (first := files.setdefault(prefix, path)) == path:
                continue
            plain, packed = sorted((first, path), key=_is_packed)
            if _is_packed(plain) == _is_packed(packed):
                raise InterpError(f"{first} and {path} have the same name. Keep one.")
            files[prefix] = plain
            notice = f"{packed} is taken for a copy of {plain.name}, and is not read."
            warnings.warn(notice, InterpWarning, stacklevel=2)
    if not files:
        raise InterpError(f"{data} holds no JSON Lines, JSON, CSV, TSV, Parquet or Inspect file.")
    return files


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() in PACKED_SUFFIXES


def _joined(
    tables: Mapping[str, list[Row]], others: Sequence[Row], columns: Columns
) -> dict[str, list[Row]]:
    """Each row with the columns that it lacks, from the one of `others` that has its id."""
    own = (columns.chosen["id"],) if "id" in columns.chosen else ()
    ids = Columns(usual={"id": (*own, "custom_id", "id")})
    by_id: dict[str, Row] = {}
    for other in others:
        if by_id.setdefault(name := ids.text(other, "id"), other) is not other:
            raise other.error(f"the id {excerpt(name)} appears twice, so rows cannot be joined.")
    unmatched = set(by_id)

    def join(row: Row) -> Row:
        if (name := ids.text(row, "id")) not in by_id:
            raise row.error(f"the file to join has no row with the id {excerpt(name)}.")
        unmatched.discard(name)
        more = {k: cell for k, cell in by_id[name].fields.items() if not row.keys_like(str(k))}
        return Row(row.where, row.fields | more, row.separator or by_id[name].separator)

    joined = {prefix: list(map(join, rows)) for prefix, rows in tables.items()}
    if unmatched:
        notice = (
            f"{len(unmatched):,} of the {len(by_id):,} rows to join match no row and are left out, "
            f"such as {excerpt(min(unmatched))}."
        )
        warnings.warn(notice, InterpWarning, stacklevel=2)
    return joined


@contextmanager
def _each_notice_once() -> Iterator[None]:
    """The files of a folder have the same columns, and so the same notices."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for warning in {str(warning.message): warning for warning in caught}.values():
        warnings.warn(warning.message, stacklevel=2)
