"""Whether the answer is settled early, or copied from the last number."""

from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "shortcuts",
    work=(),
    prefills=("identity", "truncate", "filler", "trailing"),
)
