"""From the rows of a result to claims."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from interp.analyses.framework.claims import Claim
from interp.stats.intervals import Estimate
from interp.stats.tables import Row, Tables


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
