"""How much each step narrows down the answer, when the rest is written again at random."""

from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "resampling",
    work=(),
    prefills=("identity", "resample"),
)
