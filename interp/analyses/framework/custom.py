"""Users' analyses: from a function, an object or `file.py:name` to an `Analysis` and its work."""

import re
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from interp import fingerprint
from interp.analyses import registry
from interp.analyses.framework.analysis import Analysis, check_name
from interp.analyses.framework.work import Output, Work
from interp.errors import InterpError
from interp.stats.intervals import SHARE, Unit
from interp.stats.rates import Measure, Observations
from interp.stats.tables import Row, Tables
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
    declared = {f.name: getattr(given, f.name) for f in fields(Analysis) if hasattr(given, f.name)}
    if not callable(declared.setdefault("measure", given)) and not hasattr(given, "measure"):
        raise InterpError(
            f"{given!r:.60} is no analysis. Give a name, file.py:name, an interp.Analysis, or a "
            "function that takes a model and some traces and yields rows."
        )
    function = given.func if isinstance(given, partial) else given
    name = name or getattr(function, "__name__", type(given).__name__)
    if name == "<lambda>":
        raise InterpError('A lambda has no name for its table. Use interp.Analysis("name", ...).')
    declared.setdefault("name", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower().lstrip("_"))
    return Analysis(**declared)


def checked_works(analysis: Analysis) -> list[Work]:
    """Its work, with the code fingerprinted, the rows checked and any failure explained."""
    measure: Any = analysis.measure
    works = []
    for work in [Work(analysis.name, measure)] if callable(measure) else measure or ():
        for name in (work.name, *work.tables):
            check_name(name)
        if work.group or work.marks or work.fills:
            raise InterpError(f"{work.name} sets group, marks or fills, which only ours may.")
        checked = _Checked(analysis.name, work, is_plain=callable(measure))
        if follow_up := work.follow_up:
            follow_up = replace(follow_up, choose=partial(_choice, analysis, follow_up.choose))
        version = "" if analysis.name in registry.NAMES else fingerprint.version(work.measure)
        works.append(replace(work, measure=checked, follow_up=follow_up, version=version))
    return works


def note_having_run(work: Work) -> None:
    if work.version and isinstance(work.measure, _Checked):
        fingerprint.note_having_run(work.measure.work.measure, work.version)


def rate(name: str, source: str, definition: str, over: str, unit: Unit = SHARE) -> Observations:
    """The mean of "table.column" as a measure in `rates`: by default, a share of true values.

    `definition` is a sentence, and `over` says what the rows are, in the plural.
    """
    check_name(name)
    table, _, column = source.partition(".")

    def read(tables: Tables) -> pd.DataFrame:
        rows = tables.read(table, ["problem_id", "step", column]) if table in tables else None
        if rows is None or column not in next(tables.batches(table)):
            raise InterpError(f"The rate {name} reads {source}, which the run does not have.")
        if unit == SHARE and not rows[column].dropna().isin([True, False]).all():
            raise InterpError(f"{source} is not true or false, so give the rate {name} a unit.")
        steps = rows.filter(["problem_id", "step"]).dropna(axis=1, how="all")
        return steps.assign(**{name: rows[column]})

    title = name.replace("_", " ").capitalize()
    return Observations(read, {name: Measure(title, unit, definition, over)})


@contextmanager
def blamed_on(analysis: Analysis, part: str) -> Iterator[None]:
    """Say whose function it was that failed."""
    try:
        yield
    except Exception as error:
        failed = f"The {part} of the analysis {analysis.name} failed"
        raise InterpError(f"{failed}: {_cause(error)}{_place(error)}.") from error


def _cause(error: Exception) -> str:
    cause = error if isinstance(error, InterpError) else f"{type(error).__name__}: {error}"
    return str(cause).rstrip(".")


def _place(error: Exception) -> str:
    """The last line of the user's code that the error passed, in brackets."""
    places = [
        f" ({frame.f_code.co_filename}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if fingerprint.is_users(frame.f_globals.get("__name__"))
    ]
    return places[-1] if places else ""


def _choice(analysis: Analysis, choose: Callable[[Tables], Any], tables: Tables) -> Any:
    with blamed_on(analysis, "choice"):
        return choose(tables)


@dataclass
class _Checked:
    """Calls a user's function on many traces, or on one at a time to learn whose rows are whose."""

    analysis: str
    work: Work
    #: Whether the function takes no settings, and gives the rows of its one table with no name.
    is_plain: bool
    names_its_problems: bool = True

    def __call__(self, model: "Model", traces: Sequence["Trace"], *arguments: Any) -> Output:
        failure = None
        if len(traces) > 1 and self.names_its_problems:
            try:
                rows = self._rows(model, traces, arguments)
            except InterpError as error:
                failure = error
            else:
                self.names_its_problems = all("problem_id" in row for _, row in rows)
        if len(traces) == 1 or failure or not self.names_its_problems:
            rows = [
                (table, {"problem_id": trace.problem.id, **row})
                for trace in traces
                for table, row in self._rows(model, [trace], arguments)
            ]
        if failure:
            raise failure
        for name in self.work.tables:
            yield name, [row for table, row in rows if table == name]

    def _rows(
        self, model: "Model", traces: Sequence["Trace"], arguments: Sequence[Any]
    ) -> list[tuple[str, Row]]:
        ids = [trace.problem.id for trace in traces]
        try:
            output = self.work.measure(model, list(traces), *(() if self.is_plain else arguments))
            if output is None:
                raise InterpError("it returned None, and must yield or return rows")
            pairs = [(self.work.name, output)] if self.is_plain else output
            return [(table, _plain(row, ids)) for table, row in self._one_by_one(pairs)]
        except Exception as error:
            if type(error).__name__ == "OutOfMemoryError":
                raise
            raise InterpError(
                f"The analysis {self.analysis} failed on problem{'s' * (len(ids) > 1)} "
                f"{', '.join(ids)}{_place(error)}: {_cause(error)}. All finished work is stored, "
                "and the same command goes on from there."
            ) from error

    def _one_by_one(self, pairs: Any) -> Iterator[tuple[str, Any]]:
        for pair in pairs:
            if not (isinstance(pair, tuple) and len(pair) == 2 and pair[0] in [*self.work.tables]):
                raise InterpError(
                    f"the work {self.work.name} must yield pairs of a table's name "
                    f"({', '.join(self.work.tables)}) and its rows, not {pair!r:.60}"
                )
            table, rows = pair
            rows = flat(rows).to_dict("records") if isinstance(rows, pd.DataFrame) else rows
            yield from ((table, row) for row in ([rows] if isinstance(rows, Mapping) else rows))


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
        values = getattr(table[name].dtype, "categories", table[name])
        if isinstance(values.dtype, pd.IntervalDtype):
            table[name] = table[name].astype("string")
    return table


def checked_tables(analysis: Analysis, tables: Tables, taken: Collection[str]) -> Row:
    """What a user's `summarize` returns, as tables that can be stored under free names."""
    with blamed_on(analysis, "summarize"):
        given = analysis.summarize(tables) if analysis.summarize else {}
        frames = given.values() if isinstance(given, Mapping) else [None]
        if not all(isinstance(frame, pd.DataFrame) for frame in frames):
            raise InterpError("it must return DataFrames by name.")
        for name in given:
            check_name(name)
            if name in taken or tables.is_measured(name):
                raise InterpError(f"{name!r} is already a table's name. Give yours another name.")
        derived = {name: _storable(flat(table)) for name, table in given.items()}
    # These are next read among everyone's, where a failure could not be told from one of ours.
    for signal in analysis.signals:
        with blamed_on(analysis, f"signal {signal.name}"):
            signal.read(tables.including(derived))
    for observed in analysis.rates:
        with blamed_on(analysis, "rates"):
            observed.rows(tables.including(derived))
    return derived


def _storable(table: pd.DataFrame) -> pd.DataFrame:
    """A column of both numbers and text, as with a last row "all", becomes text."""
    for name in table:
        if table[name].dtype == object and any(isinstance(cell, str) for cell in table[name]):
            table[name] = table[name].astype("string")
    # What cannot be stored fails here, where it is known whose it is.
    pq.write_table(pa.Table.from_pandas(table), pa.BufferOutputStream())
    return table
