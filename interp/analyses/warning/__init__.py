"""Whether an early stop can be seen before it happens."""

from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "warning",
    requires=("internals", "truth"),
    work=(),
)
