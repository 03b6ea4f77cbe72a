"""How problems are divided, so that nothing is scored on the problems that it was chosen on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Int

from interp.stats.intervals import MIN_PROBLEMS, NotEstimable

FOLDS = 3


def require_problems(rows: pd.DataFrame, what: str, least: int = MIN_PROBLEMS) -> None:
    """`what` completes "N ...", as in "dev problems have a written step"."""
    if (count := rows["source_id"].nunique()) < least:
        raise NotEstimable(f"{count} {what}, and it takes {least}")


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
