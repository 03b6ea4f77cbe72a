"""The points between steps at which a model with steps left either goes on or stops."""

import pandas as pd

from interp.stats.intervals import floats
from interp.stats.responses import STEP, require, responses, written_steps
from interp.stats.tables import Tables

AHEAD = (1, 2, 4)
HORIZONS = ("prompt", *(f"{h} ahead" for h in AHEAD))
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
    rows["example_length"] = [
        lengths is not None and step in lengths
        for step, lengths in zip(rows["step"], rows["example_steps"], strict=True)
    ]
    # Leaving out just the last step is a habit of its own, which can fall on an example's length.
    rows["one_left"] = (rows["num_steps"] - rows["step"] == 1).astype(bool)
    return rows[rows["stopped"] | (rows["step"] < rows["reached"])]


def scored_boundaries(tables: Tables) -> pd.DataFrame:
    """The boundaries with the model's confidence there, and their `cell` of step and length."""
    require(tables, "confidence")
    rows = read_boundaries(tables).merge(tables.read("confidence"), on=STEP)
    rows = rows.dropna(subset="stop_logprob").sort_values(STEP, ignore_index=True)
    return rows.assign(cell=rows.groupby(["step", "num_steps"]).ngroup())


def horizon_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """1, 0 or missing for each boundary. The last two columns are only trained on."""
    under, left = rows["under"].astype(float), floats(rows["num_steps"] - rows["step"])
    labels = {"prompt": under.where(rows["step"] == 0)}
    for h in (*AHEAD, 0):
        labels[f"{h} ahead"] = under.where((rows["ahead"] == h) | (~rows["under"] & (left > h)))
    return pd.DataFrame(labels | {"any distance": under})


def is_comparable(cases: pd.DataFrame) -> pd.Series:
    """Whether a boundary's cell has both kinds of `label` in its split."""
    return cases.groupby(["split", "cell"])["label"].transform("nunique") == 2
