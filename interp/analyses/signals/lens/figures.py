"""Figures of the lens, and its curves as the trace explorer shows them."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from interp.analyses.signals.lens.summary import steps_before_answer
from interp.charts.chart import Chart, RunChart, Runs
from interp.charts.frames import (
    DEPTH,
    LAYERS,
    POSITION,
    STEPS_SHOWN,
    by_depth,
    means,
    stack,
    with_position,
)
from interp.charts.records import Attached, Panel, plain
from interp.charts.sampling import read_sampled
from interp.charts.theme import Axis, heatmaps, lines
from interp.stats.intervals import LOGPROB, PROBABILITY
from interp.stats.tables import Tables

TARGETS = ("written", "expected", "decoy")
# A sum over tokens favors short values, so only these two, which are equally long, share a plot.
_SAME_LENGTH = ("written", "decoy")
_SUBJECTS = {"Step values": "lens", "The answer": "answer_lens"}
_NATS = Axis("Mean log-probability")
CURVES = {
    "Log-probability": _NATS,
    "Stays in the top 10": Axis("Share of values", rate=True),
    "Stays the top choice": Axis("Share of values", rate=True),
}


def main_lens(tables: Tables, name: str) -> list[str]:
    """The lens that single-lens figures show, as a filter: the logit lens, if it ran."""
    lenses = sorted(read_sampled(tables, name, ["lens"], layer=[0])["lens"].unique())
    return ["logit"] if "logit" in lenses else lenses[:1]


def readings(tables: Tables, name: str, **where: Collection[Any]) -> pd.DataFrame:
    """Lens rows, with whether the target has formed by then in the `top1` and the `top10`."""
    keys = ["step", "lens", "target"]
    if name == "answer_lens":
        where["step"] = [None]
    rows = read_sampled(tables, name, [*keys, "layer", "logprob"], **where)
    rows = rows.merge(read_sampled(tables, "formation", [*keys, "layer_top1", "layer_top10"]))
    formed = {f"top{k}": (rows[f"layer_top{k}"] <= rows["layer"]).fillna(False) for k in (1, 10)}
    return rows.assign(**formed, target=pd.Categorical(rows["target"], TARGETS))


def _curves(rows: pd.DataFrame, series: str) -> pd.DataFrame:
    columns = dict(zip(CURVES, ("logprob", "top10", "top1"), strict=True))
    return means(rows, columns, [series, "layer"], unit=LOGPROB)


def _formation(tables: Tables, name: str) -> pd.DataFrame:
    curves = _curves(readings(tables, name, lens=main_lens(tables, name)), "target")
    if curves.empty:
        return curves
    fair = curves["target"].isin(_SAME_LENGTH) | (curves["measure"] == "Stays the top choice")
    return curves[fair].reset_index(drop=True)


def _written_or_true(tables: Tables) -> pd.DataFrame:
    parts = {}
    for title, name in _SUBJECTS.items():
        if name in tables:
            columns = ["step", "layer", "target", "diverging_logprob"]
            rows = read_sampled(tables, name, columns, lens=main_lens(tables, name))
            # The embedding knows only the last token, and would flatten the curves.
            rows = rows[rows["diverging_logprob"].notna() & (rows["layer"] >= 0)]
            rows = rows.assign(target=pd.Categorical(rows["target"], TARGETS))
            parts[title] = means(rows, {title: columns[-1]}, ["target", "layer"], unit=LOGPROB)
    return stack(parts, "measure")


def _draw_curves(numbers: pd.DataFrame, series: str = "target") -> go.Figure:
    figure = lines(numbers, "layer", LAYERS, CURVES, series, "measure", controls=("decoy",))
    # The embedding can read a hundred nats below any block, which would flatten every curve.
    blocks = numbers[(numbers["measure"] == "Log-probability") & (numbers["layer"] >= 0)]
    if len(blocks):
        lowest = blocks["estimate"].min()
        figure.update_layout(yaxis_range=[1.15 * lowest, -0.04 * lowest])
    return figure


def _draw_by_step(numbers: pd.DataFrame) -> go.Figure:
    figure = heatmaps(numbers, "step", "Step", "layer", LAYERS, _NATS, "target")
    return figure.update_coloraxes(cmin=numbers["estimate"].median(), cmax=0)


def _lens_by_step(tables: Tables) -> pd.DataFrame:
    rows = read_sampled(
        tables,
        "lens",
        ["step", "layer", "target", "logprob"],
        lens=main_lens(tables, "lens"),
        step=range(STEPS_SHOWN + 1),
        target=_SAME_LENGTH,
    )
    rows["target"] = pd.Categorical(rows["target"], TARGETS)
    return means(rows, {"log-probability": "logprob"}, ["target", "step", "layer"], unit=LOGPROB)


def _answer_by_step(tables: Tables) -> pd.DataFrame:
    columns = ["step", "layer", "target", "logprob"]
    lens = main_lens(tables, "answer_lens")
    rows = read_sampled(tables, "answer_lens", columns, lens=lens, target=_SAME_LENGTH)
    rows = with_position(rows[rows["layer"] == rows["layer"].max()], tables)
    earlier = steps_before_answer(tables)[["problem_id", "step"]]
    rows = pd.concat([rows[rows["position"] < 0].merge(earlier), rows[rows["position"] == 0]])
    rows = rows.assign(
        probability=np.exp(rows["logprob"].astype(float)),
        target=pd.Categorical(rows["target"], TARGETS),
    )
    panels = [
        means(rows, {title: column}, ["target", "position"], unit=unit)
        for title, column, unit in (
            ("Probability", "probability", PROBABILITY),
            ("Log-probability", "logprob", LOGPROB),
        )
    ]
    return pd.concat(panels, ignore_index=True)


def _lens_comparison(tables: Tables) -> pd.DataFrame:
    if read_sampled(tables, "lens", ["lens"], layer=[0])["lens"].nunique() < 2:
        return pd.DataFrame()
    rows = readings(tables, "lens", target=["written"])
    lenses = rows.groupby("problem_id")["lens"].transform("nunique")
    return _curves(rows[lenses == lenses.max()], "lens")


def _formed(tables: Tables) -> pd.DataFrame:
    parts = {}
    for title, name in _SUBJECTS.items():
        if name in tables:
            rows = readings(tables, name, lens=main_lens(tables, name), target=["written"])
            parts[title] = means(rows, {title: "top1"}, ["layer"])
    return stack(parts, "measure")


def _attach(tables: Tables, rows: pd.DataFrame) -> Attached:
    keys = ["problem_id", "step", "lens", "target"]
    rows = rows.sort_values("layer", kind="stable")
    columns = {name: plain(rows[name]) for name in rows}
    for places in rows.groupby(keys, dropna=False, sort=False).indices.values():
        first = {name: values[places[0]] for name, values in columns.items()}
        curve = {name: first[name] for name in ("lens", "target", "text")}
        curve |= {name: [columns[name][i] for i in places] for name in ("layer", "logprob", "rank")}
        if first["top_tokens"] is not None:
            curve["top"] = [columns["top_tokens"][i] for i in places]
        if first.get("diverging_token") is not None:
            logprobs = [columns["diverging_logprob"][i] for i in places]
            curve["diverging"] = {"token": first["diverging_token"], "logprob": logprobs}
        yield first["problem_id"], first["step"], curve


CHARTS: tuple[RunChart, ...] = (
    Chart(
        "lens_by_step",
        "Each step's value, layer by layer",
        "The lens just before a value is written, for that value and for a decoy of the same "
        "length. Only what exceeds the decoy is knowledge of the value. The colors start at the "
        "median cell.",
        ("lens",),
        _lens_by_step,
        _draw_by_step,
    ),
    Chart(
        "value_formation",
        "Where step values form",
        "A value has formed once it keeps its rank through all later layers. When the decoy is in "
        "the top 10 too, that only means that some digit is expected.",
        ("lens", "formation"),
        lambda tables: _formation(tables, "lens"),
        _draw_curves,
    ),
    Chart(
        "answer_formation",
        "Where the answer forms",
        "The same reading just before the final answer, for the answer that the model wrote, the "
        "true one and a decoy.",
        ("answer_lens", "formation"),
        lambda tables: _formation(tables, "answer_lens"),
        _draw_curves,
    ),
    Chart(
        "written_or_true",
        "Did it know better?",
        "Wrong values only. The written and the true one are compared at the first token at which "
        "they differ, so length favors neither. Under greedy decoding the written token leads at "
        "the last layer by construction.",
        ("formation",),
        _written_or_true,
        lambda numbers: lines(numbers, "layer", "Layer", _NATS, "target", "measure"),
    ),
    Chart(
        "answer_by_step",
        "Is the answer known before the work is done?",
        "The model is asked for its answer after each step. If its final answer stands above the "
        "decoy before the last step, it was at least partly known. Earlier steps with the "
        "answer's own value are left out, as a copy would pass.",
        ("answer_lens", "steps"),
        _answer_by_step,
        lambda numbers: lines(
            numbers,
            "position",
            POSITION,
            {"Probability": Axis("Mean probability", rate=True), "Log-probability": _NATS},
            "target",
            "measure",
            controls=("decoy",),
        ),
    ),
    Chart(
        "lens_comparison",
        "The lenses compared",
        "Written values under each lens, on the same problems. One that reads a value earlier "
        "finds what the others miss, so a formation layer is an upper bound.",
        ("lens", "formation"),
        _lens_comparison,
        lambda numbers: _draw_curves(numbers, "lens"),
    ),
)


COMPARISONS: tuple[Chart[Runs], ...] = (
    Chart(
        "compare_formation",
        "Where values form",
        "The share of written values that are the lens's top choice from this depth on.",
        ("formation",),
        lambda runs: by_depth(runs, _formed),
        lambda numbers: lines(
            numbers, "depth", DEPTH, Axis("Share formed", rate=True), "run", "measure"
        ),
        compares=True,
    ),
)

EXPLORER = (
    Panel("lens", "lens", _attach),
    Panel("lens", "answer_lens", lambda tables, rows: _attach(tables, rows[rows["step"].isna()])),
)
