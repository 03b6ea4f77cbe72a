"""The graph that the model itself used, the heads that fetch along it, and what follows from it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from interp.analyses.circuits.attribution.direct import LOGIT_ATTRIBUTION, value_origins
from interp.analyses.circuits.attribution.figures import CHARTS, PANELS
from interp.analyses.circuits.controls import claim_at
from interp.analyses.circuits.cycle import trials
from interp.analyses.circuits.edges import ATTRIBUTION, EDGE_KNOCKOUT
from interp.analyses.circuits.heads import fetch_heads
from interp.analyses.circuits.prediction import necessity_tables, prediction_claim
from interp.analyses.circuits.recovery import AGAINST_POSITION, dependency_scores, graph_agreement
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.stats.associations import Signal
from interp.stats.result import tables_of
from interp.stats.tables import Tables

_PATHS = {
    "reach": "the strongest path from the step to the answer",
    "to_answer": "the answer's dependence on the step",
    "to_steps": "later steps' dependence on the step",
}


def summarize(tables: Tables) -> dict[str, pd.DataFrame]:
    graphs = tables_of(dependency_scores, graph_agreement, value_origins)(tables)
    heads = tables_of(fetch_heads, trials.CURVES["fetch"], trials.pointing_effects)(tables)
    necessity = necessity_tables("graph_necessity", ("edit_changed", "edit_score"), tables)
    return graphs | heads | necessity


def claims(tables: Tables) -> Iterator[Claim]:
    # Where `cycle` has ranked the heads, it says this of every stage.
    if "stage_effects" not in tables and "head_effects" in tables:
        yield from trials.stage_claims(tables, ["fetch"])
    yield from _necessity(tables)
    for truth, what in {"used": "the operands that it used", "true": "the true operands"}.items():
        # The first method is the headline: `support`, in a run that has it.
        row = tables, "dependency_scores", {"truth": truth, "subset": "all"}
        statement = f"attribution finds {what} better than position does"
        name = f"{truth}_graph_auroc"
        yield from claim_at(*row, name, statement, figure="used_graph", **AGAINST_POSITION)


def _necessity(tables: Tables) -> Iterator[Claim]:
    """The graded test goes with the other, and leads only if few edits leave the answer alone."""
    claim = partial(prediction_claim, tables, "graph_necessity", figure="necessity_from_graph")
    tests = [
        *claim("edit_changed", "necessity_from_graph"),
        *claim("edit_score", "graded_from_graph"),
    ]
    usable = [test for test in tests if test.difference and not math.isnan(test.difference.low)]
    note = " ".join(map(str, usable[1:]))
    for test in tests:
        yield replace(test, topic="graph", note=note) if test is (usable or tests)[0] else test


ANALYSIS = Analysis(
    "attribution",
    [ATTRIBUTION, LOGIT_ATTRIBUTION, EDGE_KNOCKOUT, trials.BARRING, trials.POINTING],
    requires=["internals"],
    summarize=summarize,
    signals=[
        Signal(f"graph_{key}", f"step_paths.{key}", words=text) for key, text in _PATHS.items()
    ],
    claims=claims,
    figures={chart.name: chart for chart in CHARTS},
    panels=PANELS,
)
