"""Several runs side by side: each one's measures, and paired differences on shared problems."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from interp.analyses.framework import catalog
from interp.analyses.framework.claims import TOO_FEW, Claim
from interp.analyses.framework.compared_curves import compare_curves
from interp.analyses.framework.conclusion import conclusion_row
from interp.analyses.framework.curves import CurveSpec, draw_curve
from interp.charts.chart import Chart, Runs
from interp.charts.frames import stack
from interp.charts.plots import dots, lines
from interp.charts.theme import Axis, label
from interp.errors import InterpError
from interp.stats.intervals import (
    FRACTION,
    INTERVAL,
    SHARE,
    SHARE_DIFFERENCE,
    Estimate,
    Unit,
    mean_interval,
)
from interp.stats.rates import Measure
from interp.stats.responses import responses
from interp.stats.result import ESTIMATE
from interp.stats.tables import Row, Tables, typed

_NUMBERS = {name: ESTIMATE[name] for name in INTERVAL}
_MEASURES = {"run": str, "training_step": int, "measure": str, "num_steps": int, **_NUMBERS}
_DIFFERENCES = {"run": str, "reference": str, "measure": str, **_NUMBERS}
# Any difference that is clear of 0 and shows in two decimals counts.
_LEAST = 0.005
# Each measure's mean on each question.
_ByQuestion = dict[str, pd.Series]
_TOP_HEADS = "its top 8 together"
_ALL_LENGTHS = "all lengths"
SECTIONS = {"measures": "Measures", "training": "Training"}


def run_measures(runs: Runs) -> pd.DataFrame:
    """Each run's measures on its greedy responses: overall (null `num_steps`) and by length."""
    rows = []
    for run, tables in runs.items():
        labels = {"run": run, "training_step": tables.model.get("training_step")}
        observed = dict(_observed(tables))
        for name, measure in _compared().items():
            for by in ([], ["num_steps"]) if name in observed else ():
                means = mean_interval(observed[name], "value", by, "source_id", measure.unit)
                rows += means.assign(**labels, measure=name).to_dict("records")
    return typed(rows, _MEASURES)


def paired_differences(runs: Runs) -> pd.DataFrame:
    """Each run minus the first, over the `n` questions for which both have the measure."""
    rows = [
        {"run": run, "reference": next(iter(runs)), "measure": claim.name, **vars(claim.difference)}
        for run, claims in _paired_claims(runs).items()
        for claim in claims
    ]
    return typed(rows, _DIFFERENCES)


def conclude_comparison(runs: Runs) -> list[Row]:
    """How each run differs from the first, in the form of a run's conclusion."""
    return [
        conclusion_row("comparison", f"{run} against {next(iter(runs))}", *_outcome(claims))
        for run, claims in _paired_claims(runs).items()
    ]


def _outcome(claims: list[Claim]) -> tuple[str, list[Claim | str]]:
    """Every clear difference, led by the largest in a headline measure. Or else the first null."""
    if not claims:
        return "Not comparable", ["With no problem in common, there are no paired differences."]
    measures = _compared()
    clear = [claim for claim in claims if claim.verdict == "yes"]
    clear.sort(key=lambda claim: (not measures[claim.name].headline, -abs(claim.row()["gain"])))
    said: list[Claim | str] = [*(clear or claims[:1])]
    if others := [f"“{measures[claim.name].title}”" for claim in claims if claim not in said]:
        said.append(f"No clear difference is shown in {', '.join(others)}.")
    if not clear:
        too_few = all(claim.undecidable for claim in claims)
        return TOO_FEW if too_few else "No clear difference", said
    if not (lead := measures[clear[0].name]).headline:
        return "No clear difference in the main measures", said
    return f"{'Higher' if clear[0].least > 0 else 'Lower'} in {lead.title.lower()}", said


def _paired_claims(runs: Runs) -> dict[str, list[Claim]]:
    """For each run but the first, a claim on every measure that the two have on one question."""
    means = {
        run: {
            name: rows["value"].astype(float).groupby(rows["question"]).mean()
            for name, rows in _observed(tables)
        }
        for run, tables in runs.items()
    }
    first = next(iter(runs), "")
    return {
        run: list(_against(means[run], means[first], reference=first)) for run in list(runs)[1:]
    }


def _against(ours: _ByQuestion, theirs: _ByQuestion, reference: str) -> Iterator[Claim]:
    for name, measure in _compared().items():
        if name not in ours or name not in theirs:
            continue
        if (shared := ours[name].index.intersection(theirs[name].index)).empty:
            continue
        unit, reach = measure.unit, measure.unit.high - measure.unit.low
        gap = SHARE_DIFFERENCE if unit == SHARE else Unit(unit.name, -reach, reach)
        gain = _mean(ours[name] - theirs[name], gap)
        # The interval holds whatever the responses that failed or were cut off would have been.
        (our_least, our_most), (their_least, their_most) = (
            [run.get(f"{name}_at_{end}", run[name]) for end in ("least", "most")]
            for run in (ours, theirs)
        )
        low = np.minimum(gain.low, _mean(our_least - their_most, gap).low)
        high = np.maximum(gain.high, _mean(our_most - their_least, gap).high)
        higher = gain.estimate >= 0
        yield Claim(
            name,
            f"“{measure.title}” is {'higher' if higher else 'lower'}",
            _mean(ours[name][shared], unit),
            unit=FRACTION if unit == SHARE else replace(unit, wording=f"{unit.name} {{}}"),
            cases="shared problems",
            control=theirs[name][shared].mean(),
            against=reference,
            difference=replace(gain, low=low, high=high),
            least=_LEAST if higher else -_LEAST,
            note=f"({measure.definition})",
            figure="compare_paired",
        )


def _mean(by_question: pd.Series, unit: Unit) -> Estimate:
    rows = by_question.rename("value").reset_index()
    return Estimate.of(mean_interval(rows, "value", cluster="question", unit=unit).iloc[0])


def _compared() -> dict[str, Measure]:
    return {name: measure for name, measure in catalog.measures().items() if measure.compared}


def _observed(tables: Tables) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each compared measure and its bounds, as rows of `value` with their problem's columns."""
    wanted = {name + end for name in _compared() for end in ("", "_at_least", "_at_most")}
    stored = {one: one.names for one in (tables, tables.same_text) if one}
    for analysis, source in ((one, rates) for one in catalog.analyses() for rates in one.rates):
        if not (names := [name for name in source.measures if name in wanted]):
            continue
        read = (tables.same_text or tables) if "internals" in analysis.requires else tables
        observed = read.remembered(source.read, stored[read], partial(source.rows, read))
        problems = responses(read, "question", failed_too=source.counts_failed).query("greedy")
        for name in (name for name in names if name in observed and len(observed)):
            rows = observed[["problem_id"]].assign(value=observed[name]).dropna()
            yield name, rows.join(problems, on="problem_id", how="inner")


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


def _heads(runs: Runs) -> pd.DataFrame:
    """Accuracy, and at each stage the effect of every run's top heads and of the last run's."""
    runs = {name: tables for name, tables in runs.items() if "cycle_heads" in tables}
    if len(runs) < 2:
        return pd.DataFrame()
    heads = stack({name: tables.read("cycle_heads") for name, tables in runs.items()}, "run")
    heads = heads.dropna(subset="rank").sort_values("rank").rename(columns={"effect": "estimate"})
    heads["measure"] = heads["stage"].str.capitalize() + " heads"
    heads["line"] = heads["layer"].astype(str) + "." + heads["head"].astype(str)
    top = heads.groupby(["run", "measure"]).head(8).assign(line=_TOP_HEADS)
    parts = [top.groupby(["run", "measure", "line"], as_index=False)["estimate"].sum()]
    if len({(run.model.get("layers"), run.model.get("heads")) for run in runs.values()}) == 1:
        last = heads[heads["run"] == list(runs)[-1]].groupby("measure").head(2)
        parts.append(last[["measure", "line"]].merge(heads)[parts[0].columns])
    accuracy = run_measures(runs).query("measure == 'accuracy' and num_steps.isna()")
    accuracy = accuracy[["run", *INTERVAL]].assign(measure="Accuracy", line="accuracy")
    rows = pd.concat([accuracy, *parts], ignore_index=True)
    steps = {name: tables.model.get("training_step") for name, tables in runs.items()}
    if len(set(steps.values()) - {None}) == len(steps):
        return rows.assign(training_step=rows["run"].map(steps))
    return rows.assign(run=pd.Categorical(rows["run"], list(runs)))


def _draw_heads(numbers: pd.DataFrame) -> go.Figure:
    axes = dict.fromkeys(numbers["measure"], Axis("Effect in nats", from_zero=True))
    axes["Accuracy"] = Axis("Share of problems", rate=True)
    x = ("training_step", "Training step") if "training_step" in numbers else ("run", "Run")
    return lines(numbers, *x, axes, "line", "measure", (_TOP_HEADS,))


def _by_layer(runs: Runs) -> pd.DataFrame:
    read = {name: tables.same_text or tables for name, tables in runs.items()}
    spec = CurveSpec("lens.logprob", filters={"target": "written", "lens": "logit"})
    with suppress(InterpError):
        if all("lens" in tables for tables in read.values()):
            numbers = compare_curves(read, spec).difference().data
            return numbers.assign(reference=f"Minus {next(iter(runs))}")
    return pd.DataFrame()


def _draw_differences(numbers: pd.DataFrame) -> go.Figure:
    title, kinds = f"Minus {label(numbers['reference'][0])}", {True: "Shares", False: "Others"}
    axes = {kind: Axis(title, rate, reference=0) for rate, kind in kinds.items()}
    panels = numbers["measure"].map({name: kinds[axis.rate] for name, axis in _axes().items()})
    return dots(numbers.assign(kind=panels), "measure", "Measure", axes, "run", "kind")


COMPARISONS: tuple[Chart[Runs], ...] = (
    Chart(
        "compare_measures",
        "Each run's measures",
        "Each run on its own problems. Where the problems differ, so may the measures.",
        ("problems",),
        _overall,
        lambda numbers: dots(numbers, "run", "Run", _axes(), "run", "measure"),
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
        "compare_layers",
        "Where the models part",
        "The logit lens's log-probability of each written value, minus the first run's on the same "
        "text. It is 0 up to the first layer whose weights differ.",
        ("problems",),
        _by_layer,
        partial(draw_curve, y=Axis("Difference in nats", reference=0)),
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
    Chart(
        "compare_heads",
        "Each stage's heads, beside accuracy",
        "What attention to the right tokens is worth, as estimated on dev problems. A single head "
        "(layer.head) is one of the last run's best two, followed back. Each run's own report "
        "tests its heads.",
        ("problems",),
        _heads,
        _draw_heads,
        compares=True,
        section="training",
    ),
)
