"""Necessity from one pass: how strongly the model's own graph leads from a step to the answer."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from interp.analyses.circuits.controls import beside_baseline, claim_at
from interp.analyses.circuits.edges import ATTRIBUTION
from interp.analyses.circuits.recovery import read_dependencies
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.charts.chart import RunChart, result_chart
from interp.charts.frames import stack
from interp.charts.plots import dots
from interp.charts.theme import AUROC, Axis
from interp.stats import intervals
from interp.stats.holdout import in_split, require_problems
from interp.stats.intervals import CORRELATION, NotEstimable, floats, parse_numbers, same_values
from interp.stats.resamples import Resamples
from interp.stats.responses import (
    STEP,
    given_values,
    require,
    responses,
    with_response,
    written_steps,
)
from interp.stats.result import ESTIMATE, GAIN, Result, attempt
from interp.stats.tables import Row, Tables

_ANSWER = -1
# Scores that differ by less than this, in nats, differ only by rounding.
_ROUNDING = 1e-4
_OUTCOMES = {"edit_changed": "Answer changed", "edit_score": "Graded", "delete_score": "Deleted"}
_PREDICTED = {
    "edit_changed": "which edits change the answer",
    "edit_score": "how far an edit lowers the answer's log-probability",
    "delete_score": "how far a deletion lowers the answer's log-probability",
}
BASELINE = "position and the text"
_COLUMNS = {"outcome": str, "statistic": str, **ESTIMATE, **GAIN}
_COLUMNS |= {"baseline_method": str, "headline": bool}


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
    for problem, its_edges in edges.groupby("problem_id"):
        scores = its_edges.pivot(index="source", columns="step", values="score").fillna(0)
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
    strongest = pd.Series(0.0, scores.index)
    ends = scores.columns.isin([_ANSWER, answering or _ANSWER])
    # Each round lets paths be one edge longer. Steps need not be written in their numbers' order.
    for _ in scores.index:
        onward = np.where(ends, 1, strongest.reindex(scores.columns).fillna(0))
        if strongest.equals(longer := pd.Series((weights * onward).max(1), scores.index)):
            break
        strongest = longer
    if answering:
        strongest.loc[answering] = 1.0
    return strongest


def baseline_features(tables: Tables, steps: pd.DataFrame) -> pd.DataFrame:
    """What position and the text say of a step. Nothing here knows the model or the true graph.

    A long answer has far to fall, and one that was seen before has not.
    """
    last = steps.groupby("problem_id")["step"].transform("max")
    place = steps[["step", "num_steps", "look_back"]]
    position = [place, last, steps["step"] / last, last - steps["step"]]
    answers = responses(tables, "first_answer")["first_answer"]
    texts = steps[["written"]].assign(answer=steps["problem_id"].map(answers))
    same = pd.Series(same_values(texts["written"], texts["answer"]), steps.index, int)
    holds = same.loc[steps.sort_values(STEP).index].groupby(steps["problem_id"])
    given = given_values(tables)
    in_prompt = pd.Series(same_values(given, answers.reindex(given.index)), given.index, int)
    features = [
        *position,
        steps["step"] == last,
        steps["end"] - steps["start"],
        texts.apply(lambda text: text.astype("string").str.len()),
        np.log1p(texts.apply(parse_numbers).abs()),
        same,
        steps["problem_id"].map(in_prompt.groupby(level=0).sum()),
        holds.cumsum() - same,
        holds.transform("sum") - holds.cumsum(),
    ]
    return pd.concat(features, axis=1, ignore_index=True)


def _reached_steps(tables: Tables) -> pd.DataFrame:
    """Every written step, with the outcomes of its prefills and its `reach`, where it has them."""
    require(tables, "step_paths")
    steps = written_steps(tables, "end", "written", *_OUTCOMES)
    return steps.join(tables.read("step_paths").set_index(STEP)["reach"], on=STEP)


def necessity_scores(outcomes: Sequence[str], tables: Tables) -> Iterator[Row]:
    """How well `reach` predicts each outcome. The first is the headline."""
    steps = _reached_steps(tables)
    if steps[list(outcomes)].isna().all(axis=None):
        raise NotEstimable("the run has no answered edits, which the analysis necessity makes")
    features = baseline_features(tables, steps)
    for outcome in outcomes:
        statistic = "auroc" if outcome == "edit_changed" else "spearman"
        keys = {"outcome": outcome, "statistic": statistic, "headline": outcome == outcomes[0]}
        rows = steps[np.isfinite(floats(steps[[outcome, "reach"]])).all(axis=1)]
        yield from attempt(keys, _score(rows, outcome, features.loc[rows.index], tables.seed))


def _score(rows: pd.DataFrame, outcome: str, features: pd.DataFrame, seed: int) -> Iterator[Row]:
    """The graph is used as it is. Only the baseline is fitted, on dev."""
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    for split in ("dev", "test"):
        part = in_split(rows, split)
        require_problems(part, f"{split} problems have a step with {outcome}")
        if np.ptp(floats(part[outcome])) < _ROUNDING:
            raise NotEstimable(f"{outcome} does not vary in the {split} problems")
    dev, measured = (rows["split"] == "dev").to_numpy(bool), floats(rows[outcome])
    known = pd.DataFrame(floats(features)).replace(np.inf, np.nan)
    known = known.fillna(known[dev].median()).fillna(0)
    draws, truth = Resamples(rows.loc[~dev, "source_id"], seed), measured[~dev]
    score = (
        partial(draws.auroc, truth > 0)
        if outcome == "edit_changed"
        else partial(draws.spearman, truth)
    )
    learners = {
        "ridge": make_pipeline(StandardScaler(), Ridge(10)),
        "trees": ExtraTreesRegressor(48, min_samples_leaf=4, max_features=0.3, random_state=0),
    }
    ranks = pd.Series(measured[dev]).rank()
    baselines = {
        name: score(learner.fit(known[dev], ranks).predict(known[~dev]))
        for name, learner in learners.items()
    }
    # Taking the better one on test can only count against the graph.
    best = max(baselines, key=lambda name: np.nan_to_num(baselines[name][0], nan=-1))
    row = draws.summary(score(floats(rows["reach"])[~dev]), baselines[best])
    yield row | {"baseline_method": best}


def necessity_tables(name: str, outcomes: Sequence[str], tables: Tables) -> dict[str, pd.DataFrame]:
    """`step_paths`, and the table `name` of how well they predict the outcomes."""
    paths = {"step_paths": step_paths(tables)}
    scores = Result(name, _COLUMNS, partial(necessity_scores, outcomes))
    return paths | {name: scores.table(tables.including(paths))}


def necessity_chart(name: str, table: str, title: str) -> RunChart:
    def shape(rows: pd.DataFrame) -> pd.DataFrame:
        names = pd.Series("the model's own graph", rows.index)
        return beside_baseline(
            rows, "from", names, BASELINE, outcome=rows["outcome"].map(_OUTCOMES)
        )

    def cases(tables: Tables) -> pd.DataFrame:
        steps = _reached_steps(tables)
        return stack(
            {key: in_split(steps, "test", [key, "reach"])[STEP] for key in _OUTCOMES}, "outcome"
        )

    axes = dict.fromkeys(_OUTCOMES.values(), Axis("Spearman on test problems", reference=0))
    axes[_OUTCOMES["edit_changed"]] = AUROC
    caption = (
        "The strongest path from a step to the answer, against what editing or deleting the step "
        "did, on the test problems. A graded outcome is the fall in the answer's log-probability. "
        "The baseline is fitted on dev, and does not know the true graph."
    )
    draw = partial(dots, y="from", y_title="Predicted from", x=axes, panel="outcome")
    return result_chart(name, table, title, caption, shape, draw, cases)


def prediction_claim(
    tables: Tables, table: str, outcome: str, name: str, **fields: Any
) -> Iterator[Claim]:
    """The claim on one outcome of a table of `necessity_scores`."""
    statement = f"its own graph predicts {_PREDICTED[outcome]} better than {BASELINE} do"
    fields |= {"unit": intervals.AUROC if outcome == "edit_changed" else CORRELATION}
    fields |= {"cases": "steps", "against": BASELINE}
    return claim_at(tables, table, {"outcome": outcome}, name, statement, **fields)


def claims(tables: Tables) -> Iterator[Claim]:
    # `attribution` concludes the same of the same edits. Deletion mostly measures being last.
    topic = None if "graph_necessity" in tables else "graph"
    claim = partial(prediction_claim, tables, "prediction_scores", figure=_CHART.name)
    yield from claim("edit_score", "necessity_spearman", topic=topic)
    yield from claim("delete_score", "deletion_spearman")


_CHART = necessity_chart("necessity_prediction", "prediction_scores", "Necessity from one pass")
ANALYSIS = Analysis(
    "prediction",
    [ATTRIBUTION],
    needs=["necessity"],
    requires=["internals"],
    summarize=partial(necessity_tables, "prediction_scores", ("edit_score", "delete_score")),
    claims=claims,
    figures={_CHART.name: _CHART},
)
