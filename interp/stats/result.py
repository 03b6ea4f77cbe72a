"""A table of estimates: how it is computed, and what it holds when it cannot be."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from interp.stats.intervals import (
    SHARE,
    SHARE_DIFFERENCE,
    NotEstimable,
    Unit,
    detectable,
    floats,
    group_intervals,
)
from interp.stats.tables import Columns, Row, Tables, typed


def interval_columns(name: str) -> Columns:
    """The columns that `Resamples.interval` gives for a `name`."""
    return {name + end: float for end in ("", "_low", "_high")}


ESTIMATE = {"estimate": float, "low": float, "high": float, "n": int, "problems": int}
GAIN = {"baseline": float, **interval_columns("gain"), "detectable": float}
CHOICE = {"method": str, "dev_score": float}
Compute = Callable[[Tables], Iterable[Row]]


@dataclass(frozen=True)
class Result:
    """`compute` yields rows with these `columns`.

    The table also has a `reason`, for the rows with no estimate. If `compute` raises NotEstimable,
    that is its one row. A column `headline` is false unless a row says otherwise.
    """

    name: str
    columns: Columns
    compute: Compute

    def table(self, tables: Tables) -> pd.DataFrame:
        try:
            rows = list(self.compute(tables)) or [{"reason": "no measured row applies"}]
        except NotEstimable as error:
            rows = [{"reason": str(error)}]
        table = typed([{"headline": False} | row for row in rows], {**self.columns, "reason": str})
        if "estimate" in table:
            unexplained = table["estimate"].isna() & table["reason"].isna()
            table.loc[unexplained, "reason"] = "the outcome or its predictor does not vary"
        return table


def result(**columns: Any) -> Callable[[Compute], Result]:
    """Declare the columns of the rows that a function yields. The table has the function's name."""
    return lambda compute: Result(compute.__name__, columns, compute)


def tables_of(*results: Result) -> Callable[[Tables], dict[str, pd.DataFrame]]:
    """The `summarize` of an analysis whose derived tables are these."""
    return lambda tables: {result.name: result.table(tables) for result in results}


def attempt(keys: Row, rows: Iterable[Row]) -> list[Row]:
    """One part of a table. If it is not estimable, it is one row with the reason."""
    try:
        return [keys | row for row in rows]
    except NotEstimable as error:
        return [keys | {"reason": str(error)}]


def share(cases: pd.Series, control: pd.Series | None = None) -> Row:
    """The share that are a yes, beside a control's. Both have `source_id` in their index."""
    if cases.empty:
        raise NotEstimable("there is no such case")
    row = _mean(cases.astype(bool), SHARE)
    return row if control is None else row | gain(cases, control)


def gain(cases: pd.Series, control: pd.Series) -> Row:
    """The `GAIN` columns, for the same cases with and without an intervention."""
    row = difference(cases, control, "gain")
    least = detectable(row["gain_low"], row["gain_high"])
    return row | {"baseline": floats(control).mean(), "detectable": least}


def difference(cases: pd.Series, control: pd.Series, name: str) -> Row:
    """The paired difference of two shares, as `NAME`, `NAME_low` and `NAME_high`."""
    mean = _mean(pd.Series(floats(cases) - floats(control), cases.index), SHARE_DIFFERENCE)
    return {name: mean["estimate"], f"{name}_low": mean["low"], f"{name}_high": mean["high"]}


def _mean(values: pd.Series, unit: Unit) -> Row:
    problems = pd.factorize(values.index.get_level_values("source_id"))[0]
    mean = group_intervals(floats(values), np.zeros_like(problems), problems, unit)
    return {name: mean[name][0].item() for name in ESTIMATE}


def estimated(table: pd.DataFrame, **where: object) -> pd.DataFrame:
    """The rows that match and have an estimate."""
    for column, value in where.items():
        table = table[table[column].isin([value])]
    return table[table["estimate"].notna()]
