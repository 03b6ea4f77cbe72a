"""A panel: what the trace explorer shows of one table when a step or the answer is chosen."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import pandas as pd

from interp.errors import InterpError

VIEWS = ("table", "bars", "lines", "graph")


@dataclass(frozen=True)
class Panel:
    """The rows of `table` that have the chosen `problem_id` and `step`. A null step is the answer.

    `shape(run, rows)` may turn the rows of the explorer's problems into those to show, keeping
    `problem_id` and `step`. The other columns are shown under their names, as the `view` says:

    - "table": all of them. A long text is folded.
    - "bars": a bar for each row, named by the first column. Every column of numbers after that is
      a stretch of the bar. Text in a column `tag` stands beside the name.
    - "lines": the second column against the first, with a line for each value of `series`.
    - "graph": nodes and edges, which are drawn beside the response for the whole problem.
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
