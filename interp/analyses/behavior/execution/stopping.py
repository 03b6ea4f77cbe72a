"""Stopping early as an outcome, with the baseline that a signal of it must beat."""

import numpy as np
import pandas as pd

from interp.stats.associations import Behavior, Outcome, baseline_features
from interp.stats.intervals import floats
from interp.stats.responses import responses, under_executed, written_steps
from interp.stats.tables import Tables


def _outcomes(tables: Tables) -> list[Outcome]:
    problems = responses(tables, "execution", "under_cause", "example_steps")
    if "steps" not in tables:
        return [_under_execution(problems)]
    steps = written_steps(tables, "end")
    steps["span"] = floats(steps["end"]) - floats(steps["start"])
    return [_under_execution(problems), _stops_here(steps, problems)]


def _under_execution(problems: pd.DataFrame) -> Outcome:
    # How much was written is the outcome itself, so it is not in the baseline.
    rows = problems.assign(value=floats(under_executed(problems))).reset_index()
    baseline = baseline_features(rows, 1 / floats(rows["num_steps"]))
    return Outcome("under_execution", "problem", rows, baseline)


def _stops_here(steps: pd.DataFrame, problems: pd.DataFrame) -> Outcome:
    """At the prompt's end and after each written step with steps left: was that the last?"""
    starts = pd.DataFrame({"problem_id": problems.index, "step": 0, "span": 0.0})
    rows = pd.concat([starts, steps[["problem_id", "step", "span"]]], ignore_index=True)
    rows = rows.join(problems, on="problem_id")
    stops = rows["step"] == rows.groupby("problem_id")["step"].transform("max")
    # A response that was cut off, or went round in a loop, never chose to stop.
    undecided = stops & rows["under_cause"].isin(["cut_off", "looped"])
    rows = rows.assign(value=stops.astype(float).mask(undecided))
    rows = rows[floats(rows["step"]) < floats(rows["num_steps"])]

    step, length = floats(rows["step"]), floats(rows["num_steps"])
    examples = rows["example_steps"].explode()
    at_example = (floats(examples) == floats(rows["step"].reindex(examples.index))).astype(float)
    position = [step == 0, step == 1, np.log1p(step), step / length, (step / length) ** 2]
    baseline = baseline_features(
        rows,
        *position,
        1 / (length - step),
        floats(pd.Series(at_example, examples.index).groupby(level=0).max()),
        np.log1p(floats(rows["span"])),
    )
    return Outcome("stops_here", "boundary", rows, baseline)


STOPPING = Behavior(
    "stopping",
    "under-execution",
    _outcomes,
    {
        "under_execution": ("The response under-executes", "whether the response under-executes"),
        "stops_here": ("It stops at this step", "whether the model stops there"),
    },
    "Which signals go with under-execution",
    "Long procedures are both harder and more diffuse, which the baseline removes. Among this "
    "many intervals a few miss zero by chance, so trust only filled squares (q < 0.05).",
)
