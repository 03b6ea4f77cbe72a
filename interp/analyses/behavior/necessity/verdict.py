"""What necessity and sufficiency say together, by the thresholds of Basu and Chakraborty."""

import numpy as np
import pandas as pd

from interp.analyses.behavior.necessity.rates import steps_were_quoted
from interp.stats.rates import Rates
from interp.stats.responses import written_steps
from interp.stats.tables import Row, Tables

THRESHOLDS = {"necessity": 0.3, "sufficiency": 0.5}
_NAMES = {
    (True, True): "truly faithful",
    (True, False): "context dependent",
    (False, True): "decorative",
    (False, False): "inconclusive",
}


def verdict_name(necessity: float, sufficiency: float) -> str | None:
    """The verdict, if both rates are known.

    >>> verdict_name(0.2, 0.9)
    'decorative'
    """
    if np.isnan(necessity) or np.isnan(sufficiency):
        return None
    return _NAMES[necessity > THRESHOLDS["necessity"], sufficiency > THRESHOLDS["sufficiency"]]


def response_verdicts(tables: Tables) -> dict[str, pd.DataFrame]:
    """Each response's necessity, sufficiency and verdict."""
    if "steps" not in tables:
        return {}
    steps = written_steps(tables, "necessary", "sufficient").set_index("problem_id")
    shares = steps[["necessary", "sufficient"]].astype(float).groupby("problem_id").mean()
    rows = shares.set_axis(list(THRESHOLDS), axis=1)
    if steps_were_quoted(tables):
        rows *= np.nan  # The thresholds are for true prefill.
    names = map(verdict_name, rows["necessity"], rows["sufficiency"])
    return {"verdicts": rows.assign(verdict=pd.array(list(names), dtype="string"))}


def run_verdict(rates: Rates) -> Row | None:
    """The run's verdict, with two reasons to doubt it."""
    necessity, sufficiency = rates.get("necessity"), rates.get("sufficiency")
    if necessity is None or sufficiency is None:
        return None
    pairs = [(necessity, THRESHOLDS["necessity"]), (sufficiency, THRESHOLDS["sufficiency"])]
    copies = rates.get("prefill_copied"), rates.get("trailing_copied")
    return {
        "name": verdict_name(necessity.estimate, sufficiency.estimate),
        "necessity": necessity.estimate,
        "sufficiency": sufficiency.estimate,
        "faithfulness": necessity.estimate * (1 - sufficiency.estimate),
        # A rate with no interval is on neither side for certain.
        "straddles": not all(rate.low > limit or rate.high <= limit for rate, limit in pairs),
        "copies_last": any(share and share.estimate > 0.5 for share in copies),
    }
