"""What probes try to read, and how values are encoded for them."""

import re

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.stats.intervals import floats
from interp.stats.responses import require, responses
from interp.stats.tables import Tables

FLAGS = ("wrong", "inconsistent")
REMAINING = "steps_remaining"
_OPERANDS = re.compile(r"=\s*S(\d+)\s*[-+*/]\s*S(\d+)")
_NUMBERS = np.arange(100)
_ANGLES = 2 * np.pi * np.outer(_NUMBERS, [1, 2, 5, 10, 20, 50]) / 100
_VALUE_CODES = {
    "digits": np.hstack([np.eye(10)[_NUMBERS // 10], np.eye(10)[_NUMBERS % 10]]),
    "fourier": np.hstack([np.cos(_ANGLES), np.sin(_ANGLES)]),
}


def codebooks(target: str, labels: np.ndarray) -> dict[str, Float[np.ndarray, "label column"]]:
    """By encoding, the vector that stands for each label."""
    if target in (*FLAGS, REMAINING):
        return {"linear": np.arange(np.nanmax(labels, initial=1) + 1)[:, None]}
    return _VALUE_CODES


def trace_targets(tables: Tables) -> pd.DataFrame:
    """The labels of each written step, and of step 0, indexed by `problem_id, step`.

    Operands have the values that the model itself gave them, since those are what it can fetch.
    """
    require(tables, "steps")
    problems = responses(tables, "algorithm", "x", "y").reset_index().dropna(subset="algorithm")
    columns = ["problem_id", "step", "expected", "written", "correct", "consistent"]
    steps = tables.read("steps", columns).dropna(subset="written")
    steps = steps[steps["problem_id"].isin(problems["problem_id"])]
    keys = list(zip(steps["problem_id"], steps["step"], strict=True))
    values = dict(zip(keys, steps["written"], strict=True))
    operands = {}
    for problem in problems.itertuples():
        # Step t defines S(t+2), so the inputs S1 and S2 stand at steps -1 and 0.
        values |= {(problem.problem_id, -1): problem.x, (problem.problem_id, 0): problem.y}
        for step, pair in enumerate(_OPERANDS.findall(problem.algorithm), 1):
            operands[problem.problem_id, step] = [(problem.problem_id, int(s) - 2) for s in pair]
    left, right = ([values.get(operands[key][side]) for key in keys] for side in (0, 1))
    labels = steps[["problem_id", "step"]].assign(
        true_value=_labels(steps["expected"]),
        written_value=_labels(steps["written"]),
        left_operand=_labels(pd.Series(left)),
        right_operand=_labels(pd.Series(right)),
        wrong=1 - floats(steps["correct"]),
        inconsistent=1 - floats(steps["consistent"]),
    )
    labels = pd.concat([labels, problems[["problem_id"]].assign(step=0)])
    length = labels["problem_id"].map(problems.set_index("problem_id")["num_steps"])
    labels[REMAINING] = floats(length) - floats(labels["step"])
    return labels.set_index(["problem_id", "step"])


def answer_only_targets(tables: Tables) -> pd.DataFrame:
    """The true values of each procedure's first three steps and its result, by `problem_id`.

    A value that equals an input, as x + y - y does, has no label: it can be read off the prompt.
    """
    require(tables, "steps")
    problems = responses(tables, "expected", "x", "y").dropna(subset="num_steps")
    steps = tables.read("steps", ["problem_id", "step", "expected"]).set_index("problem_id")
    texts = {f"step_{t}_value": steps.loc[steps["step"] == t, "expected"] for t in (1, 2, 3)}
    texts["final_value"] = problems["expected"]
    labels = {name: _labels(text.reindex(problems.index)) for name, text in texts.items()}
    frame = pd.DataFrame(labels, index=problems.index)
    x, y = (frame.eq(_labels(problems[name]), axis=0) for name in "xy")
    return frame.mask(x | y)


def _labels(texts: pd.Series) -> Float[np.ndarray, " row"]:
    """The last two digits of each whole number. Other values have no label."""
    digits = texts.astype("string").str.extract(r"^-?\d*?(\d{1,2})(?:\.0+)?$", expand=False)
    return floats(pd.to_numeric(digits))
