"""Figures of accuracy, execution and errors."""

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.behavior.execution.summary import execution
from interp.charts.chart import Chart, RunChart
from interp.charts.frames import STEPS_SHOWN, means, words
from interp.charts.theme import Axis, dots, lines
from interp.stats.responses import equals, responses
from interp.stats.tables import Tables

LENGTH = "Steps in the procedure"
RESPONSES = Axis("Share of responses", rate=True)
ANSWERS = {
    "gave an answer": "answered",
    "first answer right": "correct",
    "some answer right": "correct_any",
    "corrected itself": "self_corrected",
    "answered before the last step": "premature",
    "answer is the last step's value": "copies_last",
}


def _greedy(tables: Tables, *columns: str) -> pd.DataFrame:
    """The responses that the findings count."""
    rows = responses(tables, *columns)
    return rows[rows["greedy"]].reset_index()


def _cells(rows: pd.DataFrame) -> list[str]:
    return ["look_back", "num_steps"] if rows["look_back"].notna().all() else ["num_steps"]


def _answer_rates(tables: Tables) -> pd.DataFrame:
    rates = [means(_greedy(tables, *ANSWERS.values()), ANSWERS, (), "outcome")]
    if "direct" in tables:
        direct = tables.read("direct", ["problem_id", "correct"], error=[None])
        rates.append(
            means(direct, {"right when asked for the answer only": "correct"}, (), "outcome")
        )
    return pd.concat(rates, ignore_index=True)


def _accuracy(tables: Tables) -> pd.DataFrame:
    rows = _greedy(tables, "num_steps", "look_back", "correct")
    return means(rows, {"accuracy": "correct"}, _cells(rows))


def _execution(tables: Tables) -> pd.DataFrame:
    rows = _greedy(tables, "num_steps", "look_back", "execution")
    kinds = {
        k: equals(rows["execution"], k).mask(rows["cut_off"]) for k in ("under", "exact", "over")
    }
    return means(rows.assign(**kinds), {k: k for k in kinds}, _cells(rows), "execution")


def _by_length(numbers: pd.DataFrame, y: Axis, panel: str | None = None) -> go.Figure:
    color = "look_back" if "look_back" in numbers else None
    return lines(numbers, "num_steps", LENGTH, y, color, panel)


def _kinds(tables: Tables, column: str) -> pd.DataFrame:
    """The rates of the kinds that occur, commonest first: the very numbers of `rates`."""
    rows = execution.read(tables).merge(_greedy(tables)[["problem_id"]])
    kinds = words(_greedy(tables, column)[column].dropna()).unique()
    columns = {kind: f"{column}_{kind.replace(' ', '_')}" for kind in kinds}
    found = means(
        rows,
        {k: name for k, name in columns.items() if name in rows and rows[name].any()},
        (),
        column,
    )
    return (
        found.sort_values("estimate", ascending=False, ignore_index=True) if len(found) else found
    )


def _causes(tables: Tables) -> pd.DataFrame:
    causes, rows = _kinds(tables, "under_cause"), _greedy(tables)
    if not rows["cut_off"].any():
        return causes
    cut_off = means(rows, {"cut off": "cut_off"}, (), "under_cause")
    return pd.concat([causes, cut_off], ignore_index=True)


def _errors_by_step(tables: Tables) -> pd.DataFrame:
    columns = ["problem_id", "step", "expected", "start", "correct", "consistent"]
    steps = tables.read("steps", columns, step=range(1, STEPS_SHOWN + 1))
    steps = steps[steps["expected"].notna()].merge(
        _greedy(tables, "finish_reason"), on="problem_id"
    )
    written, cut_off = steps["start"].notna(), steps["finish_reason"].isin(["length"])
    steps = steps.assign(
        wrong=~steps["correct"].astype("boolean").where(written),
        slip=~steps["consistent"].astype("boolean").where(written),
        absent=(~written).astype("boolean").where(written | ~cut_off),
    )
    kinds = {
        "differs from the true value": "wrong",
        "wrong given its own earlier values": "slip",
        "not written": "absent",
    }
    return means(steps, kinds, ["step"])


CHARTS: tuple[RunChart, ...] = (
    Chart(
        "accuracy_by_length",
        "Accuracy by length and look-back",
        "The share of first answers that are right. Look-back is how many earlier variables a "
        "step may draw on.",
        ("problems",),
        _accuracy,
        lambda numbers: _by_length(numbers, Axis("Accuracy", rate=True)),
        lists_all=True,
    ),
    Chart(
        "execution_by_length",
        "Execution by length and look-back",
        "Under: some step has no value. Over: the model invented steps. A response that the token "
        "budget cut off with steps still to write is left out. One that had looped, or written "
        "every step, by then is counted.",
        ("problems",),
        _execution,
        lambda numbers: _by_length(numbers, RESPONSES, "execution"),
    ),
    Chart(
        "answer_rates",
        "How the model answers",
        "Accuracy counts the first answer. The gap to answering without steps is what writing "
        "them gains.",
        ("problems",),
        _answer_rates,
        lambda numbers: dots(numbers, "outcome", "Outcome", RESPONSES),
    ),
    Chart(
        "under_causes",
        "Why steps are missing",
        "Each cause as a share of the responses in the figure of execution, so that together they "
        "make up its under-execution. Cut off is those that it leaves out, as a share of all "
        "responses: the token budget ran out with steps still to write.",
        ("problems",),
        _causes,
        lambda numbers: dots(numbers, "under_cause", "Cause", RESPONSES),
    ),
    Chart(
        "first_errors",
        "The first error",
        "What went wrong first, as a share of the responses in the figure of execution. The rest "
        "have no error.",
        ("problems",),
        lambda tables: _kinds(tables, "first_error"),
        lambda numbers: dots(numbers, "first_error", "Kind", RESPONSES),
    ),
    Chart(
        "errors_by_step",
        "Errors by step",
        "One slip makes later values differ from the truth. Judging a step by the model's own "
        "earlier values shows where new slips happen.",
        ("problems", "steps"),
        _errors_by_step,
        lambda numbers: lines(numbers, "step", "Step", Axis("Share of steps", True), "measure"),
    ),
)
