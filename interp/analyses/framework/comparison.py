"""Several runs side by side: each one's measures, and paired differences on shared problems."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pyarrow as pa

from interp.analyses.behavior.bounds import ACCURACY_BOUNDS
from interp.analyses.framework import catalog
from interp.analyses.framework.old_claims import brief
from interp.charts.chart import Chart, Runs
from interp.charts.frames import stack
from interp.charts.theme import Axis, dots, lines
from interp.stats.intervals import (
    INTERVAL,
    SHARE,
    SHARE_DIFFERENCE,
    Unit,
    detectable,
    floats,
    group_intervals,
    mean_interval,
)
from interp.stats.rates import Measure, Observations
from interp.stats.responses import responses
from interp.stats.result import ESTIMATE
from interp.stats.tables import INT, TEXT, Row, Tables, typed
from interp.stats.wording import counted, direction

_NUMBERS = [column for column in ESTIMATE if column[0] in INTERVAL]
_MEASURES = pa.schema(
    [("run", TEXT), ("training_step", INT), ("measure", TEXT), ("num_steps", INT), *_NUMBERS]
)
_DIFFERENCES = pa.schema([("run", TEXT), ("reference", TEXT), ("measure", TEXT), *_NUMBERS])
_ALL_LENGTHS = "all lengths"
SECTIONS = {"measures": "Measures", "training": "Training"}


def run_measures(runs: Runs) -> pd.DataFrame:
    """Each run's measures on its greedy responses: overall (null `num_steps`) and by length."""
    rows, measures = [], _compared()
    for run, tables in runs.items():
        step = tables.model.get("training_step")
        for name, observed in _observed(tables):
            for by in ([], ["num_steps"]):
                found = mean_interval(observed, "value", by, "source_id", measures[name].unit)
                rows += found.assign(run=run, training_step=step, measure=name).to_dict("records")
    return typed(rows, _MEASURES)


def paired_differences(runs: Runs) -> pd.DataFrame:
    """Each run minus the first, over the `n` questions for which both have the measure."""
    rows, measures = [], _compared()
    observed = {run: dict(_observed(tables)) for run, tables in runs.items()}
    for run in list(runs)[1:]:
        reference = next(iter(runs))
        for name, theirs in observed[reference].items():
            if (ours := observed[run].get(name)) is None:
                continue
            unit = measures[name].unit
            reach = unit.high - unit.low
            unit = SHARE_DIFFERENCE if unit == SHARE else Unit(unit.name, -reach, reach)
            found = _difference(_by_question(ours), _by_question(theirs), unit)
            if name == "accuracy" and len(found):
                # The interval holds whatever the responses that failed or were cut off would be.
                least, most = _accuracy_bounds(runs[run], ours)
                their_least, their_most = _accuracy_bounds(runs[reference], theirs)
                lowest = _difference(least, their_most, unit)["low"]
                highest = _difference(most, their_least, unit)["high"]
                found["low"] = np.minimum(found["low"], lowest)
                found["high"] = np.maximum(found["high"], highest)
            rows += found.assign(run=run, reference=reference, measure=name).to_dict("records")
    return typed(rows, _DIFFERENCES)


def _difference(ours: pd.Series, theirs: pd.Series, unit: Unit) -> pd.DataFrame:
    differences = floats((ours - theirs).dropna())
    each = np.arange(len(differences))
    return pd.DataFrame(group_intervals(differences, 0 * each, each, unit))


def _accuracy_bounds(tables: Tables, scored: pd.DataFrame) -> list[pd.Series]:
    """The least and the most that each question's accuracy could be."""
    if (rows := ACCURACY_BOUNDS.rows(tables)).empty:
        return [_by_question(scored)] * 2
    problems = responses(tables, "question", failed_too=True)
    rows = rows.join(problems[problems["greedy"]], on="problem_id", how="inner")
    return [_by_question(rows.assign(value=rows[name])) for name in ACCURACY_BOUNDS.measures]


def conclude_comparison(runs: Runs) -> list[Row]:
    """How each run differs from the first, in the form of a run's conclusion."""
    paired, measures = paired_differences(runs), run_measures(runs)
    overall = measures[measures["num_steps"].isna()].set_index(["run", "measure"])["estimate"]
    rows = []
    for run in list(runs)[1:]:
        reference = next(iter(runs))
        found = paired[paired["run"] == run]
        answer, text = _paired(found) if len(found) else _unpaired(overall, run, reference)
        question = f"{run} against {reference}"
        rows.append({"topic": "comparison", "question": question, "answer": answer, "text": text})
    return rows


def _paired(found: pd.DataFrame) -> tuple[str, str]:
    measures, shared = _compared(), counted(found["n"].max(), "shared problems")
    found = found.dropna(subset="low")
    if found.empty:
        return "Too few problems to say", f"With {shared}, no difference has an interval."
    clear, unclear, answer = [], [], None
    for row in found.itertuples():
        measure = measures[row.measure]
        name, form = measure.title.lower(), "+z.0%" if measure.unit == SHARE else "+z.2f"
        if side := direction(row, "Higher", "Lower", ""):
            answer = answer or f"{side} in {name}"
            clear.append(f"{name} by {brief(row, form=form)}")
        else:
            least = format(detectable(row.low, row.high, row.n), form.lstrip("+"))
            unclear.append(f"{name} (under {least} could be missed)")
    text = f"On {shared}, " + (f"it differs in {', '.join(clear)}. It " if clear else "it ")
    text += f"shows no clear difference in {', '.join(unclear) or 'any other measure'}."
    return answer or "No clear difference", text


def _unpaired(overall: pd.Series, run: str, reference: str) -> tuple[str, str]:
    parts = [
        f"{measure.title.lower()} is {overall[run, name]:.0%} against "
        f"{overall[reference, name]:.0%}"
        for name, measure in _compared().items()
        if measure.headline and (run, name) in overall and (reference, name) in overall
    ]
    text = "They share no measured problem, so there are no paired differences."
    return "Not comparable", text + f" Each on its own problems, {'; '.join(parts)}." * bool(parts)


def _sources() -> list[Observations]:
    return [observed for analysis in catalog.analyses() for observed in analysis.rates]


def _compared() -> dict[str, Measure]:
    return {name: m for source in _sources() for name, m in source.measures.items() if m.compared}


def _observed(tables: Tables) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each measure that the run has, as rows of `value` with their problem's columns."""
    problems, stored = responses(tables, "question"), tables.names
    for source in _sources():
        names = [name for name, measure in source.measures.items() if measure.compared]
        read = partial(source.rows, tables)
        if names and not (observed := tables.remembered(source.read, stored, read)).empty:
            for name in (name for name in names if name in observed):
                rows = observed[["problem_id"]].assign(value=observed[name]).dropna()
                yield name, rows.join(problems[problems["greedy"]], on="problem_id", how="inner")


def _by_question(rows: pd.DataFrame) -> pd.Series:
    return rows["value"].astype(float).groupby(rows["question"]).mean()


def _named(numbers: pd.DataFrame) -> pd.DataFrame:
    """With each measure's title in place of its name."""
    parts = {m.title: numbers[numbers["measure"] == name] for name, m in _compared().items()}
    return stack(parts, "measure")


def _axes() -> dict[str, Axis]:
    return {
        m.title: Axis(m.unit.name.capitalize(), m.unit == SHARE, 0 if m.unit.low < 0 else None)
        for m in _compared().values()
    }


def _overall(runs: Runs) -> pd.DataFrame:
    rows = run_measures(runs)
    return _named(rows[rows["num_steps"].isna()].drop(columns="num_steps"))


def _by_length(runs: Runs) -> pd.DataFrame:
    return _named(run_measures(runs).dropna(subset="num_steps"))


def _training(runs: Runs) -> pd.DataFrame:
    steps = {name: tables.model.get("training_step") for name, tables in runs.items()}
    if len(set(steps.values()) - {None}) < 2:
        return pd.DataFrame()
    rows = run_measures({name: runs[name] for name, step in steps.items() if step is not None})
    rows = rows.sort_values(["num_steps", "training_step"], na_position="first")
    lengths = (rows["num_steps"].astype("string") + " steps").fillna(_ALL_LENGTHS)
    return _named(rows.assign(length=lengths))


def _draw_differences(numbers: pd.DataFrame) -> go.Figure:
    axes = dict.fromkeys(_axes(), Axis("Difference", reference=0))
    return dots(numbers, "run", "Run", axes, panel="measure")


COMPARISONS: tuple[Chart[Runs], ...] = (
    Chart(
        "compare_measures",
        "Each run's measures",
        "Each run on its own problems. Where the problems differ, so may the measures.",
        ("problems",),
        _overall,
        lambda numbers: dots(numbers, "run", "Run", _axes(), panel="measure"),
        compares=True,
        section="measures",
    ),
    Chart(
        "compare_paired",
        "Paired differences from the first run",
        "Each run minus the first, on the problems that both have. Pairing removes the variation "
        "between problems, so judge a difference here rather than by overlapping intervals.",
        ("problems",),
        lambda runs: _named(paired_differences(runs)),
        _draw_differences,
        compares=True,
        section="measures",
    ),
    Chart(
        "compare_lengths",
        "The measures by length",
        "Runs that agree on short procedures can part on long ones.",
        ("problems",),
        _by_length,
        lambda numbers: lines(
            numbers, "num_steps", "Steps in the procedure", _axes(), "run", "measure"
        ),
        compares=True,
        section="measures",
    ),
    Chart(
        "compare_training",
        "The measures over training",
        "Each checkpoint at its training step, by the length of the procedure. Lengths beyond "
        "those trained on show what generalizes.",
        ("problems",),
        _training,
        lambda numbers: lines(
            numbers, "training_step", "Training step", _axes(), "length", "measure", (_ALL_LENGTHS,)
        ),
        compares=True,
        section="training",
    ),
)
