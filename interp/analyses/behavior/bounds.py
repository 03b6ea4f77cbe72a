"""What accuracy could be, where we kept the model from answering and so do not know."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from interp.analyses.framework.claims import Claim
from interp.families.scoring.execution import ends_in_loop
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


def unknown_share(rates: Rates, measure: str) -> float:
    """How far apart the bounds on an accuracy are."""
    least, most = rates.get(f"{measure}_at_least"), rates.get(f"{measure}_at_most")
    return most.estimate - least.estimate if least and most else 0


def bounds_claims(rates: Rates, accuracy: Claim) -> Iterator[Claim]:
    """The bounds on an `accuracy`. It is not known if they are far apart and answer otherwise."""
    counting = "counting those that failed or were cut off as wrong, it is right"
    least, most = (
        Claim.of_rate(rates, f"{accuracy.name}_at_{end}", words, "responses", topic=accuracy.topic)
        for end, words in {"least": counting, "most": "counting them as right, it is right"}.items()
    )
    if unknown := unknown_share(rates, accuracy.name):
        wide = least.answer != most.answer and unknown > 0.1
        yield from (replace(least, short_answer="Not known" if wide else None), most)
