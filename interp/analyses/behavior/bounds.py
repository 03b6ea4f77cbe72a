"""What accuracy could be, where we kept the model from answering and so do not know."""

from collections.abc import Iterator

import pandas as pd

from interp.analyses.framework.old_claims import Claim, degree
from interp.families.execution import ends_in_loop
from interp.stats.intervals import SHARE, NotEstimable
from interp.stats.rates import Measure, Observations, Rates
from interp.stats.responses import require
from interp.stats.tables import Tables

_UNKNOWN = "a response that failed, or that was cut off before its answer and was not looping,"
_ENDS = {"least": "wrong", "most": "right"}


def bounds_on(measure: str, title: str, table: str, answer_column: str) -> Observations:
    """The least and the most that an accuracy could be, from the table of its responses."""

    def read(tables: Tables) -> pd.DataFrame:
        require(tables, table)
        rows = tables.read(table, ["problem_id", "error", "correct"])
        columns = ["problem_id", "response", "execution", answer_column]
        cut_off = tables.read(table, columns, finish_reason=["length"])
        at_work = [
            row.problem_id
            for row in cut_off[cut_off[answer_column].isna()].itertuples()
            if str(row.execution) != "over" and not ends_in_loop(str(row.response))
        ]
        unknown = rows["error"].notna() | rows["problem_id"].isin(at_work)
        if not unknown.any():
            raise NotEstimable("every response was scored")
        right = rows.pop("correct").astype("boolean")
        for end, verdict in _ENDS.items():
            rows[f"{measure}_at_{end}"] = right.mask(unknown, verdict == "right")
        return rows

    measures = {
        f"{measure}_at_{end}": Measure(
            f"{title}, at {end}",
            SHARE,
            f"The first answer is right, where {_UNKNOWN} counts as {verdict}.",
            "responses, the failed ones too",
        )
        for end, verdict in _ENDS.items()
    }
    return Observations(read, measures, counts_failed=True)


ACCURACY_BOUNDS = bounds_on("accuracy", "Accuracy", "problems", "first_answer")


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
