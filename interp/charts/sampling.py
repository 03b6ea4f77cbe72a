"""Which problems a report reads when a run is too large to read whole."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from interp.stats.tables import Tables

# Tables with a row per step and layer, head or other step are read for this many steps at most.
SAMPLED_STEPS = 10_000


def sample_filter(tables: Tables) -> dict[str, list[str]]:
    """Keywords for `Tables.read`: a seeded sample of problems, or none if all of them fit."""
    if "steps" not in tables:
        return {}
    steps = tables.read("steps", ["problem_id", "start"]).dropna()
    if len(steps) <= SAMPLED_STEPS:
        return {}
    sizes = steps.groupby("problem_id").size().sample(frac=1, random_state=tables.seed % 2**32)
    return {"problem_id": sizes.index[sizes.cumsum() - sizes < SAMPLED_STEPS].tolist()}


def read_sampled(
    tables: Tables, name: str, columns: Sequence[str], **where: Collection[Any]
) -> pd.DataFrame:
    """`problem_id` and `columns` of a large table, for the sampled problems."""
    return tables.read(name, ["problem_id", *columns], **where, **sample_filter(tables))


def varied_order(problems: pd.DataFrame, kinds: Sequence[str], seed: int) -> pd.DataFrame:
    """Shuffled so that any first few rows hold as many combinations of `kinds` as they can."""
    shuffled = problems.sample(frac=1, random_state=seed % 2**32)
    turn = shuffled.groupby(list(kinds), dropna=False).cumcount()
    return shuffled.loc[turn.sort_values(kind="stable").index]
