"""What probes try to read, and how values are encoded for them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import linalg

from interp.families.arithmetic.family import Arithmetic
from interp.stats.intervals import floats, parse_numbers
from interp.stats.responses import STEP, given_values, require, responses, written_steps
from interp.stats.tables import Tables

FLAGS = ("wrong", "inconsistent")
REMAINING = "steps_remaining"
#: Labels under this are a number's last two digits. The others are words.
WORDS_FROM = 100
_MAX_WORDS = 200
_NUMBERS = np.arange(WORDS_FROM)
_ANGLES = 2 * np.pi * np.outer(_NUMBERS, [1, 2, 5, 10, 20, 50]) / 100
_VALUE_CODES = {
    "digits": np.hstack([np.eye(10)[_NUMBERS // 10], np.eye(10)[_NUMBERS % 10]]),
    "fourier": np.hstack([np.cos(_ANGLES), np.sin(_ANGLES)]),
}


def codebooks(target: str, labels: np.ndarray) -> dict[str, Float[np.ndarray, "label column"]]:
    """By encoding, the vector that stands for each label. A word has a column of its own."""
    count = int(np.nanmax(labels, initial=1)) + 1
    if target in (*FLAGS, REMAINING):
        return {"linear": np.arange(count, dtype=float)[:, None]}
    words = np.eye(max(0, count - WORDS_FROM))
    return {name: linalg.block_diag(codes, words) for name, codes in _VALUE_CODES.items()}


def trace_targets(tables: Tables) -> pd.DataFrame:
    """The labels of each written step, and of step 0, indexed by `problem_id, step`.

    Operands have the values that the model itself gave them, since those are what it can fetch.
    """
    columns = ["expected", "written", "correct", "consistent", "operand_values"]
    steps = written_steps(tables, *columns).dropna(subset=["written", "num_steps"])
    operands, words = _operand_values(tables, steps), _words(tables)
    labels = steps[STEP].assign(
        true_value=_labels(steps["expected"], words),
        written_value=_labels(steps["written"], words),
        left_operand=_labels(operands.map(lambda values: (*values, None)[0]), words),
        right_operand=_labels(operands.map(lambda values: (*values, None, None)[1]), words),
        wrong=1 - floats(steps["correct"]),
        inconsistent=1 - floats(steps["consistent"]),
    )
    lengths = responses(tables)["num_steps"].dropna()
    labels = pd.concat([labels, pd.DataFrame({"problem_id": lengths.index, "step": 0})])
    labels[REMAINING] = floats(labels["problem_id"].map(lengths)) - floats(labels["step"])
    return labels.set_index(STEP)


def _operand_values(tables: Tables, steps: pd.DataFrame) -> pd.Series:
    """The first runs lack the column, so their problems are read again."""
    found = steps["operand_values"].dropna().to_dict()
    questions = responses(tables, "algorithm", "question").dropna(subset="algorithm")["question"]
    for problem_id, rows in steps.drop(list(found)).groupby("problem_id"):
        if problem_id in questions.index:
            problem = Arithmetic().parse(questions[problem_id])
            own = [problem.steps[step - 1] for step in rows["step"]]
            values = {
                **problem.inputs,
                **{s.name: v for s, v in zip(own, rows["written"], strict=True)},
            }
            for row, step in zip(rows.index, own, strict=True):
                found[row] = [values.get(name) for name in step.reads]
    return pd.Series([found.get(row, ()) for row in steps.index], steps.index, object)


def answer_only_targets(tables: Tables) -> pd.DataFrame:
    """The true values of each procedure's first three steps and its result, by `problem_id`.

    A value that the prompt gives, as that of x + y - y, has no label: it can be read off there.
    """
    require(tables, "steps")
    problems, words = responses(tables, "expected").dropna(subset="num_steps"), _words(tables)
    steps = tables.read("steps", [*STEP, "expected"]).set_index("problem_id")
    texts = {f"step_{t}_value": steps.loc[steps["step"] == t, "expected"] for t in (1, 2, 3)}
    texts["final_value"] = problems["expected"]
    labels = {name: _labels(text.reindex(problems.index), words) for name, text in texts.items()}
    frame, given = pd.DataFrame(labels, index=problems.index), given_values(tables)
    stated = frame.reindex(given.index).eq(_labels(given, words), axis=0).groupby(level=0).any()
    return frame.mask(stated.reindex(frame.index, fill_value=False))


def _words(tables: Tables) -> list[str]:
    """The commonest true values that are no numbers."""
    values = tables.read("steps", ["expected"])["expected"].dropna().astype("string").str.casefold()
    words = values[np.isnan(parse_numbers(values)) & (values != "nan")]
    return sorted(words.sort_values().value_counts().index[:_MAX_WORDS])


def _labels(texts: pd.Series, words: Sequence[str] = ()) -> Float[np.ndarray, " row"]:
    """The last two digits of a whole number, or a word's own label. Other values have none."""
    texts = texts.astype("string").str.casefold()
    digits = texts.str.extract(r"^-?\d*?(\d{1,2})(?:\.0+)?$", expand=False)
    listed = texts.map({word: label for label, word in enumerate(words, WORDS_FROM)})
    return np.fmax(floats(pd.to_numeric(digits)), floats(listed))
