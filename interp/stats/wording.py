"""How estimates, differences and null results read in a sentence."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from interp.stats.intervals import detectable

PERCENT, DECIMAL = "z.0%", "z.2f"
TOO_FEW = "too few problems for an interval"


def quoted(row: Any, cases: str, form: str = PERCENT) -> str:
    """A row's `estimate` with its interval and n. `cases` is what n counts, in the plural.

    >>> from interp.stats.rates import Estimate
    >>> quoted(Estimate(0.5, 0.31, 0.69, 24), "steps")
    '50% (95% CI 31% to 69%, n = 24 steps)'
    """
    interval = TOO_FEW if pd.isna(row.low) else f"95% CI {row.low:{form}} to {row.high:{form}}"
    if interval != TOO_FEW and row.low == row.high:
        interval = "no spread to give an interval"
    size = counted(row.n, cases)
    if (problems := getattr(row, "problems", row.n)) != row.n:
        size += f" in {counted(problems, 'problems')}"
    return f"{row.estimate:{form}} ({interval}, n = {size})"


def counted(n: int, cases: str) -> str:
    """`n` with what it counts, which is given in the plural.

    >>> counted(1200, "steps"), counted(1, "tries"), counted(1, "harmless edits of values")
    ('1,200 steps', '1 try', '1 harmless edit of values')
    """
    if n == 1:
        plural = r"ies\b|(?<=ch)es\b|(?<!s)s\b"
        cases = re.sub(plural, lambda ending: "y" * (ending[0] == "ies"), cases, count=1)
    return f"{n:,} {cases}"


def number(value: float, form: str = DECIMAL) -> str:
    return "not estimable" if pd.isna(value) else format(value, form)


def direction(row: Any, above: str, below: str, unclear: str) -> str:
    """The words for where a row's interval lies against 0."""
    return above if row.low > 0 else below if row.high < 0 else unclear


def could_show(low: float, high: float, problems: int, form: str = DECIMAL) -> str:
    """The clause that a null result ends with. It is empty if the interval misses 0."""
    if not low <= 0 <= high:
        return ""
    least = format(detectable(low, high, problems), form)
    return f"; this sample could have shown a difference of {least} or more"


def difference(row: Any, name: str = "gain", form: str = DECIMAL) -> str:
    """A paired difference, from the columns `NAME`, `NAME_low` and `NAME_high`."""
    value, low, high = (getattr(row, name + end) for end in ("", "_low", "_high"))
    if pd.isna(low):
        return "the difference is not estimable" if pd.isna(value) else TOO_FEW
    null = could_show(low, high, row.problems, form)
    verdict = "no clear difference:" if null else "a difference of"
    return f"{verdict} {value:+{form}}, CI {low:+{form}} to {high:+{form}}{null}"


def against(row: Any, baseline: str, form: str = DECIMAL) -> str:
    return f"against {number(row.baseline, form)} for {baseline} ({difference(row, form=form)})"


def why_missing(subject: str, table: pd.DataFrame) -> Iterator[str]:
    """Why the table's headline, or else all of it, has no estimate."""
    if "headline" in table and table["headline"].any():
        table = table[table["headline"]]
    if table["estimate"].isna().all():
        yield f"{subject} is not estimable: {table['reason'].iloc[0]}."
