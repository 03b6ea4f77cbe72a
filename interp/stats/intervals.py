"""Means and rates with 95% intervals that treat a problem, not a row, as the unit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy import special

INTERVAL = ["estimate", "low", "high", "n"]
#: With fewer problems, their spread says too little of the next one's to give an interval.
MIN_PROBLEMS = 5

_Z = special.ndtri(0.975)


class NotEstimable(Exception):
    """The rows cannot support an estimate. The message is the reason, as a clause."""


@dataclass(frozen=True)
class Unit:
    """What a number is counted in, and the values that it can take. No interval leaves them."""

    name: str
    low: float = -np.inf
    high: float = np.inf
    #: How a number in this unit reads in a sentence.
    wording: str = "{}"
    #: Whether it is written in percent, and a difference in points.
    percent: bool = False


NUMBER = Unit("number")
#: Of cases that are each a yes or a no.
SHARE = Unit("share", 0, 1, percent=True)
#: A part of a whole that is no count of cases, such as a mean of shares.
FRACTION = Unit("fraction", 0, 1, percent=True)
SHARE_DIFFERENCE = Unit("difference of two shares", -1, 1, percent=True)
PROBABILITY = Unit("probability", 0, 1)
LOGPROB = Unit("log-probability in nats", high=0)
NATS = Unit("nats", wording="{} nats")
AUROC = Unit("AUROC", 0, 1, "AUROC {}")
CORRELATION = Unit("rank correlation", -1, 1, "a rank correlation of {}")
STEPS = Unit("steps", 0, wording="{} steps")
#: Its upper end is the model's last layer.
LAYER = Unit("layer", -1, wording="layer {}")
#: Its upper end is the length of the longest procedure that is counted.
STEP_NUMBER = Unit("step number", 1, wording="step {}")


@dataclass(frozen=True)
class Estimate:
    """A number with its 95% interval, from `n` cases in some `problems` (by default, `n`)."""

    estimate: float
    low: float
    high: float
    n: int
    problems: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "problems", self.problems or self.n)

    @classmethod
    def of(cls, row: Any, name: str | None = None) -> "Estimate":
        """From a row's `estimate`, `low` and `high`, or its `NAME`, `NAME_low` and `NAME_high`."""
        row = row._asdict() if hasattr(row, "_asdict") else row
        keys = (name, f"{name}_low", f"{name}_high") if name else INTERVAL[:3]
        estimate, low, high = (np.nan if pd.isna(row[key]) else float(row[key]) for key in keys)
        return cls(estimate, low, high, int(row["n"]), int(row.get("problems", 0)))

    @property
    def count(self) -> int:
        """The numerator of a share."""
        return round(self.estimate * self.n)

    def __neg__(self) -> "Estimate":
        return replace(self, estimate=-self.estimate, low=-self.high, high=-self.low)

    def __sub__(self, other: "Estimate | float") -> "Estimate":
        """The difference from a known number, or from an independent estimate by Newcombe's method.

        >>> gain = Estimate(0.8, 0.5, 0.9, n=10) - Estimate(0.3, 0.2, 0.7, n=10)
        >>> [round(end, 2) for end in (gain.estimate, gain.low, gain.high)]
        [0.5, 0.0, 0.64]
        """
        if not isinstance(other, Estimate):
            other = Estimate(other, other, other, self.n, self.problems)
        gain = self.estimate - other.estimate
        below = float(np.hypot(self.estimate - self.low, other.high - other.estimate))
        above = float(np.hypot(self.high - self.estimate, other.estimate - other.low))
        return Estimate(
            gain, gain - below, gain + above, self.n, min(self.problems, other.problems)
        )


def mean_interval(
    frame: pd.DataFrame,
    value: str,
    by: Sequence[str] = (),
    cluster: str = "problem_id",
    unit: Unit = NUMBER,
) -> pd.DataFrame:
    """The mean of `value` in each group: columns `by`, `estimate, low, high, n, problems`.

    Missing values are left out, and a group with none left has no row. The standard error is
    cluster-robust. A boolean is a `SHARE`, and gets Wilson's interval at the effective sample size,
    so that a rate of 0 or 1 still has a width. A `SHARE_DIFFERENCE` gets Tango's in the same way.
    Anything else gets Student's, within its `unit`.
    """
    rows = frame.dropna(subset=[value, cluster, *by])
    if pd.api.types.infer_dtype(rows[value]) == "boolean":
        unit = SHARE
    values, clusters = floats(rows[value]), pd.factorize(rows[cluster])[0]
    if not by:
        result = group_intervals(values, np.zeros_like(clusters), clusters, unit)
        return pd.DataFrame(result).drop(columns="group")
    grouped = rows.groupby(list(by), observed=True)
    result = group_intervals(values, grouped.ngroup().to_numpy(), clusters, unit)
    keys = grouped.size().index[result.pop("group")]
    return pd.DataFrame(result, index=keys).reset_index()


def group_intervals(
    values: Float[np.ndarray, " row"],
    groups: Int[np.ndarray, " row"],
    clusters: Int[np.ndarray, " row"],
    unit: Unit,
) -> dict[str, np.ndarray]:
    """`mean_interval` on arrays, with a `group` column. Rows in group -1 are left out.

    A run has thousands of groups, so this sums them all at once. statsmodels' clustered errors are
    the same, at the cost of a regression for each.
    """
    keep = np.isfinite(values) & (groups >= 0)
    values, groups, clusters = values[keep], groups[keep], clusters[keep]
    present = np.flatnonzero(np.bincount(groups))
    groups = np.searchsorted(present, groups)
    n = np.bincount(groups)
    mean = np.bincount(groups, values) / n

    cells, pairs = pd.factorize(clusters * len(n) + groups)
    group_of = pairs % max(len(n), 1)
    problems = np.bincount(group_of)
    square = np.bincount(group_of, np.bincount(cells, values - mean[groups]) ** 2)
    freedom = np.where(problems >= MIN_PROBLEMS, problems - 1, np.nan)
    margin = special.stdtrit(freedom, 0.975) * np.sqrt(square * problems / freedom) / n

    low, high = mean - margin, mean + margin
    if unit in (SHARE, SHARE_DIFFERENCE):
        # The share of cases that are not 0. Fractions count as whole cases that spread as far.
        nonzero = np.maximum(np.bincount(groups, values**2) / n, abs(mean))
        with np.errstate(divide="ignore", invalid="ignore"):
            effective = (nonzero - mean**2) * (_Z / margin) ** 2
        size = np.minimum(np.fmax(effective, problems), n)
        ends = _wilson(mean, size) if unit == SHARE else _tango(mean, nonzero, size)
        low, high = np.where(np.isnan(freedom), np.nan, ends)
    return {
        "group": present,
        "estimate": mean,
        "low": np.minimum(low.clip(unit.low, unit.high), mean),
        "high": np.maximum(high.clip(unit.low, unit.high), mean),
        "n": n,
        "problems": problems,
    }


def _wilson(
    share: Float[np.ndarray, " group"], size: Float[np.ndarray, " group"]
) -> Float[np.ndarray, "2 group"]:
    """statsmodels has the same interval, and would add a second to the start of every command."""
    centre = share + _Z**2 / (2 * size)
    margin = _Z * np.sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
    return np.stack([centre - margin, centre + margin]) / (1 + _Z**2 / size)


def _tango(
    gain: Float[np.ndarray, " group"],
    discordant: Float[np.ndarray, " group"],
    size: Float[np.ndarray, " group"],
) -> Float[np.ndarray, "2 group"]:
    """The differences of paired shares that a score test accepts (Tango, 1998), by bisection.

    `discordant` is the share of pairs that disagree. At 0, the test is McNemar's.
    """
    losses = (discordant - gain) / 2
    accepted, rejected = np.stack([gain, gain]), np.array([[-1.0], [1.0]])
    for _ in range(30):
        tried = (accepted + rejected) / 2
        slope, spread = (2 - gain) * tried - discordant, tried * (1 - tried)
        likeliest_losses = (np.sqrt((slope**2 + 8 * losses * spread).clip(0)) - slope) / 4
        fits = size * (gain - tried) ** 2 <= _Z**2 * (2 * likeliest_losses + spread)
        accepted, rejected = np.where(fits, tried, accepted), np.where(fits, rejected, tried)
    return accepted


def detectable(low: float, high: float) -> float:
    """The smallest true difference that such an interval would tell from 0 four times in five.

    >>> round(detectable(-0.1, 0.1), 2)
    0.14
    """
    # Where no case differed, the sample says nothing of how large a difference would be.
    return float((high - low) / 2 * (1 + special.ndtri(0.8) / _Z)) or np.nan


def parse_numbers(texts: pd.Series) -> Float[np.ndarray, " row"]:
    """Stored values as floats, with NaN for those that are no number."""
    return floats(pd.to_numeric(texts.astype(object), errors="coerce"))


def same_values(first: pd.Series, second: pd.Series) -> Bool[np.ndarray, " row"]:
    """Whether stored values are the same number, or the same word in any case."""
    left, right = (texts.astype("string").str.casefold().array for texts in (first, second))
    return (left == right).fillna(False).to_numpy(bool) | (
        parse_numbers(first) == parse_numbers(second)
    )


def floats(values: pd.Series | pd.DataFrame) -> Float[np.ndarray, "row ..."]:
    """Any numeric or boolean columns, with NaN for missing."""
    return values.astype("Float64").to_numpy(float, na_value=np.nan)
