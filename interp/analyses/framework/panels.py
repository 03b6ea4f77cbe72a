"""A panel: what the trace explorer shows of one table when a step or the answer is chosen."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import pandas as pd

from interp.errors import InterpError
from interp.stats.tables import Tables

VIEWS = ("table", "bars", "lines", "text", "graph")


@dataclass(frozen=True)
class Panel:
    """The rows of `table` that have the chosen `problem_id` and `step`. A null step is the answer.

    `shape(run, rows)` may turn the rows of the explorer's problems into those to show, keeping
    `problem_id` and `step`. The other columns are shown under their names, as the `view` says:

    - "table": all of them. A long text is folded, and a list is shown as tokens.
    - "bars": a bar for each row, named by the first column. Every column of numbers after that is
      a stretch of the bar. Text in a column `tag` stands beside the name.
    - "lines": the second column against the first, with a line for each value of `series`.
    - "text": the lines of the prompt and response in which the characters from `start` to `end`
      are marked, with `mark` as their legend. The prompt's count back from its end, below 0.
    - "graph": nodes and edges, which are drawn beside the response for the whole problem.

    Panels with the same title are one, and a step shows the first of them that has rows for it.
    """

    title: str
    table: str
    view: str = "table"
    _: KW_ONLY
    shape: Callable[[Any, pd.DataFrame], pd.DataFrame] | None = None
    #: How to read it, in a sentence.
    note: str = ""

    def __post_init__(self) -> None:
        if self.view not in VIEWS:
            raise InterpError(f"A panel's view is one of {', '.join(VIEWS)}, not {self.view!r}.")

    def rows(self, tables: Tables, ids: Sequence[str]) -> pd.DataFrame:
        """What it shows of these problems. In a table with no `step`, all rows are the answer's."""
        rows = tables.read(self.table, problem_id=ids) if self.table in tables else pd.DataFrame()
        if self.shape and len(rows):
            rows = self.shape(tables, rows)
        if not isinstance(rows, pd.DataFrame) or (len(rows) and "problem_id" not in rows):
            raise InterpError("its shape must return a DataFrame with a column problem_id.")
        if self.view == "text" and len(rows) and not {"start", "end", "mark"} <= set(rows):
            raise InterpError("the view text needs the columns start, end and mark.")
        rows = rows.reindex(columns=list(dict.fromkeys(["problem_id", "step", *rows])))
        return rows[rows["problem_id"].isin(ids)].astype({"step": "Int64"})
