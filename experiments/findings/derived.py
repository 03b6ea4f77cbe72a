"""Tables that the findings need and a run does not have: where accuracy is lost, and at what."""

import pandas as pd

import interp
from interp.stats.intervals import mean_interval

KINDS = {
    "wrong_operand": "wrong fetch",
    "wrong_name": "wrong instruction",
    "operands_swapped": "wrong instruction",
    "wrong_operation": "wrong instruction",
    "arithmetic": "wrong computation",
    "wrong_result": "wrong computation",
    "skipped": "step left out",
    "ended_early": "step left out",
}
OUTCOMES = ("right", *dict.fromkeys(KINDS.values()), "answered another value", "no answer")


def faults(steps: pd.DataFrame) -> pd.Series:
    """Each step's fault. One that names another variable has misread its instruction."""
    misnamed = steps["operand_error"].isin(["wrong_name"])
    return steps["error_kind"].mask(misnamed, "wrong_name").map(KINDS)


def outcomes(problems: pd.DataFrame, steps: pd.DataFrame) -> pd.Series:
    """By problem: that its answer is right, or else the first fault in a step that it needs.

    A live step reads only live steps, so if none of them has a fault, the model wrote the right
    result and did not answer with it, or was cut off before it got there.
    """
    problems = problems.set_index("problem_id")
    live = steps[steps["live"]].sort_values("step")
    first = faults(live).groupby(live["problem_id"]).first().reindex(problems.index)
    other = problems["answered"].map({True: "answered another value", False: "no answer"})
    return first.astype(object).fillna(other).mask(problems["correct"], "right")


def losses(run: interp.Run) -> pd.DataFrame:
    """How many responses had each outcome, by length and look-back."""
    problems = run.table("problems")
    rows = problems.join(outcomes(problems, run.table("steps")).rename("outcome"), on="problem_id")
    cells = rows.groupby(["num_steps", "look_back", "outcome"], dropna=False)
    return cells.size().rename("responses").reset_index()


def step_errors(run: interp.Run) -> pd.DataFrame:
    """The share of written steps with each fault, given the model's own earlier values.

    `distance` is how many steps back the farthest operand was written.
    """
    cells = run.table("problems")[["problem_id", "num_steps", "look_back"]]
    steps = run.table("steps").dropna(subset="written").merge(cells, on="problem_id")
    farthest = steps["operands"].map(lambda sources: min(sources, default=None)).astype(float)
    distance = steps["step"].astype(float) - farthest
    steps["distance"] = pd.cut(distance, [0, 1, 3, float("inf")], labels=["1", "2-3", "4+"])
    steps["all"] = "all"
    parts = []
    for fault in ("wrong fetch", "wrong instruction", "wrong computation"):
        rows = steps.assign(hit=faults(steps).isin([fault]))
        for by in ("all", "distance", "num_steps", "look_back"):
            if rows[by].notna().any():
                parts.append(mean_interval(rows, "hit", [by]).assign(fault=fault))
    keys = ["fault", "distance", "num_steps", "look_back"]
    columns = [*keys, "estimate", "low", "high", "n", "problems"]
    return pd.concat(parts).reindex(columns=columns) if parts else pd.DataFrame(columns=columns)


TABLES = {"losses": losses, "step_errors": step_errors}
