"""The outcomes that signals are held against, each with the baseline that a signal must beat."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.stats.intervals import floats
from interp.stats.responses import responses, under_executed, written_steps
from interp.stats.tables import Tables

NECESSITY = ("necessary", "delete_score", "edit_changed", "edit_score")
STOPPING = ("under_execution", "stops_here")


@dataclass(frozen=True)
class Outcome:
    """`rows` has `problem_id`, `source_id`, `split`, `value` and, below problem level, `step`."""

    name: str
    level: str
    rows: pd.DataFrame
    baseline: Float[np.ndarray, "row feature"]


def outcomes(tables: Tables) -> list[Outcome]:
    """Those that the run measured."""
    problems = responses(tables, "num_steps", "look_back", "execution", "example_steps")
    found = [_under_execution(problems)]
    if "steps" in tables:
        steps = written_steps(tables, "end", *NECESSITY)
        steps["span"] = floats(steps["end"]) - floats(steps["start"])
        found = [*_necessity(steps, problems), *found, _stops_here(steps, problems)]
    return [outcome for outcome in found if outcome.rows["value"].notna().any()]


def _necessity(steps: pd.DataFrame, problems: pd.DataFrame) -> list[Outcome]:
    rows = steps.join(problems, on="problem_id")
    place, count = floats(rows["place"]), floats(rows["count"])
    # Being last dominates deletion, and a step's share of attention falls as 1 / count.
    depth, share, last = place / count, 1 / count, place == count
    position = [depth, depth**2, depth**3, place == 1, place == count - 1, last]
    size = [share, np.log(count), depth * share, last * share, np.log1p(floats(rows["span"]))]
    baseline = _features(*position, *size, *_difficulty(rows))
    return [
        Outcome(name, "step", rows.assign(value=floats(rows[name])), baseline) for name in NECESSITY
    ]


def _under_execution(problems: pd.DataFrame) -> Outcome:
    # How much was written is the outcome itself, so it is not in the baseline.
    rows = problems.assign(value=floats(under_executed(problems))).reset_index()
    baseline = _features(*_difficulty(rows), 1 / floats(rows["num_steps"]))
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
    baseline = _features(
        *position,
        1 / (length - step),
        floats(pd.Series(at_example, examples.index).groupby(level=0).max()),
        np.log1p(floats(rows["span"])),
        *_difficulty(rows),
    )
    return Outcome("stops_here", "boundary", rows, baseline)


def _difficulty(rows: pd.DataFrame) -> list[Float[np.ndarray, " row"]]:
    look_back = floats(rows["look_back"])
    return [np.log1p(floats(rows["num_steps"])), np.log1p(look_back), look_back == 1]


def _features(*columns: np.ndarray) -> Float[np.ndarray, "row feature"]:
    # A task without a length or a look-back has a constant there, which explains nothing.
    return np.nan_to_num(np.column_stack(columns).astype(float), posinf=0, neginf=0)
