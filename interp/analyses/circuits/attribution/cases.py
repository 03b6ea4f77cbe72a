"""The steps that each of the analysis's estimates rests on, which a mark in a figure leads to."""

from contextlib import suppress

import pandas as pd

from interp.analyses.circuits.attribution.graph import METHODS, labelled_edges, read_dependencies
from interp.analyses.circuits.attribution.pointing import pointed_groups
from interp.charts.frames import stack
from interp.charts.sampling import read_sampled
from interp.stats.holdout import in_split
from interp.stats.intervals import NotEstimable
from interp.stats.responses import STEP, with_response, written_steps
from interp.stats.tables import Tables


def scored_edges(tables: Tables) -> pd.DataFrame:
    measured = stack({method: read_dependencies(tables, method) for method in METHODS}, "method")
    edges = {}
    for truth in ("used", "true"):
        with suppress(NotEstimable):
            edges[truth] = in_split(labelled_edges(tables, truth), "test")[[*STEP, "source"]]
    return stack(edges, "truth").merge(measured)[[*STEP, "truth", "method"]]


def ranking_problems(tables: Tables) -> pd.DataFrame:
    rows = tables.read("head_effects", ["problem_id"]).drop_duplicates()
    return in_split(with_response(rows, tables), "dev")[["problem_id"]]


def barred_steps(tables: Tables) -> pd.DataFrame:
    rows = tables.read("barred_fetches", [*STEP, "test", "head_set", "heads", "fetched"])
    return rows.rename(columns={"fetched": "hit"})


def pointed_steps(tables: Tables) -> pd.DataFrame:
    return pd.concat(
        rows[[*STEP, "condition"]].assign(hit=rows["right_before"] != rows["right_after"], **keys)
        for keys, rows in pointed_groups(tables)
    )


def read_values(tables: Tables) -> pd.DataFrame:
    return read_sampled(tables, "logit_attribution", ["step", "role"], target=["margin"], layer=[0])


def edited_steps(tables: Tables) -> pd.DataFrame:
    steps = written_steps(tables, "edit_changed", "edit_score")
    steps = steps.merge(tables.read("step_paths", [*STEP, "reach"]).dropna())
    outcomes = ("edit_changed", "edit_score")
    return stack({name: in_split(steps, "test", [name])[STEP] for name in outcomes}, "outcome")
