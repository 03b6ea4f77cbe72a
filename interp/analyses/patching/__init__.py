"""Where in the residual stream a changed input is carried."""

from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "patching",
    requires=("internals", "truth", "executor"),
    work=(),
)
