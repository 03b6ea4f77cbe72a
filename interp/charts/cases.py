"""The problems behind each mark of a figure, which a click in the report leads to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

#: The column of a figure's numbers that holds each row's `Cases`. It is never exported.
CASES = "cases"


@dataclass(frozen=True, eq=False)
class Cases:
    """The observations that a mark is computed from. A step of 0 is none in particular.

    `hits` says, of a mark that is a share, which of them are counted in its numerator.
    """

    problems: np.ndarray
    steps: np.ndarray
    hits: np.ndarray | None


def with_cases(
    numbers: pd.DataFrame, rows: pd.DataFrame, by: Sequence[str] = (), value: str | None = None
) -> pd.DataFrame:
    """Give each row of `numbers` the `rows` that equal it in the columns `by`.

    `rows` has `problem_id` and perhaps `step`. Those with no `value` are left out.
    """
    rows = rows.dropna(subset=value) if value else rows
    problems = rows["problem_id"].to_numpy(object)
    steps = rows["step"].astype("Int64").fillna(0) if "step" in rows else np.zeros(len(rows))
    steps = np.asarray(steps, int)
    is_share = value and pd.api.types.infer_dtype(rows[value]) == "boolean"
    hits = rows[value].to_numpy(bool) if is_share else None

    groups, wanted = np.zeros(len(rows), int), np.zeros(len(numbers), int)
    if by:
        keys = pd.concat([rows[list(by)], numbers[list(by)]], ignore_index=True)
        codes = keys.groupby(list(by), dropna=False, observed=True, sort=False).ngroup().to_numpy()
        groups, wanted = codes[: len(rows)], codes[len(rows) :]
    places = pd.Series(groups).groupby(groups).indices
    cases = {
        group: Cases(problems[members], steps[members], None if hits is None else hits[members])
        for group, members in places.items()
    }
    return numbers.assign(**{CASES: [cases.get(group) for group in wanted]})
