"""What each intervention did to fresh problems, against the same problems' original responses."""

from collections.abc import Iterator

import pandas as pd

from interp.stats.intervals import floats, mean_interval
from interp.stats.mechanism.boundaries import read_runs
from interp.stats.mechanism.choices import best_setting, ran_exactly, tuning_runs
from interp.stats.mechanism.holdout import in_split, require, require_problems
from interp.stats.mechanism.result import GAIN, Result, Row, attempt
from interp.stats.mechanism.scoring import Resamples
from interp.stats.tables import Tables

CONDITIONS = ("steer", "random", "forbid")
# Rates that the original responses have too, and rates among the originals of one kind.
_OUTCOMES = ("under", "exact", "over", "correct")
_CHANGES = ("repaired", "broke_execution", "broke_answer", "cut_off")


def repair_effects(tables: Tables) -> Iterator[Row]:
    require(tables, "reruns")
    originals = in_split(read_runs(tables, "finish_reason", "correct"), "test")
    before = originals[["problem_id", "source_id"]].join(_outcomes(originals).add_prefix("was_"))
    reruns = tables.read("reruns", analysis=["repair"], condition=CONDITIONS)
    reruns = reruns[~reruns["finish_reason"].isin(["error"]) & reruns["execution"].notna()]
    pairs = reruns[["problem_id", "condition", "setting"]].join(_outcomes(reruns))
    pairs = pairs.assign(cut_off=reruns["finish_reason"].isin(["length"])).merge(before)
    pairs = pairs.assign(
        repaired=pairs["exact"].where(pairs["was_under"]),
        broke_execution=(~pairs["exact"]).where(pairs["was_exact"]),
        broke_answer=(~pairs["correct"]).where(pairs["was_correct"]),
    )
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
        gain = draws.interval(draws.ratio(floats(both[measure])) - random, "gain")
        row |= {"baseline": random[0]} | gain
    yield row


def repair_tuning(tables: Tables) -> Iterator[Row]:
    runs, chosen = tuning_runs(tables), best_setting(tables)
    require_problems(runs, "dev problems have a tuning rerun", least=1)
    for row in mean_interval(runs, "exact", ["setting"], "source_id").to_dict("records"):
        yield row | {"chosen": row["setting"] == chosen}


RESULTS = (
    Result(
        "repair_effects",
        "measure condition",
        repair_effects,
        f"original:float change:float change_low:float change_high:float {GAIN} setting",
        finding="repaired_share",
    ),
    Result("repair_tuning", "setting", repair_tuning, "chosen:bool"),
)
