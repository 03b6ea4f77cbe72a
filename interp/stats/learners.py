"""Fit a linear model and a forest to a table of features, and keep the better on dev."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from interp.stats.intervals import floats

TREES = 48

Scores = Float[np.ndarray, " row"]


@dataclass(frozen=True)
class Fit:
    """A method's held-out score for every row, and how good those of the dev rows are."""

    method: str
    scores: Scores
    dev_score: float


def best_fit(candidates: Mapping[str, Scores], judge: Callable[[Scores], float]) -> Fit:
    """The candidate that `judge`, which must look at dev rows only, rates highest."""
    fits = [Fit(name, scores, float(judge(scores))) for name, scores in candidates.items()]
    return max(fits, key=lambda fit: np.nan_to_num(fit.dev_score, nan=-np.inf))


def held_out_scores(
    features: pd.DataFrame, target: Scores, folds: Int[np.ndarray, " row"], seed: int
) -> dict[str, Scores]:
    """By learner: dev rows as predicted from the other folds, and test rows from all of dev."""
    # Most studies fit nothing, and need not wait for scikit-learn.
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    learners = {
        "ridge": make_pipeline(StandardScaler(), Ridge(10)),
        "trees": ExtraTreesRegressor(
            TREES, min_samples_leaf=4, max_features=0.3, random_state=seed % 2**32
        ),
    }
    values = pd.DataFrame(floats(features)).replace([np.inf, -np.inf], np.nan)
    x = values.fillna(values[folds >= 0].median()).fillna(0).to_numpy()
    return {name: _cross_fit(learner, x, target, folds) for name, learner in learners.items()}


def _cross_fit(learner: Any, x: np.ndarray, y: Scores, folds: np.ndarray) -> Scores:
    from sklearn.base import clone

    scores = np.empty(len(y))
    for fold in np.unique(folds):
        training, held = (folds >= 0) & (folds != fold), folds == fold
        scores[held] = clone(learner).fit(x[training], y[training]).predict(x[held])
    return scores
