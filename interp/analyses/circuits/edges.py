"""Candidate edges of the dependency graph, and the one rule for choosing operand heads."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.stats.holdout import require_problems
from interp.stats.intervals import NotEstimable, floats
from interp.stats.learners import Scores
from interp.stats.resamples import auroc
from interp.stats.responses import STEP, require, written_steps
from interp.stats.tables import Tables

# In order of preference for finding heads: at `before_values` the operands have to be fetched.
QUERIES = ("before_values", "step", "before_names")
Masses = Float[np.ndarray, "edge head"]


def label_edges(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that join a written `step` to an earlier `source`.

    Adds `operand` (the truth), `distance`, and `pair`, which numbers the pairs of positions.
    """
    steps = written_steps(tables, "operands").dropna(subset=["operands"])
    edges = rows[(rows["source"] < rows["step"]).fillna(False)]
    edges = edges.merge(steps, on=["problem_id", "step"])
    truth = [s in operands for s, operands in zip(edges["source"], edges["operands"], strict=True)]
    return edges.drop(columns="operands").assign(
        operand=np.array(truth, bool),
        distance=(edges["step"] - edges["source"]).astype(int),
        pair=edges.groupby(["step", "source"]).ngroup(),
    )


def position_table(known: pd.DataFrame, edges: pd.DataFrame, label: str) -> Scores:
    """A baseline with no model in it: how often `known` edges at the same positions have `label`.

    A cell of step, source and look-back leans, by the weight of one edge, on that of its distance
    and look-back, which leans on the overall rate. Unseen positions so get a guess too.
    """
    if known.empty:
        raise NotEstimable("no dev problem has an edge for the table of positions")
    rate = np.full(len(edges), floats(known[label]).mean())
    for keys in (["distance", "look_back"], ["step", "source", "look_back"]):
        cells = known.groupby(keys, dropna=False)[label].agg(hits="sum", seen="size").reset_index()
        hits, seen = np.nan_to_num(floats(edges[keys].merge(cells, how="left")[["hits", "seen"]])).T
        rate = (hits + rate) / (seen + 1)
    return rate


def true_edges(tables: Tables) -> pd.DataFrame:
    """Every pair of a written step and an earlier one, as `label_edges` gives them."""
    steps = written_steps(tables)[STEP]
    pairs = steps.merge(steps.rename(columns={"step": "source"}), on="problem_id")
    return label_edges(tables, pairs)


def read_attention_edges(tables: Tables, query: str) -> tuple[pd.DataFrame, Masses]:
    """The edges of one query and every head's mass on them, if heads can be chosen on dev."""
    require(tables, "edge_attention")
    columns = ["problem_id", "step", "source", "mass"]
    edges = label_edges(tables, tables.read("edge_attention", columns, query=[query]))
    dev = edges[edges["split"] == "dev"]
    require_problems(dev, "dev problems have two written steps", least=2)
    if dev["operand"].nunique() < 2:
        raise NotEstimable("the dev problems do not have both true and false edges")
    return edges.drop(columns="mass"), np.stack(list(edges["mass"]))


def score_heads(edges: pd.DataFrame, masses: Masses) -> pd.DataFrame:
    """One row per head, best first, indexed by its column in `masses`.

    A head that only prefers recent steps has a high `auroc`, but a `matched_auroc` (among edges of
    the same pair) of a half. Heads are ordered by the mean of the two.
    """
    truth = edges["operand"].to_numpy()
    scores = pd.DataFrame(
        {"auroc": auroc(truth, masses), "matched_auroc": auroc(truth, masses, edges["pair"])}
    )
    return scores.loc[scores.mean(axis=1).sort_values(ascending=False, kind="stable").index]


def rank_heads(tables: Tables, edges: pd.DataFrame, masses: Masses) -> pd.DataFrame:
    """`score_heads` on the dev problems, with each head's `layer`, `head` and `rank` (from 1)."""
    dev = (edges["split"] == "dev").to_numpy(bool)
    scores = score_heads(edges[dev], masses[dev])
    model = tables.info["model"]
    layer, head = np.divmod(scores.index.to_numpy(), model["heads"])
    layers = np.array(model["attention_layers"])[layer]
    return scores.assign(layer=layers, head=head, rank=np.arange(len(scores)) + 1)


def read_preferred_edges(tables: Tables) -> tuple[pd.DataFrame, Masses]:
    """`read_attention_edges` for the first of `QUERIES` that allows it."""
    for query in QUERIES[:-1]:
        try:
            return read_attention_edges(tables, query)
        except NotEstimable:
            continue
    return read_attention_edges(tables, QUERIES[-1])


def top_heads(tables: Tables, k: int) -> list[tuple[int, int]]:
    """The `(layer, head)` pairs that best point at true operands, best first; [] if unknown."""
    try:
        best = rank_heads(tables, *read_preferred_edges(tables)).head(k)
    except NotEstimable:
        return []
    return list(zip(best["layer"].tolist(), best["head"].tolist(), strict=True))
