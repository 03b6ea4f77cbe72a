"""Figures of attention, and its masses as the trace explorer shows them."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from interp.analyses.circuits.heads import ranked_heads, top_heads
from interp.analyses.framework.curves import curve_chart
from interp.analyses.framework.panels import Panel
from interp.analyses.signals.attention.summary import DROP, MASS, by_head, reading_steps
from interp.charts.chart import Chart
from interp.charts.frames import POSITION, means, strongest_sources, with_position, words
from interp.charts.plots import bars, heatmaps
from interp.charts.sampling import read_sampled
from interp.charts.theme import Axis
from interp.stats.layers import by_layer
from interp.stats.responses import STEP, with_response
from interp.stats.tables import Tables

_AXIS, _FALL = Axis("Attention mass", from_zero=True), Axis("Relative drop", reference=0)
_SHUFFLED, _OTHER = "steps shuffled", "another earlier step"
_chart = partial(curve_chart, y=_AXIS, unit=MASS, controls=(_SHUFFLED, _OTHER))


def _long(mass: pd.DataFrame) -> pd.DataFrame:
    """Steps, with a column per layer or head, as one `value` for each problem and column.

    The values are scaled about the mean over all steps, so that they have it as their own mean.
    """
    if mass.empty:
        return mass
    sums = (mass - mass.mean()).groupby("problem_id").sum()
    return (mass.mean() + sums * len(sums) / len(mass)).T.melt(ignore_index=False).reset_index()


def _on_all_steps(column: str, tables: Tables) -> pd.DataFrame:
    return _long(by_layer(tables, "answer_attention", column, ["problem_id"], how="sum"))


def _by_position(tables: Tables) -> pd.DataFrame:
    rows = read_sampled(tables, "answer_attention", ["step", "layer", "mass"])
    return with_position(rows, tables).rename(columns={"mass": "value"})


def _drop(tables: Tables) -> pd.DataFrame:
    columns = {"steps in order": "attention_drop", _SHUFFLED: "attention_drop_shuffled"}
    rows = tables.read("verdicts", ["problem_id", "verdict", *columns.values()])
    rows = rows.dropna(subset=[name for name in columns.values() if rows[name].notna().any()])
    rows = pd.concat([rows.assign(verdict="all"), rows.assign(verdict=words(rows["verdict"]))])
    return means(rows.reset_index(drop=True), columns, ["verdict"], unit=DROP)


def _to_step(is_operand: bool, tables: Tables) -> pd.DataFrame:
    edges = read_sampled(tables, "steps", ["step", "operands"]).explode("operands").dropna()
    sample = edges["problem_id"].unique()
    mass = by_layer(tables, "step_attention", "mass", [*STEP, "source"], problem_id=sample)
    return _long(mass[mass.index.isin([*edges.itertuples(index=False)]) == is_operand])


def _heads(span: str, query: str, tables: Tables) -> pd.DataFrame:
    mass, steps = by_head(tables, span, query), pd.MultiIndex.from_frame(reading_steps(tables))
    return _long(mass[mass.index.isin(steps)] if span == "operands" else mass)


def _at_boundary(stops: bool, tables: Tables) -> pd.DataFrame:
    rows = read_sampled(tables, "boundary_attention", ["step", "layer", "next_instruction"])
    rows = with_response(with_position(rows, tables), tables, "under_cause")
    early = (rows["position"] == 0) & rows["under_cause"].isin(["stopped_early"])
    kept = early if stops else (rows["position"] < 0) & early.any()
    return rows.loc[kept, [*STEP, "layer"]].assign(value=rows["next_instruction"][kept])


def _attended(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    """The mean mass on each earlier step. The answer's table calls that `step`, not `source`."""
    if "source" not in rows:
        rows = rows.assign(source=rows["step"], step=pd.NA)
    mass = rows.groupby([*STEP, "source"], dropna=False)["mass"].mean().dropna()
    return strongest_sources(tables, mass.reset_index(), "mass")


def _step_heads(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    """At each step the top heads, and at the answer every head's mean over the steps."""
    rows, masses = rows[rows["query"] == "step"], ["operands", "other_steps", "instruction"]
    whole = rows.groupby(["problem_id", "layer", "head"], as_index=False)[masses].mean()
    if top := top_heads(ranked_heads(tables)):
        rows = pd.DataFrame(top, columns=["layer", "head"], dtype="Int64").merge(rows)
    else:
        rows = rows.sort_values(["operands", "other_steps"], ascending=False).groupby(STEP).head()
    rows = pd.concat([rows, whole.sort_values("operands", ascending=False)], ignore_index=True)
    names = rows["layer"].astype(str) + "." + rows["head"].astype(str)
    return rows.assign(head=names)[[*STEP, "head", *masses]]


_ORDERS = {
    "steps in order": partial(_on_all_steps, "mass"),
    _SHUFFLED: partial(_on_all_steps, "shuffled_mass"),
}
_TO_STEPS = (
    "The answer's attention to the steps",
    "The mass on all steps together, averaged over heads. What remains when the steps are "
    "[shuffled] does not come from their order.",
)
CHARTS: tuple[Chart[Any], ...] = (
    _chart("attention_by_layer", *_TO_STEPS, _ORDERS, needs=("answer_attention",)),
    _chart("compare_attention", *_TO_STEPS, _ORDERS, needs=("answer_attention",), compares=True),
    replace(
        _chart(
            "attention_by_position",
            "Which steps the answer attends to",
            "The mass on each step, by layer. Late steps draw attention for being recent, whether "
            "or not they are needed.",
            _by_position,
            by="position",
            needs=("answer_attention", "steps"),
        ),
        draw=lambda numbers: heatmaps(numbers, "position", POSITION, "layer", "Layer", _AXIS),
    ),
    Chart(
        "attention_drop",
        "Attention drop by verdict",
        "The relative fall of the answer's attention to the steps, from the first third of layers "
        "to the last. A negative drop is a rise.",
        ("verdicts", "answer_attention"),
        _drop,
        lambda rows: bars(rows, "verdict", "Verdict", _FALL, "measure", controls=(_SHUFFLED,)),
    ),
    _chart(
        "operand_attention",
        "Do steps attend to their operands?",
        "A step's attention to one earlier step, averaged over all heads. Operands also tend to "
        "be recent, so part of any gap is recency.",
        {"a true operand": partial(_to_step, True), _OTHER: partial(_to_step, False)},
        needs=("step_attention", "steps"),
    ),
    replace(
        _chart(
            "heads",
            "Where each head looks from a step",
            "Operands are counted in the steps of test problems that read an earlier step. A head "
            "that finds them [before naming] them cannot be matching text, though it may just "
            "favor recent steps.",
            {
                "To its operands": partial(_heads, "operands", "step"),
                "To them, before naming": partial(_heads, "operands", "before_names"),
                "To its instruction": partial(_heads, "instruction", "step"),
            },
            by="head",
            needs=("head_attention", "steps"),
        ),
        draw=lambda numbers: heatmaps(numbers, "head", "Head", "layer", "Layer", _AXIS, "measure"),
    ),
    _chart(
        "attention_at_stop",
        "Attention to the next instruction",
        "Measured between steps, where the model either goes on or stops with steps still to do.",
        {"goes on": partial(_at_boundary, False), "stops early": partial(_at_boundary, True)},
        needs=("boundary_attention", "steps", "problems"),
    ),
)

_MEAN = "The share of attention on each earlier step, averaged over all heads."
_TOP = "As layer.head. A step shows the top heads, and the answer each head's mean over the steps."
PANELS = (
    Panel("Where it attends", "step_attention", "bars", shape=_attended, note=_MEAN),
    Panel("Where it attends", "answer_attention", "bars", shape=_attended, note=_MEAN),
    Panel("Where heads look", "head_attention", "bars", shape=_step_heads, note=_TOP),
)
