"""The share of some cases that are a yes, beside that of a control on the same cases."""

import pandas as pd

from interp.stats.intervals import NotEstimable, floats, mean_interval
from interp.stats.resamples import Resamples
from interp.stats.tables import Row


def share(cases: pd.Series, seed: int, control: pd.Series | None = None) -> Row:
    """Both are indexed by `source_id`, among other levels."""
    if cases.empty:
        raise NotEstimable("there is no such case")
    rows = cases.astype(bool).rename("yes").reset_index()
    # Resamples would give a share of 0 or 1 an interval of no width.
    row: Row = dict(mean_interval(rows, "yes", cluster="source_id").astype(object).iloc[0])
    if control is None:
        return row
    draws = Resamples(rows["source_id"], seed)
    return row | draws.gain(draws.ratio(floats(cases)), draws.ratio(floats(control)))
