"""Every measure with its interval, overall and broken down by each setting of the study."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from interp.stats.intervals import (
    LAYER,
    SHARE,
    STEP_NUMBER,
    Estimate,
    NotEstimable,
    Unit,
    floats,
    group_intervals,
)
from interp.stats.responses import SETTINGS, responses
from interp.stats.result import ESTIMATE
from interp.stats.tables import Row, Tables, typed

#: Columns by which an analysis's observations are broken down, where they have them.
DETAILS = ["step", "live", "position", "head"]
_KEYS = ["measure", "by", "level", "subset"]


@dataclass(frozen=True)
class Measure:
    """A mean that a reader can interpret: `over` is its denominator, the cases that n counts.

    A `headline` is shown at the top of a report, and one that is `compared` when runs are.
    """

    title: str
    unit: Unit
    definition: str
    over: str
    headline: bool = False
    compared: bool = False


def share(title: str, definition: str, over: str = "responses", **shown: bool) -> Measure:
    """The measure of how often `definition` holds."""
    return Measure(title, SHARE, definition, over, **shown)


@dataclass(frozen=True)
class Observations:
    """`read` gives a frame with `problem_id`, perhaps some of `DETAILS`, and a column per measure.

    A missing value is not counted. It raises NotEstimable if the run has nothing to read.
    Measures named `x_at_least` and `x_at_most` are bounds on `x`, whose intervals then span both.
    """

    read: Callable[[Tables], pd.DataFrame]
    measures: Mapping[str, Measure]
    #: Whether rows count whose response failed.
    counts_failed: bool = False

    def rows(self, tables: Tables) -> pd.DataFrame:
        try:
            return self.read(tables)
        except NotEstimable:
            return pd.DataFrame()


def observes(**measures: Measure) -> Callable[[Callable[[Tables], pd.DataFrame]], Observations]:
    """Declare the measures that a function computes, by the names of its columns."""
    return lambda read: Observations(read, measures)


class Rates:
    """Estimates by measure, breakdown and level."""

    def __init__(self, tables: Tables):
        self._estimates: dict[tuple[str, ...], Estimate] = {}
        if "rates" in tables:
            rows = tables.read("rates", [*_KEYS, *ESTIMATE])
            keys = rows[_KEYS].to_numpy().tolist()
            numbers = floats(rows[list(ESTIMATE)].fillna({"problems": 0})).tolist()
            for key, (estimate, low, high, n, problems) in zip(keys, numbers, strict=True):
                self._estimates[tuple(key)] = Estimate(estimate, low, high, int(n), int(problems))

    def get(
        self, measure: str, by: str = "all", level: str = "all", subset: str = "all"
    ) -> Estimate | None:
        return self._estimates.get((measure, by, level, subset))

    def levels(self, measure: str, by: str) -> dict[str, Estimate]:
        """One measure at each level of a breakdown, in order."""
        return {
            key[2]: e for key, e in self._estimates.items() if key == (measure, by, key[2], "all")
        }

    def measures(self, by: str = "all", level: str = "all") -> dict[str, Estimate]:
        """Every measure at one level of a breakdown."""
        return {key[0]: e for key, e in self._estimates.items() if key[1:] == (by, level, "all")}


def rate_table(
    tables: Tables, observations: Iterable[Observations], groups: pd.DataFrame
) -> pd.DataFrame:
    """Long, with one row per measure, level of a breakdown, and subset.

    `groups` has more columns to break the measures down by, indexed by `problem_id`.
    """
    by = [*SETTINGS, *DETAILS, *groups]
    rates, problems = {}, {}
    for failed_too in (False, True):
        counted = responses(tables, *SETTINGS, "finite", failed_too=failed_too)
        problems[failed_too] = counted.drop(columns="cut_off").join(groups)
    for observed in observations:
        for row in _rates(tables, observed, problems[observed.counts_failed], by):
            rates[tuple(row[key] for key in _KEYS)] = row
    for (name, *breakdown), row in rates.items():
        least, most = (rates.get((f"{name}_at_{end}", *breakdown)) for end in ("least", "most"))
        if least and most:
            row["low"] = np.minimum(row["low"], least["low"])
            row["high"] = np.maximum(row["high"], most["high"])
    return typed(list(rates.values()), dict.fromkeys(_KEYS, str) | ESTIMATE)


def _rates(
    tables: Tables, observed: Observations, problems: pd.DataFrame, by: list[str]
) -> Iterator[Row]:
    if (rows := observed.rows(tables)).empty:
        return
    rows = rows.join(problems, on="problem_id", how="inner")
    clusters = pd.factorize(rows["source_id"])[0]
    breakdowns = list(_breakdowns(rows, problems, by))
    for name, measure in observed.measures.items():
        if name not in rows or np.isnan(values := floats(rows[name])).all():
            continue
        unit = measure.unit
        if unit == LAYER:
            unit = replace(unit, high=(tables.model.get("layers") or np.inf) - 1)
        # Settings that the study does not vary all group the rows alike.
        by_grouping: dict[bytes, dict[str, np.ndarray]] = {}
        for column, subset, levels, groups in breakdowns:
            if (means := by_grouping.get(grouping := groups.tobytes())) is None:
                means = by_grouping[grouping] = group_intervals(values, groups, clusters, unit)
                if unit == STEP_NUMBER:
                    longest = rows["num_steps"].groupby(groups).max()[means["group"]]
                    means["high"] = np.minimum(means["high"], floats(longest))
            for index, group in enumerate(means["group"]):
                keys = dict(zip(_KEYS, (name, column, levels[group], subset), strict=True))
                yield keys | {key: means[key][index] for key in ESTIMATE}


def _breakdowns(
    rows: pd.DataFrame, problems: pd.DataFrame, wanted: list[str]
) -> Iterator[tuple[str, str, list[str], np.ndarray]]:
    """The column, the subset, the levels, and each row's level (-1 if it is not counted)."""
    columns = {"all": pd.Series("all", index=rows.index)}
    columns |= {by: rows[by] for by in wanted if by in rows}
    columns["decoding"] = rows["greedy"].map({True: "greedy", False: "sampled"})
    greedy = rows["greedy"].to_numpy(bool)
    subsets = {"all": np.ones(len(rows), bool)}
    if (floats(problems["finite"]) == 0).any():
        subsets["finite"] = floats(rows["finite"]) == 1
    for by, column in columns.items():
        groups, levels = pd.factorize(column, sort=True)
        names = [str(level) for level in levels]
        for subset, keep in subsets.items():
            counted = keep if by == "decoding" else keep & greedy
            yield by, subset, names, np.where(counted, groups, -1)
        if by in SETTINGS and not greedy.all():
            yield by, "sampled", names, np.where(greedy, -1, groups)
