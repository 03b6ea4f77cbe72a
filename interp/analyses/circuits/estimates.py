"""From cases to the rows of a result, and from those rows to claims."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from interp.analyses.framework.claims import Claim
from interp.stats.intervals import NotEstimable, floats, mean_interval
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
    """The claim in the row of a result that matches `where`, if the run has such a row.

    A row that only gives a reason stands for all those whose keys it leaves open.
    """
    if table not in tables:
        return
    rows = tables.read(table)
    for column, value in where.items():
        keys = rows.reindex(columns=[column])[column]
        rows = rows[keys.isin([value]) | (keys.isna() & rows["estimate"].isna())]
    if len(rows):
        yield Claim.of_row(name, statement, rows.iloc[0], **fields)
