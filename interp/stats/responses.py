"""Which responses and steps the statistics count, and why the others are left out."""

from collections import Counter

import numpy as np
import pandas as pd

from interp.stats.intervals import floats
from interp.stats.tables import Tables

SETTINGS = ["num_steps", "look_back", "operation", "range", "number_type"]
_MAX_REASONS = 10


def responses(tables: Tables, *columns: str) -> pd.DataFrame:
    """The rows of `problems` that have no error, indexed by `problem_id`.

    Beside `columns` they have `source_id`, `split`, `greedy` and `cut_off`.
    """
    always = ["problem_id", "source_id", "sample", "split", "error", "under_cause"]
    rows = tables.read("problems", list(dict.fromkeys([*always, *columns])))
    rows = rows[rows["error"].isna()]
    return rows.assign(
        source_id=problem_of(rows),
        greedy=~(floats(rows["sample"]) > 0),
        cut_off=rows["under_cause"].isin(["cut_off"]),
    ).set_index("problem_id")


def problem_of(rows: pd.DataFrame) -> pd.Series:
    """The problem that each response answers. Its samples share one, and are not independent."""
    return rows["source_id"].where(rows["source_id"].notna(), rows["problem_id"])


def under_executed(rows: pd.DataFrame) -> pd.Series:
    """Whether each response under-executed. Unknown where our token budget ended it."""
    return equals(rows["execution"], "under").mask(rows["cut_off"])


def equals(column: pd.Series, value: str) -> pd.Series:
    """`column == value`, and missing where the column is."""
    return column.isin([value]).astype("boolean").mask(column.isna())


def written_steps(tables: Tables, *columns: str) -> pd.DataFrame:
    """The steps that were written, with their `place` (from 1) among the response's `count`."""
    rows = tables.read("steps", list(dict.fromkeys(["problem_id", "step", "start", *columns])))
    executed = responses(tables, "steps_executed")["steps_executed"]
    rows = rows.join(executed, on="problem_id", how="inner").dropna(subset=["step", "start"])
    starts = rows["start"].astype(float).groupby(rows["problem_id"])
    # Steps that the model invented past the procedure's end have no row, but they do come last.
    count = np.fmax(floats(starts.transform("size")), floats(rows["steps_executed"]))
    rows = rows.assign(step=rows["step"].astype(int), place=starts.rank("first"), count=count)
    return rows.drop(columns="steps_executed").reset_index(drop=True)


def exclusions(tables: Tables) -> dict[str, int]:
    """How many responses, prefills and direct answers failed, by reason."""
    counts: dict[str, int] = {}
    sources = {"problems": "", "interventions": "prefill: ", "direct": "direct answer: "}
    for name, prefix in sources.items():
        if name not in tables:
            continue
        reasons = Counter(tables.read(name, ["error"])["error"].dropna()).most_common()
        counts |= {f"{prefix}{reason}": count for reason, count in reasons[:_MAX_REASONS]}
        if rare := sum(count for _, count in reasons[_MAX_REASONS:]):
            counts[f"{prefix}other errors"] = rare
    return counts
