"""What accuracy could be, where we kept the model from answering and so do not know."""

from collections.abc import Iterator

import pandas as pd

from interp.analyses.claims import Claim, degree
from interp.families.execution import ends_in_loop
from interp.stats.intervals import SHARE, NotEstimable
from interp.stats.rates import Measure, Observations, Rates
from interp.stats.responses import require
from interp.stats.tables import Tables

_UNKNOWN = "a response that failed, or that was cut off before its answer and was not looping,"


def _bounds(tables: Tables) -> pd.DataFrame:
    require(tables, "problems")
    rows = tables.read("problems", ["problem_id", "error", "correct"])
    columns = ["problem_id", "response", "answered", "execution"]
    cut_off = tables.read("problems", columns, finish_reason=["length"])
    at_work = [
        row.problem_id
        for row in cut_off[cut_off["answered"].isin([False])].itertuples()
        if str(row.execution) != "over" and not ends_in_loop(str(row.response))
    ]
    unknown = rows["error"].notna() | rows["problem_id"].isin(at_work)
    if not unknown.any():
        raise NotEstimable("every response was scored")
    right = rows["correct"].astype("boolean")
    return rows[["problem_id"]].assign(
        accuracy_at_least=right.mask(unknown, False), accuracy_at_most=right.mask(unknown, True)
    )


ACCURACY_BOUNDS = Observations(
    _bounds,
    {
        f"accuracy_at_{end}": Measure(
            f"Accuracy, at {end}",
            SHARE,
            f"The first answer is right, where {_UNKNOWN} counts as {verdict}.",
            "responses, the failed ones too",
        )
        for end, verdict in {"least": "wrong", "most": "right"}.items()
    },
    counts_failed=True,
)


def bounds_claim(tables: Tables, rates: Rates) -> Iterator[Claim]:
    least, most = rates.get("accuracy_at_least"), rates.get("accuracy_at_most")
    if not (least and most and (unknown := round((most.estimate - least.estimate) * most.n))):
        return
    text = (
        f"With {unknown:,} of {most.n:,} responses failed or cut off before an answer, accuracy "
        f"lies between {least.estimate:.0%} and {most.estimate:.0%}."
    )
    wide = degree(least) != degree(most) and most.estimate - least.estimate > 0.1
    yield Claim("task", text, "Not known" if wide else None, weight=int(wide))
