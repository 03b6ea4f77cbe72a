"""Each step's measured necessity, predicted from one forward pass instead of a prefill per step."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from interp.stats.intervals import NotEstimable, floats
from interp.stats.mechanism.holdout import (
    assign_folds,
    in_split,
    read_written_steps,
    require_problems,
)
from interp.stats.mechanism.learners import best_fit, held_out_scores
from interp.stats.mechanism.result import GAIN, Result, Row, attempt
from interp.stats.mechanism.scoring import Resamples, spearman
from interp.stats.mechanism.step_features import (
    STEP,
    position_features,
    signal_features,
    text_features,
)
from interp.stats.tables import Tables

# The first is the headline. A model that copies its last number to the answer needs no other step
# once all are written, so deletion mostly measures being last; an edit is felt at every position.
OUTCOMES = ("edit_score", "delete_score")


def prediction_scores(tables: Tables) -> Iterator[Row]:
    steps = read_written_steps(tables, "end", "written", "live", *OUTCOMES)
    if steps.empty:
        raise NotEstimable("no response has a step")
    position = position_features(steps)
    signals = steps[STEP].join(signal_features(tables), on=STEP).drop(columns=STEP)
    text = position.join(text_features(tables, steps))
    features = (position, text, text.join(signals))
    steps["length"] = steps["num_steps"].fillna(position["written"])
    steps = steps[signals.notna().any(axis=1)]
    for outcome in OUTCOMES:
        measured = steps[np.isfinite(floats(steps[outcome]))]
        for unseen, rows in (("problems", measured), ("lengths", _short_to_long(measured))):
            headline = (outcome, unseen) == (OUTCOMES[0], "problems")
            yield from attempt(
                {"outcome": outcome, "unseen": unseen, "headline": headline},
                _score(rows, outcome, features, tables.seed),
            )


def _short_to_long(steps: pd.DataFrame) -> pd.DataFrame:
    """The dev steps of the shorter half of the lengths, and the test steps of the longer half."""
    lengths = np.unique(floats(steps["length"]))
    short = steps["length"].isin(lengths[: (len(lengths) + 1) // 2])
    return steps[short == (steps["split"] == "dev")]


def _score(
    rows: pd.DataFrame, outcome: str, features: Sequence[pd.DataFrame], seed: int
) -> Iterator[Row]:
    """`features` are those of position, then with the text's, then with the signals too."""
    for split in ("dev", "test"):
        part = in_split(rows, split)
        require_problems(part, f"such {split} problems have signals and a step's {outcome}")
        if part[outcome].nunique() < 2:
            raise NotEstimable(f"{outcome} does not vary in the {split} problems")
    folds = assign_folds(rows, seed)
    dev, measured = folds >= 0, floats(rows[outcome])
    # Scores have long tails, and the aim is their order.
    ranks = np.searchsorted(np.sort(measured[dev]), measured) / dev.sum()
    fits = [
        best_fit(
            held_out_scores(frame.loc[rows.index], ranks, folds, seed),
            lambda scores: spearman(scores[dev], measured[dev]),
        )
        for frame in features
    ]
    draws = Resamples(rows.loc[~dev, "source_id"], seed)
    position, text, full = (draws.spearman(fit.scores[~dev], measured[~dev]) for fit in fits)
    yield draws.summary(full, position) | {
        "text_baseline": float(text[0]),
        **draws.interval(full - text, "text_gain"),
        "method": fits[-1].method,
        "dev_score": fits[-1].dev_score,
        "baseline_method": fits[0].method,
    }


RESULTS = (
    Result(
        "prediction_scores",
        "outcome unseen",
        prediction_scores,
        f"{GAIN} text_baseline:float text_gain:float text_gain_low:float text_gain_high:float "
        "method dev_score:float baseline_method",
        finding="necessity_spearman",
    ),
)
