"""Figures of accuracy, execution and errors."""

from collections.abc import Iterable

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.behavior.execution.rates import CAUSES, ERRORS, answers, execution
from interp.charts.chart import Chart, RunChart
from interp.charts.frames import STEPS_SHOWN, means
from interp.charts.plots import dots, lines
from interp.charts.theme import Axis
from interp.stats.rates import Observations
from interp.stats.responses import responses
from interp.stats.tables import Tables

LENGTH = "Steps in the procedure"
RESPONSES = Axis("Share of responses", rate=True)
ANSWERS = {
    "gave an answer": "answer_rate",
    "first answer right": "accuracy",
    "some answer right": "correct_any",
    "corrected itself": "self_correction",
    "answered before the last step": "premature",
    "answer is the last step's value": "copies_last",
}


def _greedy(tables: Tables, *columns: str) -> pd.DataFrame:
    """The responses that the findings count."""
    return responses(tables, *columns).query("greedy").drop(columns="cut_off").reset_index()


def _answer_rates(tables: Tables) -> pd.DataFrame:
    rates = [means(answers.read(tables).merge(_greedy(tables)), ANSWERS, (), "outcome")]
    if "direct" in tables:
        direct = tables.read("direct", ["problem_id", "correct"], error=[None])
        both = direct.merge(_greedy(tables, "correct"), on="problem_id", suffixes=("", "_aided"))
        shown = {"right when asked for the answer only": "correct"}
        if len(both) < len(_greedy(tables)):
            shown["right with steps, on those problems"] = "correct_aided"
        rates.append(means(both, shown, (), "outcome"))
    return pd.concat(rates, ignore_index=True)


def _by_length(tables: Tables, observed: Observations, column: str, *names: str) -> pd.DataFrame:
    rows = observed.read(tables).merge(_greedy(tables))
    cells = ["look_back", "num_steps"] if rows["look_back"].notna().all() else ["num_steps"]
    return means(rows, {name: name for name in names}, cells, column)


def _draw_by_length(numbers: pd.DataFrame, y: Axis, panel: str | None = None) -> go.Figure:
    color = "look_back" if "look_back" in numbers else None
    if panel and numbers[panel].is_unique:
        return dots(numbers, panel, panel.capitalize(), y)
    return lines(numbers, "num_steps", LENGTH, y, color, panel)


def _kinds(tables: Tables, column: str, kinds: Iterable[str]) -> pd.DataFrame:
    """The rates of the kinds that occur, commonest first: the very numbers of `rates`."""
    rows = execution.read(tables).merge(_greedy(tables, "first_error_step"))
    rows["step"] = rows["first_error_step"] if column == "first_error" else 0
    columns = {kind.replace("_", " "): f"{column}_{kind}" for kind in kinds}
    occurring = [label for label, name in columns.items() if rows[name].any()]
    occurring.sort(key=lambda label: -rows[columns[label]].sum())
    return means(rows, {label: columns[label] for label in occurring}, (), column)


def _causes(tables: Tables) -> pd.DataFrame:
    causes, rows = _kinds(tables, "under_cause", CAUSES), responses(tables).query("greedy")
    if not rows["cut_off"].any():
        return causes
    cut_off = means(rows.reset_index(), {"cut off": "cut_off"}, (), "under_cause")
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
        "The share of first answers that are right. [Look-back] is how many earlier variables a "
        "step may draw on.",
        ("problems",),
        lambda tables: _by_length(tables, answers, "measure", "accuracy"),
        lambda numbers: _draw_by_length(numbers, Axis("Accuracy", rate=True)),
        lists_all=True,
    ),
    Chart(
        "execution_by_length",
        "Execution by length and look-back",
        "Under: some step has no value. Over: the model invented steps. A response that the token "
        "budget cut off with steps still to write is left out. One that had looped, or written "
        "every step, by then is counted.",
        ("problems",),
        lambda tables: _by_length(tables, execution, "execution", "under", "exact", "over"),
        lambda numbers: _draw_by_length(numbers, RESPONSES, "execution"),
    ),
    Chart(
        "answer_rates",
        "How the model answers",
        "Accuracy counts the first answer. The gap to being asked for [the answer only] is what "
        "writing the steps gains.",
        ("problems",),
        _answer_rates,
        lambda numbers: dots(numbers, "outcome", "Outcome", RESPONSES),
    ),
    Chart(
        "under_causes",
        "Why steps are missing",
        "Each cause as a share of the responses in the figure of execution, so that together they "
        "make up its under-execution. [Cut off] is those that it leaves out, as a share of all "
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
        lambda tables: _kinds(tables, "first_error", ERRORS),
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
