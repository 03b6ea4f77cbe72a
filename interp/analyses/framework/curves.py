"""Any measure by layer, split by any column of its table, its step or its problem."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from pandas.api.types import infer_dtype, is_list_like, is_numeric_dtype

from interp.analyses.framework.columns import measured_by, problem_columns, step_columns
from interp.charts.cases import CASES, with_cases
from interp.charts.chart import Chart, Runs
from interp.charts.frames import DEPTH, LAYERS, stack
from interp.charts.plots import lines
from interp.charts.plotted import Plotted
from interp.charts.sampling import sample_filter
from interp.charts.theme import Axis, label
from interp.errors import InterpError, nearest
from interp.stats.intervals import (
    INTERVAL,
    NUMBER,
    SHARE,
    NotEstimable,
    Unit,
    floats,
    mean_interval,
)
from interp.stats.responses import STEP
from interp.stats.tables import Tables

_LISTED = 200
PLACE = (*STEP, "layer", "head", "operand", "source")
#: The names that a curve needs for its own numbers.
RESULT_COLUMNS = (*INTERVAL, "problems", CASES)
# Columns that always say what was measured, and those that only describe a row.
_KINDS = ("lens", "stage", "target")
_DESCRIPTIONS = ("text", "token", "diverging_token")
#: "table.column", or a function that gives rows with `problem_id`, `layer` and `value`.
Source = str | Callable[[Tables], pd.DataFrame]


class NothingToShow(InterpError):
    """The run lacks a curve's table, column or rows. A report then leaves the figure out."""


@dataclass(frozen=True)
class CurveSpec:
    """The arguments of `Run.curve`."""

    measure: Source
    by: Sequence[str] = ()
    match: Sequence[str] = ()
    filters: Mapping[str, Any] = field(default_factory=dict)
    transform: Callable[[pd.Series], pd.Series] | None = None
    unit: Unit = NUMBER
    #: Whether every word that a filter lists must occur, and every value be finite.
    strict: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "by", listed(self.by))
        object.__setattr__(self, "match", listed(self.match))
        if both := [name for name in self.match if name in self.by]:
            raise InterpError(f"A curve cannot be both split by {both[0]!r} and matched on it.")
        if taken := [name for name in (*self.by, *self.match) if name in RESULT_COLUMNS]:
            raise InterpError(f"A curve has a column {taken[0]!r} of its own. Rename yours.")
        if not (self.transform is None or callable(self.transform)):
            raise InterpError(f"`transform` is a function of a column, not {self.transform!r:.60}.")


def listed(given: Any) -> list[Any]:
    """One value or several, as a list. None is none."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [] if given is None else list(dict.fromkeys(given)) if several else [given]


def check_known(name: object, known: Iterable[Any], kind: str) -> None:
    if name not in (known := list(dict.fromkeys(known))):
        words = [one for one in known if isinstance(one, str)]
        hint = measured_by(name) or nearest(str(name), words)
        shown = ", ".join(map(str, known[:_LISTED])) or "none"
        raise NothingToShow(f"There is no {kind} {name!r}.{hint} Choose from: {shown}.")


def curve_rows(tables: Tables, spec: CurveSpec) -> tuple[pd.DataFrame, list[str]]:
    """The rows behind a curve, with the measure as `estimate`, and the columns that split them."""
    table, _, column = str(spec.measure).partition(".")
    if callable(spec.measure):
        tables, table, column = tables.including({"rows": spec.measure(tables)}), "rows", "value"
    if table not in tables or "layer" not in (first := next(tables.batches(table))):
        layered = [name for name in tables.names if "layer" in next(tables.batches(name))]
        check_known(table, layered, 'table by layer (a measure is "table.column") named')
    if "problem_id" not in first:
        raise InterpError(f"{table} has no row for each problem. Read it with run.table.")
    check_known(column, first.select_dtypes(["number", "bool"]), f"measure in {table} named")

    where = {
        name: _chosen(tables.read(table, [name])[name], wanted, spec.strict)
        for name, wanted in spec.filters.items()
        if name in first
    }
    texts = [name for name in first if infer_dtype(first[name]) == "string"]
    texts = [name for name in texts if name not in _DESCRIPTIONS]
    wanted = ["source_id", *spec.by, *spec.match, *spec.filters]
    stored = [name for name in first if name in {*PLACE, column, *texts, *wanted}]
    rows = tables.read(table, stored, **where).dropna(subset=["layer", column])
    rows = _with_context(rows, tables, [name for name in wanted if name not in first], first)
    for name in spec.filters.keys() - where.keys():
        kept = _chosen(rows[name], spec.filters[name], spec.strict)
        rows = rows[rows[name].isin(kept) | (rows[name].isna() & (None in kept))]
    values = spec.transform(rows[column]) if spec.transform else rows[column]
    rows = rows.assign(estimate=values).dropna(subset=["estimate", *spec.by, *spec.match])
    if rows.empty:
        raise NothingToShow(
            f"No row of {spec.measure} has a value in all of the columns asked for."
        )
    is_numeric = is_numeric_dtype(rows["estimate"].infer_objects())
    if spec.strict and (not is_numeric or np.isinf(floats(rows["estimate"])).any()):
        raise InterpError(
            f"Not all values of {spec.measure} are finite numbers, so they have no mean. Give a "
            "`transform` that makes them so."
        )

    splits = [name for name in spec.by if name != "layer"]
    if "step" in rows and rows["step"].isna().nunique() == 2:
        rows["read_at"] = rows["step"].isna().map({True: "the answer", False: "a step"})
        splits.append("read_at")
    splits += _kinds(rows, [name for name in texts if name not in spec.match], splits)
    return rows, splits


def _chosen(column: pd.Series, wanted: Any, strict: bool) -> list[Any]:
    """The column's values that a filter keeps. It is a value, None, several, or a test of one."""
    if any(is_list_like(value) for value in column.dropna()[:1]):
        raise InterpError(f"The column {column.name!r} holds lists, so it cannot filter.")
    present = column.dropna().drop_duplicates().sort_values().tolist()
    if callable(wanted):
        return [value for value in present if wanted(value)]
    present += [None] * bool(column.isna().any())
    asked = listed(wanted) or [None]
    if not (kept := [value for value in present if value in asked]) or strict:
        # A range of layers or steps may reach past those that exist, but a word is a slip.
        for value in [value for value in asked if isinstance(value, str) or not kept]:
            check_known(value, present, str(column.name))
    return kept


def _with_context(
    rows: pd.DataFrame, tables: Tables, names: Sequence[str], stored: Iterable[str]
) -> pd.DataFrame:
    """The rows with the columns `names` of their step, or else of their problem."""
    problems = problem_columns(tables)
    # `problem_correct` is the problem's, also where the table or the step has a `correct`.
    aliases = problems.drop(columns="problem_id").add_prefix("problem_")
    aliases = aliases.drop(columns=problems.columns, errors="ignore")
    steps, names = pd.DataFrame(), listed(names)
    if "step" in rows and rows["step"].notna().any() and names != ["source_id"]:
        steps = step_columns(tables)
        steps = steps if {*names} <= {*steps, *aliases} else step_columns(tables, signals=True)
    for name in names:
        if name not in aliases:
            check_known(name, [*stored, *steps, *problems], "column named")
    # A column that both have is the step's only if the problem's had to take another name.
    shared = [*aliases, *(name for name in problems if f"problem_{name}" not in steps)]
    if of_step := [name for name in names if name not in shared]:
        rows = rows.merge(steps[[*STEP, *of_step]], how="left", on=STEP)
    of_problem = [name for name in names if name in shared]
    return rows.merge(problems.join(aliases)[["problem_id", *of_problem]], on="problem_id")


def _kinds(rows: pd.DataFrame, texts: Sequence[str], splits: Sequence[str]) -> list[str]:
    """The text columns that say what was measured, as `target` and `lens` do.

    One step has a row for most values of such a column. It has few of the values of a column that
    only describes its rows, such as a token.
    """
    cell, kinds = [name for name in (*STEP, "layer") if name in rows], list[str]()
    for name in texts:
        if name not in (*cell, *splits) and (overall := rows[name].nunique()) > 1:
            most = rows.groupby([*cell, *splits, *kinds], dropna=False)[name].nunique().max()
            if name in _KINDS or (most > 1 and 2 * most >= overall):
                kinds.append(name)
    return kinds


def estimate_curve(rows: pd.DataFrame, splits: Sequence[str], spec: CurveSpec) -> pd.DataFrame:
    """The mean at each layer in each group, with an interval by problem and its `Cases`."""
    keys = [*splits, "layer"]
    if lists := [name for name in (*splits, *spec.match) if is_list_like(rows[name].iloc[0])]:
        raise InterpError(f"The column {lists[0]!r} holds lists, so it cannot split a curve.")
    counted = _matched(rows, keys, spec) if spec.match else rows
    numbers = mean_interval(counted, "estimate", keys, "source_id", _unit(rows["estimate"], spec))
    numbers = with_cases(numbers, rows.loc[counted.index], keys, "estimate")
    for name in reversed(splits):
        if isinstance(order := spec.filters.get(name), list | tuple) and None not in order:
            numbers = numbers.sort_values(name, key=_rank_in(order), kind="stable")
        else:
            numbers = numbers.sort_values(name, kind="stable")
    return numbers[["layer", *splits, *INTERVAL, CASES]].reset_index(drop=True)


def _unit(values: pd.Series, spec: CurveSpec) -> Unit:
    """A measure that keeps to one side of 0, as a log-probability does, has its interval there."""
    if infer_dtype(values) == "boolean":
        return SHARE
    low, high = 0 if values.min() >= 0 else -np.inf, 0 if values.max() <= 0 else np.inf
    return Unit("number", low, high) if spec.unit == NUMBER else spec.unit


def _rank_in(order: Sequence[Any]) -> Callable[[pd.Series], pd.Series]:
    return lambda values: values.map(list(order).index)


def _matched(rows: pd.DataFrame, keys: Sequence[str], spec: CurveSpec) -> pd.DataFrame:
    """The rows of the strata that all groups have, scaled so that each group has the same mix.

    A stratum weighs as the harmonic mean of its groups' sizes, as in Mantel and Haenszel's test.
    """
    compared = [name for name in spec.by if name != "layer"]
    if not compared:
        raise InterpError("match= makes groups alike, so it needs by= to say what the groups are.")
    apart = [name for name in keys if name not in compared]
    rows = rows.assign(estimate=floats(rows["estimate"]), _group=rows.groupby(compared).ngroup())
    strata = [*apart, *spec.match]
    groups = rows.groupby(apart)["_group"].transform("nunique")
    rows = rows[rows.groupby(strata)["_group"].transform("nunique") == groups]
    if rows.empty:
        raise NothingToShow(f"No value of {', '.join(spec.match)} occurs in all of the groups.")
    size = rows.groupby([*strata, "_group"])["estimate"].transform("size")
    weight = 1 / size / (1 / size**2).groupby([rows[name] for name in strata]).transform("sum")
    group = [rows[name] for name in keys]
    weight /= weight.groupby(group).transform("mean")
    mean = (weight * rows["estimate"]).groupby(group).transform("mean")
    # These have the weighted mean as their plain one, and its sampling error too.
    return rows.assign(estimate=mean + weight * (rows["estimate"] - mean))


def curve(tables: Tables, spec: CurveSpec) -> Plotted:
    rows, splits = curve_rows(tables, spec)
    numbers = estimate_curve(rows, splits, spec).drop(columns=CASES)
    return plotted_curve(numbers, spec, value_axis(rows, spec))


def value_axis(rows: pd.DataFrame, spec: CurveSpec) -> Axis:
    name = label(str(spec.measure).partition(".")[2]) + " (transformed)" * bool(spec.transform)
    is_share = _unit(rows["estimate"], spec) == SHARE
    return Axis(f"Share where {name} is true" if is_share else f"Mean {name}", rate=is_share)


def plotted_curve(numbers: pd.DataFrame, spec: CurveSpec, axis: Axis, note: str = "") -> Plotted:
    named = {name: value for name, value in spec.filters.items() if name != "layer"}
    chosen = [f"{name} {value}" for name, value in named.items() if not callable(value)]
    chosen += [f"matched by {name}" for name in spec.match] + [note] * bool(note)
    title = f"{spec.measure} by layer" + f" ({', '.join(chosen)})" * bool(chosen)
    return Plotted(numbers, title, partial(draw_curve, y=axis, by=spec.by))


def overlaid(runs: Runs, curves: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Several runs' curves, with each layer's relative `depth` if the models' depths differ."""
    numbers = stack(curves, "run").drop(columns=CASES, errors="ignore")
    layers = {name: runs[name].model.get("layers") for name, rows in curves.items() if len(rows)}
    if len(set(layers.values()) - {None}) > 1 and "depth" not in numbers:
        depth = (numbers["layer"] + 1) / numbers["run"].map(layers)
        numbers["depth"] = depth.astype(float).round(4)
    return numbers


def draw_curve(
    numbers: pd.DataFrame,
    y: Axis | Mapping[str, Axis],
    controls: tuple[str, ...] = ("decoy",),
    by: Sequence[str] = (),
) -> go.Figure:
    """A line for each value of the first column that splits, and a panel for those of the rest."""
    x, x_title = "layer", LAYERS if numbers["layer"].min() < 0 else "Layer"
    # A user's file can have a `depth` too.
    if "depth" in numbers and "depth" not in by:
        x, x_title = "depth", DEPTH
    splits = [name for name in numbers if name not in ("layer", x, *RESULT_COLUMNS)]
    names = pd.DataFrame({name: _in_words(numbers[name]) for name in splits})
    shown = numbers.assign(
        _line=names[splits[0]] if splits else "all",
        _panel=names[splits[1:]].agg(", ".join, axis=1) if splits[1:] else "",
    )
    return lines(shown, x, x_title, y, "_line", "_panel" if splits[1:] else None, controls)


def _in_words(values: pd.Series) -> pd.Series:
    if infer_dtype(values) == "string":
        return values.fillna("all")
    return f"{values.name} = " + values.astype(str)


def curve_chart(
    name: str,
    title: str,
    caption: str,
    measure: Source | Mapping[str, Source | CurveSpec],
    y: Axis | Mapping[str, Axis],
    *,
    by: str | Sequence[str] = (),
    match: str | Sequence[str] = (),
    transform: Callable[[pd.Series], pd.Series] | None = None,
    unit: Unit = NUMBER,
    controls: tuple[str, ...] = ("decoy",),
    needs: tuple[str, ...] = ("problems",),
    compares: bool = False,
    **filters: Any,
) -> Chart[Any]:
    """A figure of the report that is one call of `Run.curve`, or with `compares` of several runs'.

    Several measures are given by their titles.
    """
    specs = {
        heading: one
        if isinstance(one, CurveSpec)
        else CurveSpec(one, by, match, filters, transform, unit)
        for heading, one in (measure if isinstance(measure, Mapping) else {"": measure}).items()
    }

    def of_run(tables: Tables) -> pd.DataFrame:
        parts = {}
        for heading, spec in specs.items():
            with suppress(NothingToShow, NotEstimable):
                sampled = replace(spec, filters={**sample_filter(tables), **spec.filters})
                parts[heading] = estimate_curve(*curve_rows(tables, sampled), sampled)
        numbers = stack(parts, "measure")
        if numbers.empty:
            return numbers
        titles = numbers.pop("measure")
        return numbers.assign(measure=titles) if isinstance(measure, Mapping) else numbers

    def of_runs(runs: Runs) -> pd.DataFrame:
        return overlaid(runs, {run: of_run(one.same_text or one) for run, one in runs.items()})

    draw = partial(draw_curve, y=y, controls=controls)
    numbers: Callable[[Any], pd.DataFrame] = of_runs if compares else of_run
    # The common text may have given a model rows that its own responses did not.
    needs = ("problems",) if compares else needs
    return Chart(name, title, caption, needs, numbers, draw, compares=compares)
