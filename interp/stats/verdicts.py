"""What necessity and sufficiency say together, by the thresholds of Basu and Chakraborty."""

import numpy as np
import pandas as pd

from interp.stats.attention import attention_drops
from interp.stats.responses import responses, written_steps
from interp.stats.tables import Tables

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


def verdict_table(tables: Tables) -> pd.DataFrame:
    """One row per response that has a step tested or its attention read."""
    if "steps" not in tables:
        return pd.DataFrame()
    steps = written_steps(tables, "necessary", "sufficient").set_index("problem_id")
    shares = steps[["necessary", "sufficient"]].astype(float).groupby("problem_id").mean()
    index = responses(tables).index
    rows = shares.reindex(index).set_axis(list(THRESHOLDS), axis=1)
    names = map(verdict_name, rows["necessity"], rows["sufficiency"])
    rows["verdict"] = pd.array(list(names), dtype="string")
    return rows.join(attention_drops(tables).reindex(index)).dropna(how="all").reset_index()
