"""Figures of where runs fail, of each stage's heads, and of their tests."""

import pandas as pd

from interp.analyses.circuits.cycle.trials import CHOICES, pointed_groups
from interp.charts.cases import with_cases
from interp.charts.chart import Chart, RunChart, result_chart
from interp.charts.frames import labelled, shares, words
from interp.charts.plots import dots, heatmaps, lines
from interp.charts.theme import Axis
from interp.stats.responses import STEP
from interp.stats.tables import Tables

_RANDOM = ("random heads",)
_SHARE, _STAYS = Axis("Share", rate=True), Axis("Still the first choice", rate=True)
_EFFECT = Axis("Share of the effect", reference=0)


def _errors(tables: Tables) -> pd.DataFrame:
    rows = tables.read("first_errors").dropna(subset="stage")
    kind = rows["stage"] + (": " + rows["cause"]).fillna("")
    return shares(rows.assign(error=kind), "error")


def _heads(tables: Tables) -> pd.DataFrame:
    rows = tables.read("cycle_heads").dropna(subset="share")
    note = "rank " + rows["rank"].astype(str)
    numbers = rows[["stage", "layer", "head"]].assign(estimate=rows["share"], note=note)
    return with_cases(numbers, tables.read("stage_effects", ["problem_id"]).drop_duplicates())


def _curve(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.sort_values(["test", "head_set"], ascending=False, kind="stable")
    tests = {"removed": "These heads barred", "kept": "All other heads barred"}
    # As categories, the doubling counts are evenly spaced.
    counts = [str(count) for count in sorted(rows["heads"].unique())]
    heads = rows["heads"].astype(str).astype(pd.CategoricalDtype(counts, ordered=True))
    return labelled(
        rows, test=rows["test"].map(tests), head_set=rows["head_set"] + " heads", heads=heads
    )


def _curve_chart(stage: str, hidden: str) -> RunChart:
    return result_chart(
        f"{stage}_curve",
        f"{stage}_curve",
        f"{CHOICES[stage].capitalize()} without the top heads, and with them alone",
        f"Heads are barred from {hidden} at each right {stage}, on the test problems. If the top "
        "heads carry the stage, their line falls first on the left and rises first on the right. "
        "Random heads are as many others of the same layers.",
        _curve,
        lambda frame: lines(frame, "heads", "Number of heads", _STAYS, "head_set", "test", _RANDOM),
        lambda tables: tables.read(f"barred_{CHOICES[stage]}").rename(columns={"fetched": "hit"}),
    )


CHARTS: tuple[RunChart, ...] = (
    Chart(
        "error_stages",
        "Where responses first go wrong",
        "The stage of each faulty response's first error, and what that stage's top heads looked "
        "at most just before the wrong token.",
        ("first_errors", "decisions"),
        _errors,
        lambda frame: dots(frame, "error", "Stage and cause", _SHARE),
    ),
    Chart(
        "cycle_heads",
        "The heads of each stage",
        "Each head's share of what attention to the due tokens is worth, on the dev problems.",
        ("cycle_heads", "stage_effects"),
        _heads,
        lambda frame: heatmaps(frame, "layer", "Layer", "head", "Head", _EFFECT, "stage"),
    ),
    _curve_chart("instruction", "the step's line in the prompt"),
    _curve_chart("fetch", "earlier values"),
    result_chart(
        "pointing",
        "pointing_effects",
        "Pointing the heads at what is due",
        "At fixed text, a stage's heads are focused on the step's line, or on the values that the "
        "step names. Mended is a share of what was wrong, and broken of what was right. A step "
        "counts as right if all its fetches are.",
        lambda rows: labelled(
            rows, outcome=rows["level"] + " " + rows["outcome"], heads=words(rows["condition"])
        ),
        lambda frame: dots(frame, "outcome", "Outcome", _SHARE, "heads", controls=_RANDOM),
        lambda tables: pd.concat(
            rows[[*STEP, "condition", "hit"]].assign(**keys)
            for keys, rows in pointed_groups(tables)
        ),
    ),
)
