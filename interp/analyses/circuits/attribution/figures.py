"""Figures of the model's own graph, its heads, and where its values are made."""

from contextlib import suppress
from textwrap import shorten

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.circuits.attribution.direct import PARTS
from interp.analyses.circuits.attribution.pointing import pointed_groups
from interp.analyses.circuits.prediction import necessity_chart
from interp.analyses.circuits.recovery import EDGE, METHODS, labelled_edges, read_dependencies
from interp.analyses.framework.panels import Panel
from interp.charts.cases import with_cases
from interp.charts.chart import Chart, RunChart, result_chart
from interp.charts.frames import STEPS_SHOWN, as_estimate, labelled, stack, strongest_sources, words
from interp.charts.sampling import read_sampled
from interp.charts.theme import AUROC, Axis, dots, heatmaps, lines
from interp.stats.holdout import in_split
from interp.stats.intervals import NotEstimable
from interp.stats.responses import STEP, with_response
from interp.stats.tables import Tables

_ROLES = {
    "operand": "restated operands",
    "copied": "values that a step copies",
    "computed": "computed values",
    "number": "sentences' last numbers",
    "answer": "answers",
}
_ANSWER = "the answer"
_TABLE, _RANDOM = "position table", "random heads"
_FIRST = Axis("Value is still the first choice", rate=True)
_EXCERPT = 70


def _scores(rows: pd.DataFrame) -> pd.DataFrame:
    keys = {
        "against": rows["truth"].map({"used": "Operands it used", "true": "True operands"}),
        "edges": rows["subset"].map({"all": "all edges", "matched": "same step and source"}),
    }
    table = as_estimate(rows[rows["method"] == METHODS[0]])
    parts = [labelled(rows, method=rows["method"], **keys), labelled(table, **keys)]
    return pd.concat(parts).fillna({"method": _TABLE})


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
    ranked = with_response(tables.read("head_effects", ["problem_id"]).drop_duplicates(), tables)
    return with_cases(numbers, in_split(ranked, "dev"))


def _curve(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.sort_values(["test", "head_set"], ascending=False, kind="stable")
    tests = {"removed": "These heads barred", "kept": "All other heads barred"}
    # As categories, the doubling counts are evenly spaced.
    counts = [str(count) for count in sorted(rows["heads"].unique())]
    heads = rows["heads"].astype(str).astype(pd.CategoricalDtype(counts, ordered=True))
    return labelled(
        rows, test=rows["test"].map(tests), head_set=rows["head_set"] + " heads", heads=heads
    )


def _origins(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["layer"].notna() & (rows["part"] != "other")]
    rows = rows.sort_values("role", key=lambda roles: roles.map(list(_ROLES).index), kind="stable")
    role = rows["role"].map(_ROLES).str.capitalize()
    return labelled(rows, role=role, part=rows["part"].map(PARTS), layer=rows["layer"])


def _scored_edges(tables: Tables) -> pd.DataFrame:
    measured = stack({method: read_dependencies(tables, method) for method in METHODS}, "method")
    edges = {}
    for truth in ("used", "true"):
        with suppress(NotEstimable):
            edges[truth] = in_split(labelled_edges(tables, truth), "test")[EDGE]
    return stack(edges, "truth").merge(measured)[[*STEP, "truth", "method"]]


def _pointed_steps(tables: Tables) -> pd.DataFrame:
    return pd.concat(
        rows[[*STEP, "condition"]].assign(hit=rows["right_before"] != rows["right_after"], **keys)
        for keys, rows in pointed_groups(tables)
    )


def _draw_matrix(frame: pd.DataFrame) -> go.Figure:
    axis = Axis("Relative score", reference=0)
    figure = heatmaps(frame, "source", "Source", "step", "Step", axis, "method")
    answers = frame["step"][frame["note"].str.startswith(f"“{_ANSWER}” reads")]
    return figure.update_yaxes(labelalias={str(step): "answer" for step in answers.unique()})


def _sources(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    edges = rows[rows["method"] == METHODS[0]].rename(columns={"score": "nats"})
    return strongest_sources(tables, edges, "nats")


PANEL = Panel(
    "What it reads",
    "dependencies",
    "bars",
    shape=_sources,
    note="What attention to each earlier step is worth to what was written here, by attribution.",
)
CHARTS: tuple[RunChart, ...] = (
    Chart(
        "dependency_matrix",
        "What each step of one response reads",
        "A row is a step or a sentence, and the top row is the answer, if there is one. Its cells "
        "show how much it depends on each earlier one, relative to the method's largest score. "
        "Hover for the text. This is the longest response whose edges were knocked out.",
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
        "right. The position table has no model in it. Knockout covers fewer problems.",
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
    result_chart(
        "fetch_curve",
        "fetch_curve",
        "Fetching without the top heads, and with them alone",
        "Heads are barred from the earlier steps while a value is fetched, on the test problems. "
        "If the top heads do the fetching, their line falls first on the left and rises first on "
        "the right. Random heads are as many others of the same layers.",
        _curve,
        lambda frame: lines(
            frame, "heads", "Number of heads", _FIRST, "head_set", "test", (_RANDOM,)
        ),
        lambda tables: tables.read("barred_fetches").rename(columns={"fetched": "hit"}),
    ),
    result_chart(
        "pointing",
        "pointing_effects",
        "Pointing the heads at the right value",
        "Wherever a step names one of its operands, the heads are made to attend to that "
        "operand's value. Mended is a share of what was wrong, and broken of what was right. An "
        "answer stays wrong if the model also names the wrong operand or miscalculates.",
        lambda rows: labelled(
            rows, outcome=rows["level"] + " " + rows["outcome"], heads=words(rows["condition"])
        ),
        lambda frame: dots(
            frame, "outcome", "Outcome", Axis("Share", rate=True), "heads", controls=(_RANDOM,)
        ),
        _pointed_steps,
    ),
    result_chart(
        "value_origins",
        "value_origins",
        "Where copied and computed values are made",
        "What each layer's heads and MLP add directly to a written value's lead over the next best "
        "tokens. A part that matters only through later layers does not show here.",
        _origins,
        lambda frame: lines(frame, "layer", "Layer", Axis("Logits", reference=0), "part", "role"),
        lambda tables: read_sampled(
            tables, "logit_attribution", ["step", "role"], target=["margin"], layer=[0]
        ),
    ),
    necessity_chart(
        "necessity_from_graph", "graph_necessity", "Necessity from the model's own graph"
    ),
)
