"""How much a step's text depends on attention to each span."""

from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "knockout",
    requires=("internals", "truth"),
    work=(),
)
