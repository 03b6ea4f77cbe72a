"""Figures of attention, and its masses as the trace explorer shows them."""

from typing import Any

import pandas as pd

from interp.analyses.circuits.heads import ranked_heads, top_heads
from interp.analyses.framework.panels import Panel
from interp.analyses.signals.attention.summary import DROP, MASS
from interp.charts.chart import Chart
from interp.charts.frames import (
    DEPTH,
    POSITION,
    by_depth,
    means,
    stack,
    strongest_sources,
    with_position,
    words,
)
from interp.charts.sampling import read_sampled, sample_filter
from interp.charts.theme import Axis, bars, heatmaps, lines
from interp.stats.layers import by_layer
from interp.stats.responses import STEP
from interp.stats.tables import Tables

_AXIS = Axis("Attention mass", from_zero=True)
_FALL = Axis("Relative drop", reference=0)
ORDERS = ("steps in order", "steps shuffled")
_DROPS = ("attention_drop", "attention_drop_shuffled")
OPERAND, OTHER = "a true operand", "another earlier step"
HEAD_PANELS = {
    "To its operands": ("step", "operands"),
    "To them, before naming": ("before_names", "operands"),
    "To its instruction": ("step", "instruction"),
}


def attention_by_layer(tables: Tables) -> pd.DataFrame:
    rows = read_sampled(tables, "answer_attention", ["layer", "mass", "shuffled_mass"])
    totals = rows.groupby(["problem_id", "layer"]).sum(min_count=1).reset_index()
    return means(
        totals, dict(zip(ORDERS, ("mass", "shuffled_mass"), strict=True)), ["layer"], unit=MASS
    )


def _by_position(tables: Tables) -> pd.DataFrame:
    rows = read_sampled(tables, "answer_attention", ["step", "layer", "mass"])
    return means(with_position(rows, tables), {"mass": "mass"}, ["position", "layer"], unit=MASS)


def _drop(tables: Tables) -> pd.DataFrame:
    rows = tables.read("verdicts", ["problem_id", "verdict", *_DROPS])
    rows = pd.concat([rows.assign(verdict="all"), rows.assign(verdict=words(rows["verdict"]))])
    columns = dict(zip(ORDERS, _DROPS, strict=True))
    return means(rows.reset_index(drop=True), columns, ["verdict"], unit=DROP)


def _to_operands(tables: Tables) -> pd.DataFrame:
    steps = read_sampled(tables, "steps", ["step", "operands"]).dropna()
    edges = steps.explode("operands").dropna().astype({"step": int, "operands": int})
    keys, sample = ["problem_id", "step", "source"], edges["problem_id"].unique()
    mass = by_layer(tables, "step_attention", "mass", keys, problem_id=sample)
    if mass.empty:
        return mass
    operand = mass.index.isin(pd.MultiIndex.from_frame(edges))
    parts = {OPERAND: mass[operand], OTHER: mass[~operand]}
    return stack({name: _over_problems(part) for name, part in parts.items()}, "measure")


def _heads(tables: Tables) -> pd.DataFrame:
    sample, head = sample_filter(tables), ["layer", "head"]
    parts = {
        name: by_layer(
            tables, "head_attention", span, ["problem_id"], head, "mean", query=[query], **sample
        )
        for name, (query, span) in HEAD_PANELS.items()
    }
    return stack({name: _over_problems(part) for name, part in parts.items()}, "measure")


def _over_problems(mass: pd.DataFrame) -> pd.DataFrame:
    """The mean of each column, which stands for a layer or head, with problems weighed alike."""
    if mass.empty:
        return pd.DataFrame()
    rows = mass.groupby("problem_id").mean().T.melt(value_name="mass", ignore_index=False)
    by_column = means(rows.reset_index(), {"mass": "mass"}, mass.columns.names, unit=MASS)
    return by_column.drop(columns="measure")


def _at_stop(tables: Tables) -> pd.DataFrame:
    rows = read_sampled(tables, "boundary_attention", ["step", "layer", "next_instruction"])
    rows = with_position(rows, tables).merge(tables.read("problems", ["problem_id", "under_cause"]))
    stops = (rows["position"] == 0) & rows["under_cause"].isin(["stopped_early"])
    if not stops.any():
        return pd.DataFrame()
    mass = rows["next_instruction"]
    rows = rows.assign(stops=mass.where(stops), goes=mass.where(rows["position"] < 0))
    return means(rows, {"goes on": "goes", "stops early": "stops"}, ["layer"], unit=MASS)


def _attended(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    """The mean mass on each earlier step. The answer's table calls that `step`, not `source`."""
    if "source" not in rows:
        rows = rows.assign(source=rows["step"], step=pd.NA)
    mass = rows.groupby([*STEP, "source"], dropna=False)["mass"].mean().dropna()
    return strongest_sources(tables, mass.reset_index(), "mass")


def _step_heads(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["query"] == "step"]
    if top := top_heads(ranked_heads(tables)):
        rows = pd.DataFrame(top, columns=["layer", "head"], dtype="Int64").merge(rows)
    else:
        rows = rows.sort_values(["operands", "other_steps"], ascending=False).groupby(STEP).head()
    names = rows["layer"].astype(str) + "." + rows["head"].astype(str)
    return rows.assign(head=names)[[*STEP, "head", "operands", "other_steps", "instruction"]]


CHARTS: tuple[Chart[Any], ...] = (
    Chart(
        "attention_by_layer",
        "The answer's attention to the steps",
        "The mass on all steps together, averaged over heads. What remains when the steps are "
        "shuffled does not come from their order.",
        ("answer_attention",),
        attention_by_layer,
        lambda numbers: lines(numbers, "layer", "Layer", _AXIS, "measure", controls=ORDERS[1:]),
    ),
    Chart(
        "attention_by_position",
        "Which steps the answer attends to",
        "The mass on each step, by layer. Late steps draw attention for being recent, whether or "
        "not they are needed.",
        ("answer_attention", "steps"),
        _by_position,
        lambda numbers: heatmaps(numbers, "position", POSITION, "layer", "Layer", _AXIS),
    ),
    Chart(
        "attention_drop",
        "Attention drop by verdict",
        "The relative fall of the answer's attention to the steps, from the first third of layers "
        "to the last. A negative drop is a rise.",
        ("verdicts", "answer_attention"),
        _drop,
        lambda numbers: bars(numbers, "verdict", "Verdict", _FALL, "measure", controls=ORDERS[1:]),
    ),
    Chart(
        "operand_attention",
        "Do steps attend to their operands?",
        "A step's mean attention to one earlier step. Operands also tend to be recent, so part of "
        "any gap is recency.",
        ("step_attention", "steps"),
        _to_operands,
        lambda numbers: lines(numbers, "layer", "Layer", _AXIS, "measure", controls=(OTHER,)),
    ),
    Chart(
        "heads",
        "Where each head looks from a step",
        "A head that finds the operands before the step has named them cannot be matching text, "
        "though it may just favor recent steps. The graph analysis tells the two apart.",
        ("head_attention",),
        _heads,
        lambda numbers: heatmaps(numbers, "head", "Head", "layer", "Layer", _AXIS, "measure"),
    ),
    Chart(
        "attention_at_stop",
        "Attention to the next instruction",
        "Measured between steps, where the model either goes on or stops with steps still to do.",
        ("boundary_attention", "steps", "problems"),
        _at_stop,
        lambda numbers: lines(numbers, "layer", "Layer", _AXIS, "measure"),
    ),
    Chart(
        "compare_attention",
        "The answer's attention to the steps",
        "The mass on all steps together, averaged over heads, beside the shuffled baseline.",
        ("answer_attention",),
        lambda runs: by_depth(runs, attention_by_layer),
        lambda numbers: lines(numbers, "depth", DEPTH, _AXIS, "run", "measure"),
        compares=True,
    ),
)

_MEAN = "The share of attention on each earlier step, averaged over all heads."
_TOP = "As layer.head: the heads that fetch, or if they have no ranking, those this step favors."
PANELS = (
    Panel("Where it attends", "step_attention", "bars", shape=_attended, note=_MEAN),
    Panel("Where it attends", "answer_attention", "bars", shape=_attended, note=_MEAN),
    Panel("Where heads look", "head_attention", "bars", shape=_step_heads, note=_TOP),
)
