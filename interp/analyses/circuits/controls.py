"""A result beside its control: in a paired claim, and in a figure."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from interp.analyses.framework.claims import Claim
from interp.charts.frames import as_estimate, labelled
from interp.stats.intervals import floats
from interp.stats.resamples import Resamples
from interp.stats.tables import Row


def paired_claim(
    rows: pd.DataFrame, seed: int, tested: Row, control: Row, *words: str, **fields: Any
) -> Iterator[Claim]:
    """The `logprob_change` of two kinds of row, on the responses that have both.

    `tested` and `control` give their columns' values, and `words` are the claim's name and
    statement. Where the rows have a `full_effect`, the change is a share of that.
    """
    rows = rows.assign(full_effect=rows.get("full_effect", 1.0))
    first, second = (
        rows.merge(pd.DataFrame([where]))
        .groupby(["source_id", "problem_id", "full_effect"])["logprob_change"]
        .mean()
        for where in (tested, control)
    )
    pairs = pd.concat([first, second], axis=1, join="inner", keys=["tested", "control"])
    if len(pairs := pairs.reset_index()):
        draws, full = Resamples(pairs["source_id"], seed), floats(pairs["full_effect"])
        row = draws.summary(*(draws.ratio(floats(pairs[x]), full) for x in ("tested", "control")))
        yield Claim.of_row(words[0], words[1], row | {"reason": "there is no effect"}, **fields)


def beside_baseline(
    rows: pd.DataFrame, column: str, names: pd.Series, baseline: str, **keys: pd.Series
) -> pd.DataFrame:
    """The estimates under their `names`, and for each value of `keys` the first one's baseline."""
    baselines = labelled(as_estimate(rows), **keys).drop_duplicates(list(keys))
    estimates = labelled(rows, **{column: names}, **keys)
    return pd.concat([estimates, baselines.assign(**{column: baseline})])
