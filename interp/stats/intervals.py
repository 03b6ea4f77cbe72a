"""Means and rates with 95% intervals that treat a problem, not a row, as the unit."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import special

INTERVAL = ["estimate", "low", "high", "n"]
Kind = Literal["rate", "mean", "rate_difference"]

_Z = special.ndtri(0.975)


class NotEstimable(Exception):
    """The rows cannot support an estimate. The message is the reason, as a clause."""


def mean_interval(
    frame: pd.DataFrame, value: str, by: Sequence[str] = (), cluster: str = "problem_id"
) -> pd.DataFrame:
    """The mean of `value` in each group: columns `by`, `estimate, low, high, n, problems`.

    Missing values are left out, and a group with none left has no row. The standard error is
    cluster-robust. A boolean gets Wilson's interval at the effective sample size, so that a rate
    of 0 or 1 still has a width; anything else gets Student's, which needs two problems.
    """
    rows = frame.dropna(subset=[value, cluster, *by])
    values, clusters = floats(rows[value]), pd.factorize(rows[cluster])[0]
    if not by:
        result = group_intervals(values, np.zeros_like(clusters), clusters, kind_of(rows[value]))
        return pd.DataFrame(result).drop(columns="group")
    grouped = rows.groupby(list(by), observed=True)
    result = group_intervals(values, grouped.ngroup().to_numpy(), clusters, kind_of(rows[value]))
    keys = grouped.size().index[result.pop("group")]
    return pd.DataFrame(result, index=keys).reset_index()


def group_intervals(
    values: Float[np.ndarray, " row"],
    groups: Int[np.ndarray, " row"],
    clusters: Int[np.ndarray, " row"],
    kind: Kind,
) -> dict[str, np.ndarray]:
    """`mean_interval` on arrays, with a `group` column. Rows in group -1 are left out."""
    keep = np.isfinite(values) & (groups >= 0)
    values, groups, clusters = values[keep], groups[keep], clusters[keep]
    present = np.flatnonzero(np.bincount(groups))
    groups = np.searchsorted(present, groups)
    n = np.bincount(groups)
    mean = np.bincount(groups, values) / n

    cells, pairs = pd.factorize(clusters * len(n) + groups)
    owner = pairs % max(len(n), 1)
    problems = np.bincount(owner)
    square = np.bincount(owner, np.bincount(cells, values - mean[groups]) ** 2)
    if kind == "rate_difference":
        # Agresti and Min's half a disagreement each way: two runs that never differ in a few
        # problems are not thereby known to be equal.
        square = square + 1
    freedom = np.where(problems > 1, problems - 1, np.nan)
    margin = special.stdtrit(freedom, 0.975) * np.sqrt(square * problems / freedom) / n

    low, high = mean - margin, mean + margin
    if kind == "rate":
        with np.errstate(divide="ignore", invalid="ignore"):
            effective = mean * (1 - mean) * (_Z / margin) ** 2
        low, high = _wilson(mean, np.minimum(np.fmax(effective, problems), n))
    elif kind == "rate_difference":
        low, high = low.clip(-1, 1), high.clip(-1, 1)
    return {
        "group": present,
        "estimate": mean,
        "low": low,
        "high": high,
        "n": n,
        "problems": problems,
    }


def kind_of(values: pd.Series) -> Kind:
    return "rate" if pd.api.types.infer_dtype(values, skipna=True) == "boolean" else "mean"


def parse_numbers(texts: pd.Series) -> Float[np.ndarray, " row"]:
    """Stored values as floats, with NaN for those that are no number."""
    return floats(pd.to_numeric(texts.astype(object), errors="coerce"))


def floats(values: pd.Series | pd.DataFrame) -> Float[np.ndarray, "row ..."]:
    """Any numeric or boolean columns, with NaN for missing."""
    return values.astype("Float64").to_numpy(float, na_value=np.nan)


def _wilson(
    rate: Float[np.ndarray, " group"], n: Float[np.ndarray, " group"]
) -> tuple[Float[np.ndarray, " group"], Float[np.ndarray, " group"]]:
    centre = (rate + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    margin = _Z * np.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return (centre - margin).clip(0, rate), (centre + margin).clip(rate, 1)
