"""Which problems an analysis may use, and how they are divided."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Int

from interp.stats.intervals import NotEstimable
from interp.stats.tables import Tables

FOLDS = 3
MIN_PROBLEMS = 5

_PROBLEM = ["problem_id", "source_id", "split", "num_steps", "look_back"]


def require(tables: Tables, *names: str) -> None:
    for name in names:
        if name not in tables:
            raise NotEstimable(f"the run has no {name} rows")


def require_problems(rows: pd.DataFrame, what: str, least: int = MIN_PROBLEMS) -> None:
    """`what` completes "N ...", as in "dev problems have a written step"."""
    if (count := rows["source_id"].nunique()) < least:
        raise NotEstimable(f"{count} {what}, and it takes {least}")


def read_problems(tables: Tables, *columns: str) -> pd.DataFrame:
    """The problems that have a response: their ids, split, length, look-back and `columns`."""
    require(tables, "problems")
    problems = tables.read("problems", [*_PROBLEM, "error", *columns])
    return problems[problems["error"].isna()].drop(columns="error").reset_index(drop=True)


def read_written_steps(tables: Tables, *columns: str) -> pd.DataFrame:
    """The steps that are in a response, each with its problem's columns."""
    require(tables, "steps")
    steps = tables.read("steps", ["problem_id", "step", "start", *columns])
    return steps[steps["start"].notna()].merge(read_problems(tables), on="problem_id")


def assign_folds(rows: pd.DataFrame, seed: int) -> Int[np.ndarray, " row"]:
    """Each dev row's cross-validation fold, which its problem decides, and -1 for test rows."""
    dev = (rows["split"] == "dev").to_numpy(bool)
    codes, sources = pd.factorize(rows.loc[dev, "source_id"], sort=True)
    folds = np.full(len(rows), -1)
    folds[dev] = np.random.default_rng(seed).permutation(len(sources))[codes] % FOLDS
    return folds


def in_split(rows: pd.DataFrame, split: str, having: Sequence[str] = ()) -> pd.DataFrame:
    """The rows of one split in which the columns `having` are not missing."""
    return rows[rows["split"] == split].dropna(subset=list(having))
