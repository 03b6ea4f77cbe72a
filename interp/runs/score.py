"""Scoring responses that the user already has, and reading a scored file as a run's tables."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interp.datasets.given import RESPONSE_TEXT, UNREADABLE, Entry, require_responses
from interp.datasets.readers import MAX_BYTES, read_rows
from interp.datasets.row import storable
from interp.datasets.sources import load_entries
from interp.errors import InterpError
from interp.families.family import Family
from interp.families.prompts import raw_prompt
from interp.families.scoring.rows import committed_values, problem_row, step_rows, truth_row
from interp.output import check_replaceable, checksum, write_atomically
from interp.reading.finding import starts_in_thought
from interp.reading.response import Reading
from interp.runs.agreement import Agreement, agreement_for

if TYPE_CHECKING:
    from interp.stats.tables import Tables

#: The field of a scored row that holds what a report needs, whatever options made the file.
RECORD = "interp"

# A scored procedure takes several times the room of its input.
_MAX_SCORED_BYTES = 8 * MAX_BYTES


@dataclass(frozen=True)
class ScoreSummary:
    """Counts of rows, and the user's columns that were `renamed` to make room for ours."""

    rows: int
    correct: int
    answered: int
    errors: int
    renamed: Mapping[str, str]
    agreement: Agreement | None = None

    def __str__(self) -> str:
        count, share = f"{self.correct:,}", f"{self.correct / self.rows:.1%}"
        if self.errors:
            most = self.correct + self.errors
            count, share = f"{count} to {most:,}", f"{share} to {most / self.rows:.1%}"
        text = f"{count} of {self.rows:,} responses are correct ({share})"
        text += f"; {self.rows - self.errors - self.answered:,} have no answer."
        if self.errors:
            text += f" {self.errors:,} could not be read, and may be either: see their `error`."
        notes = (f" Your column {old!r} is kept as {new!r}." for old, new in self.renamed.items())
        return text + "".join(notes) + (f"\n{self.agreement}" if self.agreement else "")


def score_file(
    path: Path,
    out: Path,
    *,
    columns: Mapping[str, str] = {},
    task: str | None = None,
    labels: Sequence[str] = (),
    tolerance: float = 1e-3,
    relative: float = 0.0,
    join: Path | None = None,
    family: Family | None = None,
) -> ScoreSummary:
    """Write the rows of `path` to `out` as JSON Lines, in order, each with its measures."""
    path, out = Path(path), Path(out)
    _check_out(path, out)
    if join is not None:
        _check_out(Path(join), out)
    entries = load_entries(
        task, path, columns=columns, labels=labels, with_responses=True, join=join, family=family
    )
    require_responses(entries)
    # Where the chat template opened the thoughts, only the finished responses show it.
    finished = [e.problem.response for e in entries if e.problem.response and not e.problem.cut_off]
    in_thought = 2 * sum(map(starts_in_thought, finished)) > len(finished)
    taken = {key for entry in entries for key in entry.row.fields}
    agreement = agreement_for(entries, chosen="score" in columns)
    renamed: dict[str, str] = {}
    counts = Counter[str]()

    def lines() -> Iterator[str]:
        for entry in entries:
            measures, record = _score(entry, tolerance, relative, in_thought)
            if entry.response_key is None and entry.problem.response is not None:
                measures[RESPONSE_TEXT] = entry.problem.response
            if agreement:
                measures["agrees"] = agreement.add(entry, measures["correct"])
            counts.update(name for name in ("correct", "answered", "error") if measures[name])
            users_fields = {}
            for key, value in entry.row.fields.items():
                if key not in measures and key != RECORD:
                    users_fields[key] = value
                elif not _is_scored(entry.row.fields):
                    users_fields[renamed.setdefault(key, _free_name(key, taken))] = value
            column = entry.response_key
            record["response_column"] = renamed.get(column, column) if column else RESPONSE_TEXT
            row = _strict(users_fields | measures)
            yield json.dumps(row | {RECORD: _strict(record) | {"checksum": checksum(row)}}) + "\n"

    write_atomically(out, lines())
    tallies = counts["correct"], counts["answered"], counts["error"]
    return ScoreSummary(len(entries), *tallies, renamed, agreement)


def scored_tables(path: Path) -> "Tables":
    """The `problems` and `steps` tables of a file that `score_file` wrote."""
    # Scoring starts in a fraction of the time that pandas takes to import.
    import pandas as pd

    from interp.analyses.framework.columns import FILE_COLUMNS
    from interp.analyses.framework.responses import RESPONSES
    from interp.runs.file_columns import file_columns
    from interp.runs.schema import to_table
    from interp.stats.tables import Tables

    path = Path(path)
    tables: dict[str, list[dict[str, Any]]] = {"problems": [], "steps": []}
    samples: dict[tuple[str, str], list[str]] = {}
    cells: dict[str, dict[str, Any]] = {}
    schema = RESPONSES.tables["problems"]
    assert schema is not None
    columns, seen = set(schema.names), set()
    try:
        for number, row in enumerate(read_rows(path, [RECORD], limit=_MAX_SCORED_BYTES)):
            if not _is_scored(row.fields):
                raise row.error("this row has not been scored. Run `interp score` on the file.")
            record = row.fields[RECORD]
            # A file of an earlier release may have a measure that has since been dropped.
            problem = {key: value for key, value in record["problem"].items() if key in columns}
            # Scored files that were joined end to end can repeat an id.
            name = problem["problem_id"]
            name = f"{name}@{number}" if name in seen else name
            seen.add(name)
            # Responses to one question are not independent, so they are resampled together.
            siblings = samples.setdefault((problem["question"], problem["expected"]), [])
            siblings.append(name)
            response = row.fields.get(record["response_column"])
            problem |= {"problem_id": name, "source_id": siblings[0], "sample": 0}
            problem["response"] = None if problem["error"] else storable(str(response))
            tables["problems"].append(problem)
            cells[name] = record.get("columns", {})
            tables["steps"] += [{**step, "problem_id": name} for step in record["steps"]]
        frames = {
            name: to_table(name, rows, RESPONSES.tables[name]).to_pandas(types_mapper=pd.ArrowDtype)
            for name, rows in tables.items()
        }
        if others := file_columns(cells):
            frames[FILE_COLUMNS] = others.to_pandas(types_mapper=pd.ArrowDtype)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InterpError(f"The {RECORD!r} field in {path} is damaged. Score it again.") from error
    return Tables(frames, {"model": {"name": path.stem}, "study": {"seed": 0}})


def _score(
    entry: Entry, tolerance: float, relative: float, in_thought: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The measures for the user to read, and the same as rows of a run's tables."""
    problem, cut_off = entry.problem, entry.problem.cut_off
    try:
        if problem.response is None:
            raise InterpError(UNREADABLE.capitalize())
        prompt = problem.prompt or raw_prompt(problem.given_messages)
        prompt += "<think>" if in_thought and cut_off else ""
        trace = problem.read(problem.response, prompt, cut_off)
        read = problem_row(problem, trace, tolerance=tolerance, relative=relative)
        steps = step_rows(problem, trace)
        answer = trace.answer.value if trace.answer else None
        values, error = committed_values(problem, trace), None
    except InterpError as unreadable:
        read = dict.fromkeys(problem_row(problem, Reading("", (), ())))
        steps, answer, values, error = [], None, None, str(unreadable)
    measures = {**read, "first_answer": answer, "error": error}
    if problem.steps:
        measures["values"] = values
    finish_reason = "error" if error else "length" if cut_off else "given"
    row = {"problem_id": problem.id, "finish_reason": finish_reason, "error": error}
    record = {"problem": row | truth_row(problem) | read, "steps": steps}
    return measures, record | ({"columns": problem.columns} if problem.columns else {})


def _is_scored(fields: Mapping[str, Any]) -> bool:
    record = fields.get(RECORD)
    return isinstance(record, dict) and "problem" in record


def _free_name(key: str, taken: set[str]) -> str:
    while key in taken:
        key = f"original_{key}"
    return key


def _check_out(path: Path, out: Path) -> None:
    if out.suffix.lower() != ".jsonl" or out.is_dir():
        raise InterpError(f"Scores are written as JSON Lines: give --out a .jsonl file, not {out}.")
    is_same_file = out.exists() and path.exists() and out.samefile(path)
    if is_same_file or out.resolve().is_relative_to(path.resolve()):
        raise InterpError(f"Writing {out} would change the input. Choose another --out.")
    check_replaceable(out)


def _strict(row: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has no NaN or Infinity, so these become text that float() reads. So do dates."""
    return json.loads(json.dumps(row, default=str), parse_constant=str)
