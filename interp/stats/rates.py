"""Every measure with its interval, overall and broken down by each setting of the study."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from interp.stats.intervals import INTERVAL, floats, group_intervals, kind_of
from interp.stats.measures import DETAILS, MEASURES, RATE_DIFFERENCES
from interp.stats.responses import SETTINGS, responses
from interp.stats.tables import Tables

_KEYS = ["measure", "by", "level", "subset"]


def rate_table(tables: Tables) -> pd.DataFrame:
    """Long, with one row per measure, level of a breakdown, and subset."""
    problems = responses(tables, *SETTINGS, "finite").drop(columns="cut_off")
    if "verdicts" in tables:
        verdicts = tables.read("verdicts", ["problem_id", "verdict"]).set_index("problem_id")
        problems = problems.join(verdicts)
    rows = [row for observe in MEASURES for row in _rates(observe(tables), problems)]
    types = dict.fromkeys(_KEYS, "string") | dict.fromkeys(INTERVAL, "float") | {"n": "Int64"}
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _rates(observed: pd.DataFrame, problems: pd.DataFrame) -> Iterator[tuple[object, ...]]:
    if observed.empty:
        return
    names = observed.columns.drop(["problem_id", *DETAILS], errors="ignore")
    rows = observed.join(problems, on="problem_id", how="inner")
    clusters = pd.factorize(rows["source_id"])[0]
    breakdowns = list(_breakdowns(rows, problems))
    for name in names:
        values = floats(rows[name])
        if np.isnan(values).all():
            continue
        kind = "rate_difference" if name in RATE_DIFFERENCES else kind_of(rows[name])
        for by, subset, levels, groups in breakdowns:
            found = group_intervals(values, groups, clusters, kind)
            for group, *numbers in zip(*(found[key] for key in ["group", *INTERVAL]), strict=True):
                yield (name, by, levels[group], subset, *numbers)


def _breakdowns(
    rows: pd.DataFrame, problems: pd.DataFrame
) -> Iterator[tuple[str, str, list[str], np.ndarray]]:
    """The column, the subset, the levels, and each row's level (-1 if it is not counted)."""
    columns = {"all": pd.Series("all", index=rows.index)}
    columns |= {by: rows[by] for by in [*SETTINGS, *DETAILS, "verdict"] if by in rows}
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
