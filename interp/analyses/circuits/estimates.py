"""From cases to the rows of a result, and from those rows to claims."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from interp.analyses.framework.claims import Claim
from interp.stats.intervals import (
    SHARE,
    SHARE_DIFFERENCE,
    Estimate,
    NotEstimable,
    Unit,
    detectable,
    floats,
    mean_interval,
)
from interp.stats.tables import Row, Tables


def share(cases: pd.Series, control: pd.Series | None = None) -> Row:
    """The share that are a yes, beside a control's. Both have `source_id` in their index."""
    if cases.empty:
        raise NotEstimable("there is no such case")
    row = _mean(cases.astype(bool), SHARE)
    return row if control is None else row | gain(cases, control)


def gain(cases: pd.Series, control: pd.Series) -> Row:
    """The `GAIN` columns, for the same cases with and without an intervention."""
    row = difference(cases, control, "gain")
    least = detectable(row["gain_low"], row["gain_high"], cases.index.unique("source_id").size)
    return row | {"baseline": floats(control).mean(), "detectable": least}


def difference(cases: pd.Series, control: pd.Series, name: str) -> Row:
    """The paired difference of two shares, as `NAME`, `NAME_low` and `NAME_high`."""
    mean = _mean(pd.Series(floats(cases) - floats(control), cases.index), SHARE_DIFFERENCE)
    return {name: mean["estimate"], f"{name}_low": mean["low"], f"{name}_high": mean["high"]}


def _mean(values: pd.Series, unit: Unit) -> Row:
    rows = values.rename("value").reset_index()
    return dict(mean_interval(rows, "value", cluster="source_id", unit=unit).astype(object).iloc[0])


def claim_at(
    tables: Tables, table: str, where: Row, name: str, statement: str, **fields: Any
) -> Iterator[Claim]:
    """The claim in the row of a result that matches `where`, if the run has such a row."""
    for row in _rows_at(tables, table, where).head(1).itertuples():
        yield Claim.of_row(name, statement, row, **fields)


def estimate_at(tables: Tables, table: str, where: Row) -> Estimate | None:
    """The same row as the control for another."""
    rows = _rows_at(tables, table, where).itertuples()
    return next((Estimate.of(row) for row in rows if pd.notna(row.estimate)), None)


def _rows_at(tables: Tables, table: str, where: Row) -> pd.DataFrame:
    """A row that only gives a reason stands for all those whose keys it leaves open."""
    if table not in tables:
        return pd.DataFrame()
    rows = tables.read(table)
    for column, value in where.items():
        rows = rows[rows[column].isin([value]) | (rows[column].isna() & rows["estimate"].isna())]
    return rows
