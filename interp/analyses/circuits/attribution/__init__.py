"""The graph that the model itself used, the heads that fetch along it, and what follows from it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from interp.analyses.circuits.attribution.barring import BARRING, fetch_curve
from interp.analyses.circuits.attribution.direct import LOGIT_ATTRIBUTION, value_origins
from interp.analyses.circuits.attribution.figures import CHARTS, PANEL
from interp.analyses.circuits.attribution.pointing import POINTING, pointing_effects
from interp.analyses.circuits.edges import ATTRIBUTION, EDGE_KNOCKOUT
from interp.analyses.circuits.estimates import claim_at
from interp.analyses.circuits.heads import (
    LEAST_EFFECT,
    fetch_heads,
    head_names,
    ranked_heads,
    top_heads,
)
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
    heads = tables_of(fetch_heads, fetch_curve, pointing_effects)(tables)
    necessity = necessity_tables("graph_necessity", ("edit_changed", "edit_score"), tables)
    return graphs | heads | necessity


def claims(tables: Tables) -> Iterator[Claim]:
    yield from _fetching(tables)
    yield from _graph(tables)
    yield from _pointing(tables)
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
        where = {"truth": truth, "method": "attribution", "subset": "all"}
        statement = f"attribution finds {what} better than position does"
        yield from edges(where, f"{truth}_graph_auroc", statement)
    steps = partial(inside, "graph_necessity", unit=AUROC, cases="steps", against=BASELINE)
    statement = f"its own graph tells which edits change the answer better than {BASELINE} do"
    yield from steps({"outcome": "edit_changed"}, "necessity_from_graph", statement)


def _fetching(tables: Tables) -> Iterator[Claim]:
    """The ranking is an estimate. It takes an effect in nats and a knockout to make it a claim."""
    if "fetch_curve" not in tables or not (top := top_heads(ranked_heads(tables))):
        return
    effect = fetch_heads.table(tables)["effect"].head(len(top)).sum()
    which = f"its top head{'s' * (len(top) > 1)} ({head_names(top, ', ')})"
    statement = f"fewer fetches succeed with earlier steps hidden from {which} than from others"
    note = f"By attribution, that attention is worth {effect:z.1f} nats a response."
    where = {"test": "removed", "head_set": "top", "chosen": True}
    fields = {"unit": SHARE, "cases": "fetches", "against": "random heads", "least": -0.05}
    for claim in claim_at(tables, "fetch_curve", where, "fetch_heads", statement, **fields):
        if effect < LEAST_EFFECT:
            reason = f"the top ones' attention to earlier steps is worth only {effect:z.1f} nats"
            yield Claim(claim.name, "a few heads do the fetching", reason=reason, topic="inside")
        else:
            yield replace(claim, topic="inside", note=note)


def _pointing(tables: Tables) -> Iterator[Claim]:
    """What pointing mends and breaks, in answers and in steps, is concluded whole or not at all."""
    pointed = partial(claim_at, tables, "pointing_effects", unit=SHARE, against="random heads")
    tested: list[Claim] = []
    for level in ("answers", "steps"):
        for outcome, verb in {"mended": "mends more wrong", "broken": "breaks more right"}.items():
            where = {"level": level, "outcome": outcome, "condition": "top_heads"}
            statement = f"pointing the top heads at operands {verb} {level} than pointing others"
            tested += pointed(where, f"{level}_{outcome}", statement, cases=level)
    topic = "inside" if any(claim.verdict == "yes" for claim in tested) else None
    yield from (replace(claim, topic=topic) for claim in tested if claim.estimate)


ANALYSIS = Analysis(
    "attribution",
    [ATTRIBUTION, LOGIT_ATTRIBUTION, EDGE_KNOCKOUT, BARRING, POINTING],
    requires=["internals"],
    summarize=summarize,
    signals=[
        Signal(f"graph_{key}", f"step_paths.{key}", words=text) for key, text in _PATHS.items()
    ],
    claims=claims,
    figures={chart.name: chart for chart in CHARTS},
    panels=[PANEL],
)
