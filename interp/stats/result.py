"""A table of estimates: how it is computed, and what it holds when it cannot be."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from interp.stats.intervals import NotEstimable
from interp.stats.tables import FLOAT, INT, TEXT, Row, Tables, typed


def interval_columns(name: str) -> list[tuple[str, pa.DataType]]:
    """The columns that `Resamples.interval` gives for a `name`."""
    return [(name + end, FLOAT) for end in ("", "_low", "_high")]


ESTIMATE = [("estimate", FLOAT), ("low", FLOAT), ("high", FLOAT), ("n", INT), ("problems", INT)]
GAIN = [("baseline", FLOAT), *interval_columns("gain"), ("detectable", FLOAT)]
CHOICE = [("method", TEXT), ("dev_score", FLOAT)]


@dataclass(frozen=True)
class Result:
    """`compute` yields rows with the columns of `schema`.

    The table also has a `reason`, for the rows with no estimate. If `compute` raises NotEstimable,
    that is its one row. A column `headline` is false unless a row says otherwise.
    """

    name: str
    schema: pa.Schema
    compute: Callable[[Tables], Iterable[Row]]

    def table(self, tables: Tables) -> pd.DataFrame:
        try:
            rows = list(self.compute(tables)) or [{"reason": "no measured row applies"}]
        except NotEstimable as error:
            rows = [{"reason": str(error)}]
        schema = pa.schema([*self.schema, ("reason", TEXT)])
        table = typed([{"headline": False} | row for row in rows], schema)
        if "estimate" in table:
            unexplained = table["estimate"].isna() & table["reason"].isna()
            table.loc[unexplained, "reason"] = "the outcome or its predictor does not vary"
        return table


def attempt(keys: Row, rows: Iterable[Row]) -> list[Row]:
    """One part of a table. If it is not estimable, it is one row with the reason."""
    try:
        return [keys | row for row in rows]
    except NotEstimable as error:
        return [keys | {"reason": str(error)}]


def estimated(table: pd.DataFrame, **where: object) -> pd.DataFrame:
    """The rows that match and have an estimate."""
    for column, value in where.items():
        table = table[table[column].isin([value])]
    return table[table["estimate"].notna()]
