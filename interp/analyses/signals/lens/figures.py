"""The figures of the lens, and its panels in the trace explorer."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from interp.analyses.framework.panels import Panel
from interp.analyses.signals.lens.summary import steps_before_answer
from interp.charts.chart import Chart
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
from interp.charts.sampling import read_sampled
from interp.charts.theme import Axis, heatmaps, lines
from interp.stats.intervals import LOGPROB, PROBABILITY
from interp.stats.responses import STEP
from interp.stats.tables import Tables

_TARGETS = ("written", "expected", "decoy")
# A sum over tokens favors short values, so only these two, which are equally long, share a plot.
_SAME_LENGTH = ("written", "decoy")
_SUBJECTS = {"Step values": "lens", "The answer": "answer_lens"}
_NATS = Axis("Mean log-probability")
_CURVES = {
    "Log-probability": _NATS,
    "Stays in the top 10": Axis("Share of values", rate=True),
    "Stays the top choice": Axis("Share of values", rate=True),
}


def _read(
    tables: Tables, name: str, columns: Sequence[str], **where: Collection[Any]
) -> pd.DataFrame:
    """A lens table's rows. Unless `where` names lenses, they are the logit lens's if it ran."""
    lenses = sorted(read_sampled(tables, name, ["lens"], layer=[0])["lens"].unique())
    where.setdefault("lens", ["logit"] if "logit" in lenses else lenses[:1])
    rows = read_sampled(tables, name, ["step", "lens", "target", "layer", *columns], **where)
    return rows.assign(target=pd.Categorical(rows["target"], _TARGETS))


def _readings(tables: Tables, name: str, **where: Collection[Any]) -> pd.DataFrame:
    """Lens rows, with whether the target has formed by then in the `top1` and the `top10`."""
    if name == "answer_lens":
        where["step"] = [None]
    columns = ["step", "lens", "target", "layer_top1", "layer_top10"]
    formation = read_sampled(tables, "formation", columns)
    rows = _read(tables, name, ["logprob"], **where).merge(formation)
    formed = {f"top{k}": (rows[f"layer_top{k}"] <= rows["layer"]).fillna(False) for k in (1, 10)}
    return rows.assign(**formed, target=pd.Categorical(rows["target"], _TARGETS))


def _curves(rows: pd.DataFrame, series: str) -> pd.DataFrame:
    columns = dict(zip(_CURVES, ("logprob", "top10", "top1"), strict=True))
    return means(rows, columns, [series, "layer"], unit=LOGPROB)


def _formation(tables: Tables, name: str) -> pd.DataFrame:
    curves = _curves(_readings(tables, name), "target")
    if curves.empty:
        return curves
    fair = curves["target"].isin(_SAME_LENGTH) | (curves["measure"] == "Stays the top choice")
    return curves[fair].reset_index(drop=True)


def _written_or_true(tables: Tables) -> pd.DataFrame:
    parts = {}
    for title, name in _SUBJECTS.items():
        if name in tables:
            rows = _in_blocks(_read(tables, name, ["diverging_logprob"]))
            parts[title] = means(
                rows, {title: "diverging_logprob"}, ["target", "layer"], unit=LOGPROB
            )
    return stack(parts, "measure")


def _in_blocks(rows: pd.DataFrame) -> pd.DataFrame:
    """The embedding can read a hundred nats below any block, which would flatten every curve."""
    return rows[rows["layer"] >= 0]


def _draw_curves(numbers: pd.DataFrame, series: str = "target") -> go.Figure:
    figure = lines(numbers, "layer", LAYERS, _CURVES, series, "measure", controls=("decoy",))
    if len(blocks := _in_blocks(numbers[numbers["measure"] == "Log-probability"])):
        lowest = blocks["estimate"].min()
        figure.update_layout(yaxis_range=[1.15 * lowest, -0.04 * lowest])
    return figure


def _draw_by_step(numbers: pd.DataFrame) -> go.Figure:
    figure = heatmaps(numbers, "step", "Step", "layer", LAYERS, _NATS, "target")
    return figure.update_coloraxes(cmin=numbers["estimate"].median(), cmax=0)


def _lens_by_step(tables: Tables) -> pd.DataFrame:
    rows = _read(tables, "lens", ["logprob"], step=range(STEPS_SHOWN + 1), target=_SAME_LENGTH)
    return means(rows, {"log-probability": "logprob"}, ["target", "step", "layer"], unit=LOGPROB)


def _answer_by_step(tables: Tables) -> pd.DataFrame:
    rows = _read(tables, "answer_lens", ["logprob"], target=_SAME_LENGTH)
    rows = with_position(rows[rows["layer"] == rows["layer"].max()], tables)
    earlier = steps_before_answer(tables)[STEP]
    rows = pd.concat([rows[rows["position"] < 0].merge(earlier), rows[rows["position"] == 0]])
    rows["probability"] = np.exp(rows["logprob"].astype(float))
    by = ["target", "position"]
    chances = means(rows, {"Probability": "probability"}, by, unit=PROBABILITY)
    logprobs = means(rows, {"Log-probability": "logprob"}, by, unit=LOGPROB)
    return pd.concat([chances, logprobs], ignore_index=True)


def _lens_comparison(tables: Tables) -> pd.DataFrame:
    names = read_sampled(tables, "lens", ["lens"], layer=[0])["lens"].unique()
    if len(names) < 2:
        return pd.DataFrame()
    rows = _readings(tables, "lens", lens=names, target=["written"])
    lenses = rows.groupby("problem_id")["lens"].transform("nunique")
    return _curves(rows[lenses == lenses.max()], "lens")


def _formed(tables: Tables) -> pd.DataFrame:
    parts = {}
    for title, name in _SUBJECTS.items():
        if name in tables:
            rows = _readings(tables, name, target=["written"])
            parts[title] = means(rows, {title: "top1"}, ["layer"])
    return stack(parts, "measure")


CHARTS: tuple[Chart[Any], ...] = (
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


def _explorer_lines(rows: pd.DataFrame, text: str, logprob: str) -> pd.DataFrame:
    rows = _in_blocks(rows.dropna(subset=[text, logprob])).sort_values("layer", kind="stable")
    labels = rows[["target", text, "lens"]].itertuples(index=False)
    series = [f"{target} {shown[:12]!r} ({lens})" for target, shown, lens in labels]
    columns = {"Layer": rows["layer"], "Log-probability": rows[logprob], "series": series}
    return rows[STEP].assign(**columns)


def _value_lines(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    return _explorer_lines(rows[rows["target"].isin(_SAME_LENGTH)], "text", "logprob")


def _diverging_lines(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    # Runs of earlier releases lack these two columns.
    rows = rows.reindex(columns=rows.columns.union(["diverging_token", "diverging_logprob"]))
    return _explorer_lines(rows, "diverging_token", "diverging_logprob")


def _top_tokens(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.dropna(subset="top_tokens").sort_values(["lens", "layer"], ascending=[True, False])
    names = {"lens": "Lens", "layer": "Layer", "rank": "Rank", "top_tokens": "Top tokens"}
    return rows[[*STEP, *names]].rename(columns=names)


def _at_answer(shape: Any, tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    """The real answer, and not those that were asked for after earlier steps."""
    return shape(tables, rows[rows["step"].isna()])


_STEP_PANELS = (
    Panel("Lens by layer", "lens", "lines", shape=_value_lines),
    Panel(
        "Written against true",
        "lens",
        "lines",
        shape=_diverging_lines,
        note="The written value and the true one, at the first token at which they differ.",
    ),
    Panel("Top tokens by layer", "lens", shape=_top_tokens, note="The best rank is 0."),
)
PANELS = _STEP_PANELS + tuple(
    replace(panel, table="answer_lens", shape=partial(_at_answer, panel.shape))
    for panel in _STEP_PANELS
)
