"""The points between steps at which a model with steps left either goes on or stops."""

import pandas as pd

from interp.stats.responses import responses, written_steps
from interp.stats.tables import Tables

_STOPS = ["stopped_early", "no_trace"]


def read_runs(tables: Tables, *columns: str) -> pd.DataFrame:
    """The procedures whose execution was the model's own doing: no error, and not cut off."""
    runs = responses(tables, "execution", "under_cause", "example_steps", *columns).reset_index()
    return runs[runs["execution"].notna() & ~runs.pop("cut_off")]


def read_boundaries(tables: Tables) -> pd.DataFrame:
    """One row per boundary with steps left, up to the first step that the model did not write.

    `step` is the step before it (0: the prompt's end). `under` is whether the run under-executed.
    `ahead` is how many more steps it wrote before it stopped: missing if it did not stop, as when
    it finished, skipped a step or looped.
    """
    steps = written_steps(tables).sort_values(["problem_id", "step"])
    unbroken = steps["step"] == steps.groupby("problem_id").cumcount() + 1
    runs = read_runs(tables)
    reached = runs["problem_id"].map(unbroken.groupby(steps["problem_id"]).sum()).fillna(0)
    runs = runs.assign(reached=reached.astype(int), under=runs["execution"].isin(["under"]))
    count = (runs["reached"] + 1).clip(upper=runs["num_steps"].astype(int))
    rows = runs.loc[runs.index.repeat(count)].reset_index(drop=True)
    rows["step"] = rows.groupby("problem_id").cumcount()
    rows["ahead"] = (rows["reached"] - rows["step"]).where(rows["under_cause"].isin(_STOPS))
    return rows


def read_decisions(tables: Tables) -> pd.DataFrame:
    """The boundaries at which the model `stopped` or wrote the next step."""
    rows = read_boundaries(tables)
    rows["stopped"] = rows["ahead"] == 0
    return rows[rows["stopped"] | (rows["step"] < rows["reached"])]
