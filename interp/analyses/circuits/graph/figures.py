"""The recovered graphs in sentences and figures."""

from collections.abc import Iterator

import pandas as pd

from interp.analyses.circuits.edges import label_edges
from interp.analyses.framework.old_claims import against_baseline
from interp.charts.chart import result_chart
from interp.charts.frames import as_estimate, labelled, stack, words
from interp.charts.theme import AUROC, Axis, bars, dots, lines
from interp.stats.holdout import in_split
from interp.stats.responses import STEP, with_response
from interp.stats.result import estimated, first_estimated
from interp.stats.tables import Tables
from interp.stats.wording import DECIMAL, against, difference, quoted, why_missing

_QUERIES = {
    "step": "all of a step's tokens (which restate its operands)",
    "before_values": "the tokens that name a step's operands but not their values",
    "before_names": "the tokens before any operand is named",
}
_TABLE = "a table of positions, with no model"
_METHODS = {
    "best_head": "in the best head",
    "top_heads": "averaged over the top heads",
    "sparse": "in a sparse model over heads",
}


def graph_sentences(table: pd.DataFrame) -> Iterator[str]:
    yield from why_missing("Recovering the dependency graph from attention", table)
    overall = estimated(table, subset="all").sort_values(["headline", "dev_score"], ascending=False)
    for row in overall.drop_duplicates(["evidence", "query"]).itertuples():
        source = "Attention knockout" if row.evidence == "knockout" else "Editing a value"
        if row.evidence == "attention":
            source = f"Attention from {_QUERIES[row.query]}, {_METHODS[row.method]},"
        yield (
            f"{source} tells true operands from other earlier steps with AUROC "
            f"{quoted(row, 'edges', DECIMAL)}, {against(row, _TABLE)}."
        )


def cause_sentences(table: pd.DataFrame) -> Iterator[str]:
    yield from why_missing("The effect of knocking out the operand heads", table)
    if top := first_estimated(table, condition="top_heads"):
        controls = [
            f"{row.estimate:.1%} {what} ({difference(row, 'excess', 'z.1%')})"
            for name, what in (
                ("random_heads", "with random heads knocked out"),
                ("original", "originally"),
            )
            if (row := first_estimated(table, condition=name))
        ]
        yield (
            "With the top operand heads knocked out, the rate of wrong operands is "
            f"{quoted(top, 'written steps', 'z.1%')}, against "
            f"{' and '.join(controls) or 'controls that wrote no step'}."
        )


def _edge_cases(tables: Tables) -> pd.DataFrame:
    """The test edges of each kind of evidence: in all, and at each distance and look-back."""
    edge, found = [*STEP, "source"], {}
    if "edge_attention" in tables:
        found["attention"] = tables.read("edge_attention", [*edge, "query"])
    if "knockout" in tables:
        rows = tables.read("knockout", span=["step"], band=["all"], head_set=["all"])
        found["knockout"] = rows.dropna(subset="logprob_change")[edge]
    if "edit_effects" in tables:
        rows = tables.read("edit_effects").dropna(subset="logprob_change")
        found["edit"] = rows.rename(columns={"step": "source", "later_step": "step"})[edge]
    edges = in_split(label_edges(tables, stack(found, "evidence")), "test")
    parts = {name: edges.assign(level=pd.NA) for name in ("all", "matched")}
    parts |= {name: edges.assign(level=edges[name]) for name in ("distance", "look_back")}
    rows = stack(parts, "subset").astype({"level": "Int64"})
    return rows.filter([*STEP, "evidence", "query", "subset", "level"])


def _rerun_cases(tables: Tables) -> pd.DataFrame:
    rows = tables.read("reruns", ["problem_id", "steps_executed"], analysis=["graph"])
    return in_split(with_response(rows.dropna(), tables), "test")[["problem_id"]]


def _query(rows: pd.DataFrame) -> pd.Series:
    return words(rows["query"].replace({"step": "whole step"}))


def _heads(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["rank"] <= 8]
    head = "L" + rows["layer"].astype(str) + " H" + rows["head"].astype(str)
    return labelled(rows, query=_query(rows), head=head)


def _evidence(rows: pd.DataFrame) -> pd.Series:
    return _query(rows).fillna(rows["evidence"])


def _baseline(rows: pd.DataFrame) -> str:
    # Tables that the first release stored have recency as their baseline, and no column for it.
    return "position table" if "recency" in rows else "recency"


def _graphs(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["subset"].isin(["all", "matched"])]
    name = _evidence(rows) + (": " + words(rows["method"])).where(rows["query"].notna(), "")
    edges = rows["subset"].map({"all": "all edges", "matched": "edges at the same positions"})
    table = labelled(as_estimate(rows.drop_duplicates("subset")), edges=edges).assign(
        graph=_baseline(rows)
    )
    return pd.concat([labelled(rows, graph=name, edges=edges), table])


def _graphs_by_distance(rows: pd.DataFrame) -> pd.DataFrame:
    best = rows.sort_values("dev_score").drop_duplicates(["evidence", "query"], keep="last")
    rows = rows.dropna(subset="level").merge(best[["evidence", "query", "method"]])
    keys = {"by": words(rows["subset"]), "level": rows["level"]}
    table = labelled(as_estimate(rows.drop_duplicates(["subset", "level"])), **keys)
    return pd.concat(
        [labelled(rows, graph=_evidence(rows), **keys), table.assign(graph=_baseline(rows))]
    )


CONCLUSION = (
    against_baseline(
        "graph_scores",
        "attention that follows the true graph",
        "Attention tells a step's operands from other steps with AUROC {}",
        "position alone",
    ),
)
CHARTS = (
    result_chart(
        "graph_recovery",
        "graph_scores",
        "The model's dependency graph against the true one",
        "How well each graph tells a step's true operands from other earlier steps. Attention from "
        "the whole step includes the restated operands; before names, the step has given nothing "
        "away. The position table has no model in it: it is how often an edge with the same step, "
        "source and look-back is true in the dev problems.",
        _graphs,
        lambda frame: dots(frame, "graph", "Evidence", AUROC, panel="edges"),
        behind=_edge_cases,
    ),
    result_chart(
        "graph_by_distance",
        "graph_scores",
        "Graph recovery by distance and look-back",
        "Each attention query uses its best method on the dev problems. A distance at which every "
        "edge is true, or none is, has no point.",
        _graphs_by_distance,
        lambda frame: lines(
            frame, "level", "Steps", AUROC, "graph", "by", ("position table", "recency")
        ),
        behind=_edge_cases,
    ),
    result_chart(
        "operand_heads",
        "head_ranking",
        "The heads that point at true operands",
        "Ranked on the dev problems and scored on the test problems, for each part of the step.",
        _heads,
        lambda frame: bars(frame, "head", "Layer and head, best first", AUROC, panel="query"),
        behind=lambda tables: _edge_cases(tables).query("subset == 'all'"),
    ),
    result_chart(
        "operand_head_knockout",
        "graph_cause",
        "Wrong operands with the operand heads knocked out",
        "The same test problems, generated again without the top heads or without as many random "
        "ones. If the heads fetch operands, only the first rate rises.",
        lambda rows: labelled(rows, condition=words(rows["condition"])),
        lambda frame: dots(
            frame, "condition", "Heads silenced", Axis("Wrong operands per written step")
        ),
        behind=_rerun_cases,
    ),
)
