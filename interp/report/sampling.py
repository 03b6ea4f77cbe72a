"""Which problems a report reads when a run is too large to read whole."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from interp.stats.tables import Tables

# Tables with a row per step and layer, head or other step are read for this many steps at most.
MAX_STEPS = 10_000


def signal_sample(tables: Tables) -> list[str] | None:
    """A seeded sample of problems that holds `MAX_STEPS` written steps, or None if all fit."""
    if "steps" not in tables:
        return None
    steps = tables.read("steps", ["problem_id", "start"]).dropna()
    if len(steps) <= MAX_STEPS:
        return None
    sizes = steps.groupby("problem_id").size().sample(frac=1, random_state=tables.seed % 2**32)
    return sizes.index[sizes.cumsum() - sizes < MAX_STEPS].tolist()


def read_sampled(
    tables: Tables, name: str, columns: Sequence[str], **where: Collection[Any]
) -> pd.DataFrame:
    """`problem_id` and `columns` of a large table, for the problems of `signal_sample`."""
    if (sample := signal_sample(tables)) is not None:
        where["problem_id"] = sample
    return tables.read(name, ["problem_id", *columns], **where)


def varied_order(problems: pd.DataFrame, kinds: Sequence[str], seed: int) -> pd.DataFrame:
    """Shuffled so that any first few rows hold as many combinations of `kinds` as they can."""
    shuffled = problems.sample(frac=1, random_state=seed % 2**32)
    turn = shuffled.groupby(list(kinds), dropna=False).cumcount()
    return shuffled.loc[turn.sort_values(kind="stable").index]
