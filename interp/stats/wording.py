"""The words that claims, figures and pages share."""

import re

TOO_FEW = "too few problems for an interval"


def counted(n: int, cases: str) -> str:
    """`n` with what it counts, which is given in the plural.

    >>> counted(1200, "steps"), counted(1, "tries"), counted(1, "harmless edits of values")
    ('1,200 steps', '1 try', '1 harmless edit of values')
    """
    if n == 1:
        plural = r"ies\b|(?<=ch)es\b|(?<!s)s\b"
        cases = re.sub(plural, lambda ending: "y" * (ending[0] == "ies"), cases, count=1)
    return f"{n:,} {cases}"
