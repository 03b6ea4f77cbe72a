"""Users' analyses: from a function, an object or `file.py:name` to an `Analysis` and its work."""

import re
import traceback
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from interp import fingerprint
from interp.analyses import registry
from interp.analyses.framework.analysis import Analysis, check_name
from interp.analyses.framework.work import Cost, Output, Row, Settings, Work
from interp.errors import InterpError
from interp.stats.tables import Tables
from interp.user_code import load_name

if TYPE_CHECKING:
    from interp.model.model import Model
    from interp.model.trace import Trace


def as_analysis(given: Any) -> Analysis:
    """A function is the `measure`. An object may also have any other field of `Analysis`."""
    name = None
    if isinstance(given, str):
        name, given = given.rpartition(":")[2], load_name(given)
    if isinstance(given, type):
        name = name or given.__name__
        try:
            given = given()
        except Exception as error:
            raise InterpError(
                f"{name}() failed with {error!r:.200}. Give an instance of it as the analysis."
            ) from error
    if isinstance(given, Analysis):
        return given
    own = {f.name: getattr(given, f.name) for f in fields(Analysis) if hasattr(given, f.name)}
    if not callable(own.setdefault("measure", given)):
        raise InterpError(
            f"{given!r:.60} is no analysis. Give a name, file.py:name, an interp.Analysis, or a "
            "function that takes a model and some traces and yields rows."
        )
    function = given.func if isinstance(given, partial) else given
    name = name or getattr(function, "__name__", type(given).__name__)
    if name == "<lambda>":
        raise InterpError('A lambda has no name for its table. Use interp.Analysis("name", ...).')
    own.setdefault("name", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower().lstrip("_"))
    return Analysis(**own)


def work_of(analysis: Analysis) -> Work:
    """The work of an analysis whose `measure` yields the rows of one table."""
    return Work(
        analysis.name,
        _Measure(analysis.name, analysis.measure),
        {analysis.name: None},
        # What it does is unknown, so take it to read each response once.
        lambda size: Cost(size.response, 100 * size.steps),
        version="" if analysis.name in registry.NAMES else fingerprint.version(analysis.measure),
    )


def note_having_run(work: Work) -> None:
    if work.version and isinstance(work.measure, _Measure):
        fingerprint.note_having_run(work.measure.function, work.version)


@contextmanager
def blamed(name: str, where: str) -> Iterator[None]:
    """Turn any exception in a user's code into one line that says whose it is."""
    try:
        yield
    except Exception as error:
        if type(error).__name__ == "OutOfMemoryError":
            raise
        frames = traceback.walk_tb(error.__traceback__)
        places = [
            f" ({frame.f_code.co_filename}, line {line})"
            for frame, line in frames
            if fingerprint.is_users(frame.f_globals.get("__name__"))
        ]
        place = places[-1] if places else ""
        cause = error if isinstance(error, InterpError) else f"{type(error).__name__}: {error}"
        raise InterpError(
            f"The analysis {name} failed {where}{place}: {str(cause).rstrip('.')}. All finished "
            "work is stored, and the same command goes on from there."
        ) from error


@dataclass
class _Measure:
    """Calls a user's function on many traces, or on one at a time to learn whose rows are whose."""

    name: str
    function: Any
    names_its_problems: bool = True

    def __call__(self, model: "Model", traces: Sequence["Trace"], settings: Settings) -> Output:
        failure = None
        if len(traces) > 1 and self.names_its_problems:
            try:
                rows = self._rows(model, traces)
            except InterpError as error:
                failure = error
            else:
                self.names_its_problems = all("problem_id" in row for row in rows)
                if self.names_its_problems:
                    yield self.name, rows
                    return
        singly = [
            {"problem_id": trace.problem.id, **row}
            for trace in traces
            for row in self._rows(model, [trace])
        ]
        if failure:
            raise failure
        yield self.name, singly

    def _rows(self, model: "Model", traces: Sequence["Trace"]) -> list[Row]:
        ids = [trace.problem.id for trace in traces]
        with blamed(self.name, f"on problem{'s' * (len(ids) > 1)} {', '.join(ids)}"):
            found = self.function(model, list(traces))
            if found is None:
                raise InterpError("it returned None, and must yield or return rows")
            rows = flat(found).to_dict("records") if isinstance(found, pd.DataFrame) else found
            return [_plain(row, ids) for row in rows]


def _plain(row: object, ids: Sequence[str]) -> Row:
    """The row with its tensors and arrays as numbers and lists."""
    if not isinstance(row, Mapping) or not all(isinstance(key, str) for key in row):
        raise InterpError(f"a row must be a dictionary from column names to values: {row!r:.60}")
    if row.get("problem_id", ids[0]) not in ids:
        raise InterpError(
            f"a row has the problem_id {row['problem_id']!r:.60}, which is not the "
            "trace.problem.id of a trace that it was given"
        )
    return {
        key: value.tolist() if hasattr(value, "tolist") else value for key, value in row.items()
    }


def flat(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame as a table is stored: its index as columns, and one text as each column's name.

    An index of whole numbers with no name only numbers the rows, and is dropped.

    >>> frame = pd.DataFrame({"step": [1, 1, 2], "norm": [2.0, 4.0, 5.0]})
    >>> flat(frame.groupby("step").agg(["min", "max"])).to_dict("list")
    {'step': [1, 2], 'norm_min': [2.0, 5.0], 'norm_max': [4.0, 5.0]}
    """
    names = [
        "_".join(str(part) for part in name if part != "") if isinstance(name, tuple) else str(name)
        for name in frame.columns
    ]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InterpError(f"two columns are named {twice[0]!r}")
    table = frame.set_axis(names, axis=1).reset_index(drop=True)
    for level in reversed(range(frame.index.nlevels)):
        labels = pd.Series(frame.index.get_level_values(level))
        name = "index" if labels.name is None else str(labels.name)
        numbering = labels.name is None and frame.index.nlevels == 1 and labels.dtype.kind == "i"
        if numbering or (name in table and labels.equals(table[name])):
            continue
        while name in table:
            name += "_index"
        table.insert(0, name, labels)
    for name in table:
        # Parquet has no plain type for the bins of `pd.cut`.
        if isinstance(
            getattr(table[name].dtype, "categories", table[name]).dtype, pd.IntervalDtype
        ):
            table[name] = table[name].astype("string")
    return table


def checked_tables(analysis: Analysis, tables: Tables, taken: Collection[str]) -> Row:
    """What a user's `summarize` returns, as tables that can be stored under free names."""
    with blamed_on(analysis, "summarize"):
        given = analysis.summarize(tables) if analysis.summarize else {}
        if not isinstance(given, Mapping) or not all(
            isinstance(t, pd.DataFrame) for t in given.values()
        ):
            raise InterpError("it must return DataFrames by name.")
        for name in given:
            check_name(name)
            if name in taken or tables.is_measured(name):
                raise InterpError(f"{name!r} is already a table's name. Give yours another name.")
        return {name: _storable(flat(table)) for name, table in given.items()}


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """A column of both numbers and text, as with a last row "all", becomes text."""
    for name in table:
        if table[name].dtype == object and any(isinstance(cell, str) for cell in table[name]):
            table[name] = table[name].astype("string")
    # What cannot be stored fails here, where it is known whose it is.
    pq.write_table(pa.Table.from_pandas(table), pa.BufferOutputStream())
    return table


@contextmanager
def blamed_on(analysis: Analysis, part: str) -> Iterator[None]:
    """Say whose function it was that failed."""
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, InterpError) else f"{type(error).__name__}: {error}"
        raise InterpError(f"The {part} of the analysis {analysis.name} failed: {cause}") from error
