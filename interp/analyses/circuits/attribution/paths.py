"""Necessity from one pass: how strongly the model's own graph leads from a step to the answer."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from interp.analyses.circuits.attribution.graph import read_dependencies
from interp.analyses.circuits.prediction.features import position_features, text_features
from interp.stats.associations import Signal
from interp.stats.holdout import assign_folds, in_split, require_problems
from interp.stats.intervals import NotEstimable, floats
from interp.stats.learners import Scores, best_fit, held_out_scores
from interp.stats.resamples import Resamples, auroc, spearman
from interp.stats.responses import STEP, require, with_response, written_steps
from interp.stats.result import ESTIMATE, GAIN, Result, attempt, first_estimated
from interp.stats.tables import TEXT, Row, Tables
from interp.stats.wording import DECIMAL, against, quoted, why_missing

_ANSWER = -1


def step_paths(tables: Tables) -> pd.DataFrame:
    """By step: its `reach`, its edge to the answer, and the sum of its edges to later steps."""
    if "dependencies" not in tables:
        return pd.DataFrame()
    rows = []
    edges = read_dependencies(tables, "attribution").fillna({"step": _ANSWER})
    steps = with_response(tables.read("steps", [*STEP, "value_start"]), tables, "answer_start")
    # In `S6 = 4 + 5 = \boxed{9}` the step's value is the answer, with no edge between them.
    same = steps[floats(steps["value_start"]) == floats(steps["answer_start"])]
    answering = dict(zip(same["problem_id"], same["step"], strict=True))
    for problem, own in edges.groupby("problem_id"):
        scores = own.pivot(index="source", columns="step", values="score").fillna(0)
        if _ANSWER in scores:
            direct = scores[_ANSWER]
            columns = {"reach": reach(scores, answering.get(problem)), "to_answer": direct}
            columns["to_steps"] = scores.sum(axis=1) - direct
            rows.append(pd.DataFrame(columns).reset_index(names="step").assign(problem_id=problem))
    return pd.concat(rows)[[*STEP, *columns]].reset_index(drop=True) if rows else pd.DataFrame()


def reach(scores: pd.DataFrame, answering: int | None = None) -> pd.Series:
    """The weight of the strongest path from each source (a row) to the answer (the column -1).

    An edge that is worth x nats weighs x / (1 + x), and a path weighs the product of its edges.
    Paths may also end at the step `answering`, whose value is the answer itself.

    >>> reach(pd.DataFrame({3: [1.0, 0, 0], -1: [0, 0, 3.0]}, index=[1, 2, 3])).tolist()
    [0.375, 0.0, 0.75]
    """
    weights = floats(scores).clip(min=0)
    weights /= 1 + weights
    found, ends = pd.Series(0.0, scores.index), scores.columns.isin([_ANSWER, answering or _ANSWER])
    # Each round lets paths be one edge longer. Steps need not be written in their numbers' order.
    for _ in scores.index:
        onward = np.where(ends, 1, found.reindex(scores.columns).fillna(0))
        if found.equals(longer := pd.Series((weights * onward).max(1), scores.index)):
            break
        found = longer
    if answering:
        found.loc[answering] = 1.0
    return found


def necessity_scores(tables: Tables) -> Iterator[Row]:
    require(tables, "step_paths")
    steps = written_steps(tables, "end", "written", "edit_changed", "edit_score")
    if steps["edit_changed"].isna().all():
        raise NotEstimable("the run has no answered edits, which the analysis necessity makes")
    features = position_features(steps).join(text_features(tables, steps))
    steps = steps.join(tables.read("step_paths").set_index(STEP)["reach"], on=STEP)
    for outcome, statistic in (("edit_changed", "auroc"), ("edit_score", "spearman")):
        keys = {"outcome": outcome, "statistic": statistic, "headline": statistic == "auroc"}
        rows = steps[np.isfinite(floats(steps[[outcome, "reach"]])).all(axis=1)]
        yield from attempt(keys, _score(rows, outcome, features.loc[rows.index], tables.seed))


def _score(rows: pd.DataFrame, outcome: str, features: pd.DataFrame, seed: int) -> Iterator[Row]:
    """The graph is used as it is. Only the baseline is fitted, on dev."""
    for split in ("dev", "test"):
        require_problems(part := in_split(rows, split), f"{split} problems have an edited step")
        if part[outcome].nunique() < 2:
            raise NotEstimable(f"{outcome} does not vary in the {split} problems")
    folds = assign_folds(rows, seed)
    dev, measured = folds >= 0, floats(rows[outcome])
    draws = Resamples(rows.loc[~dev, "source_id"], seed)
    graded = outcome == "edit_score"
    ranks = np.searchsorted(np.sort(measured[dev]), measured) / dev.sum()

    def on_dev(scores: Scores) -> float:
        own, truth = scores[dev], measured[dev]
        return spearman(own, truth) if graded else float(auroc(truth > 0, own))

    baseline = best_fit(held_out_scores(features, ranks, folds, seed), on_dev)
    found, beside = (
        draws.spearman(measured[~dev], x) if graded else draws.auroc(measured[~dev] > 0, x)
        for x in (floats(rows["reach"])[~dev], baseline.scores[~dev])
    )
    yield draws.summary(found, beside) | {"baseline_method": baseline.method}


def _sentences(table: pd.DataFrame) -> Iterator[str]:
    yield from why_missing("Predicting necessity from the model's own graph", table)
    claims = {
        "edit_changed": "tells the edits that change the answer from the others with AUROC",
        "edit_score": "ranks edits by the fall in the answer's log-probability with Spearman",
    }
    for outcome, claim in claims.items():
        if row := first_estimated(table, outcome=outcome):
            yield (
                f"Following the model's own graph from a step to the answer {claim} "
                f"{quoted(row, 'steps', DECIMAL)}, {against(row, 'position and the text')}."
            )


def _column(name: str) -> Callable[[Tables], pd.DataFrame]:
    def read(tables: Tables) -> pd.DataFrame:
        if "step_paths" not in tables:
            return pd.DataFrame()
        return tables.read("step_paths", [*STEP, name]).astype({"step": int}).set_index(STEP)

    return read


SIGNALS = tuple(
    Signal(f"graph_{name}", _column(name), ("necessity",), words)
    for name, words in {
        "reach": "the strongest path from the step to the answer",
        "to_answer": "the answer's dependence on the step",
        "to_steps": "later steps' dependence on the step",
    }.items()
)
_SCHEMA = pa.schema(
    [("outcome", TEXT), ("statistic", TEXT), *ESTIMATE, *GAIN, ("baseline_method", TEXT)]
)
NECESSITY = Result(
    "graph_necessity", _SCHEMA, necessity_scores, _sentences, finding="necessity_from_graph"
)
