"""What is known of each problem and each step, as the columns that results can be split by."""

import pandas as pd

from interp.stats.responses import STEP, problem_of
from interp.stats.tables import Tables

# Whole texts and token ids, which nothing is split by.
_BULKY = ("prompt", "response", "response_ids", "algorithm")


def problem_columns(tables: Tables) -> pd.DataFrame:
    """A row for each response that has no error."""
    names = [name for name in next(tables.batches("problems")) if name not in _BULKY]
    rows = tables.read("problems", names)
    return rows.assign(source_id=problem_of(rows))[rows["error"].isna()]


def step_columns(tables: Tables) -> pd.DataFrame:
    """Each step with its problem's columns. One whose name is taken starts with `problem_`."""
    steps = tables.read("steps") if "steps" in tables else pd.DataFrame(columns=STEP)
    problems = problem_columns(tables)
    taken = problems.columns.intersection(steps.columns).drop("problem_id")
    return steps.merge(problems.rename(columns={name: f"problem_{name}" for name in taken}))
