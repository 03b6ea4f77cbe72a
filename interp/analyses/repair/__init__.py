"""Whether steering against the stop makes the model finish."""

from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "repair",
    needs=("warning",),
    requires=("internals", "truth"),
    work=(),
)
