"""A derived table: how it is computed, and what it holds when it cannot be."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from interp.stats.intervals import NotEstimable
from interp.stats.tables import Tables

Row = dict[str, Any]

GAIN = "baseline:float gain:float gain_low:float gain_high:float"
_ESTIMATE = "estimate:float low:float high:float n:int problems:int"
_TYPES = {"": "string", "int": "Int64", "bool": "boolean", "float": "float64"}


@dataclass(frozen=True)
class Result:
    """`keys` say what a row is about and `extras` follow its estimate, both as `name:type` words.

    If `compute` raises NotEstimable, the table is one row that has only a `reason`. A result with
    a `finding` gives the `findings` table its row that is marked `headline`.
    """

    name: str
    keys: str
    compute: Callable[[Tables], Iterable[Row]]
    extras: str = ""
    finding: str | None = None

    def table(self, tables: Tables) -> pd.DataFrame:
        try:
            rows = list(self.compute(tables)) or [{"reason": "no measured row applies"}]
        except NotEstimable as error:
            rows = [{"reason": str(error)}]
        headline = "headline:bool" if self.finding else ""
        words = f"{self.keys} {_ESTIMATE} {self.extras} {headline} reason".split()
        types = {name: _TYPES[kind] for name, _, kind in (word.partition(":") for word in words)}
        table = pd.DataFrame(rows, columns=list(types)).astype(types)
        unexplained = table["estimate"].isna() & table["reason"].isna()
        table.loc[unexplained, "reason"] = "the outcome or its predictor does not vary"
        if self.finding:
            table["headline"] = table["headline"].fillna(False)
        return table


def attempt(keys: Row, rows: Iterable[Row]) -> list[Row]:
    """One part of a table. If it is not estimable, it is one row with the reason."""
    try:
        return [keys | row for row in rows]
    except NotEstimable as error:
        return [keys | {"reason": str(error)}]
