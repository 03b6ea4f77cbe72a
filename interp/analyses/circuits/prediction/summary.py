"""How well the predicted necessity of a step agrees with the measured one."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from interp.analyses.circuits.prediction.features import (
    position_features,
    signal_features,
    text_features,
)
from interp.analyses.framework.old_claims import against_baseline
from interp.charts.chart import result_chart
from interp.charts.frames import as_estimate, labelled, stack, words
from interp.charts.theme import Axis, bars
from interp.stats.holdout import assign_folds, in_split, require_problems
from interp.stats.intervals import NotEstimable, floats
from interp.stats.learners import Scores, best_fit, held_out_scores
from interp.stats.resamples import Resamples, spearman
from interp.stats.responses import STEP, written_steps
from interp.stats.result import CHOICE, ESTIMATE, GAIN, Result, attempt, estimated, interval_columns
from interp.stats.tables import FLOAT, TEXT, Row, Tables
from interp.stats.wording import DECIMAL, against, difference, number, quoted, why_missing

# The first is the headline. A model that copies its last number to the answer needs no other step
# once all are written, so deletion mostly measures being last; an edit is felt at every position.
OUTCOMES = ("edit_score", "delete_score")


def _tests(tables: Tables) -> Iterator[tuple[Row, pd.DataFrame, Sequence[pd.DataFrame]]]:
    """For each outcome and kind of unseen problem: its keys, its steps, and their features."""
    steps = written_steps(tables, "end", "written", *OUTCOMES)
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
            yield {"outcome": outcome, "unseen": unseen}, rows, features


def prediction_scores(tables: Tables) -> Iterator[Row]:
    for place, (keys, rows, features) in enumerate(_tests(tables)):
        scores = _score(rows, keys["outcome"], features, tables.seed)
        yield from attempt(keys | {"headline": place == 0}, scores)


def _cases(tables: Tables) -> pd.DataFrame:
    return pd.concat(
        in_split(rows, "test")[STEP].assign(**keys) for keys, rows, _ in _tests(tables)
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
        **_within(rows[~dev], outcome, [fit.scores[~dev] for fit in fits], seed),
        "method": fits[-1].method,
        "dev_score": fits[-1].dev_score,
        "baseline_method": fits[0].method,
    }


def _within(rows: pd.DataFrame, outcome: str, predictions: Sequence[Scores], seed: int) -> Row:
    """Spearman among the steps of one response, averaged. A predictor that ties them all scores 0.

    The pooled one also rewards telling fragile problems from sturdy ones, which finds no step.
    """
    measured, found, sources = floats(rows[outcome]), [], []
    for steps in rows.groupby("problem_id").indices.values():
        if len(steps) >= 3 and np.ptp(measured[steps]) > 0:
            found.append([spearman(scores[steps], measured[steps]) for scores in predictions])
            sources.append(rows["source_id"].iloc[steps[0]])
    if not found:
        return {}
    draws = Resamples(pd.Series(sources), seed)
    position, text, full = map(draws.ratio, np.nan_to_num(found).T)
    baselines = {"within_baseline": position[0], "within_text_baseline": text[0]}
    return (
        draws.interval(full, "within") | baselines | draws.interval(full - text, "within_text_gain")
    )


def _sentences(table: pd.DataFrame) -> Iterator[str]:
    yield from why_missing("Predicting necessity from one forward pass", table)
    for row in estimated(table).itertuples():
        test = "editing" if row.outcome == "edit_score" else "deleting"
        text = (
            f"On unseen {row.unseen}, one forward pass predicts the effect of {test} a step with "
            f"Spearman {quoted(row, 'steps', DECIMAL)}, {against(row, 'position alone')} and "
            f"{number(row.text_baseline)} for position and the text, with no internal signal "
            f"({difference(row, 'text_gain')})."
        )
        if pd.notna(row.within):
            text += (
                f" Among the steps of one problem it is {number(row.within)}, against "
                f"{number(row.within_text_baseline)} for position and the text "
                f"({difference(row, 'within_text_gain')})."
            )
        yield text


def _shape(rows: pd.DataFrame) -> pd.DataFrame:
    keys = {"outcome": words(rows["outcome"]), "tested_on": "unseen " + rows["unseen"]}
    parts = {
        "signals, text and position": rows,
        "text and position": as_estimate(rows, "text_baseline"),
        "position alone": as_estimate(rows),
    }
    return stack({name: labelled(part, **keys) for name, part in parts.items()}, "features")


_SCHEMA = pa.schema(
    [
        ("outcome", TEXT),
        ("unseen", TEXT),
        *ESTIMATE,
        *GAIN,
        ("text_baseline", FLOAT),
        *interval_columns("text_gain"),
        *interval_columns("within"),
        ("within_baseline", FLOAT),
        ("within_text_baseline", FLOAT),
        *interval_columns("within_text_gain"),
        *CHOICE,
        ("baseline_method", TEXT),
    ]
)
RESULTS = (
    Result(
        "prediction_scores", _SCHEMA, prediction_scores, _sentences, finding="necessity_spearman"
    ),
)


CONCLUSION = (
    against_baseline(
        "prediction_scores",
        "a link from one forward pass to necessity",
        "One forward pass, with the text, predicts an edit's effect with Spearman {}",
        "position alone",
    ),
)
CHARTS = (
    result_chart(
        "necessity_prediction",
        "prediction_scores",
        "Necessity predicted from one forward pass",
        "Rank correlation with each step's measured score, over all steps of all problems. For "
        "unseen lengths, the predictor is fitted on the shorter procedures and tested on the "
        "longer ones.",
        _shape,
        lambda frame: bars(
            frame,
            "tested_on",
            "Tested on",
            Axis("Spearman on test problems", reference=0),
            "features",
            "outcome",
            ("position alone",),
        ),
        behind=_cases,
    ),
)
