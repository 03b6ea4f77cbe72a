"""Whether the answer is settled early, or copied from the last number."""

from collections.abc import Iterator

import pandas as pd

from interp.analyses.behavior.necessity.claims import copies_unrelated_number
from interp.analyses.behavior.necessity.figures import CHANGED, PREFILLS
from interp.analyses.behavior.necessity.measure import FILLER, IDENTITY, TRAILING, TRUNCATE
from interp.analyses.behavior.necessity.rates import (
    observes_prefills,
    prefill_claim,
    read_prefills,
    score,
)
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.charts.chart import Chart
from interp.charts.frames import POSITION, means, with_position
from interp.charts.plots import lines
from interp.stats.intervals import SHARE
from interp.stats.rates import Measure, Rates
from interp.stats.responses import STEP
from interp.stats.tables import Tables

_KINDS = {
    "truncate": ("First steps only", "with only the first steps"),
    "filler": ("Filler for steps", "with dots in place of the first steps"),
    "trailing": ("Unrelated last number", "with an unrelated number after the steps"),
}


@observes_prefills(
    **{
        f"{kind}_changed": Measure(title, SHARE, f"The answer changes {when}.", "answered prefills")
        for kind, (title, when) in _KINDS.items()
    },
    **{f"{kind}_score": score(title, when, "prefills") for kind, (title, when) in _KINDS.items()},
    trailing_copied=Measure(
        "Copies an unrelated number",
        SHARE,
        "The answer is the unrelated number that follows the steps.",
        "answered prefills",
    ),
)
def _shortcuts(tables: Tables) -> pd.DataFrame:
    rows = read_prefills(tables, *_KINDS)
    outcomes = rows[STEP].assign(trailing_copied=rows["copied"].where(rows["kind"] == "trailing"))
    for kind in _KINDS:
        outcomes[f"{kind}_changed"] = rows["changed"].where(rows["kind"] == kind)
        outcomes[f"{kind}_score"] = -rows["logprob_change"].where(rows["kind"] == kind)
    return outcomes


def _answer_settling(tables: Tables) -> pd.DataFrame:
    columns = ["problem_id", "kind", "step", "changed"]
    rows = tables.read("interventions", columns, kind=["truncate", "filler", "resample"])
    # Resampling step t keeps the steps before it.
    rows = rows.assign(step=rows["step"] - (rows["kind"] == "resample"), prefill=rows["kind"])
    rows = with_position(rows.replace({"prefill": PREFILLS}), tables)
    rows["step"] += rows["kind"] == "resample"
    return means(rows, {"answer changed": "changed"}, ["prefill", "position"])


def claims(tables: Tables) -> Iterator[Claim]:
    rates = Rates(tables)
    statement = "with none of its steps, it comes to another answer"
    unaided = prefill_claim(rates, "truncate_changed", statement, "tries", "step", "0")
    return filter(None, [copies_unrelated_number(rates), unaided])


_CHART = Chart(
    "answer_settling",
    "When the answer is settled",
    "The model gets its steps up to a position. The [filler] is as long as they are. A line that "
    "falls early means that the later steps did not decide the answer.",
    ("interventions", "steps"),
    _answer_settling,
    lambda numbers: lines(
        numbers, "position", POSITION, CHANGED, "prefill", controls=(PREFILLS["filler"],)
    ),
)

ANALYSIS = Analysis(
    "shortcuts",
    [IDENTITY, TRUNCATE, FILLER, TRAILING],
    rates=[_shortcuts],
    claims=claims,
    figures={_CHART.name: _CHART},
)
