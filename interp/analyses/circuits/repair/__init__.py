"""Whether steering against the stop makes the model finish, and what else it does to responses."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
import plotly.graph_objects as go

from interp.analyses.circuits.estimates import difference, gain, share
from interp.analyses.circuits.repair.measure import (
    REPAIR,
    TUNING,
    best_setting,
    ran_exactly,
    tuning_runs,
)
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.analyses.signals.warning.summary import read_runs
from interp.charts.cases import CASES
from interp.charts.chart import result_chart
from interp.charts.frames import as_estimate, labelled, words
from interp.charts.theme import Axis, bars
from interp.stats.holdout import in_split, require_problems
from interp.stats.intervals import SHARE, Estimate, mean_interval
from interp.stats.responses import require
from interp.stats.result import (
    ESTIMATE,
    GAIN,
    attempt,
    estimated,
    interval_columns,
    result,
    tables_of,
)
from interp.stats.tables import Row, Tables

CONDITIONS = ("steer", "random", "forbid")
# Rates that the original responses have too, and rates among the originals of one kind.
_OUTCOMES = ("under", "exact", "over", "correct")
_CHANGES = ("repaired", "broke_execution", "broke_answer", "cut_off")
_CHANGE = {"original": float, **interval_columns("change")}


def _pairs(tables: Tables) -> pd.DataFrame:
    """Each rerun's outcomes, beside those of the problem's original response."""
    require(tables, "reruns")
    originals = in_split(read_runs(tables, "finish_reason", "correct"), "test")
    before = originals[["problem_id", "source_id"]].join(_outcomes(originals).add_prefix("was_"))
    reruns = tables.read("reruns", analysis=["repair"], condition=CONDITIONS)
    reruns = reruns[~reruns["finish_reason"].isin(["error"]) & reruns["execution"].notna()]
    pairs = reruns[["problem_id", "condition", "setting"]].join(_outcomes(reruns))
    pairs = pairs.assign(cut_off=reruns["finish_reason"].isin(["length"])).merge(before)
    return pairs.assign(
        repaired=pairs["exact"].where(pairs["was_under"]),
        broke_execution=(~pairs["exact"]).where(pairs["was_exact"]),
        broke_answer=(~pairs["correct"]).where(pairs["was_correct"]),
    )


def _outcomes(runs: pd.DataFrame) -> pd.DataFrame:
    outcomes = {
        "under": runs["execution"].isin(["under"]),
        "exact": ran_exactly(runs),
        "over": runs["execution"].isin(["over"]),
        "correct": runs["correct"].fillna(False),
    }
    frame = pd.DataFrame(outcomes, dtype="boolean")
    return frame.assign(under=frame["under"].mask(runs["under_cause"].isin(["cut_off"])))


@result(measure=str, condition=str, **ESTIMATE, **_CHANGE, **GAIN, setting=str, headline=bool)
def repair_effects(tables: Tables) -> Iterator[Row]:
    pairs = _pairs(tables)
    for measure in (*_OUTCOMES, *_CHANGES):
        for condition in CONDITIONS:
            headline = (measure, condition) == ("repaired", "steer")
            yield from attempt(
                {"measure": measure, "condition": condition, "headline": headline},
                _effect(pairs.dropna(subset=measure), measure, condition),
            )


def _effect(pairs: pd.DataFrame, measure: str, condition: str) -> Iterator[Row]:
    rows = pairs[pairs["condition"] == condition]
    kind = {"repaired": "under-executed ", "broke_execution": "exact ", "broke_answer": "correct "}
    require_problems(rows, f"{kind.get(measure, '')}test problems have a {condition} rerun")
    rows = rows.set_index("source_id")
    row = share(rows[measure]) | {"setting": rows["setting"].iloc[0]}
    if measure in _OUTCOMES:
        before = rows[f"was_{measure}"]
        row |= {"original": before.mean()} | difference(rows[measure], before, "change")
    control = pairs[pairs["condition"] == "random"].groupby("problem_id")[measure].mean()
    both = rows.join(control.rename("random"), on="problem_id", how="inner")
    if condition != "random" and len(both):
        row |= gain(both[measure], both["random"])
    yield row


@result(setting=str, **ESTIMATE, chosen=bool)
def repair_tuning(tables: Tables) -> Iterator[Row]:
    runs, chosen = tuning_runs(tables), best_setting(tables)
    require_problems(runs, "dev problems have a tuning rerun", least=1)
    for row in mean_interval(runs, "exact", ["setting"], "source_id").to_dict("records"):
        yield row | {"chosen": row["setting"] == chosen}


def claims(tables: Tables) -> Iterator[Claim]:
    """What each intervention repairs, and beside it what it does to accuracy."""
    if "repair_effects" not in tables:
        return
    effects = tables.read("repair_effects")
    random = estimated(effects, measure="repaired", condition="random")
    for condition, action, prefix, topic in (
        ("steer", "steering against the stop", "", "inside"),
        ("forbid", "forbidding an early answer", "forbid_", None),
    ):
        fields: Row = {"unit": SHARE, "cases": "runs", "topic": topic}
        rows = effects[effects["condition"].isin([condition]) & (effects["measure"] == "repaired")]
        repairs = Claim.of_row(
            f"{prefix}repaired_share",
            f"{action} repairs more under-executed runs than a random direction does",
            # A run with no rerun at all has one row, which says so.
            (rows if len(rows) else effects).iloc[0],
            control=Estimate.of(random.iloc[0]) if len(random) else None,
            against="the random direction",
            **fields,
        )
        yield repairs
        for row in estimated(effects, condition=condition, measure="correct").to_dict("records"):
            harm = Claim(
                f"{prefix}repair_accuracy",
                f"{action} lowers the share of right answers",
                Estimate.of(row),
                control=row["original"],
                against="the original responses",
                difference=Estimate.of(row, "change"),
                least=-0.05,
                **fields,
            )
            matters = repairs.verdict == "yes" or harm.verdict == "yes"
            yield harm if matters else replace(harm, topic=None)


def _cases(tables: Tables) -> pd.DataFrame:
    pairs = _pairs(tables).assign(cut_off=lambda rows: rows["cut_off"].astype("boolean"))
    return pairs.melt(["problem_id", "condition"], [*_OUTCOMES, *_CHANGES], "measure", "hit")


def _shape(rows: pd.DataFrame) -> pd.DataFrame:
    before = as_estimate(rows.dropna(subset="original").drop_duplicates("measure"), "original")
    # The original responses are those of the same problems, whatever the rerun made of them.
    if CASES in before:
        before[CASES] = [replace(cases, hits=None) for cases in before[CASES]]
    rows = pd.concat([before.assign(condition="original"), rows], ignore_index=True)
    return labelled(rows, measure=words(rows["measure"]), condition=rows["condition"])


def _draw(frame: pd.DataFrame) -> go.Figure:
    axis = Axis("Test problems", rate=True)
    return bars(frame, "measure", "Outcome", axis, "condition", controls=("original",))


_CHART = result_chart(
    "repair",
    "repair_effects",
    "Repairing the early stop",
    "Steering against the stop direction, a random direction of the same norm, and forbidding "
    "an early answer. Repaired is a share of the under-executed runs; broke execution and "
    "broke answer are shares of the exact and of the correct ones.",
    _shape,
    _draw,
    behind=_cases,
)
ANALYSIS = Analysis(
    "repair",
    [TUNING, REPAIR],
    needs=["warning"],
    requires=["internals", "truth"],
    summarize=tables_of(repair_effects, repair_tuning),
    claims=claims,
    figures={_CHART.name: _CHART},
)
