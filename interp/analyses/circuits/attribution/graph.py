"""The measured graph against the operands that were used and the true ones, and those two."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from interp.analyses.circuits.attribution.shares import share
from interp.analyses.circuits.edges import label_edges, position_table
from interp.charts.sampling import read_sampled, sample_filter
from interp.stats.holdout import in_split, require_problems
from interp.stats.intervals import NotEstimable, floats
from interp.stats.resamples import Resamples
from interp.stats.responses import STEP, require, with_response, written_steps
from interp.stats.result import ESTIMATE, GAIN, Result, attempt, estimated, first_estimated
from interp.stats.tables import TEXT, Row, Tables
from interp.stats.wording import DECIMAL, against, number, quoted, why_missing

METHODS = ("attribution", "attention", "knockout")
EDGE = [*STEP, "source"]
_TABLE = "a table of positions, with no model"


def read_dependencies(tables: Tables, method: str) -> pd.DataFrame:
    require(tables, "dependencies")
    return read_sampled(tables, "dependencies", ["step", "source", "score"], method=[method])


def labelled_edges(tables: Tables, truth: str) -> pd.DataFrame:
    """Each pair of written steps whose `label` is known: `used`, or an `operand` in truth."""
    steps = written_steps(tables, "used", "used_unclear")[[*STEP, "used", "used_unclear"]]
    if sample := sample_filter(tables):
        steps = steps[steps["problem_id"].isin(sample["problem_id"])]
    pairs = steps.merge(steps[STEP].rename(columns={"step": "source"}), on="problem_id")
    edges = label_edges(tables, pairs)
    if edges.empty:
        raise NotEstimable("no response has two steps whose true operands are known")
    if truth == "true":
        return edges.assign(label=edges["operand"])
    if (edges := edges.dropna(subset="used")).empty:
        raise NotEstimable("no step restates its operands, so the text does not show what it used")
    used, unclear = (
        np.array([s in own for s, own in zip(edges["source"], edges[key], strict=True)], bool)
        for key in ("used", "used_unclear")
    )
    return edges.assign(label=used)[~unclear]


def dependency_scores(tables: Tables) -> Iterator[Row]:
    require(tables, "dependencies")
    for truth in ("used", "true"):
        for method in METHODS:
            keys = {"truth": truth, "method": method}
            for row in attempt(keys, _against_table(tables, truth, method)):
                first = (truth, method) == ("used", METHODS[0])
                yield row | {"headline": first and row.get("subset") != "matched"}


def _against_table(tables: Tables, truth: str, method: str) -> Iterator[Row]:
    edges = labelled_edges(tables, truth)
    test = in_split(edges, "test").merge(read_dependencies(tables, method), on=EDGE)
    require_problems(test, "test problems have a measured edge")
    table = position_table(in_split(edges, "dev"), test, "label")
    draws, labels = Resamples(test["source_id"], tables.seed), test["label"].to_numpy(bool)
    for subset, strata in (("all", None), ("matched", test["pair"])):
        found, baseline = (draws.auroc(labels, x, strata) for x in (floats(test["score"]), table))
        yield {"subset": subset} | draws.summary(found, baseline)


def _score_sentences(table: pd.DataFrame) -> Iterator[str]:
    words = {"used": "the steps whose values a step used", "true": "a step's true operands"}
    if estimated(table).empty:
        yield from why_missing("How well attribution finds a step's sources", table)
    for truth, what in words.items():
        overall, matched, attention, knockout = (
            first_estimated(table, truth=truth, method=method, subset=subset)
            for method, subset in (
                *(("attribution", "all"), ("attribution", "matched")),
                *(("attention", "all"), ("knockout", "all")),
            )
        )
        if not overall:
            continue
        text = (
            f"One backward pass tells {what} from other earlier steps with AUROC "
            f"{quoted(overall, 'edges', DECIMAL)}, {against(overall, _TABLE)}."
        )
        if matched:
            text += f" Among edges of the same step and source it is {number(matched.estimate)}."
        others = {"mean attention": attention, "exact knockout": knockout}
        if scored := [f"{number(row.estimate)} for {name}" for name, row in others.items() if row]:
            text += f" Over all edges it is {' and '.join(scored)}."
        yield text


def graph_agreement(tables: Tables) -> Iterator[Row]:
    for measure in ("true_edges_used", "used_edges_true", "steps_alike"):
        yield from attempt({"measure": measure}, _used_against_true(tables, measure))
    for method in METHODS[:2]:
        yield from attempt({"measure": f"{method}_and_knockout"}, _with_knockout(tables, method))


def _used_against_true(tables: Tables, measure: str) -> Iterator[Row]:
    edges = labelled_edges(tables, "used")
    edges = edges.set_index(["source_id", *STEP])
    same = edges["label"] == edges["operand"]
    cases = {
        "true_edges_used": same[edges["operand"]],
        "used_edges_true": same[edges["label"]],
        "steps_alike": same.groupby(same.index.names).all(),
    }
    yield share(cases[measure], tables.seed)


def _with_knockout(tables: Tables, method: str) -> Iterator[Row]:
    own, exact = (read_dependencies(tables, name) for name in (method, "knockout"))
    edges = with_response(own.merge(exact, on=EDGE, suffixes=("", "_exact")), tables)
    if edges.empty:
        raise NotEstimable("no edge was knocked out")
    draws = Resamples(edges["source_id"], tables.seed)
    yield draws.summary(draws.spearman(floats(edges["score"]), floats(edges["score_exact"])))


def _agreement_sentences(table: pd.DataFrame) -> Iterator[str]:
    found = {row.measure: row for row in estimated(table).itertuples()}
    if {"true_edges_used", "used_edges_true", "steps_alike"} <= found.keys():
        yield (
            f"The model used {quoted(found['true_edges_used'], 'edges')} of the true edges, "
            f"{quoted(found['used_edges_true'], 'edges')} of those that it used are true, and "
            f"{quoted(found['steps_alike'], 'steps')} of steps used exactly their true sources."
        )
    if {"attribution_and_knockout", "attention_and_knockout"} <= found.keys():
        yield (
            "The rank correlation of attribution with exact knockout is "
            f"{quoted(found['attribution_and_knockout'], 'edges', DECIMAL)}; that of mean "
            f"attention is {number(found['attention_and_knockout'].estimate)}."
        )


_KEYS = [(key, TEXT) for key in ("truth", "method", "subset")]
SCORES = Result(
    "dependency_scores",
    pa.schema([*_KEYS, *ESTIMATE, *GAIN]),
    dependency_scores,
    _score_sentences,
    finding="used_graph_auroc",
)
AGREEMENT = Result(
    "graph_agreement",
    pa.schema([("measure", TEXT), *ESTIMATE]),
    graph_agreement,
    _agreement_sentences,
)
