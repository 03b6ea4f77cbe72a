"""How well attention, knockout and edits recover the true graph, and what its heads cause."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from interp.analyses.circuits.edges import (
    QUERIES,
    Masses,
    label_edges,
    position_table,
    rank_heads,
    read_attention_edges,
    score_heads,
    true_edges,
)
from interp.analyses.circuits.graph.figures import cause_sentences, graph_sentences
from interp.stats.holdout import assign_folds, in_split, require_problems
from interp.stats.intervals import NotEstimable, floats
from interp.stats.learners import Scores, best_fit
from interp.stats.resamples import Resamples, auroc
from interp.stats.responses import require, responses, written_steps
from interp.stats.result import ESTIMATE, GAIN, Result, attempt, interval_columns
from interp.stats.tables import FLOAT, INT, TEXT, Row, Tables

_RANKED = 20
_SPARSE_POOL = 48


def head_ranking(tables: Tables) -> Iterator[Row]:
    require(tables, "edge_attention")
    for query in QUERIES:
        yield from attempt({"query": query}, _ranked_heads(tables, query))


def _ranked_heads(tables: Tables, query: str) -> Iterator[Row]:
    edges, masses = read_attention_edges(tables, query)
    test = (edges["split"] == "test").to_numpy(bool)
    require_problems(edges[test], "test problems have two written steps")
    edges = _with_table(tables, edges)
    for column, head in rank_heads(tables, edges, masses).head(_RANKED).iterrows():
        dev = {"dev_auroc": head["auroc"], "dev_matched_auroc": head["matched_auroc"]}
        score = _against_table(edges[test], masses[test, column], tables.seed)
        yield head[["rank", "layer", "head"]].to_dict() | dev | score


def graph_scores(tables: Tables) -> Iterator[Row]:
    rows = []
    for query in QUERIES:
        rows += attempt({"evidence": "attention", "query": query}, _from_attention(tables, query))
    overall = [row for row in rows if row.get("subset") == "all"]
    max(overall, key=lambda row: row["dev_score"], default=rows[0])["headline"] = True
    yield from rows
    yield from attempt({"evidence": "knockout"}, _from_knockout(tables))
    yield from attempt({"evidence": "edit"}, _from_edits(tables))


def _from_attention(tables: Tables, query: str) -> Iterator[Row]:
    edges, masses = read_attention_edges(tables, query)
    require_problems(in_split(edges, "dev"), "dev problems have two written steps")
    edges = _with_table(tables, edges)
    folds = assign_folds(edges, tables.seed)
    dev, truth = folds >= 0, edges["operand"].to_numpy()
    logs = np.log(masses + 1e-7)
    # A step spreads its attention over more sources the later it is. This takes that out.
    steps = edges.groupby(["problem_id", "step"]).ngroup().to_numpy()
    relative = logs - pd.DataFrame(logs).groupby(steps).transform("max").to_numpy()

    held_out: dict[tuple[str, str], Scores] = {}
    for fold in np.unique(folds):
        training = dev & (folds != fold)
        if len(np.unique(truth[training])) < 2:
            raise NotEstimable("too few dev problems have both true and false edges")
        for key, scores in _attention_graphs(edges, logs, relative, training).items():
            held_out.setdefault(key, np.empty(len(edges)))[folds == fold] = scores[folds == fold]
    for method in dict.fromkeys(method for method, _ in held_out):
        settings = {key[1]: scores for key, scores in held_out.items() if key[0] == method}
        fit = best_fit(settings, lambda scores: float(auroc(truth[dev], scores[dev])))
        chosen = {"method": method, "setting": fit.method, "dev_score": fit.dev_score}
        yield from (chosen | row for row in _subsets(edges.assign(score=fit.scores), tables.seed))


def _attention_graphs(
    edges: pd.DataFrame, logs: Masses, relative: Masses, training: np.ndarray
) -> dict[tuple[str, str], Scores]:
    """Every edge's score by method and setting, with heads and weights from the training rows."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    order = score_heads(edges[training], logs[training]).index.to_numpy()
    graphs = {}
    for name, values in (("mass", logs), ("relative mass", relative)):
        graphs["best_head", name] = values[:, order[0]]
        for k in (3, 10):
            graphs["top_heads", f"{name}, {k} heads"] = np.exp(values[:, order[:k]]).mean(1)
    pool = order[:_SPARSE_POOL]
    features = np.hstack([logs[:, pool], relative[:, pool]])
    for strength in (0.03, 0.3):
        lasso = LogisticRegression(
            C=strength, l1_ratio=1, solver="liblinear", tol=0.01, random_state=0
        )
        model = make_pipeline(StandardScaler(), lasso)
        model.fit(features[training], edges["operand"][training])
        graphs["sparse", f"C = {strength}"] = model.decision_function(features)
    return graphs


def _from_knockout(tables: Tables) -> Iterator[Row]:
    require(tables, "knockout")
    rows = tables.read("knockout", span=["step"], band=["all"], head_set=["all"])
    yield from _from_logprobs(tables, rows)


def _from_edits(tables: Tables) -> Iterator[Row]:
    require(tables, "edit_effects")
    rows = tables.read("edit_effects").rename(columns={"step": "source", "later_step": "step"})
    yield from _from_logprobs(tables, rows)


def _from_logprobs(tables: Tables, rows: pd.DataFrame) -> Iterator[Row]:
    rows = rows[["problem_id", "step", "source", "logprob_change"]].dropna()
    edges = _with_table(tables, label_edges(tables, rows))
    for row in _subsets(edges.assign(score=-floats(edges["logprob_change"])), tables.seed):
        yield {"method": "logprob"} | row


def _subsets(edges: pd.DataFrame, seed: int) -> Iterator[Row]:
    """The AUROC of `score` on test: overall, matched on pair, by distance and by look-back."""
    test = in_split(edges, "test")
    require_problems(test, "test problems have a measured edge")
    scores = floats(test["score"])
    yield {"subset": "all"} | _against_table(test, scores, seed)
    yield {"subset": "matched"} | _against_table(test, scores, seed, test["pair"])
    for subset in ("distance", "look_back"):
        for level, part in test.groupby(subset):
            if part["operand"].nunique() == 2:
                score = _against_table(part, floats(part["score"]), seed)
                yield {"subset": subset, "level": level} | score


def _with_table(tables: Tables, edges: pd.DataFrame) -> pd.DataFrame:
    """Adds each edge's score in the `table` of positions, which knows the dev problems' graphs."""
    return edges.assign(table=position_table(in_split(true_edges(tables), "dev"), edges, "operand"))


def _against_table(
    edges: pd.DataFrame, scores: Scores, seed: int, strata: pd.Series | None = None
) -> Row:
    draws, truth = Resamples(edges["source_id"], seed), edges["operand"].to_numpy()
    found, table = (draws.auroc(truth, x, strata) for x in (scores, floats(edges["table"])))
    recency = auroc(truth, -floats(edges["distance"]), strata)
    return draws.summary(found, table) | {"recency": float(recency)}


def graph_cause(tables: Tables) -> Iterator[Row]:
    """Wrong operands per written step with the top heads knocked out, against both controls."""
    require(tables, "reruns")
    problems = in_split(responses(tables, "steps_executed").reset_index(), "test")
    steps = written_steps(tables, "error_kind")
    errors = steps["error_kind"].isin(["wrong_operand"]).groupby(steps["problem_id"]).sum()
    original = problems.assign(
        condition="original", wrong_operands=problems["problem_id"].map(errors).fillna(0)
    )
    columns = ["problem_id", "condition", "steps_executed", "wrong_operands"]
    reruns = tables.read("reruns", columns, analysis=["graph"])
    runs = pd.concat([original, reruns.merge(problems.drop(columns="steps_executed"))])
    runs = runs.dropna(subset=["steps_executed", "wrong_operands", "num_steps"])
    # Steps that the model invents past the end have no true operands to get wrong.
    runs["written"] = runs[["steps_executed", "num_steps"]].min(axis=1)
    conditions = ["top_heads", "random_heads", "original"]
    wrong, written = (
        runs.groupby(["source_id", "problem_id", "condition"])[column]
        .sum()
        .unstack()
        .reindex(columns=conditions)
        .dropna()
        .reset_index()
        for column in ("wrong_operands", "written")
    )
    require_problems(wrong, "test problems were rerun without top and random heads")
    draws = Resamples(wrong["source_id"], tables.seed)
    rates = {name: draws.ratio(floats(wrong[name]), floats(written[name])) for name in conditions}
    for name, rate in rates.items():
        excess = {} if name == "top_heads" else draws.interval(rates["top_heads"] - rate, "excess")
        yield {"condition": name} | draws.summary(rate) | excess | {"n": written[name].sum()}


_HEADS = pa.schema(
    [
        ("query", TEXT),
        ("rank", INT),
        ("layer", INT),
        ("head", INT),
        *ESTIMATE,
        *GAIN,
        ("recency", FLOAT),
        ("dev_auroc", FLOAT),
        ("dev_matched_auroc", FLOAT),
    ]
)
_GRAPHS = pa.schema(
    [
        *((key, TEXT) for key in ("evidence", "query", "method", "subset")),
        ("level", INT),
        *ESTIMATE,
        *GAIN,
        ("recency", FLOAT),
        ("setting", TEXT),
        ("dev_score", FLOAT),
    ]
)
_CAUSE = pa.schema([("condition", TEXT), *ESTIMATE, *interval_columns("excess")])
RESULTS = (
    Result("head_ranking", _HEADS, head_ranking),
    Result("graph_scores", _GRAPHS, graph_scores, graph_sentences, finding="graph_auroc"),
    Result("graph_cause", _CAUSE, graph_cause, cause_sentences),
)
