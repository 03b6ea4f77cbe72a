"""What each intervention did to fresh problems, against the same problems' original responses."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from interp.analyses.circuits.repair.choices import best_setting, ran_exactly, tuning_runs
from interp.analyses.framework.old_claims import against_baseline
from interp.analyses.signals.warning.boundaries import read_runs
from interp.charts.cases import CASES
from interp.charts.chart import result_chart
from interp.charts.frames import as_estimate, labelled, words
from interp.charts.theme import Axis, bars
from interp.stats.holdout import in_split, require_problems
from interp.stats.intervals import floats, mean_interval
from interp.stats.resamples import Resamples
from interp.stats.responses import require
from interp.stats.result import ESTIMATE, GAIN, Result, attempt, first_estimated, interval_columns
from interp.stats.tables import BOOL, FLOAT, TEXT, Row, Tables
from interp.stats.wording import PERCENT, against, difference, quoted, why_missing

CONDITIONS = ("steer", "random", "forbid")
# Rates that the original responses have too, and rates among the originals of one kind.
_OUTCOMES = ("under", "exact", "over", "correct")
_CHANGES = ("repaired", "broke_execution", "broke_answer", "cut_off")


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


def _cases(tables: Tables) -> pd.DataFrame:
    pairs = _pairs(tables).assign(cut_off=lambda rows: rows["cut_off"].astype("boolean"))
    return pairs.melt(["problem_id", "condition"], [*_OUTCOMES, *_CHANGES], "measure", "hit")


def repair_effects(tables: Tables) -> Iterator[Row]:
    pairs = _pairs(tables)
    for measure in (*_OUTCOMES, *_CHANGES):
        for condition in CONDITIONS:
            headline = (measure, condition) == ("repaired", "steer")
            yield from attempt(
                {"measure": measure, "condition": condition, "headline": headline},
                _effect(pairs.dropna(subset=measure), measure, condition, tables.seed),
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


def _effect(pairs: pd.DataFrame, measure: str, condition: str, seed: int) -> Iterator[Row]:
    rows = pairs[pairs["condition"] == condition]
    kind = {"repaired": "under-executed ", "broke_execution": "exact ", "broke_answer": "correct "}
    require_problems(rows, f"{kind.get(measure, '')}test problems have a {condition} rerun")
    # Unlike a resampled one, this interval keeps a width when no run or every run was repaired.
    (row,) = mean_interval(rows, measure, cluster="source_id").to_dict("records")
    row["setting"] = rows["setting"].iloc[0]
    if measure in _OUTCOMES:
        draws = Resamples(rows["source_id"], seed)
        original = draws.ratio(floats(rows[f"was_{measure}"]))
        change = draws.interval(draws.ratio(floats(rows[measure])) - original, "change")
        row |= {"original": original[0]} | change
    control = pairs[pairs["condition"] == "random"].groupby("problem_id")[measure].mean()
    both = rows[rows["problem_id"].isin(control.index)]
    if condition != "random" and len(both):
        draws = Resamples(both["source_id"], seed)
        random = draws.ratio(floats(both["problem_id"].map(control)))
        row |= draws.gain(draws.ratio(floats(both[measure])), random)
    yield row


def repair_tuning(tables: Tables) -> Iterator[Row]:
    runs, chosen = tuning_runs(tables), best_setting(tables)
    require_problems(runs, "dev problems have a tuning rerun", least=1)
    for row in mean_interval(runs, "exact", ["setting"], "source_id").to_dict("records"):
        yield row | {"chosen": row["setting"] == chosen}


def _sentences(table: pd.DataFrame) -> Iterator[str]:
    yield from why_missing("The share of runs that steering repairs", table)
    for condition, name in (("steer", "Steering"), ("forbid", "Forbidding an early answer")):
        if row := first_estimated(table, condition=condition, measure="repaired"):
            yield (
                f"{name} brings {quoted(row, 'runs')} of under-executed runs to exact "
                f"execution, {against(row, 'a random direction', PERCENT)}."
            )
        effects = [
            f"{what} goes from {row.original:.0%} to {quoted(row, 'runs')}, with "
            f"{difference(row, 'change', PERCENT)}"
            for measure, what in (("under", "under-execution"), ("correct", "accuracy"))
            if (row := first_estimated(table, condition=condition, measure=measure))
        ]
        if row := first_estimated(table, condition=condition, measure="broke_execution"):
            effects.append(f"{quoted(row, 'runs')} of exact runs are exact no longer")
        if effects:
            yield f"After {name.lower()}, {'; '.join(effects)}."


def _shape(rows: pd.DataFrame) -> pd.DataFrame:
    before = as_estimate(rows.dropna(subset="original").drop_duplicates("measure"), "original")
    # The original responses are those of the same problems, whatever the rerun made of them.
    if CASES in before:
        before[CASES] = [replace(cases, hits=None) for cases in before[CASES]]
    rows = pd.concat([before.assign(condition="original"), rows], ignore_index=True)
    return labelled(rows, measure=words(rows["measure"]), condition=rows["condition"])


_EFFECTS = pa.schema(
    [
        ("measure", TEXT),
        ("condition", TEXT),
        *ESTIMATE,
        ("original", FLOAT),
        *interval_columns("change"),
        *GAIN,
        ("setting", TEXT),
    ]
)
_TUNING = pa.schema([("setting", TEXT), *ESTIMATE, ("chosen", BOOL)])
RESULTS = (
    Result("repair_effects", _EFFECTS, repair_effects, _sentences, finding="repaired_share"),
    Result("repair_tuning", _TUNING, repair_tuning),
)


CONCLUSION = (
    against_baseline(
        "repair_effects",
        "repair by steering",
        "Steering against the stop repairs {} of the runs that fell short",
        "a random direction",
        PERCENT,
        weight=3,
    ),
)
CHARTS = (
    result_chart(
        "repair",
        "repair_effects",
        "Repairing the early stop",
        "Steering against the stop direction, a random direction of the same norm, and forbidding "
        "an early answer. Repaired is a share of the under-executed runs; broke execution and "
        "broke answer are shares of the exact and of the correct ones.",
        _shape,
        lambda frame: bars(
            frame,
            "measure",
            "Outcome",
            Axis("Test problems", rate=True),
            "condition",
            None,
            ("original",),
        ),
        behind=_cases,
    ),
)
