"""In which layers values and the answer can be read from the residual stream."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from interp.charts.chart import Chart, RunChart
from interp.charts.frames import POSITION, STEPS_SHOWN, means, with_position
from interp.charts.sampling import read_sampled
from interp.charts.theme import Axis, heatmaps, lines
from interp.stats.measures import steps_before_answer
from interp.stats.tables import Tables

LAYER = "Layer (-1 is the embedding)"
TARGETS = ("written", "expected", "decoy")
LOGPROB = Axis("Mean log-probability")
CURVES = {
    "Log-probability": LOGPROB,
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
    return means(rows, columns, [series, "layer"])


def _formation(tables: Tables, name: str) -> pd.DataFrame:
    return _curves(readings(tables, name, lens=main_lens(tables, name)), "target")


def _draw_curves(numbers: pd.DataFrame, series: str = "target") -> go.Figure:
    figure = lines(numbers, "layer", LAYER, CURVES, series, "measure", controls=("decoy",))
    # The embedding can read a hundred nats below any block, which would flatten every curve.
    blocks = numbers[(numbers["measure"] == "Log-probability") & (numbers["layer"] >= 0)]
    if len(blocks):
        lowest = blocks["estimate"].min()
        figure.update_layout(yaxis_range=[1.15 * lowest, -0.04 * lowest])
    return figure


def _draw_by_step(numbers: pd.DataFrame) -> go.Figure:
    figure = heatmaps(numbers, "step", "Step", "layer", LAYER, LOGPROB, "target")
    return figure.update_coloraxes(cmin=numbers["estimate"].median(), cmax=0)


def _lens_by_step(tables: Tables) -> pd.DataFrame:
    rows = read_sampled(
        tables,
        "lens",
        ["step", "layer", "target", "logprob"],
        lens=main_lens(tables, "lens"),
        step=range(STEPS_SHOWN + 1),
    )
    rows["target"] = pd.Categorical(rows["target"], TARGETS)
    return means(rows, {"log-probability": "logprob"}, ["target", "step", "layer"])


def _answer_by_step(tables: Tables) -> pd.DataFrame:
    columns = ["step", "layer", "target", "logprob"]
    rows = read_sampled(tables, "answer_lens", columns, lens=main_lens(tables, "answer_lens"))
    rows = with_position(rows[rows["layer"] == rows["layer"].max()], tables)
    earlier = steps_before_answer(tables)[["problem_id", "step"]]
    rows = pd.concat([rows[rows["position"] < 0].merge(earlier), rows[rows["position"] == 0]])
    rows = rows.assign(
        probability=np.exp(rows["logprob"].astype(float)),
        target=pd.Categorical(rows["target"], TARGETS),
    )
    panels = {"Probability": "probability", "Log-probability": "logprob"}
    return means(rows, panels, ["target", "position"])


def _lens_comparison(tables: Tables) -> pd.DataFrame:
    if read_sampled(tables, "lens", ["lens"], layer=[0])["lens"].nunique() < 2:
        return pd.DataFrame()
    rows = readings(tables, "lens", target=["written"])
    lenses = rows.groupby("problem_id")["lens"].transform("nunique")
    return _curves(rows[lenses == lenses.max()], "lens")


FIGURES: list[RunChart] = [
    Chart(
        "lens_by_step",
        "lens",
        "Each step's value, layer by layer",
        "The lens just before a value is written, for that value, the true one, and a decoy of the "
        "same length. Only what exceeds the decoy is knowledge of the value. The colors start at "
        "the median cell.",
        ("lens",),
        _lens_by_step,
        _draw_by_step,
    ),
    Chart(
        "value_formation",
        "lens",
        "Where step values form",
        "A value has formed once it keeps its rank through all later layers. When the decoy is in "
        "the top 10 too, that only means that some digit is expected.",
        ("lens", "formation"),
        lambda tables: _formation(tables, "lens"),
        _draw_curves,
    ),
    Chart(
        "answer_formation",
        "lens",
        "Where the answer forms",
        "The same reading just before the final answer, for the answer that the model wrote, the "
        "true one and a decoy.",
        ("answer_lens", "formation"),
        lambda tables: _formation(tables, "answer_lens"),
        _draw_curves,
    ),
    Chart(
        "answer_by_step",
        "lens",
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
            {"Probability": Axis("Mean probability", rate=True), "Log-probability": LOGPROB},
            "target",
            "measure",
            controls=("decoy",),
        ),
    ),
    Chart(
        "lens_comparison",
        "lens",
        "The lenses compared",
        "Written values under each lens, on the same problems. One that reads a value earlier "
        "finds what the others miss, so a formation layer is an upper bound.",
        ("lens", "formation"),
        _lens_comparison,
        lambda numbers: _draw_curves(numbers, "lens"),
    ),
]
