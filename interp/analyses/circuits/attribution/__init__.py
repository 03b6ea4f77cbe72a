"""The graph that the model itself used, the heads that fetch along it, and what follows from it."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from interp.analyses.circuits.attribution.direct import LOGIT_ATTRIBUTION, value_origins
from interp.analyses.circuits.attribution.figures import CHARTS, PANELS
from interp.analyses.circuits.cycle import trials
from interp.analyses.circuits.edges import ATTRIBUTION, EDGE_KNOCKOUT
from interp.analyses.circuits.estimates import claim_at
from interp.analyses.circuits.heads import fetch_heads
from interp.analyses.circuits.prediction import BASELINE, necessity_tables
from interp.analyses.circuits.recovery import AGAINST_POSITION, dependency_scores, graph_agreement
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.stats.associations import Signal
from interp.stats.intervals import AUROC, CORRELATION, SHARE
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
    if "stage_effects" not in tables:
        yield from trials.stage_claims(tables, "fetch")
    yield from _graph(tables)
    agreement = partial(claim_at, tables, "graph_agreement")
    for name, statement, unit, cases in (
        ("steps_alike", "it used exactly the true sources", SHARE, "steps"),
        ("attribution_and_knockout", "attribution against exact knockout", CORRELATION, "edges"),
    ):
        yield from agreement({"measure": name}, name, statement, unit=unit, cases=cases)


def _graph(tables: Tables) -> Iterator[Claim]:
    inside = partial(claim_at, tables, topic="inside")
    edges = partial(inside, "dependency_scores", **AGAINST_POSITION)
    for truth, what in {"used": "the operands that it used", "true": "the true operands"}.items():
        # The first method is the headline: `support`, in a run that has it.
        where = {"truth": truth, "subset": "all"}
        statement = f"attribution finds {what} better than position does"
        yield from edges(where, f"{truth}_graph_auroc", statement)
    steps = partial(inside, "graph_necessity", unit=AUROC, cases="steps", against=BASELINE)
    statement = f"its own graph tells which edits change the answer better than {BASELINE} do"
    yield from steps({"outcome": "edit_changed"}, "necessity_from_graph", statement)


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
