"""The sentences that a run's conclusion is built from, and the questions that they answer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from interp.stats.rates import Rates
from interp.stats.result import first_estimated
from interp.stats.tables import Tables
from interp.stats.wording import DECIMAL, PERCENT, counted

QUESTIONS = {
    "caution": "Read this first",
    "task": "Can it do the task?",
    "execution": "Does it execute the steps?",
    "use": "Does it use its steps?",
    "inside": "What inside it goes with that?",
    "limits": "What could this sample not show?",
}
#: A topic whose claims name what was looked for in vain. They join in one sentence of the limits.
UNTESTED = "untested"
_DEGREES = {0.9: "Yes", 0.6: "Mostly", 0.2: "Sometimes", 0.02: "Rarely"}


@dataclass(frozen=True)
class Claim:
    """A short sentence on one of the `QUESTIONS`, and perhaps the `answer` in a word or two.

    A conclusion has room for few, and keeps those of the greatest `weight`.
    """

    topic: str
    text: str
    answer: str | None = None
    weight: int = 0


Claims = Callable[[Tables, Rates], Iterable[Claim]]


def degree(row: Any) -> str:
    """A share as the answer to a question.

    >>> from interp.stats.rates import Estimate
    >>> degree(Estimate(0.75, 0.55, 0.88, 24))
    'Mostly'
    """
    if pd.isna(row.low):
        return "Too few problems to say"
    return next((word for least, word in _DEGREES.items() if row.estimate >= least), "No")


def brief(row: Any, cases: str = "", form: str = PERCENT) -> str:
    """An estimate, what it is a share of, and its interval if it has one.

    >>> from interp.stats.rates import Estimate
    >>> brief(Estimate(0.75, 0.55, 0.88, 24), "responses")
    '75% of 24 responses (CI 55% to 88%)'
    """
    text = format(row.estimate, form)
    if cases:
        text += f" of {counted(row.n, cases)}"
    if pd.isna(row.low) or row.low == row.high:
        return text
    return f"{text} (CI {row.low:{form}} to {row.high:{form}})"


def against_baseline(
    table: str, subject: str, found: str, baseline: str, form: str = DECIMAL, weight: int = 2
) -> Claims:
    """The claim of a `Result`'s headline: a finding if it beats its baseline, and else a limit.

    `found` has a place for the estimate. `subject` is what was looked for, as a noun.
    """

    def claims(tables: Tables, rates: Rates) -> Iterator[Claim]:
        if table not in tables:
            return
        row = first_estimated(tables.read(table), headline=True)
        if row is None or pd.isna(row.gain_low):
            yield Claim(UNTESTED, subject)
        elif row.gain_low > 0:
            text = found.format(brief(row, form=form))
            text += f", against {row.baseline:{form}} for {baseline}, on "
            text += f"{counted(row.problems, 'held-out problems')}."
            yield Claim("inside", text, weight=weight)
        else:
            text = f"Beyond {baseline}, there is no clear sign of {subject}"
            if pd.notna(row.detectable):
                text += f", but a gain under {row.detectable:{form}} could have been missed"
            yield Claim("limits", f"{text}.", weight=weight)

    return claims
