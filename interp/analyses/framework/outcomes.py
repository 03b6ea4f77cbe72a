"""The behaviors that signals are held against, each with the baseline that a signal must beat."""

import numpy as np
import pandas as pd

from interp.stats.associations import Behavior, Outcome, baseline_features
from interp.stats.intervals import floats
from interp.stats.responses import responses, under_executed, written_steps
from interp.stats.tables import Tables

_ROUNDING = 1e-4
# The columns of `steps` that prefills fill.
_STEP_TESTS = {
    "necessary": ("Deleted", "whether deleting the step changes the answer"),
    "delete_score": (
        "Deleted, graded",
        "how far deleting the step lowers the answer's probability",
    ),
    "edit_changed": ("Edited", "whether editing the step changes the answer"),
    "edit_score": ("Edited, graded", "how much editing the step lowers the answer's probability"),
}


def _stopping(tables: Tables) -> list[Outcome]:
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
    _stopping,
    {
        "under_execution": ("The response under-executes", "whether the response under-executes"),
        "stops_here": ("It stops at this step", "whether the model stops there"),
    },
    "Which signals go with under-execution",
    "Long procedures are both harder and more diffuse, which the baseline removes. Among this "
    "many intervals a few miss zero by chance, so trust only filled squares (q < 0.05).",
)


def _necessity(tables: Tables) -> list[Outcome]:
    if "steps" not in tables:
        return []
    rows = written_steps(tables, "end", *_STEP_TESTS)
    place, count = floats(rows["place"]), floats(rows["count"])
    span = floats(rows["end"]) - floats(rows["start"])
    # Being last dominates deletion, and a step's share of attention falls as 1 / count.
    depth, share, last = place / count, 1 / count, place == count
    position = [depth, depth**2, depth**3, place == 1, place == count - 1, last]
    size = [share, np.log(count), depth * share, last * share, np.log1p(span)]
    baseline = baseline_features(rows, *position, *size)
    values = {name: _beyond_rounding(floats(rows[name])) for name in _STEP_TESTS}
    return [
        Outcome(name, "step", rows.assign(value=values[name]), baseline) for name in _STEP_TESTS
    ]


def _beyond_rounding(values: np.ndarray) -> np.ndarray:
    """Scores that are all but 0 do not vary, though ranks would make their rounding look large.

    >>> _beyond_rounding(np.array([2e-6, np.nan])), _beyond_rounding(np.array([0.001, 0.5]))
    (array([ 0., nan]), array([0.001, 0.5  ]))
    """
    return values if (np.abs(values) > _ROUNDING).any() else 0 * np.abs(values)


NECESSITY = Behavior(
    "necessity",
    "step necessity",
    _necessity,
    _STEP_TESTS,
    "Which signals go with necessity",
    "Late steps are both more needed and more attended, so read the squares, which go beyond "
    "position, length, look-back and span size, and are filled if they survive correction for "
    "the number tried (q < 0.05). Early, middle and late are thirds of the layers; best is one "
    "layer or head, chosen on other problems.",
)
BEHAVIORS = (NECESSITY, STOPPING)
