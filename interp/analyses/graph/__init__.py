"""The dependency graph that attention, knockout and edits draw, against the true one."""

from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "graph",
    needs=("knockout", "necessity", "attention"),
    requires=("internals", "truth"),
    work=(),
)
