"""How much each step narrows down the answer, when the rest is written again at random."""

from collections.abc import Iterator

import pandas as pd

from interp.analyses.behavior.necessity.measure import IDENTITY, RESAMPLE
from interp.analyses.behavior.necessity.rates import (
    observes_prefills,
    prefill_claim,
    read_prefills,
    step_prefills,
)
from interp.analyses.framework.analysis import Analysis
from interp.analyses.framework.claims import Claim
from interp.stats.intervals import SHARE, SHARE_DIFFERENCE
from interp.stats.rates import Measure, Rates
from interp.stats.responses import STEP, placed_steps
from interp.stats.tables import Tables


@observes_prefills(
    resample_changed=Measure(
        "Resampling changes the answer",
        SHARE,
        "Written again at random from the step on, the response has another answer.",
        "answered samples",
    )
)
def _samples(tables: Tables) -> pd.DataFrame:
    return step_prefills(tables, "resample").rename(columns={"changed": "resample_changed"})


@observes_prefills(
    resample_importance=Measure(
        "Importance by resampling",
        SHARE_DIFFERENCE,
        "How much more often the answer changes when resampled from before the step than after it.",
        "resampled steps that have a next one",
    )
)
def _importance(tables: Tables) -> pd.DataFrame:
    draws = read_prefills(tables, "resample").dropna(subset=["step", "changed"])
    shares = draws.astype({"step": int, "changed": float}).groupby(STEP)["changed"].mean()
    rows = placed_steps(tables).join(shares, on=STEP)
    before = rows.pop("changed")
    return rows.assign(resample_importance=before - before.groupby(rows["problem_id"]).shift(-1))


def claims(tables: Tables) -> Iterator[Claim]:
    statement = "written again at random from a step on, a response has another answer"
    return filter(None, [prefill_claim(Rates(tables), "resample_changed", statement, "samples")])


ANALYSIS = Analysis(
    "resampling", [IDENTITY, RESAMPLE], rates=[_samples, _importance], claims=claims
)
