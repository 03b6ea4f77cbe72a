"""Does attention hold the true graph? Heads are fitted to it, and held against other evidence."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from interp.analyses.circuits.controls import beside_baseline, claim_at
from interp.analyses.circuits.edges import ATTRIBUTION, EDGE_KNOCKOUT, by_attention, edge_table
from interp.analyses.circuits.nodes import Node
from interp.analyses.circuits.recovery import (
    AGAINST_POSITION,
    EDGE,
    TABLE,
    labelled_edges,
    read_dependencies,
    recovery,
)
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.work import Cost, Output, Settings, Work
from interp.analyses.signals.layout import queries, span
from interp.charts.chart import result_chart
from interp.charts.frames import stack, words
from interp.charts.plots import dots, lines
from interp.charts.sampling import read_sampled
from interp.charts.theme import AUROC
from interp.model.model import Model
from interp.model.trace import Trace
from interp.stats.holdout import in_split, require_problems
from interp.stats.intervals import NotEstimable, floats
from interp.stats.responses import STEP, require
from interp.stats.result import ESTIMATE, GAIN, attempt, result, tables_of
from interp.stats.tables import Row, Tables, columns

_GRAPH = {"evidence": str, "query": str, "method": str}
# Each graph's evidence, query and method. The first is the headline: there the operands are named,
# and their values have yet to be fetched.
_GRAPHS = (
    *(("attention", query, "sparse") for query in ("before_values", "step", "before_names")),
    ("attribution", None, "log_odds"),
    ("knockout", None, "log_odds"),
    ("edit", None, "logprob"),
)
_BREAKDOWNS = ("distance", "look_back")


def measure_attention(model: Model, traces: Sequence[Trace], settings: Settings) -> Output:
    """Every head's attention to each earlier step, from ever longer starts of a step."""
    for trace in filter(model.fits, traces):
        sources = [Node(step.number, span(trace, step)) for step in trace.steps]
        targets = [
            Node((step.number, query), positions)
            for step in trace.steps
            for query, positions in queries(trace, step).items()
        ]
        edges = edge_table(model, trace, targets, sources, by_attention)
        labels = {"problem_id": trace.problem.id}
        rows = [
            labels | {"step": step, "source": source, "query": query, "mass": mass}
            for (step, query), source, _, _, mass in edges
            if source != step
        ]
        yield "edge_attention", rows


@result(**_GRAPH, subset=str, level=int, **ESTIMATE, **GAIN, recency=float, headline=bool)
def graph_scores(tables: Tables) -> Iterator[Row]:
    for place, (evidence, query, method) in enumerate(_GRAPHS):
        keys = {"evidence": evidence, "query": query, "method": method}
        for row in attempt(keys, _recovered(tables, evidence, query)):
            yield row | {"headline": place == 0 and row.get("subset", "all") == "all"}


def _recovered(tables: Tables, evidence: str, query: str | None) -> Iterator[Row]:
    edges, scores = labelled_edges(tables), _measured(tables, evidence, query)
    if evidence == "attention":
        scores = _fit_heads(edges.merge(scores, on=EDGE))
    yield from recovery(edges, scores, tables.seed, _BREAKDOWNS)


def _measured(tables: Tables, evidence: str, query: str | None) -> pd.DataFrame:
    """Edges with their `score`, or for attention with every head's `mass`."""
    if evidence == "attention":
        require(tables, "edge_attention")
        return read_sampled(tables, "edge_attention", ["step", "source", "mass"], query=[query])
    if evidence == "edit":
        require(tables, "edit_effects")
        rows = tables.read("edit_effects").rename(columns={"step": "source", "later_step": "step"})
        return rows[EDGE].assign(score=-floats(rows["logprob_change"])).dropna()
    return read_dependencies(tables, evidence)


def _fit_heads(edges: pd.DataFrame) -> pd.DataFrame:
    """Score edges by a sparse weighting of the heads, which is fitted to the true graph on dev."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    dev = (edges["split"] == "dev").to_numpy(bool)
    require_problems(edges[dev], "dev problems have two written steps")
    if edges["label"][dev].nunique() < 2:
        raise NotEstimable("the dev problems do not have both true and false edges")
    logs = pd.DataFrame(np.log(np.stack(list(edges["mass"])) + 1e-7))
    # A step spreads its attention over more sources the later it is. This takes that out.
    relative = logs - logs.groupby(edges.groupby(STEP).ngroup().to_numpy()).transform("max")
    features = np.hstack([logs, relative])
    lasso = LogisticRegression(C=0.3, l1_ratio=1, solver="liblinear", tol=0.01, random_state=0)
    fitted = make_pipeline(StandardScaler(), lasso).fit(features[dev], edges["label"][dev])
    return edges.assign(score=fitted.decision_function(features))


def claims(tables: Tables) -> Iterator[Claim]:
    statement = "attention, with heads fitted to the true graph, finds it better than position does"
    where, fields = {"headline": True}, AGAINST_POSITION | {"figure": "graph_recovery"}
    yield from claim_at(tables, "graph_scores", where, "graph_auroc", statement, **fields)


def _edge_cases(tables: Tables) -> pd.DataFrame:
    """The test edges of each graph: in all, and at each distance and look-back."""
    measured = []
    for evidence, query, _ in _GRAPHS:
        with suppress(NotEstimable):
            edges = _measured(tables, evidence, query)[EDGE]
            measured.append(edges.assign(evidence=evidence, query=query))
    edges = in_split(labelled_edges(tables), "test").merge(pd.concat(measured), on=EDGE)
    subsets = ("all", "matched", *_BREAKDOWNS)
    cases = stack({name: edges.assign(level=edges.get(name, pd.NA)) for name in subsets}, "subset")
    return cases.astype({"level": "Int64"})[[*STEP, "evidence", "query", "subset", "level"]]


def _beside_table(rows: pd.DataFrame, **keys: pd.Series) -> pd.DataFrame:
    starts = words(rows["query"].replace({"step": "whole step"}))
    names = ("attention, " + starts).fillna(rows["evidence"])
    return beside_baseline(rows, "graph", names, TABLE, **keys)


_SUBSETS = {"all": "all edges", "matched": "edges at the same positions"}
_CHARTS = (
    result_chart(
        "graph_recovery",
        "graph_scores",
        "The model's dependency graph against the true one",
        "How well each graph tells a step's true operands from other earlier steps. Attention is "
        "weighted by heads fitted to the true graph on the dev problems; before names, the step "
        "has given nothing away. The position table has no model in it.",
        lambda rows: _beside_table(rows[rows["level"].isna()], edges=rows["subset"].map(_SUBSETS)),
        lambda frame: dots(frame, "graph", "Evidence", AUROC, panel="edges"),
        _edge_cases,
    ),
    result_chart(
        "graph_by_distance",
        "graph_scores",
        "Graph recovery by distance and look-back",
        "A distance at which every edge is true, or none is, has no point.",
        lambda rows: _beside_table(
            rows.dropna(subset="level"), by=words(rows["subset"]), level=rows["level"]
        ),
        lambda frame: lines(frame, "level", "Steps", AUROC, "graph", "by", (TABLE,)),
        _edge_cases,
    ),
)
EDGES = Work(
    "edges",
    measure_attention,
    {"edge_attention": columns(step=int, source=int, query=str, mass=["float32"])},
    lambda size: Cost(size.response, 12 * size.pairs * size.layers * size.heads),
    sites=("hook_pattern",),
)
ANALYSIS = Analysis(
    "graph",
    [ATTRIBUTION, EDGES, EDGE_KNOCKOUT],
    needs=["knockout", "necessity"],
    requires=["internals", "truth"],
    summarize=tables_of(graph_scores),
    claims=claims,
    figures={chart.name: chart for chart in _CHARTS},
)
