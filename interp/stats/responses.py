"""Which responses and steps the statistics count, and why the others are left out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from interp.stats.intervals import NotEstimable, floats
from interp.stats.tables import Tables

STEP = ["problem_id", "step"]
SETTINGS = ["num_steps", "look_back", "operation", "range", "number_type"]
_MAX_REASONS = 10


def require(tables: Tables, *names: str) -> None:
    for name in names:
        if name not in tables:
            raise NotEstimable(f"the run has no {name} rows")


def responses(tables: Tables, *columns: str, failed_too: bool = False) -> pd.DataFrame:
    """The rows of `problems` that have no error, unless `failed_too`, indexed by `problem_id`.

    They have `columns`, and `source_id`, `split`, `num_steps`, `look_back`, `greedy` and `cut_off`.
    """
    key = ("responses", columns, failed_too)
    return tables.remembered(key, ["problems"], lambda: _responses(tables, columns, failed_too))


def _responses(tables: Tables, columns: Sequence[str], failed_too: bool) -> pd.DataFrame:
    require(tables, "problems")
    kept = list(dict.fromkeys(["source_id", "split", "num_steps", "look_back", *columns]))
    rows = tables.read("problems", ["problem_id", "sample", "error", "under_cause", *kept])
    rows = rows[rows["error"].isna() | failed_too]
    rows = rows.assign(
        source_id=problem_of(rows),
        greedy=~(floats(rows["sample"]) > 0),
        cut_off=rows["under_cause"].isin(["cut_off"]),
    )
    return rows.set_index("problem_id")[[*kept, "greedy", "cut_off"]]


def with_response(rows: pd.DataFrame, tables: Tables, *columns: str) -> pd.DataFrame:
    """The rows whose response has no error, each with the columns that `responses` gives."""
    return rows.merge(responses(tables, *columns).reset_index(), on="problem_id")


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
    """The steps that were written, with their `place` (from 1) among the response's `count`.

    Each has its response's columns too.
    """
    key = ("written_steps", columns)
    return tables.remembered(key, ["problems", "steps"], lambda: _written_steps(tables, columns))


def _written_steps(tables: Tables, columns: Sequence[str]) -> pd.DataFrame:
    require(tables, "steps")
    rows = tables.read("steps", [*STEP, "start", *columns]).dropna(subset=["step", "start"])
    rows = with_response(rows, tables, "steps_executed")
    starts = rows["start"].astype(float).groupby(rows["problem_id"])
    # Steps that the model invented past the procedure's end have no row, but they do come last.
    count = np.fmax(floats(starts.transform("size")), floats(rows["steps_executed"]))
    rows = rows.assign(step=rows["step"].astype(int), place=starts.rank("first"), count=count)
    return rows.drop(columns="steps_executed").reset_index(drop=True)


def placed_steps(tables: Tables, *columns: str) -> pd.DataFrame:
    """Written steps in the order of the text, with `live` and `position` (last or earlier)."""
    rows = written_steps(tables, "live", *columns).sort_values(["problem_id", "place"])
    position = np.where(rows["place"] == rows["count"], "last", "earlier")
    return rows[[*STEP, "live", *columns]].assign(position=position)


def given_values(tables: Tables) -> pd.Series:
    """By `problem_id`, each value that the prompt gives: inputs, and steps that read nothing."""
    steps = tables.read("steps", ["problem_id", "expected", "operand_values"]).dropna()
    stated = steps[steps["operand_values"].map(len) == 0].set_index("problem_id")["expected"]
    parts = [responses(tables, "inputs")["inputs"].explode(), stated]
    return pd.concat([part.astype("string") for part in parts]).dropna()


def exclusions(tables: Tables) -> dict[str, int]:
    """How many rows failed, by reason. Any table of the model's texts can have an `error`."""
    counts: dict[str, int] = {}
    for name in tables.names:
        if not {"error", "finish_reason"} <= {*next(tables.batches(name))}:
            continue
        prefix = "" if name == "problems" else f"{name}: "
        reasons = Counter(tables.read(name, ["error"])["error"].dropna()).most_common()
        counts |= {f"{prefix}{reason}": count for reason, count in reasons[:_MAX_REASONS]}
        if rare := sum(count for _, count in reasons[_MAX_REASONS:]):
            counts[f"{prefix}other errors"] = rare
    return counts
