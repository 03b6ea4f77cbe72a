"""From cases to the rows of a result, and from those rows to claims."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from interp.analyses.framework.claims import Claim
from interp.stats.intervals import Estimate, NotEstimable, floats, mean_interval
from interp.stats.resamples import Resamples
from interp.stats.result import Result
from interp.stats.tables import Row, Tables


def share(cases: pd.Series, seed: int, control: pd.Series | None = None) -> Row:
    """The share that are a yes, beside a control's. Both have `source_id` in their index."""
    if cases.empty:
        raise NotEstimable("there is no such case")
    rows = cases.astype(bool).rename("yes").reset_index()
    # Resamples would give a share of 0 or 1 an interval of no width.
    row: Row = dict(mean_interval(rows, "yes", cluster="source_id").astype(object).iloc[0])
    if control is None:
        return row
    draws = Resamples(rows["source_id"], seed)
    return row | draws.gain(draws.ratio(floats(cases)), draws.ratio(floats(control)))


def tables_of(*results: Result) -> Callable[[Tables], dict[str, pd.DataFrame]]:
    """The `summarize` of an analysis whose derived tables are these."""
    return lambda tables: {result.name: result.table(tables) for result in results}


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
