"""How well scored edges recover a graph: the true one, or the one that the text shows was used."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float

from interp.charts.sampling import read_sampled, sample_filter
from interp.stats.holdout import in_split, require_problems
from interp.stats.intervals import AUROC, NotEstimable, floats
from interp.stats.resamples import Resamples, auroc
from interp.stats.responses import STEP, require, with_response, written_steps
from interp.stats.result import ESTIMATE, GAIN, attempt, result, share
from interp.stats.tables import Row, Tables

METHODS = ("attribution", "attention", "knockout")
#: What `dependency_scores` judges. The first that a run has is its headline.
SCORED = ("support", *METHODS)
EDGE = [*STEP, "source"]
TABLE = "position table"
#: The fields of a claim on a row of `recovery`.
AGAINST_POSITION: Row = {"unit": AUROC, "cases": "edges", "against": "a table of positions"}


def read_dependencies(tables: Tables, method: str) -> pd.DataFrame:
    """A method's edges. `support` is the column of that name, which attribution's rows have."""
    require(tables, "dependencies")
    column, method = ("support", METHODS[0]) if method == "support" else ("score", method)
    rows = read_sampled(tables, "dependencies", ["step", "source", column], method=[method])
    return rows.rename(columns={column: "score"}).dropna(subset="score")


def labelled_edges(tables: Tables, truth: str = "true") -> pd.DataFrame:
    """Each pair of a written step and an earlier one whose `label` is known: "true" or "used".

    It also has `operand` (the true label), `distance`, and `pair`, which numbers its two positions.
    """
    steps = written_steps(tables, "operands", "used", "used_unclear")
    if sample := sample_filter(tables):
        steps = steps[steps["problem_id"].isin(sample["problem_id"])]
    edges = steps.dropna(subset="operands").merge(steps[STEP].rename(columns={"step": "source"}))
    if (edges := edges[edges["source"] < edges["step"]]).empty:
        raise NotEstimable("no response has two steps whose true operands are known")
    edges = edges.assign(
        operand=_source_in(edges, "operands"),
        distance=edges["step"] - edges["source"],
        pair=edges.groupby(["step", "source"]).ngroup(),
    )
    if truth == "true":
        return edges.assign(label=edges["operand"])
    if (edges := edges.dropna(subset="used")).empty:
        raise NotEstimable("no step restates its operands, so the text does not show what it used")
    return edges.assign(label=_source_in(edges, "used"))[~_source_in(edges, "used_unclear")]


def _source_in(edges: pd.DataFrame, column: str) -> np.ndarray:
    pairs = zip(edges["source"], edges[column], strict=True)
    return np.array([source in listed for source, listed in pairs], bool)


def position_table(known: pd.DataFrame, edges: pd.DataFrame) -> Float[np.ndarray, " edge"]:
    """A baseline with no model in it: how often `known` edges at the same positions have a label.

    A cell of step, source and look-back leans, by the weight of one edge, on that of its distance
    and look-back, which leans on the overall rate. Unseen positions so get a guess too.
    """
    if known.empty:
        raise NotEstimable("no dev problem has an edge for the table of positions")
    rate = np.full(len(edges), floats(known["label"]).mean())
    for keys in (["distance", "look_back"], ["step", "source", "look_back"]):
        cells = known.groupby(keys, dropna=False)["label"].agg(hits="sum", n="size").reset_index()
        hits, seen = np.nan_to_num(floats(edges[keys].merge(cells, how="left")[["hits", "n"]])).T
        rate = (hits + rate) / (seen + 1)
    return rate


def recovery(
    edges: pd.DataFrame, scores: pd.DataFrame, seed: int, by: tuple[str, ...] = ()
) -> Iterator[Row]:
    """The AUROC of `scores` for the labels of `edges` on test, against the table of positions.

    Its subsets are all edges, those matched on position, and each level of the columns `by`.
    """
    test = in_split(edges, "test").merge(scores[[*EDGE, "score"]].dropna(), on=EDGE)
    require_problems(test, "test problems have a measured edge")
    test["by_position"] = position_table(in_split(edges, "dev"), test)

    def against_table(rows: pd.DataFrame, strata: pd.Series | None = None) -> Row:
        draws, labels = Resamples(rows["source_id"], seed), rows["label"].to_numpy(bool)
        ours, table = (
            draws.auroc(labels, floats(rows[x]), strata) for x in ("score", "by_position")
        )
        recency = float(auroc(labels, -floats(rows["distance"]), strata))
        return draws.summary(ours, table) | {"recency": recency}

    yield {"subset": "all"} | against_table(test)
    yield {"subset": "matched"} | against_table(test, test["pair"])
    for column in by:
        for level, rows in test.groupby(column):
            if rows["label"].nunique() == 2:
                yield {"subset": column, "level": level} | against_table(rows)


@result(truth=str, method=str, subset=str, **ESTIMATE, **GAIN, headline=bool)
def dependency_scores(tables: Tables) -> Iterator[Row]:
    methods = SCORED if len(read_dependencies(tables, "support")) else METHODS
    for truth in ("used", "true"):
        for method in methods:
            keys = {"truth": truth, "method": method}
            for row in attempt(keys, _recovered(tables, truth, method)):
                first = (truth, method) == ("used", methods[0])
                yield row | {"headline": first and row.get("subset") != "matched"}


def _recovered(tables: Tables, truth: str, method: str) -> Iterator[Row]:
    edges = labelled_edges(tables, truth)
    yield from recovery(edges, read_dependencies(tables, method), tables.seed)


@result(measure=str, **ESTIMATE)
def graph_agreement(tables: Tables) -> Iterator[Row]:
    for measure in ("true_edges_used", "used_edges_true", "steps_alike"):
        yield from attempt({"measure": measure}, _used_against_true(tables, measure))
    for method in METHODS[:2]:
        yield from attempt({"measure": f"{method}_and_knockout"}, _with_knockout(tables, method))


def _used_against_true(tables: Tables, measure: str) -> Iterator[Row]:
    edges = labelled_edges(tables, "used").set_index(["source_id", *STEP])
    same = edges["label"] == edges["operand"]
    cases = {
        "true_edges_used": same[edges["operand"]],
        "used_edges_true": same[edges["label"]],
        "steps_alike": same.groupby(same.index.names).all(),
    }
    yield share(cases[measure])


def _with_knockout(tables: Tables, method: str) -> Iterator[Row]:
    estimated, exact = (read_dependencies(tables, name) for name in (method, "knockout"))
    edges = with_response(estimated.merge(exact, on=EDGE, suffixes=("", "_exact")), tables)
    if edges.empty:
        raise NotEstimable("no edge was knocked out")
    draws = Resamples(edges["source_id"], tables.seed)
    yield draws.summary(draws.spearman(floats(edges["score"]), floats(edges["score_exact"])))
