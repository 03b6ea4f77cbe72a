"""The analysis `repair`: what guiding the stages' heads mends, and what it breaks."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.circuits.cycle.ranking import READING_STAGES
from interp.analyses.circuits.guidance.measure import EACH_STAGE, ERRORS, REPAIR, TUNING
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.charts.chart import Chart
from interp.charts.frames import means
from interp.charts.plots import dots
from interp.charts.theme import Axis
from interp.stats.intervals import NATS, SHARE, Estimate, mean_interval
from interp.stats.responses import require
from interp.stats.result import (
    ESTIMATE,
    GAIN,
    attempt,
    difference,
    estimated,
    gain,
    interval_columns,
    result,
    share,
    tables_of,
)
from interp.stats.tables import Row, Tables

FORMAT_NOTE = (
    "Guidance knows the family's format, and no true value. It shows the heads which line and "
    "values to read, so its gain is not the model's own ability."
)
_CONDITIONS = ("unguided", "random", "forbid", *READING_STAGES, "guided")
_OUTCOMES = ("under", "exact", "over", "correct", "cut_off", *ERRORS)
_CHANGES = ("repaired", "mended_answer", "broke_execution", "broke_answer")
_CHANGE = {"original": float, **interval_columns("change")}


def _pairs(tables: Tables) -> pd.DataFrame:
    """Each rerun's outcomes, beside those of the problem's unguided response."""
    require(tables, "repair_runs")
    runs = tables.read("repair_runs").astype(dict.fromkeys(_OUTCOMES, "boolean"))
    runs = runs.merge(tables.read("problems", ["problem_id", "source_id"]))
    before = runs[runs["condition"] == "unguided"].set_index("problem_id")[list(_OUTCOMES)]
    pairs = runs.join(before.add_prefix("was_"), on="problem_id", how="inner")
    return pairs.assign(
        repaired=pairs["exact"].where(pairs["was_under"].fillna(False)),
        mended_answer=pairs["correct"].mask(pairs["was_correct"]),
        broke_execution=(~pairs["exact"]).where(pairs["was_exact"]),
        broke_answer=(~pairs["correct"]).where(pairs["was_correct"]),
    )


@result(measure=str, condition=str, **ESTIMATE, **_CHANGE, **GAIN, setting=str, headline=bool)
def repair_effects(tables: Tables) -> Iterator[Row]:
    """The `change` is from the unguided responses, and the `gain` is over random heads."""
    pairs = _pairs(tables)
    for measure in (*_OUTCOMES, *_CHANGES):
        for condition in (name for name in _CONDITIONS[1:] if (pairs["condition"] == name).any()):
            headline = (measure, condition) == ("correct", "guided")
            yield from attempt(
                {"measure": measure, "condition": condition, "headline": headline},
                _effect(pairs.dropna(subset=measure), measure, condition),
            )


def _effect(pairs: pd.DataFrame, measure: str, condition: str) -> Iterator[Row]:
    rows = pairs[pairs["condition"] == condition].set_index("source_id")
    row = share(rows[measure])
    row["setting"] = None if condition == "random" else rows["setting"].iloc[0]
    if measure in _OUTCOMES and len(known := rows.dropna(subset=f"was_{measure}")):
        before = known[f"was_{measure}"]
        row |= {"original": before.mean()} | difference(known[measure], before, "change")
    control = pairs[pairs["condition"] == "random"].set_index("problem_id")[measure]
    both = rows.join(control.rename("random"), on="problem_id", how="inner")
    if condition != "random" and len(both):
        row |= gain(both[measure], both["random"])
    yield row


@result(setting=str, **ESTIMATE, chosen=bool)
def repair_tuning(tables: Tables) -> Iterator[Row]:
    """The log-probability of a true solution of `dev`, under each bias."""
    require(tables, "bias_scores")
    scores = mean_interval(tables.read("bias_scores"), "logprob", ["bias"], unit=NATS)
    for index, row in scores.iterrows():
        chosen = index == scores["estimate"].idxmax()
        yield row.to_dict() | {"setting": f"bias {row['bias']:g}", "chosen": chosen}


def claims(tables: Tables) -> Iterator[Claim]:
    """A gain comes with what it broke, and mended stops with the answers."""
    if "repair_runs" not in tables or "repair_effects" not in tables:
        return
    effects = tables.read("repair_effects")

    def counts(sentence: str, measure: str, condition: str = "guided") -> str:
        rows = estimated(effects, measure=measure, condition=condition).itertuples()
        return "".join(sentence.format(f"{Estimate.of(row).count} of {row.n}") for row in rows)

    fields: Row = {"unit": SHARE, "cases": "responses", "topic": "guidance", "figure": _CHART.name}
    statement = "guiding the stages' heads gives more right answers"
    if (correct := estimated(effects, measure="correct", condition="guided")).empty:
        yield Claim("guided_accuracy", statement, reason="no stage has heads to guide", **fields)
    for row in correct.to_dict("records"):
        note = counts("With random heads guided, {} are right. ", "correct", "random")
        note += counts("It broke {} right answers. ", "broke_answer")
        if estimated(effects, measure="broke_execution", condition="guided")["estimate"].any():
            note += counts("It broke {} complete executions. ", "broke_execution")
        claim = Claim(
            "guided_accuracy",
            statement,
            Estimate.of(row),
            control=Estimate.of(row | {"estimate": row["original"]}),
            against="no guidance",
            difference=Estimate.of(row, "change"),
            note=note + FORMAT_NOTE,
            **fields,
        )
        yield replace(claim, short_answer=_short_answer(claim, row))
    for row in estimated(effects, measure="repaired", condition="guided").itertuples():
        statement = "guidance makes under-executed runs write every step"
        note = counts("Forbidding an early answer does so in {}.", "repaired", "forbid")
        yield Claim.of_row(
            "repaired_share", statement, row, against="random heads", note=note, **fields
        )


def _short_answer(claim: Claim, row: Row) -> str | None:
    if row["change"] < 0:
        return "Nothing: it does harm" if row["change_high"] < 0 else "Nothing, and it may do harm"
    if claim.verdict != "yes":
        return "Nothing" if claim.verdict == "no" else None
    beats_random = Estimate.of(row, "gain").low > 0
    return "More right answers" + ", but not clearly more than random heads give" * (
        not beats_random
    )


def _numbers(tables: Tables) -> pd.DataFrame:
    """Only the conditions that cover every problem stand side by side."""
    runs = tables.read("repair_runs")
    runs = runs[
        runs.groupby("condition")["condition"].transform("size") == runs["problem_id"].nunique()
    ]
    shown = {"right answer": "correct", "stops early": "under"}
    shown |= {error.replace("_", " "): error for error in ERRORS}
    frame = means(runs, shown, ["condition"])
    return frame.sort_values(
        "condition", key=lambda names: names.map(_CONDITIONS.index), kind="stable"
    )


def _draw(frame: pd.DataFrame) -> go.Figure:
    axis = Axis("Test responses", rate=True)
    return dots(frame, "measure", "Outcome", axis, "condition", controls=("unguided", "random"))


_CHART = Chart(
    "repair",
    "What guiding the heads gains",
    "The same problems under each condition. [Random] heads of the same layers are the control. "
    f"[Forbid] rules out an early answer. {FORMAT_NOTE}",
    ("repair_runs",),
    _numbers,
    _draw,
)
ANALYSIS = Analysis(
    "repair",
    [TUNING, REPAIR, EACH_STAGE],
    needs=["cycle"],
    requires=["internals", "truth"],
    summarize=tables_of(repair_effects, repair_tuning),
    claims=claims,
    figures={_CHART.name: _CHART},
)
