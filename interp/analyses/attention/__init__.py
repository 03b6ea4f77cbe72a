"""Where the answer and the steps look."""

from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "attention",
    requires=("internals",),
    work=(),
)
