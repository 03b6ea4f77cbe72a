"""Means and rates with 95% intervals that treat a problem, not a row, as the unit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

INTERVAL = ["estimate", "low", "high", "n"]


def mean_interval(
    frame: pd.DataFrame, value: str, by: Sequence[str] = (), cluster: str = "problem_id"
) -> pd.DataFrame:
    """The mean of `value` in each group: columns `by`, `estimate, low, high, n, problems`.

    Missing values are left out, and a group with none left has no row. The standard error is
    cluster-robust. A boolean gets Wilson's interval at the effective sample size, so that a rate
    of 0 or 1 still has a width; anything else gets Student's, which needs two problems.
    """
    keys = list(by) or ["_all"]
    rows = frame.loc[frame[value].notna(), list(dict.fromkeys([*by, cluster]))].assign(
        _all=0, _value=frame[value].dropna().astype(float).to_numpy()
    )
    rows["_cluster"] = rows[cluster]
    sums = rows.groupby([*keys, "_cluster"], observed=True)["_value"].agg(["sum", "size"])
    totals = sums.groupby(level=keys, observed=True).transform("sum")
    sums["square"] = (sums["sum"] - sums["size"] * totals["sum"] / totals["size"]) ** 2
    groups = sums.assign(problems=1).groupby(level=keys, observed=True).sum()

    n, problems = groups["size"], groups["problems"]
    mean = groups["sum"] / n
    variance = groups["square"] / n**2 * problems / (problems - 1).where(problems > 1)
    if pd.api.types.infer_dtype(frame[value], skipna=True) == "boolean":
        effective = (mean * (1 - mean) / variance).clip(problems, n).fillna(problems)
        low, high = _wilson(mean, effective)
    else:
        margin = stats.t.ppf(0.975, problems - 1) * np.sqrt(variance)
        low, high = mean - margin, mean + margin
    result = pd.DataFrame(
        {"estimate": mean, "low": low, "high": high, "n": n, "problems": problems}
    )
    return result.reset_index(drop=not by)


def _wilson(rate: pd.Series, n: pd.Series) -> tuple[pd.Series, pd.Series]:
    z = stats.norm.ppf(0.975)
    centre = (rate + z**2 / (2 * n)) / (1 + z**2 / n)
    margin = z * np.sqrt(rate * (1 - rate) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return (centre - margin).clip(0, rate), (centre + margin).clip(rate, 1)
