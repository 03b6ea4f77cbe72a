"""Figures of the model's own graph, its heads, and where its values are made."""

from contextlib import suppress
from textwrap import shorten

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.circuits.attribution.direct import PARTS, margins
from interp.analyses.circuits.controls import beside_baseline
from interp.analyses.circuits.prediction import necessity_chart
from interp.analyses.circuits.recovery import (
    EDGE,
    METHODS,
    SCORED,
    TABLE,
    labelled_edges,
    read_dependencies,
)
from interp.analyses.framework.curves import curve_chart
from interp.analyses.framework.panels import Panel
from interp.charts.cases import with_cases
from interp.charts.chart import Chart, RunChart, result_chart
from interp.charts.frames import STEPS_SHOWN, stack, strongest_sources, words
from interp.charts.plots import dots, heatmaps
from interp.charts.theme import AUROC, Axis
from interp.stats.holdout import in_split
from interp.stats.intervals import NotEstimable
from interp.stats.responses import STEP, with_response
from interp.stats.tables import Tables

_ANSWER = "the answer"
_EXCERPT = 70


def _scores(rows: pd.DataFrame) -> pd.DataFrame:
    keys = {
        "against": rows["truth"].map({"used": "Operands it used", "true": "True operands"}),
        "edges": rows["subset"].map({"all": "all edges", "matched": "same step and source"}),
    }
    return beside_baseline(rows, "method", rows["method"], TABLE, **keys)


def _matrix(tables: Tables) -> pd.DataFrame:
    """One response, since sentences with the same number have nothing in common across them."""
    knocked = tables.read("dependencies", ["problem_id"], method=["knockout"])["problem_id"]
    if knocked.empty:
        knocked = tables.read("dependencies", ["problem_id"], source=[1])["problem_id"]
    if knocked.empty:
        return pd.DataFrame()
    one = {"problem_id": [knocked.value_counts(sort=False).idxmax()]}
    steps = tables.read("steps", ["step", "start", "end"], **one).dropna()
    (text,) = tables.read("problems", ["response"], **one)["response"]
    said = {
        step: shorten(text[start:end], _EXCERPT, placeholder="…")
        for step, start, end in steps.to_numpy()
    }
    rows = tables.read("dependencies", ["step", "source", "method", "score"], **one)
    shown = sorted(said)[:STEPS_SHOWN]
    rows = rows[rows["source"].isin(shown) & (rows["step"].isin(shown) | rows["step"].isna())]
    reader, source = (rows[end].map(said).fillna(_ANSWER).astype(str) for end in ("step", "source"))
    # The methods have different units, and share one scale of colors.
    largest = rows["score"].abs().groupby(rows["method"])
    rows = rows.assign(problem_id=one["problem_id"][0])
    rows = with_cases(rows, rows, ["step"]).assign(
        step=rows["step"].fillna(max(shown) + 1),
        estimate=(rows["score"] / largest.transform("max")).fillna(0),
        note="“" + reader + "” reads “" + source + "”",
    )
    return rows.sort_values("method", key=lambda names: names.map(METHODS.index), kind="stable")


def _heads(tables: Tables) -> pd.DataFrame:
    rows = tables.read("fetch_heads").dropna(subset="share")
    note = "rank " + rows["rank"].astype(str)
    numbers = rows[["layer", "head"]].assign(estimate=rows["share"], note=note)
    table = "stage_effects" if "stage_effects" in tables else "head_effects"
    ranked = with_response(tables.read(table, ["problem_id"]).drop_duplicates(), tables)
    return with_cases(numbers, in_split(ranked, "dev"))


def _origins(tables: Tables) -> pd.DataFrame:
    rows = margins(tables).query("part != 'other'")
    return rows.assign(part=rows["part"].map(PARTS))


def _scored_edges(tables: Tables) -> pd.DataFrame:
    measured = stack({method: read_dependencies(tables, method) for method in SCORED}, "method")
    edges = {}
    for truth in ("used", "true"):
        with suppress(NotEstimable):
            edges[truth] = in_split(labelled_edges(tables, truth), "test")[EDGE]
    return stack(edges, "truth").merge(measured)[[*STEP, "truth", "method"]]


def _draw_matrix(frame: pd.DataFrame) -> go.Figure:
    axis = Axis("Relative score", reference=0)
    figure = heatmaps(frame, "source", "Source", "step", "Step", axis, "method")
    answers = frame["step"][frame["note"].str.startswith(f"“{_ANSWER}” reads")]
    return figure.update_yaxes(labelalias={str(step): "answer" for step in answers.unique()})


def _sources(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    edges = rows[rows["method"] == METHODS[0]].rename(columns={"score": "nats"})
    return strongest_sources(tables, edges, "nats")


def _prompt_sources(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    edges = rows[rows["method"] == METHODS[0]].sort_values("score", key=abs, ascending=False)
    edges = (
        edges.groupby([*STEP, "stage"], dropna=False)
        .head(3)
        .sort_values("stage", ascending=False, kind="stable")
    )
    which = edges["name"].fillna(edges["number"].astype("string")).fillna("")
    example = (" of example " + edges["example"].astype("string")).fillna("")
    part = (words(edges["kind"]).str.removeprefix("example ") + " " + which).str.strip() + example
    return edges[STEP].assign(part=part, nats=edges["score"], tag=edges["stage"])


def _head_effects(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.sort_values("effect", key=abs, ascending=False)
    names = rows["layer"].astype(str) + "." + rows["head"].astype(str)
    return rows[["problem_id"]].assign(head=names, nats=rows["effect"], tag=rows.get("stage"))


_WORTH = "What attention {} is worth, by attribution."
PANELS = [
    Panel(title, table, "bars", shape=shape, note=_WORTH.format(source))
    for title, table, shape, source in (
        ("What it reads", "dependencies", _sources, "to each earlier step"),
        ("What it reads in the prompt", "prompt_dependencies", _prompt_sources, "to each part"),
        ("What each head adds", "stage_effects", _head_effects, "by each layer.head"),
        ("What each head adds", "head_effects", _head_effects, "by each layer.head"),
    )
]
CHARTS: tuple[RunChart, ...] = (
    Chart(
        "dependency_matrix",
        "What each step of one response reads",
        "A row is a step or a sentence, and the top row is the answer, if there is one. Its cells "
        "show how much it depends on each earlier one, relative to the method's largest score. "
        "Hover for the text. This is the longest response that had a [knockout].",
        ("dependencies", "steps", "problems"),
        _matrix,
        _draw_matrix,
    ),
    result_chart(
        "used_graph",
        "dependency_scores",
        "The measured graph against the used one and the true one",
        "How well each method tells a step's sources from other earlier steps. A method that sees "
        "what the model did scores high on the left, and on the right only as far as the model is "
        "right. The [position] table has no model in it. [Knockout] covers fewer problems.",
        _scores,
        lambda frame: dots(frame, "method", "Method", AUROC, "edges", "against"),
        _scored_edges,
    ),
    Chart(
        "fetch_heads",
        "The heads that fetch",
        "Each head's share of what attention to earlier steps is worth, on the dev problems. A "
        "negative head works against the value that gets written.",
        ("fetch_heads", "head_effects"),
        _heads,
        lambda frame: heatmaps(
            frame, "layer", "Layer", "head", "Head", Axis("Share of the effect", reference=0)
        ),
    ),
    curve_chart(
        "value_origins",
        "Where copied and computed values are made",
        "What each layer's heads and MLP add directly to a written value's lead over the next best "
        "tokens. A part that matters only through later layers does not show here.",
        _origins,
        Axis("Logits", reference=0),
        by=["part", "role"],
    ),
    necessity_chart(
        "necessity_from_graph", "graph_necessity", "Necessity from the model's own graph"
    ),
)
