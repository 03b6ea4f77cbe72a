"""A result beside its control: in a claim, and in a figure."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from interp.analyses.framework.claims import Claim
from interp.charts.frames import as_estimate, labelled
from interp.stats.intervals import Estimate, mean_interval
from interp.stats.tables import Row, Tables

_SIDES = ["tested", "control", "difference"]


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


def paired_claim(
    rows: pd.DataFrame, tested: Row, control: Row, name: str, statement: str, **fields: Any
) -> Iterator[Claim]:
    """The `logprob_change` of two kinds of row, on the responses that have both.

    `tested` and `control` give their columns' values. Where the rows have a `full_effect`, the
    change is a share of that.
    """
    rows = rows.assign(full_effect=rows.get("full_effect", 1.0))
    first, second = (
        rows.merge(pd.DataFrame([where]))
        .groupby(["source_id", "problem_id", "full_effect"])["logprob_change"]
        .mean()
        for where in (tested, control)
    )
    pairs = pd.concat([first, second, first - second], axis=1, keys=_SIDES).dropna().reset_index()
    if len(pairs) and (full := pairs["full_effect"].mean()):
        pairs[_SIDES] /= full
        means = (mean_interval(pairs, side, cluster="source_id").iloc[0] for side in _SIDES)
        estimate, other, difference = map(Estimate.of, means)
        yield Claim(name, statement, estimate, control=other, difference=difference, **fields)


def beside_baseline(
    rows: pd.DataFrame, column: str, names: pd.Series, baseline: str, **keys: pd.Series
) -> pd.DataFrame:
    """The estimates under their `names`, and for each value of `keys` the first one's baseline."""
    baselines = labelled(as_estimate(rows), **keys).drop_duplicates(list(keys))
    estimates = labelled(rows, **{column: names}, **keys)
    return pd.concat([estimates, baselines.assign(**{column: baseline})])
